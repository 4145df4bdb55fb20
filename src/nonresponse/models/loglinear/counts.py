"""Rows counted once into profiles: the distinct combinations of levels and holes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.data.rows import Rows
from nonresponse.errors import LimitError

MAX_CELLS = 2**24


def check_cells(shape: Sequence[int]) -> None:
    if prod(shape) > MAX_CELLS:
        raise LimitError(
            f"The table has at least {prod(shape):,} cells; the limit is {MAX_CELLS:,}. Use fewer variables or levels."
        )


def strides(shape: Sequence[int]) -> Ints:
    return np.array([prod(shape[axis + 1 :]) for axis in range(len(shape))], dtype=np.int64)


@dataclass(frozen=True)
class Counts:
    """Profiles and their weights. They add over chunks.

    A key is a position in the table that has one more level on each axis, the last, for "missing". Keys are sorted.
    """

    shape: tuple[int, ...]
    keys: Ints
    weight: Array

    @classmethod
    def of(cls, shape: tuple[int, ...], keys: Ints, weight: Array | None) -> "Counts":
        if prod(size + 1 for size in shape) <= 4 * len(keys):
            totals = np.bincount(keys, weight).astype(float)
            return cls(shape, np.flatnonzero(totals), totals[totals > 0])
        distinct, position = np.unique(keys, return_inverse=True)
        totals = np.bincount(position, weight, len(distinct)).astype(float)
        return cls(shape, distinct[totals > 0], totals[totals > 0])

    def __add__(self, other: "Counts") -> "Counts":
        return Counts.of(self.shape, np.append(self.keys, other.keys), np.append(self.weight, other.weight))

    @property
    def total(self) -> float:
        return float(self.weight.sum())

    def codes(self) -> Ints:
        """One row for each variable, holding its number of levels where it is missing."""
        return np.array(np.unravel_index(self.keys, [size + 1 for size in self.shape]))

    def missing(self) -> Mask:
        return self.codes() == np.array(self.shape)[:, None]

    def scaled(self, total: float) -> "Counts":
        return Counts(self.shape, self.keys, self.weight * (total / self.total))

    def with_missing_level(self, axes: Sequence[int]) -> "Counts":
        """The same profiles, where "missing" is an observed level of these axes."""
        shape = tuple(size + (axis in axes) for axis, size in enumerate(self.shape))
        return Counts(shape, strides([size + 1 for size in shape]) @ self.codes(), self.weight)

    def equals(self, other: "Counts") -> bool:
        same_profiles = self.shape == other.shape and np.array_equal(self.keys, other.keys)
        return same_profiles and np.allclose(self.weight, other.weight)


def used_rows(rows: Rows) -> tuple[Ints, Array | None, Ints | None]:
    """The keys, weights and units of the rows in use."""
    at = rows.members(0)
    keys, weight, unit = (None if each is None else each[at] for each in (rows.response, rows.weight, rows.unit))
    return keys, weight, unit  # type: ignore[return-value]


def count_rows(rows: Rows, shape: tuple[int, ...]) -> Counts:
    return Counts.of(shape, *used_rows(rows)[:2])
