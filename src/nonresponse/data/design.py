"""The columns of a design matrix. Levels and transforms are learned once, then applied to any rows."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.data.dataset import Categories, Dataset, stray_text
from nonresponse.data.formula import Equation, Term
from nonresponse.errors import DataError, IdentificationError, LimitError, listed

if TYPE_CHECKING:
    from nonresponse.data.transforms import Transforms

MAX_LEVELS = 2_000
MAX_COLUMNS = 5_000

# Picks the rows that a model uses. None stands for all of them.
Where = Callable[[Dataset], Mask] | None


@dataclass(frozen=True)
class Dummy:
    """One level's indicator, kept as the factor's codes until a chunk of it is needed."""

    codes: Ints
    level: int

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Dummy":
        return Dummy(self.codes[rows], self.level)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.where(self.codes < 0, np.nan, self.codes == self.level)


Column = Array | Dummy


@dataclass(frozen=True)
class Design:
    """The right-hand side of an equation. `names` and `terms` have an entry for each column but the intercept."""

    equation: Equation
    levels: dict[Hashable, pd.Index]
    transforms: "Transforms | None"
    names: list[Hashable]
    terms: list[Term]

    @classmethod
    def learn(
        cls, equation: Equation, datasets: Chunks[Dataset], where: Where = None, *, levels_where: Where = None
    ) -> "Design":
        """Fix levels and transforms from the rows that `where` picks; levels from `levels_where`, if that is given."""
        first = datasets.first()
        as_labels = {name for term in equation.terms for name in term.as_labels}
        levels = {}
        for name in equation.predictors:
            if name in as_labels or isinstance(first.column(name), Categories):
                levels[name] = learn_levels(datasets, name, levels_where or where)
                _check_factor(name, levels[name], None if name in as_labels else first.categories(name).kind)
        computed = [term for term in equation.terms if term.parsed is not None]
        check_width(sum(_least_width(term, levels) for term in equation.terms))
        # With no intercept, the first factor stands in for it, and keeps all its levels.
        bare_factors = [term for term in equation.terms if term.parsed is None and term.name in levels]
        spans_intercept = equation.intercept or bool(bare_factors)
        transforms = _learn_transforms(computed, spans_intercept, datasets, where, levels) if computed else None
        names: list[Hashable] = []
        terms: list[Term] = []
        for term in equation.terms:
            own: Sequence[Hashable] = [term.name]
            if transforms and term.parsed is not None:
                own = transforms.columns[term.name]
            elif term in bare_factors and (equation.intercept or term != bare_factors[0]):
                own = [f"{term.name}[T.{level}]" for level in levels[term.name][1:]]
            elif term in bare_factors:
                own = [f"{term.name}[{level}]" for level in levels[term.name]]
            names += own
            terms += [term] * len(own)
        return cls(equation, levels, transforms, names, terms)

    @classmethod
    def of_response(cls, equation: Equation, datasets: Chunks[Dataset], where: Where = None) -> "Design":
        """The left-hand side, which must come to one column of numbers."""
        left = equation.left()
        (term,) = left.terms
        if term.parsed is None:
            datasets.first().numbers(term.name)
            return cls(left, {}, None, [term.name], [term])
        design = cls.learn(left, datasets, where)
        if len(design.names) != 1:
            raise DataError(f"The outcome `{term.name}` must be one column of numbers, not {listed(design.names)}.")
        return design

    @property
    def intercept(self) -> bool:
        return self.equation.intercept

    @property
    def labels(self) -> list[Hashable]:
        """The names of the coefficients."""
        return ["Intercept", *self.names] if self.intercept else list(self.names)

    def evaluate(self, dataset: Dataset, where: Mask | None = None) -> list[Column]:
        """Each column, NaN where a variable that it reads is missing. Rows outside `where` may hold anything."""
        codes = {name: _known_codes(dataset, name, levels, where) for name, levels in self.levels.items()}
        computed = self._compute(dataset, where, codes) if self.transforms else {}
        columns: list[Column] = []
        for term in self.equation.terms:
            if term.parsed is not None:
                columns += list(computed[term.name])
            elif term.name in codes:
                count = len(self.levels[term.name])
                columns += [Dummy(codes[term.name], level) for level in range(count - self.terms.count(term), count)]
            else:
                columns.append(dataset.numbers(term.name))
        return columns

    def matrix(self, dataset: Dataset) -> Array:
        """All the columns but the intercept, one a row."""
        return np.array(self.evaluate(dataset), dtype=float).reshape(len(self.names), len(dataset))

    def _compute(self, dataset: Dataset, where: Mask | None, codes: dict[Hashable, Ints]) -> dict[Hashable, Array]:
        assert self.transforms is not None
        frame = _inputs(dataset, self.transforms.terms, where, self.levels, codes)
        computed = self.transforms.evaluate(frame)
        for term in self.transforms.terms:
            values = computed[term.name]
            usable = dataset.complete(term.variables) & (True if where is None else where)
            if (broken := usable & ~np.isfinite(values).all(axis=0)).any():
                row = int(broken.argmax())
                inputs = ", ".join(f"`{name}` is {dataset.series(name).iloc[row]}" for name in term.variables)
                raise DataError(
                    f"`{term.name}` is not finite in {broken.sum():,} of the rows used, first in "
                    f"{dataset.row_name(row)}, where {inputs}. Correct those values, or change the term."
                )
            values[:, ~usable] = np.nan
        return computed


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(f"The model has {count:,} columns; the limit is {MAX_COLUMNS:,}. Use fewer.")


def _least_width(term: Term, levels: dict[Hashable, pd.Index]) -> int:
    """Known before any column is made, so that an interaction of large factors is refused in time."""
    whole = [term.name] if term.parsed is None else [factor.expr for factor in term.parsed.factors]
    factors = (name for name in term.variables if name in levels and (name in term.as_labels or name in whole))
    return math.prod(len(levels[name]) - 1 for name in factors)


def learn_levels(datasets: Chunks[Dataset], name: Hashable, where: Where = None) -> pd.Index:
    """The levels of a column that occur in the rows picked: in their declared order, or else sorted."""
    found = list(datasets.map(_present, name, where))
    if len(found) == 1:
        return found[0]
    merged = found[0].append(found[1:]).unique()
    column = datasets.first().categories(name)
    if column.kind == "category" and merged.isin(column.levels).all():
        return column.levels[column.levels.isin(merged)]
    return merged.sort_values()


def _present(dataset: Dataset, name: Hashable, where: Where) -> pd.Index:
    return dataset.categories(name).present(where and where(dataset))


def _check_factor(name: Hashable, levels: pd.Index, kind: str | None) -> None:
    """`kind` is None where the formula itself asked for a factor."""
    if not len(levels):
        raise DataError(f"`{name}` has no observed value in the rows used. Leave it out of the model.")
    if kind == "date":
        raise DataError(f"`{name}` holds dates. Convert it to a number, such as days, or write C({name}).")
    if kind == "text" and (stray := stray_text(levels)) and len(levels) > 10:
        raise DataError(
            f"`{name}` holds numbers and also the text {listed(stray, 3)}. Recode that, or write C({name})."
        )
    if kind == "text" and levels.map(str).str.fullmatch(r"\s*-?\d*\.\d+\s*").mean() > 0.5:
        raise DataError(f"`{name}` holds numbers stored as text. Convert it to numbers, or write C({name}).")
    if len(levels) == 1:
        raise IdentificationError(f"`{name}` is constant (`{levels[0]}`) in the rows used. Leave it out of the model.")
    if len(levels) > MAX_LEVELS:
        raise LimitError(f"`{name}` has {len(levels):,} levels; the limit for a factor is {MAX_LEVELS:,}. Group them.")


def _known_codes(dataset: Dataset, name: Hashable, levels: pd.Index, where: Mask | None) -> Ints:
    codes = dataset.categories(name).coded_by(levels)
    if (unknown := (codes == -2) & (True if where is None else where)).any():
        row = int(unknown.argmax())
        raise DataError(
            f"`{name}` is `{dataset.series(name).iloc[row]}` in {dataset.row_name(row)}, a level that the model was "
            f"not fitted to. It knows {listed(levels)}."
        )
    return np.maximum(codes, -1)


def _inputs(
    dataset: Dataset,
    terms: Sequence[Term],
    where: Mask | None,
    levels: dict[Hashable, pd.Index],
    codes: dict[Hashable, Ints],
) -> pd.DataFrame:
    """The variables of computed terms, blank outside `where`: factors with their learned levels, the rest as floats."""
    columns = {}
    for name in dict.fromkeys(name for term in terms for name in term.variables):
        values: Any = pd.Categorical.from_codes(codes[name], levels[name]) if name in levels else dataset.numbers(name)
        is_number = not isinstance(dataset.column(name), Categories)
        if name in levels and is_number and any(name in t.variables and name not in t.as_labels for t in terms):
            # Both C(k) and k are wanted. The levels themselves serve both, and keep whole numbers whole.
            columns[str(name)] = pd.Series(levels[name][np.maximum(codes[name], 0)])
        else:
            series = pd.Series(values, copy=False)
            columns[str(name)] = series if where is None else series.where(where)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(dataset)), copy=False)


def _used_inputs(
    dataset: Dataset, terms: Sequence[Term], where: Where, levels: dict[Hashable, pd.Index]
) -> pd.DataFrame:
    rows = where and where(dataset)
    codes = {name: _known_codes(dataset, name, known, rows) for name, known in levels.items()}
    frame = _inputs(dataset, terms, None, levels, codes)
    frame.index += dataset.offset
    return frame if rows is None else frame[rows]


def _learn_transforms(
    terms: list[Term], intercept: bool, datasets: Chunks[Dataset], where: Where, levels: dict[Hashable, pd.Index]
) -> "Transforms":
    from nonresponse.data.transforms import Transforms, has_state

    inputs = datasets.map(_used_inputs, terms, where, levels)
    sample = first if len(first := inputs.first()) else next((frame for frame in inputs if len(frame)), None)
    if sample is None:
        raise DataError(f"No row is left in which to compute {listed(term.name for term in terms)}.")
    whole = sample
    if len(datasets) > 1 and (stateful := list(filter(has_state, terms))):
        whole = pd.concat(list(datasets.map(_used_inputs, stateful, where, levels)))
    transforms = Transforms.learn(terms, intercept, sample, whole)
    transforms.check_row_by_row(sample)
    return transforms
