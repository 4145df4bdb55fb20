"""Probabilities from a fitted table: of its cells and margins, and of a level given a row's observed values."""

from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from nonresponse.core.compiled import Array, Ints
from nonresponse.models.loglinear.fitted import FittedTable
from nonresponse.models.loglinear.matrices import indicators
from nonresponse.models.loglinear.model import Axes, Model
from nonresponse.results.hypothesis import critical, interval

_MOST_GRADIENTS = 2**24
_RESULTS = ("p", "se", "conf_low", "conf_high", "boundary")


def _needed(model: Model, axes: Axes) -> tuple[list[int], Axes]:
    """The factors that a margin depends on, and their axes with the margin's first. The others sum to 1."""
    numbers, reached = [], list(axes)
    for number, factor in reversed(list(enumerate(model.factors))):
        if not set(reached).isdisjoint(factor.own):
            numbers.append(number)
            reached += factor.axes
    return numbers, tuple(dict.fromkeys(reached))


def has_errors(fitted: FittedTable, axes: Axes) -> bool:
    numbers, reached = _needed(fitted.model, axes)
    return fitted.has_errors and len(numbers) * prod(fitted.model.shape[a] for a in reached) <= _MOST_GRADIENTS


def probabilities(fitted: FittedTable, own: Axes, given: Axes, alpha: float) -> pd.DataFrame:
    """P(own | given), a row for each cell. Intervals are made on the logit scale; on the boundary there are none."""
    axes = given + own
    cells, positions = _conditional_cells(fitted, own, given)
    p = cells.sum(axis=2)
    is_only_one = (p > 0).sum(axis=1, keepdims=True) == 1
    boundary = ((p == 0) | is_only_one).ravel()
    se, multiple = np.full(p.size, np.nan), critical(alpha, np.inf)
    if has_errors(fitted, axes):
        gradients = _gradients(cells, positions, len(fitted.entries), conditional=bool(given))
        se = np.where(boundary, np.nan, np.sqrt(fitted.variances(gradients)))
        multiple = critical(alpha, fitted.variance.df)
    p = np.where(p.any(axis=1, keepdims=True), p, np.nan).ravel()  # Undefined given what cannot happen.
    ends = interval(np.minimum(p, 1), multiple * se, "logit")
    return _frame(fitted.model, axes, dict(zip(_RESULTS, (p, se, *ends, boundary), strict=True)))


def _conditional_cells(fitted: FittedTable, own: Axes, given: Axes) -> tuple[Array, list[Ints]]:
    """Probabilities given `given`, shaped (given cells, own cells, cells summed over); and their factors' entries."""
    model = fitted.model
    numbers, reached = _needed(model, given + own)
    shape = [model.shape[axis] for axis in reached]
    grid = dict(zip(reached, np.indices(shape, sparse=True), strict=True))
    positions = [model.positions(grid, [number])[..., 0] for number in numbers]
    cells = np.ones(shape)
    for at in positions:
        cells *= fitted.entries[at]
    cells = cells.reshape(prod(model.shape[a] for a in given), prod(model.shape[a] for a in own), -1)
    totals = cells.sum(axis=(1, 2), keepdims=True)
    cells /= np.where(totals > 0, totals, 1)
    return cells, positions


def _gradients(cells: Array, positions: list[Ints], entries: int, *, conditional: bool) -> sparse.csr_array:
    """Of each probability (one a row) in the logarithms of the entries. A cell adds itself to each of its entries."""
    groups, size = cells.shape[0], cells.shape[0] * cells.shape[1]
    stacked = np.stack(np.broadcast_arrays(*positions), axis=-1).reshape(size, -1)
    gradients = indicators(stacked, entries, np.repeat(cells.reshape(size, -1), len(positions), axis=1))
    if not conditional:
        return gradients
    group = np.arange(size)[:, None] // cells.shape[1]  # The quotient rule takes off p times the gradient of its total.
    of_totals = indicators(group, groups).T @ gradients
    return gradients - indicators(group, groups, cells.sum(axis=2).reshape(-1, 1)) @ of_totals


def _frame(model: Model, axes: Axes, results: dict[str, Array]) -> pd.DataFrame:
    names = [f"{model.names[a]} (level)" if model.names[a] in _RESULTS else model.names[a] for a in axes]
    index = pd.MultiIndex.from_product([model.levels[axis] for axis in axes])
    columns = {name: index.get_level_values(position) for position, name in enumerate(names)}
    return pd.DataFrame(columns | results, copy=False)


def posterior(fitted: FittedTable, codes: Ints, axis: int) -> Array:
    """For distinct profiles, the probability of each level of an axis; NaN where the model rules the profile out."""
    model = fitted.model
    reach = model.completions(codes, fill=axis)
    cells = np.append(fitted.entries, 1.0)[model.positions(reach.cells)].prod(axis=1)
    joint = np.array([reach.gather(cells * (reach.cells[axis] == code)) for code in range(model.shape[axis])])
    total = joint.sum(axis=0)
    return (joint / np.where(total > 0, total, np.nan)).T
