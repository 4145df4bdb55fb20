"""The columns that take part in an imputation, and their standardised rows in one matrix."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.core.scaling import Profile
from nonresponse.data.dataset import Categories, Dataset
from nonresponse.errors import DataError, LimitError
from nonresponse.methods.impute.setup.support import Support

MAX_CELLS = 2 * 10**9


@dataclass(frozen=True)
class Variable:
    """One column. `values` are numbers, or codes into `levels`, with NaN where it is missing.

    Each row is `seen`, or among the `holes` to fill, or `inapplicable`. It is `selected` if response depends on its
    value. In the matrix, from row `start`, it has one row if it is numeric, or a centred indicator for each level but
    the first: its `span`, with an entry of `centre` for each. Its `flags` follow.
    """

    name: Hashable
    values: Array
    seen: Ints
    holes: Ints
    inapplicable: Mask | None
    centre: Array
    constant: bool
    scale: float = 1.0
    levels: pd.Index | None = None
    ordered: bool = False
    selected: bool = False
    start: int = 0

    @classmethod
    def of(cls, dataset: Dataset, name: Hashable, applies: Mask | None = None, as_labels: bool = False) -> "Variable":
        column = dataset.categories(name) if as_labels else dataset.column(name)
        values, levels = column.compact() if isinstance(column, Categories) else (np.ascontiguousarray(column), None)
        missing = np.isnan(values)
        seen, holes = np.flatnonzero(~missing), np.flatnonzero(missing if applies is None else missing & applies)
        if not len(seen):
            raise DataError(f"There is no observed value of `{name}`. Leave it out of `columns`.")
        empty = missing & ~applies if applies is not None and len(seen) + len(holes) < len(values) else None
        if isinstance(column, Categories):
            shares = np.bincount(values[seen].astype(np.intp))[1:] / len(seen)
            return cls(name, values, seen, holes, empty, shares, not len(shares), levels=levels, ordered=column.ordered)
        profile = Profile.of(values[None].copy())
        if not np.isfinite(profile.mean + profile.squares)[0]:
            dataset.check_finite(name, values)
            raise DataError(f"`{name}` has values too large to square. Rescale it.")
        scaling = profile.scaling()
        return cls(name, values, seen, holes, empty, scaling.centre, bool(scaling.constant[0]), float(scaling.scale[0]))

    @cached_property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.centre))

    @cached_property
    def flags(self) -> list[Mask]:
        """What other columns' models are told besides its value: where it does not apply, and where it was withheld."""
        flags = [] if self.inapplicable is None else [self.inapplicable]
        if self.selected:
            flags.append(np.bincount(self.holes, minlength=len(self.values)) > 0)
        return flags

    @cached_property
    def places(self) -> range:
        """All its rows in the matrix, flags included."""
        return range(self.start, self.span.stop + len(self.flags))

    @cached_property
    def support(self) -> Support:
        return Support(self.values[self.seen])

    def encode(self, values: Array) -> Array:
        """The rows of its span for these values."""
        if self.levels is None:
            return ((values - self.centre[0]) * (0.0 if self.constant else 1 / self.scale))[None]
        return (values == np.arange(1, len(self.levels))[:, None]) - self.centre[:, None]

    def classes(self) -> Array:
        """The distinct observed values, in order."""
        return self.support.values if self.levels is None else np.arange(len(self.levels), dtype=float)

    def is_binary(self) -> bool:
        if self.levels is not None:
            return len(self.levels) == 2
        # A glance at a few values spares most columns a sort.
        return len(set(self.values[self.seen[:20]].tolist())) <= 2 and len(self.classes()) == 2

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Observed values, drawn with replacement."""
        return self.values[self.seen[rng.integers(len(self.seen), size=count)]]


@dataclass(frozen=True)
class Encoded:
    """`matrix` is a row of ones above every variable's rows, with zeros in the holes. `weight` averages 1."""

    variables: dict[Hashable, Variable]
    matrix: Array
    weight: Array | None

    @classmethod
    def of(cls, variables: Iterable[Variable], count: int, weight: Array | None) -> "Encoded":
        placed, width = {}, 1
        for variable in variables:
            placed[variable.name] = replace(variable, start=width)
            width = placed[variable.name].places.stop
        if width * count > MAX_CELLS:
            raise LimitError(
                f"The imputation model has {width * count:,} cells; the limit is {MAX_CELLS:,}. Name fewer `columns`."
            )
        encoded = cls(placed, np.empty((width, count)), None if weight is None else weight / weight.mean())
        encoded.lay_out({name: variable.values for name, variable in placed.items()}, encoded.matrix)
        for variable in placed.values():
            for place, flag in enumerate(variable.flags, variable.span.stop):
                encoded.matrix[place] = flag - flag.mean()
        return encoded

    def lay_out(self, columns: Mapping[Hashable, Array], out: Array) -> None:
        """Write the constant and the spans of these columns of values."""
        out[0] = 1
        for name, values in columns.items():
            variable = self.variables[name]
            out[variable.span] = variable.encode(values)
            out[variable.span, np.flatnonzero(np.isnan(values))] = 0

    def places(self, names: Iterable[Hashable]) -> Ints:
        """The rows of a regression on these variables, led by the constant."""
        return np.array([0, *(place for name in names for place in self.variables[name].places)])

    def effective(self, rows: Ints) -> tuple[float, float]:
        """Kish's effective size of these rows, and the factor that makes their weights add up to it."""
        if self.weight is None:
            return len(rows), 1.0
        own = self.weight[rows]
        unit = float(own.sum() / (own @ own)) if own.any() else 0.0
        return unit * float(own.sum()), unit
