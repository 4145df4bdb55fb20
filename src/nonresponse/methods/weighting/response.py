"""Who responds, the design that predicts it, and the refusal of a stratum in which nobody does."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.core.scaling import Scaling
from nonresponse.data.dataset import Dataset
from nonresponse.data.design import Column, Design
from nonresponse.data.formula import Equation
from nonresponse.data.holes import applicable
from nonresponse.data.sampling import Sampling
from nonresponse.errors import DataError, IdentificationError, counted
from nonresponse.methods.weighting.propensity import NoRespondent


@dataclass(frozen=True)
class Response:
    """A row responds if it has all the `needed` columns."""

    needed: Sequence[Hashable]
    sampling: Sampling

    def eligible(self, dataset: Dataset) -> Mask:
        """The population: the rows that have a weight, and to which every needed column applies."""
        return applicable(dataset, self.needed) & self.sampling.has_weight(dataset)

    def responds(self, dataset: Dataset) -> Mask:
        return self.eligible(dataset) & dataset.complete(self.needed)

    def holes(self, datasets: Chunks[Dataset], names: Sequence[Hashable]) -> dict[Hashable, int]:
        """Each incomplete column's count of holes in the population."""
        counts = datasets.sum(self._count_holes, names)
        return {name: int(count) for name, count in zip(names, counts, strict=True) if count}

    def _count_holes(self, dataset: Dataset, names: Sequence[Hashable]) -> Array:
        eligible = self.eligible(dataset)
        return np.array([(eligible & ~dataset.observed(n)).sum() if dataset.has_holes(n) else 0 for n in names])

    def design(self, equation: Equation, datasets: Chunks[Dataset], model: str = "response") -> Design:
        """The design of a model whose terms are needed for respondents and nonrespondents alike."""
        if holes := self.holes(datasets, equation.predictors):
            name, count = next(iter(holes.items()))
            raise DataError(
                f"`{name}` is missing in {counted(count)}, and the {model} model needs it in every row. "
                'Leave it out of that model, or use method="mi".'
            )
        return Design.learn(equation, datasets, self.eligible)

    def rows(self, dataset: Dataset, design: Design) -> tuple[list[Column], Ints]:
        """For `model_rows`: respondents are group 0, the others 1, and rows where a column does not apply -1."""
        group = np.where(applicable(dataset, self.needed), ~dataset.complete(self.needed), np.int8(-1))
        return design.evaluate(dataset, self.eligible(dataset)), group

    def standardised(self, dataset: Dataset, design: Design, scaling: Scaling) -> Array:
        """(1, the design's standardised columns) for every row; NaN outside the population."""
        eligible = self.eligible(dataset)
        values = np.array([np.ones(len(dataset)), *design.evaluate(dataset, eligible)], dtype=float)
        values[:, ~eligible] = np.nan
        scaling.apply(values[1:])
        return values

    @contextmanager
    def naming_strata(self, datasets: Chunks[Dataset], design: Design, scaling: Scaling) -> Iterator[None]:
        """Inside this block, a stratum with no respondent is refused in the data's own terms."""
        try:
            yield
        except NoRespondent as error:
            found = list(datasets.map(self._hopeless, design, scaling, error.direction))
            raise _no_chance(found, design.equation.predictors) from None

    def _hopeless(
        self, dataset: Dataset, design: Design, scaling: Scaling, direction: Array
    ) -> tuple[int, dict[Hashable, list[object]]]:
        """The count of rows with no chance of responding, and up to two of each predictor's values in them."""
        rows = (direction @ self.standardised(dataset, design, scaling) < 0) & ~dataset.complete(self.needed)
        examples = {name: list(dataset.series(name)[rows].unique()[:2]) for name in design.equation.predictors}
        return int(rows.sum()), examples


def _no_chance(found: list[tuple[int, dict[Hashable, list[object]]]], names: Sequence[Hashable]) -> IdentificationError:
    """The predictors that have one value in all those rows name the stratum. Failing any, one row is an example."""
    count = sum(size for size, _ in found)
    values = {name: list(dict.fromkeys(value for _, seen in found for value in seen[name])) for name in names}
    shared = {name: seen for name, seen in values.items() if len(seen) == 1}
    where = " and ".join(f"`{name}` is `{seen[0]}`" for name, seen in (shared or values).items())
    return IdentificationError(
        f"The response model gives {counted(count)} no chance of responding, {'' if shared else 'such as '}where "
        f"{where}. No respondent can stand for them. Merge that stratum with another, or leave its rows out."
    )
