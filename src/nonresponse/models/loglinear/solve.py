"""Climbing a table's likelihood: accelerated EM, two ways to finish where it crawls, and a search over starts."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.convergence import Convergence
from nonresponse.core.em import MAX_ITERATIONS, Update, accelerate
from nonresponse.core.newton import maximize
from nonresponse.core.parallel import each, with_progress
from nonresponse.core.random import stream
from nonresponse.errors import ConvergenceError
from nonresponse.models.loglinear.boundary import find_boundary, within_limits
from nonresponse.models.loglinear.chart import Chart
from nonresponse.models.loglinear.likelihood import Likelihood

_TOLERANCE = 1e-7
# A saturated table takes longer steps once it is this near its maximum.
_NEAR = 0.3
# Any other model turns to Newton's method after this many steps.
_PATIENCE = 500


@dataclass(frozen=True)
class Solution:
    """`entries` are the factors' probabilities, and `point` is where EM left off, from which a replicate can start."""

    point: Array
    entries: Array
    llf: float
    convergence: Convergence


def solve(likelihood: Likelihood, start: Array, max_iterations: int | None) -> Solution:
    climb = _saturated if len(likelihood.model.margins) == 1 else _general
    try:
        return climb(likelihood, start, max_iterations or MAX_ITERATIONS)
    except ConvergenceError as error:
        error.last = likelihood.model.tables(likelihood.entries(error.last))
        raise


def _em(
    likelihood: Likelihood,
    update: Update,
    start: Array,
    cap: int,
    earlier: Convergence | None = None,
    tolerance: float = _TOLERANCE,
) -> Solution:
    left = max(cap - (earlier.iterations if earlier else 0), 1)
    try:
        found = accelerate(update, start, distance=likelihood.distance, tolerance=tolerance, max_iterations=left)
    except ConvergenceError as error:
        raise _joined(earlier, error.convergence).failure(error.last) from None
    return Solution(found.point, likelihood.entries(found.point), found.value, _joined(earlier, found.convergence))


def _joined(first: Convergence | None, last: Convergence) -> Convergence:
    if first is None:
        return last
    algorithm = " and ".join(dict.fromkeys([first.algorithm, last.algorithm]))
    return Convergence(
        algorithm, last.status, first.iterations + last.iterations, last.criterion, first.path + last.path
    )


def _saturated(likelihood: Likelihood, start: Array, cap: int) -> Solution:
    """EM moves a cell by its probability times its gradient, so a nearly empty cell crawls.

    Near the maximum, that multiple is raised to half the inverse of the cell's row sum in the information. This is
    too little to overshoot, and cells can reach zero and leave it. The likelihood is concave, so the maximum is EM's.
    """
    near, reach = _em(likelihood, likelihood.update, start, cap, tolerance=_NEAR), likelihood.completions
    cells = likelihood.cell_probabilities(near.entries)
    curvature = likelihood.counts.weight / likelihood.total / reach.gather(cells) ** 2
    least = 0.5 / reach.scatter(curvature * reach.gather(np.ones(len(cells))))
    with suppress(ConvergenceError):  # Unlike EM's, these steps have no guarantee.
        return _em(likelihood, partial(_longer_step, likelihood, least), near.point, cap, near.convergence)
    return _em(likelihood, likelihood.update, near.point, cap, near.convergence)


def _longer_step(likelihood: Likelihood, least: Array, point: Array) -> tuple[Array, float] | None:
    cells = likelihood.cell_probabilities(likelihood.entries(point))
    gradient, value = likelihood.gradient(cells)
    new = np.zeros(len(point))
    new[likelihood.positions[:, 0]] = cells + np.maximum(cells, least) * (gradient / likelihood.total - 1)
    return (np.sqrt(np.maximum(new, 0)), value) if np.isfinite(value) else None


def _general(likelihood: Likelihood, start: Array, cap: int) -> Solution:
    """Where a cell empties although no margin does, EM takes it down as 1/t, and Newton's method geometrically."""
    patience = min(cap, _PATIENCE) if within_limits(likelihood.model) else cap
    try:
        return _em(likelihood, likelihood.update, start, patience)
    except ConvergenceError as error:
        if patience == cap:
            raise
        point, record = error.last, error.convergence
    entries = likelihood.entries(point)
    chart = Chart.at(likelihood, likelihood.normalised(entries * ~find_boundary(likelihood, entries)))
    if size := chart.directions.shape[1]:
        with suppress(ConvergenceError):  # As on the ridge of an unidentified model, where EM can still settle.
            found = maximize(chart.derivatives, np.zeros(size), tolerance=max(1e-9, 1e-13 * likelihood.total))
            return Solution(point, chart.moved(found.point).entries, found.value, _joined(record, found.convergence))
    return _em(likelihood, likelihood.update, point, cap, record)


def search(
    likelihood: Likelihood, starts: int, seed: int, max_iterations: int | None, progress: bool | None
) -> tuple[Solution, list[float]]:
    """The best of several starts, and the log-likelihood of each that converged."""
    results = each(partial(_attempt, likelihood, seed, max_iterations), range(starts))
    attempts = list(with_progress(results, starts, "Starts", progress))
    found = [attempt for attempt in attempts if isinstance(attempt, Solution)]
    best = max(found, key=lambda solution: solution.llf, default=None)
    for attempt in attempts:
        if isinstance(attempt, ConvergenceError) and (not best or attempt.convergence.path[-1] > best.llf + 1e-3):
            raise attempt
    assert best is not None
    return _largest_class_first(likelihood, best), [solution.llf for solution in found]


def _attempt(likelihood: Likelihood, seed: int, cap: int | None, number: int) -> Solution | ConvergenceError:
    # Equal classes are a fixed point, so the uniform table is no start for a latent variable.
    rng = stream(seed, 0, number) if number or likelihood.model.latent else None
    try:
        return solve(likelihood, likelihood.start(rng), cap)
    except ConvergenceError as error:
        return error


def _largest_class_first(likelihood: Likelihood, solution: Solution) -> Solution:
    """Renumber the classes, by permuting each latent axis in every table of the point and the entries that has it."""
    model, point, entries = likelihood.model, solution.point.copy(), solution.entries.copy()
    views = [(model.factors[0].axes, potential) for potential in likelihood.split(point)]
    for factor, start in zip(model.factors, model.starts, strict=False):
        views.append((factor.axes, entries[start : start + factor.size].reshape(factor.shape)))
        if start >= likelihood.closed:
            at = likelihood.ends[-1] + start - likelihood.closed
            views.append((factor.axes, point[at : at + factor.size].reshape(factor.shape)))
    cells = likelihood.expected_cells(solution.entries)
    for axis in model.latent_axes:
        order = np.argsort(-np.bincount(likelihood.completions.cells[axis], cells), kind="stable")
        for axes, view in views:
            if axis in axes and view.shape[axes.index(axis)] > 1:
                view[...] = view.take(order, axes.index(axis))
    return replace(solution, point=point, entries=entries)
