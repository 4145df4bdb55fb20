"""Fillings that stay within classes: the mean or mode, a random donor, the nearest donor, and the last value.

Each returns one column, with NaN left in the rows whose class has no donor.
"""

from collections.abc import Sequence

import numpy as np

from nonresponse.core.compiled import Array, Ints
from nonresponse.methods.fill.columns import Columns, combinations
from nonresponse.methods.fill.neighbours import closest

# In standard deviations. It breaks ties between equally distant donors at random, and not by rounding.
_JITTER = 1e-5


def by_mean(data: Columns, column: int) -> Array:
    values, donors = data.values[column], data.donors(column)
    classes, weight = data.classes[donors], data.weight[donors]
    centre = np.full(data.classes.max() + 2, np.nan)  # The last entry is that of an unknown class.
    if data.levels[column] is not None:
        count = data.width(column)
        cells, cell = np.unique(classes * count + values[donors].astype(int), return_inverse=True)
        ranked = cells[np.argsort(-np.bincount(cell, weight), kind="stable")]
        found, first = np.unique(ranked // count, return_index=True)
        centre[found] = ranked[first] % count
    elif len(donors):
        centre[classes] = values[donors]  # Deviations from one of its values keep a constant class exact.
        total = np.bincount(classes, weight * (values[donors] - centre[classes]), len(centre))
        centre += total / np.maximum(np.bincount(classes, weight, len(centre)), 1e-300)
    return np.where(np.isnan(values), centre[data.classes], values)


def by_hotdeck(data: Columns, column: int, rng: np.random.Generator) -> Array:
    donors, holes = _donors_and_holes(data, column)
    return _donate(data, column, donors, data.classes[donors], holes, data.classes[holes], rng)


def by_nearest(data: Columns, column: int, rng: np.random.Generator, matching: Sequence[int]) -> tuple[Array, int]:
    """Euclidean distance, in which a standard deviation and a difference of category each count 1.

    Also returns the count of holes whose search stopped before it was sure of the nearest donor.
    """
    donors, holes = _donors_and_holes(data, column)
    if not len(holes):
        return data.values[column], 0
    matching = sorted((other for other in matching if other != column), key=lambda other: str(data.names[other]))
    axes = [axis for other in matching for axis in _standardised(data, other)]
    apart = 2 * np.sqrt(sum(np.ptp(axis) ** 2 for axis in axes)) + 1  # Further than any two rows of one class.
    points = np.array([*axes, apart * data.classes])
    cells = combinations(points[:, donors], len(donors))
    distinct = points[:, donors[np.unique(cells, return_index=True)[1]]]
    wanted = points[:, holes] + _JITTER * rng.standard_normal((len(points), len(holes)))
    nearest, sure = closest(*_on_principal_axes(distinct, wanted))
    return _donate(data, column, donors, cells, holes, nearest, rng), int((~sure).sum())


def by_forward(data: Columns, column: int, order: Ints) -> Array:
    """`order` lists the rows from first to last."""
    order = order[np.argsort(data.classes[order], kind="stable")]
    values, classes = data.values[column, order], data.classes[order]
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(order))))
    filled = np.empty(len(order))
    filled[order] = np.where((classes[last] == classes) & (classes >= 0), values[last], values)
    return filled


def _on_principal_axes(points: Array, wanted: Array) -> tuple[Array, Array]:
    """Both sets with a row for each point, turned so that a tree's cuts follow the data. The class stays last."""
    centred = points[:-1] - points[:-1].mean(axis=1, keepdims=True)
    turn = np.eye(len(points))
    turn[:-1, :-1] = np.linalg.eigh(centred @ centred.T)[1]
    return points.T @ turn, wanted.T @ turn


def _standardised(data: Columns, column: int) -> Array:
    """With holes at the mean."""
    values = data.numbers(column)
    values = values - np.nanmin(values, axis=1, keepdims=True)
    values /= np.nanmax(values) or 1.0  # So that squares neither overflow nor vanish.
    scale = np.sqrt(2) if data.levels[column] is not None else float(np.nanstd(values)) or 1.0
    return np.nan_to_num((values - np.nanmean(values, axis=1, keepdims=True)) / scale)


def _donors_and_holes(data: Columns, column: int) -> tuple[Ints, Ints]:
    """The holes are those whose class has a donor."""
    donors = data.donors(column)
    served = np.zeros(data.classes.max() + 2, dtype=bool)
    served[data.classes[donors]] = True
    return donors, np.flatnonzero(np.isnan(data.values[column]) & served[data.classes])


def _donate(
    data: Columns, column: int, donors: Ints, cells: Ints, holes: Ints, wanted: Ints, rng: np.random.Generator
) -> Array:
    """Give each hole the value of a donor from the cell that it wants, with chances in proportion to weight."""
    donors, sizes = donors[np.argsort(cells, kind="stable")], np.bincount(cells)
    stop = sizes.cumsum()[wanted]
    start, reached = stop - sizes[wanted], np.append(0, data.weight[donors].cumsum())
    drawn = reached[start] + rng.random(len(holes)) * (reached[stop] - reached[start])
    filled = data.values[column].copy()
    filled[holes] = filled[donors[np.clip(np.searchsorted(reached, drawn) - 1, start, stop - 1)]]
    return filled
