"""What a column imputer is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nonresponse.core.compiled import Array, Ints
from nonresponse.core.linalg import gram
from nonresponse.methods.impute.setup.variables import Variable


class ColumnImputer(ABC):
    """A model of one column. It draws its parameters from their posterior as it is built, and then draws values.

    The count of random numbers that it takes must not depend on the data's values, so that runs that differ only in
    `delta` share them all. A subclass needs a `name`, the two methods, and whichever of the traits are true of it.
    """

    name: ClassVar[str]
    labels: ClassVar[bool] = False  # It fills categories as well as numbers.
    by_class: ClassVar[bool] = False  # It models the odds of each distinct value, and heeds `Holes.tilt`.
    by_cell: ClassVar[bool] = False  # Its predictors must be categories, and it gets only those that are named.
    parametric: ClassVar[bool] = False  # It can propose values for a `formula`: `draw` takes several rows of uniforms.
    bounded: ClassVar[bool] = False  # It heeds `Holes.low` and `Holes.high`.
    selects: ClassVar[bool] = False  # It models response too, and takes `instruments`.
    warm: ClassVar[bool] = False  # It is given `Training.previous`.

    @abstractmethod
    def __init__(self, training: "Training", rng: np.random.Generator) -> None: ...

    @abstractmethod
    def draw(self, holes: "Holes", uniform: Array) -> Array:
        """A value for each hole, from one uniform number each: a number in the column's units, or a level's code."""

    @classmethod  # noqa: B027
    def check(cls, target: "Target") -> None:
        """Refuse, before any chain starts, a target that it cannot model."""


@dataclass(frozen=True)
class Target:
    """A column to impute, with what is fixed for the whole run."""

    variable: Variable
    imputer: type[ColumnImputer]
    places: Ints  # The matrix rows that its model reads.
    first_places: Ints  # Those that it reads in the first cycle.
    instruments: Ints | None  # Further matrix rows, which predict response only.
    rows: Ints  # The rows of data that it learns from.
    size: float  # Their effective number.
    unit: float  # The factor that makes their weights add up to `size`.
    proposed: bool  # It only offers values to the analysis model, and learns from its imputed rows too.
    low: Array | None  # The bounds of each hole.
    high: Array | None
    shift: Array | float  # Delta: a number, or one for each class if the imputer works `by_class`.

    @property
    def name(self) -> Hashable:
        return self.variable.name


@dataclass(slots=True)
class Training:
    """The completed data as one model sees them. Only the target's `rows` may be learned from."""

    target: Target
    values: Array  # Some or all rows of the standardised matrix, with a column for each row of data.
    at: Ints  # The predictors' rows in `values`, the constant first.
    own: int  # The target's first row in `values`.
    raw: Array  # The target in its own units, or its codes.
    weight: Array | None
    total: Array | None  # The weighted cross-products of `values` over all the data, if the chain keeps them.
    holes: "Holes"
    thorough: bool  # Whether this cycle is worth costly corrections.
    previous: "ColumnImputer | None"  # This chain's last model of the column.
    instruments: Array | None = None
    _crosses: Array | None = None

    @property
    def rows(self) -> Ints:
        return self.target.rows

    def predictors(self) -> Array:
        """Shape (predictors, learning rows)."""
        return np.array([self.values[place].take(self.rows) for place in self.at])

    def weights(self) -> Array:
        """Those of the learning rows, which add up to their effective number."""
        return np.ones(len(self.rows)) if self.weight is None else self.weight[self.rows] * self.target.unit

    def crosses(self) -> Array:
        """The weighted cross-products of `values` over the learning rows."""
        if self._crosses is not None:
            return self._crosses
        target = self.target
        if self.total is None or target.variable.inapplicable is not None:
            weight = np.zeros(self.values.shape[1])
            weight[self.rows] = self.weights()
            self._crosses = gram(self.values, weight)
        elif target.proposed:
            self._crosses = self.total * target.unit
        else:  # Holes are mostly fewer than the other rows, so it is quicker to take them away.
            unseen = gram(self.holes.values, None if self.weight is None else self.weight[target.variable.holes])
            self._crosses = (self.total - unseen) * target.unit
        return self._crosses

    def codes(self) -> Ints:
        """Each learning row's position among the target's classes."""
        variable, raw = self.target.variable, self.raw[self.rows]
        return np.searchsorted(variable.classes(), raw) if variable.levels is None else raw.astype(np.int64)


@dataclass(slots=True)
class Holes:
    """The rows to fill, laid out like `Training.values`. `tilt` adds to each class's log odds."""

    values: Array
    low: Array | None = None
    high: Array | None = None
    tilt: Array | float = 0.0
    instruments: Array | None = None
