"""The search for the highest peak of a likelihood whose last parameters are correlations, as t = atanh(rho).

The profile in t often has several peaks, so the search walks all of it and then polishes every peak that it passed.
With two correlations it walks each in turn, through the best point so far, until no walk finds a higher one.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.newton import Derivatives, Objective, Optimum, maximize
from nonresponse.errors import ConvergenceError
from nonresponse.models.selection.parts.profile import CLEAR_LEAD, Point, Section, hold, move, profile, walk

_INTERIOR = 7.5  # Beyond it, 1 - |rho| is below 1e-6 and a peak cannot be told from the boundary.
_MOST_WALKS = 8


@dataclass(slots=True)
class Peak(Optimum):
    """`seed` is the point on the profile that it was climbed from."""

    seed: Array


@dataclass(frozen=True)
class Found:
    """Interior `peaks`, highest first, and the better end of the range if the walk got that far.

    `decisive` says that one short stretch of t stood clear of all the rest.
    """

    peaks: Sequence[Peak]
    boundary: Optimum | None = None
    decisive: bool = False

    @property
    def best(self) -> Optimum:
        if self.peaks:
            return self.peaks[0]
        assert self.boundary is not None
        return replace(self.boundary, convergence=replace(self.boundary.convergence, status="boundary"))


def search_globally(
    objective: Objective,
    start: Array,
    weights: Sequence[float],
    pilots: Iterable[tuple[Objective, Sequence[float]]],
    cap: int | None,
) -> Found:
    """From the maximum at t = 0. `weights` has, for each correlation, the weight of the rows that it bears on.

    `pilots` are ever larger subsamples, with their `weights`. The first whose profile is decisive stands in.
    """
    count = len(weights)
    for pilot, lighter in pilots:
        with suppress(ConvergenceError):
            anchored = partial(_anchored, pilot, start, count)
            if not _typical(anchored, start, count):
                continue
            trial = _explore(anchored, start, lighter, None)
            if trial.decisive and trial.peaks:
                climbed = [_climb(objective, peak.point, count, 1.0, cap) for peak in trial.peaks]
                if climbed[0]:
                    return Found(_distinct(climbed, count))
    return _explore(objective, start, weights, cap)


def search_locally(objective: Objective, start: Array, count: int, cap: int | None) -> Found:
    """The peak that Newton reaches from `start`; failing that, the first one uphill along the profile."""
    if peak := _climb(objective, start, count, 2 * _INTERIOR, cap):
        return Found([peak])
    if count > 1:
        return _explore(objective, np.append(start[:-count], np.zeros(count)), [np.inf] * count, cap)
    last = hold(objective, start)
    for point in walk(objective, last, 1 if last.slope > 0 else -1):
        for pair in _brackets(sorted([last, point], key=lambda point: point.t)):
            if peak := _polish(objective, *pair, cap):
                return Found([peak])
        last = point
    return Found([], last.optimum)


def _explore(objective: Objective, start: Array, weights: Sequence[float], cap: int | None) -> Found:
    if len(weights) == 1:
        return _along(objective, start, weights[0], cap)
    count, rest = len(weights), len(start) - len(weights)
    peaks: list[Peak] = []
    lines: dict[int, Found] = {}
    base, settled = start, 0
    for turn in range(_MOST_WALKS):
        which = turn % count
        section = Section(objective, base, np.append(np.arange(rest), rest + which))
        line = _along(section, np.append(base[:rest], 0.0), weights[which], cap)
        assert line.boundary is not None
        lines[which] = replace(line, boundary=_embedded(section, line.boundary))
        starts = [section.whole(peak.point) for peak in line.peaks]
        peaks = _distinct([*peaks, *(_climb(objective, at, count, 2 * _INTERIOR, cap) for at in starts)], count)
        best = peaks[0].point if peaks else section.whole(line.best.point)
        settled = settled + 1 if np.abs(best - base)[rest:].max() < 1e-3 else 0
        base = best
        if settled == count:
            break
    ends = [line.boundary for line in lines.values() if line.boundary]
    return Found(peaks, max(ends, key=lambda end: end.value), all(line.decisive for line in lines.values()))


def _embedded(section: Section, optimum: Optimum) -> Optimum:
    return replace(optimum, point=section.whole(optimum.point))


def _along(objective: Objective, start: Array, weight: float, cap: int | None) -> Found:
    points = profile(objective, start, weight)
    peaks = _distinct([_polish(objective, *pair, cap) for pair in _brackets(points)], 1)
    best = max(point.value for point in points)
    close = [point.t for point in points if point.value > best - CLEAR_LEAD]
    end = max(points[0], points[-1], key=lambda point: point.value)
    return Found(peaks, end.optimum, close[-1] - close[0] < 1.1 and max(map(abs, close)) < 4)


def _anchored(objective: Objective, anchor: Array, count: int, theta: Array) -> Derivatives | None:
    """A faint pull towards the full sample's start, so that a level too rare for a subsample leaves it concave."""
    if (found := objective(theta)) is None:
        return None
    pull = np.append(np.full(len(theta) - count, 0.1), np.zeros(count))
    gap = theta - anchor
    return found + Derivatives(-0.5 * float(pull @ gap**2), -pull * gap, np.diag(pull))


def _typical(pilot: Objective, start: Array, count: int) -> bool:
    """Heavy weights or extreme covariates that a subsample missed show at t = 0, in the size of the parameters."""
    origin = maximize(pilot, start, free=slice(0, -count), tolerance=1e-3).point
    return bool(abs(np.linalg.norm(origin) / np.linalg.norm(start) - 1) < 0.15)


def _brackets(points: Sequence[Point]) -> list[tuple[Point, Point]]:
    """Neighbours with a peak between them."""
    return [(a, b) for a, b in pairwise(points) if a.slope > 0 >= b.slope and min(abs(a.t), abs(b.t)) < _INTERIOR]


def _polish(objective: Objective, left: Point, right: Point, cap: int | None) -> Peak | None:
    """Newton from between the two. Where the peak is too flat or lopsided for that, narrow the bracket first."""
    reach = right.t - left.t
    for _ in range(8):
        share = left.slope / (left.slope - right.slope)
        crest = (1 - share) * left.optimum.point + share * right.optimum.point
        if peak := _climb(objective, crest, 1, reach, cap):
            return peak
        with suppress(ConvergenceError):
            middle = move(objective, left, (left.t + right.t) / 2)
            left, right = (middle, right) if middle.slope > 0 else (left, middle)
    return None


def _climb(objective: Objective, start: Array, count: int, reach: float, cap: int | None) -> Peak | None:
    """The peak that Newton finds with each t staying within `reach` of the start, if it finds one."""

    def fenced(theta: Array) -> Derivatives | None:
        inside = all(abs(theta[at] - start[at]) <= reach and abs(theta[at]) < _INTERIOR for at in range(-count, 0))
        return objective(theta) if inside else None

    try:
        top = maximize(fenced, start, max_iterations=cap or 30)
    except ConvergenceError as error:
        if cap and error.convergence.status == "cap":
            raise
        return None
    # On a plateau that runs to the boundary the gain vanishes, yet the steps in t do not.
    if any(abs(top.step[at]) > 1e-4 for at in range(-count, 0)):
        return None
    return Peak(top.point, top.value, top.at, top.step, top.convergence, start)


def _distinct(peaks: Sequence[Peak | None], count: int) -> list[Peak]:
    distinct: list[Peak] = []
    for peak in sorted(filter(None, peaks), key=lambda peak: -peak.value):
        if all(np.abs(peak.point - other.point)[-count:].max() > 1e-3 for other in distinct):
            distinct.append(peak)
    return distinct
