"""Columns with holes, as plain arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nonresponse.core.compiled import Array, Ints
from nonresponse.data.dataset import Dataset


@dataclass(frozen=True)
class Columns:
    """One row of `values` for each column, with NaN holes. A column with `levels` holds codes into them.

    `classes` numbers each row's class, and is -1 where that is unknown.
    """

    names: Sequence[Hashable]
    values: Array
    levels: Sequence[pd.Index | None]
    weight: Array
    classes: Ints

    def take(self, at: Ints, weight: Array | None) -> "Columns":
        weight = np.ones(len(at)) if weight is None else weight
        return replace(self, values=self.values.take(at, axis=1), weight=weight, classes=self.classes[at])

    def leading(self, count: int) -> "Columns":
        return replace(self, names=self.names[:count], values=self.values[:count], levels=self.levels[:count])

    def donors(self, column: int) -> Ints:
        return np.flatnonzero(~np.isnan(self.values[column]) & (self.classes >= 0) & (self.weight > 0))

    def width(self, column: int) -> int:
        levels = self.levels[column]
        return 1 if levels is None else len(levels)

    def numbers(self, column: int) -> Array:
        """The column as one row of numbers, or as an indicator for each level."""
        values = self.values[column : column + 1]
        if self.levels[column] is None:
            return values
        return np.where(np.isnan(values), np.nan, values == np.arange(self.width(column))[:, None])


def coded(dataset: Dataset, name: Hashable, as_labels: bool) -> tuple[Array, pd.Index | None]:
    """A column's numbers, or its codes into the levels that occur."""
    return dataset.categories(name).compact() if as_labels else (dataset.numbers(name), None)


def classes_of(dataset: Dataset, names: Sequence[Hashable]) -> Ints:
    """A number for each combination of the columns' values."""
    known = dataset.complete(names)
    return np.where(known, combinations([dataset.categories(name).codes for name in names], len(dataset)), -1)


def combinations(columns: Any, count: int) -> Ints:
    """Number the distinct rows of some columns, in order of appearance."""
    number = np.zeros(count, dtype=np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column)
        number = pd.factorize(number * len(distinct) + codes)[0]
    return number
