"""A selection model's equations, laid over one set of columns. A column that they share is stored once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.data.dataset import Dataset, Source
from nonresponse.data.design import Column, Design
from nonresponse.data.formula import Equation
from nonresponse.data.rows import Blocks, Sample, group_gram
from nonresponse.data.sampling import Sampling, model_rows
from nonresponse.errors import DataError, IdentificationError, counted, listed
from nonresponse.models.linear import LeastSquares, Linear
from nonresponse.models.selection.indicator import DROPPED, SELECTED, SELECTED_UNSEEN, UNSELECTED, Indicator, among


@dataclass(frozen=True)
class Layout:
    """The rows of any model in the family.

    `read` gives a dataset's columns, groups and response, and `groups` the groups alone. `seen` lists the groups in
    which each outcome equation's outcome is observed.
    """

    source: Source
    sampling: Sampling
    sample: Sample
    equations: dict[str, Linear]
    seen: Mapping[str, tuple[int, ...]]
    variables: list[Hashable]
    read: Callable[[Dataset], tuple[Any, ...]]
    groups: Callable[[Dataset], Ints]

    def on(self, sample: Sample) -> Self:
        """The same model on a replicate of the sample."""
        return replace(self, sample=sample)

    def with_equations(self, equations: dict[str, Linear]) -> Self:
        """Other equations over the same blocks."""
        changed = replace(self, equations=equations)
        vars(changed).update(blocks=self.blocks, crosses=self.crosses)
        return changed

    def detached(self) -> Self:
        """Without its rows, for a result to keep."""
        return self.on(replace(self.sample, rows=Chunks([])))

    def attached(self) -> Self:
        rows = model_rows(self.source.datasets(self.variables), self.sampling, self.read)
        return self.on(replace(self.sample, rows=rows))

    @cached_property
    def blocks(self) -> Chunks[Blocks]:
        blocks = self.sample.blocks()
        return (blocks.map(_without_holes) if len(self.seen) > 1 else blocks).keep()

    @cached_property
    def crosses(self) -> dict[str, Array]:
        """The columns' cross-products over each outcome equation's rows."""
        return {name: self.blocks.sum(group_gram, groups, len(self.sample.names)) for name, groups in self.seen.items()}

    def size(self, name: str) -> int:
        return sum(int(self.sample.sizes[group]) for group in self.seen[name])

    def weight(self, name: str) -> float:
        return sum(float(self.sample.totals[group]) for group in self.seen[name])

    def place(self, name: str) -> str:
        """An outcome equation's rows, in words."""
        return f"the {name} equation's rows"

    def uncorrected(self, name: str) -> LeastSquares:
        """Least squares on the rows where an outcome is seen: the fit at rho = 0."""
        return self.equations[name].regress(self.crosses[name], self.size(name), self.place(name))

    @property
    def outcome_name(self) -> str:
        return " and ".join(dict.fromkeys(map(str, self.sample.names[-len(self.seen) :])))

    @property
    def pilot_size(self) -> int:
        """Rows of each group that locate a maximum well enough to start from."""
        return max(3000, 50 * len(self.sample.names))


@dataclass(frozen=True)
class Problem(Layout):
    """The columns are the selection equation's, then those only in outcome equations, then the outcomes."""

    indicator: Indicator

    @classmethod
    def of(
        cls,
        outcomes: Mapping[str, tuple[Equation, tuple[int, ...]]],
        selection: Equation,
        source: Source,
        sampling: Sampling,
        selected: Any,
        *,
        binary: bool = False,
        everywhere: bool = False,
    ) -> "Problem":
        """`outcomes` gives each equation with its sides. `everywhere` reads their covariates on unselected rows too."""
        sides = {side: equation for equation, seen in outcomes.values() for side in seen}
        covariates = [name for equation in sides.values() for name in equation.predictors]
        left = [name for equation in sides.values() for name in equation.left().variables]
        names = [*left, *covariates, *selection.variables, *sampling.columns]
        datasets = source.datasets(names)
        needed = list(dict.fromkeys(selection.predictors + covariates * everywhere))
        has_weight = None if sampling.weights is None else sampling.has_weight
        indicator = Indicator.learn(sides, selection, needed, selected, datasets, has_weight)
        z = Design.learn(selection, datasets, indicator.kept)
        columns = list(z.names)
        stored = {name: at for at, (name, term) in enumerate(zip(z.names, z.terms, strict=True)) if term.parsed is None}
        placed = []
        for equation, seen in outcomes.values():
            where = partial(indicator.seen, seen)
            # Levels come from all the rows kept, so that one with no selected row is refused, not quietly lost.
            x = Design.learn(equation, datasets, indicator.kept if everywhere else where, levels_where=indicator.kept)
            placed.append(_Outcome(x, Design.of_response(equation, datasets, where), seen, _store(x, columns, stored)))
        leading = len(columns) if everywhere else len(z.names)
        columns += [outcome.y.names[0] for outcome in placed]
        read = _Reader(indicator, z, placed, binary, everywhere)
        widths = [len(columns) if side in sides else leading for side in (UNSELECTED, SELECTED)] + [leading] * len(
            placed
        )
        sample = Sample.of(model_rows(datasets, sampling, read), columns, widths)
        equations = {
            name: Linear.place(outcome.x, sample.scaling, outcome.places, None if binary else at)
            for at, (name, outcome) in enumerate(zip(outcomes, placed, strict=True), len(columns) - len(placed))
        } | {"selection": Linear.place(z, sample.scaling, range(len(z.names)))}
        groups = {name: seen for name, (_, seen) in outcomes.items()}
        problem = cls(
            source.narrowed(names), sampling, sample, equations, groups, names, read, indicator.groups, indicator
        )
        return problem.on(sample)

    def on(self, sample: Sample) -> Self:
        for side, word in ((SELECTED, "selected"), (UNSELECTED, "unselected")):
            if not sample.sizes[side]:
                equation = self.indicator.outcomes.get(side, self.indicator.selection)
                weighted = "" if self.sampling.weights is None else f", and a weight `{self.sampling.weights}` above 0"
                raise IdentificationError(
                    f"No {word} row has all of {listed(equation.variables)} observed{weighted}. The model needs both "
                    "sides, so leave out the column that is missing there."
                )
        return super().on(sample)

    @property
    def outcome(self) -> Linear:
        return self.equations["outcome"]

    @property
    def selection(self) -> Linear:
        return self.equations["selection"]

    @property
    def selection_basis(self) -> Array:
        """Over only the leading columns, which every group has."""
        return self.selection.basis[: self.sample.widths[SELECTED_UNSEEN] + 1]

    def place(self, name: str) -> str:
        side = "" if len(self.seen[name]) > 1 else "selected " if SELECTED in self.seen[name] else "unselected "
        return f"the {name} equation's {side}rows"

    @property
    def counts(self) -> dict[str, int]:
        sizes = self.sample.sizes.tolist()
        unseen = dict(zip(("selected, outcome unseen", "unselected, outcome unseen"), sizes[2:], strict=False))
        return {"selected": sizes[SELECTED] + sizes[SELECTED_UNSEEN]} | {
            k: count for k, count in unseen.items() if count
        }

    @property
    def dropped(self) -> dict[str, int]:
        return self.sample.dropped(*DROPPED)

    @property
    def excluded(self) -> list[Hashable]:
        """The variables of selection that no outcome equation has."""
        inside = {name for equation in self.indicator.outcomes.values() for name in equation.predictors}
        return [name for name in self.indicator.selection.predictors if name not in inside]

    @property
    def notes(self) -> list[str]:
        return [
            f"{counted(count, f'{side} row')} with the outcome or its covariates missing inform selection only."
            for side, count in zip(("selected", "unselected"), self.sample.sizes[2:], strict=False)
            if count
        ]


@dataclass(frozen=True)
class _Outcome:
    """An outcome equation, the sides that it holds on, and the `places` of its covariates among the columns."""

    x: Design
    y: Design
    sides: tuple[int, ...]
    places: Sequence[int]


def _store(x: Design, columns: list[Hashable], stored: dict[Hashable, int]) -> list[int]:
    """Append the columns that are not yet stored. Computed terms are never shared, as each has its own state."""
    places = []
    for name, term in zip(x.names, x.terms, strict=True):
        places.append(len(columns) if term.parsed is not None else stored.setdefault(name, len(columns)))
        columns += [name] * (places[-1] == len(columns))
    return places


@dataclass(frozen=True)
class _Reader:
    indicator: Indicator
    z: Design
    outcomes: list[_Outcome]
    binary: bool
    everywhere: bool

    def __call__(self, dataset: Dataset) -> tuple[list[Column], Ints, Mask]:
        group = self.indicator.groups(dataset)
        kept = group >= 0
        columns = dict(enumerate(self.z.evaluate(dataset, kept)))
        for last, outcome in enumerate(self.outcomes, -len(self.outcomes)):
            seen = among(group, outcome.sides)
            (y,) = outcome.y.evaluate(dataset, seen)
            if self.binary:
                _check_binary(dataset, outcome.y.names[0], np.asarray(y), seen)
            x = outcome.x.evaluate(dataset, kept if self.everywhere else seen)
            for at, column in zip([*outcome.places, last], [*x, y], strict=True):
                if not 0 <= at < len(self.z.names):
                    # With two regimes, each has holes in the other's columns, which leave the scaling alone.
                    alone = len(self.outcomes) == 1
                    columns[at] = column if alone else np.where(seen, column, columns.get(at, np.nan))
        order = sorted(columns, key=lambda at: (at < 0, at))
        return [columns[at] for at in order], group, (group == SELECTED) | (group == SELECTED_UNSEEN)


def _check_binary(dataset: Dataset, name: Hashable, y: Array, seen: Mask) -> None:
    if (other := seen & (y != 0) & (y != 1)).any():
        row = int(other.argmax())
        raise DataError(f"A binomial outcome must be 0 or 1, but `{name}` is {y[row]:g} in {dataset.row_name(row)}.")


def _without_holes(blocks: Blocks) -> Blocks:
    return tuple(replace(block, values=np.where(np.isnan(block.values), 0.0, block.values)) for block in blocks)
