"""The profile of a likelihood along its last parameter, t = atanh(rho).

At fixed t the rest is concave, so the profile is walked outwards from t = 0, solving each point from its neighbour.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nonresponse.core.compiled import Array, Ints
from nonresponse.core.linalg import solve
from nonresponse.core.newton import Derivatives, Objective, Optimum, maximize
from nonresponse.errors import ConvergenceError
from nonresponse.models.selection.parts.likelihood import BOUNDARY

_GRID = [*(0.2 * step for step in range(1, 16)), 3.3, 3.7, 4.2, 5.0, 6.0, 7.5, 9.5, BOUNDARY]
_REST = slice(0, -1)
# A point this far below the best, in log-likelihood, is not in contention.
CLEAR_LEAD = 12.0


@dataclass(frozen=True)
class Section:
    """An objective as a function of the parameters at `places`, in that order, with the others as in `base`."""

    objective: Objective
    base: Array
    places: Ints

    def whole(self, part: Array) -> Array:
        theta = self.base.copy()
        theta[self.places] = part
        return theta

    def __call__(self, part: Array) -> Derivatives | None:
        found, at = self.objective(self.whole(part)), self.places
        return found and Derivatives(found.value, found.gradient[at], found.information[np.ix_(at, at)])


@dataclass(frozen=True)
class Point:
    """The maximum at fixed t, with the profile's `slope` there and the `tangent` d theta / dt."""

    optimum: Optimum
    slope: float
    tangent: Array

    @property
    def t(self) -> float:
        return float(self.optimum.point[-1])

    @property
    def value(self) -> float:
        return self.optimum.value


def hold(objective: Objective, start: Array, tolerance: float = 1e-12, max_iterations: int | None = None) -> Point:
    """Maximise with t held where `start` has it."""
    optimum = maximize(objective, start, free=_REST, tolerance=tolerance, max_iterations=max_iterations)
    information = optimum.at.information
    response = solve(information[_REST, _REST], information[_REST, -1])
    assert response is not None
    return Point(optimum, optimum.at.gradient[-1] - information[-1] @ optimum.step, np.append(-response, 1.0))


def move(objective: Objective, origin: Point, t: float, tolerance: float = 1e-12, cap: int | None = None) -> Point:
    """The profile at t, started along the tangent from a point nearby."""
    gap = t - origin.t
    # Near the boundary the parameters settle like exp(-|t|).
    start = origin.optimum.point + origin.tangent * (math.copysign(-math.expm1(-abs(gap)), gap) if abs(t) > 3 else gap)
    start[-1] = t
    try:
        return hold(objective, start, tolerance, cap)
    except ConvergenceError:  # The tangent can overshoot to a negative tau.
        return hold(objective, np.append(origin.optimum.point[_REST], t), tolerance, cap)


def walk(objective: Objective, origin: Point, sign: int, t: float = BOUNDARY) -> Iterator[Point]:
    """The grid's points beyond `origin` in one direction, ending at `sign * t`."""
    grid = sorted({*_GRID, 0.0, *(-step for step in _GRID), t})
    for step in (step for step in grid if sign * origin.t + 1e-9 < step <= t):
        try:
            origin = move(objective, origin, sign * step, 1e-3 if step <= 3 else 1e-8)
        except ConvergenceError:
            if step <= 1.5:
                raise
            return  # Rounding has the last word this close to the boundary.
        yield origin


def profile(objective: Objective, start: Array, selected: float) -> list[Point]:
    """The profile in order of t, from `start` at t = 0. `selected` is the weight of the rows that t bears on."""
    points = [hold(objective, start, 1e-3)]
    origin = points[0]
    for sign in (1, -1) if origin.slope > 0 else (-1, 1):
        for point in walk(objective, origin, sign):
            points.append(point)
            # Only rows within about 1/cosh(t) of the selection threshold can still gain, each less than log 2.
            if point.value + 1.5 * selected / math.cosh(point.t) + CLEAR_LEAD < max(p.value for p in points):
                break
    return sorted(points, key=lambda point: point.t)


def at_values(objective: Objective, start: Array, wanted: Sequence[float], cap: int | None = None) -> list[Optimum]:
    """The maximum at each wanted t, from `start` at t = 0."""
    origin, found = hold(objective, start, 1e-3), {}
    for sign in (1, -1):
        point = origin
        for t in sorted({t for t in wanted if (t >= 0) == (sign > 0)}, key=abs):
            if abs(t) > max(1.5, abs(point.t) + 0.4):  # Far from zero, Newton does better from a neighbour.
                *_, point = point, *walk(objective, point, sign, abs(t))
            found[t] = point = move(objective, point, t, cap=cap)
    return [found[t].optimum for t in wanted]
