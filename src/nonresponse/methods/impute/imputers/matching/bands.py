"""Bands of rows that are alike in the one way, besides the prediction, in which holes differ from donors.

Donors that share a hole's linear prediction resemble it only if the column depends on its predictors through that
prediction alone. It does not when, say, the outcome of the analysis has skewed errors. Matching on the chance of a hole
as well balances the predictors whatever the true relation is. The score for that is the linear discriminant between
holes and donors, less its regression on the prediction, so that every band spans the range of predictions. Each band
corrects the line by a small regression of its own, so holes beyond its donors follow the relation nearest to them.
"""

import math
from dataclasses import dataclass

import numpy as np

from nonresponse.core.compiled import Array, Ints, kernel
from nonresponse.methods.impute.draws.parameters import solve_linear
from nonresponse.methods.impute.imputers.base import Training

# Bands hold equal shares of the holes, and are merged until each has enough donors.
MOST_BANDS, LEAST_DONORS = 6, 30

# The score is counted in bins of an eighth of the donors' standard deviation, with their mean in the middle of one.
_BINS, _PER_SD = 65, 8.0


@dataclass(slots=True)
class Bands:
    """`direction` scores a row, `of_bin` is the band of each bin of scores, and `of_row` that of each training row.

    `planes` are each band's fitted and drawn corrections to the line: an intercept, and slopes on prediction and score.
    """

    direction: Array
    of_bin: Ints
    of_row: Ints
    planes: Array

    @classmethod
    def of(cls, training: Training, fitted: Array, predictions: Array, rng: np.random.Generator) -> "Bands | None":
        """None if holes differ from donors only by chance. Otherwise the donors' `predictions` are corrected."""
        target, values, holes = training.target, training.values, training.target.variable.holes
        if not training.thorough or len(training.at) < 3 or len(training.rows) < 2 * LEAST_DONORS:
            return None
        weight = np.empty(0) if training.weight is None else training.weight
        share = weight[holes] if len(weight) else np.ones(len(holes))
        sums, direction = training.holes.values @ share, np.zeros(len(values))
        normal = rng.standard_normal((MOST_BANDS, 3))
        if not _discriminate(training.crosses(), training.at, training.own, fitted, sums, len(holes), direction):
            return None
        score = direction @ values
        of_bin, of_row = _cut(score, training.rows, holes)
        planes = _planes(values[training.own], predictions, score, of_row, training.rows, weight, target.unit, normal)
        return cls(direction, of_bin, of_row, planes)

    def place(self, values: Array, fitted: Array, drawn: Array) -> Ints:
        """The band of each of these rows, whose `fitted` and `drawn` predictions are corrected in place."""
        return _place(self.direction @ values, self.of_bin, self.planes, fitted, drawn)


@kernel
def _discriminate(cross: Array, at: Ints, own: int, fitted: Array, sums: Array, holes: int, direction: Array) -> bool:
    """Write the score's coefficients, if its chi-squared is two standard deviations above what chance gives."""
    if sums[0] <= 0:
        return False
    size, system, unused = cross[0, 0], cross.copy(), np.zeros(len(cross))
    centre = squares = along = distance = 0.0
    for i in at:
        system[own, i] = sums[i] / sums[0] - cross[0, i] / size
        centre += fitted[i] * cross[0, i] / size
        squares += fitted[i] * cross[own, i]
        along += fitted[i] * system[own, i]
    df = solve_linear(system, at, own, unused, direction, unused, unused)[1] - 2
    slope = along / max(squares - size * centre**2, 1e-12 * size)
    for i in at:
        direction[i] -= slope * fitted[i]
        distance += size * direction[i] * system[own, i]
    if df < 1 or distance * size * holes / (size + holes) <= df + 2 * math.sqrt(2 * df):
        return False
    direction[0] += slope * centre
    for i in at:
        direction[i] *= size / math.sqrt(distance)
    return True


@kernel
def _bin(score: float) -> int:
    return int(min(max(score * _PER_SD + _BINS / 2, 0.0), _BINS - 1.0))


@kernel
def _cut(score: Array, donors: Ints, holes: Ints) -> tuple[Ints, Ints]:
    """The band of each bin and of each row. Bands fill from the holes' side, where donors are fewest."""
    givers, takers, of_bin = np.zeros(_BINS, np.int64), np.zeros(_BINS, np.int64), np.zeros(_BINS, np.int64)
    of_row = np.empty(len(score), np.int64)
    for row in range(len(score)):
        of_row[row] = _bin(score[row])
    for row in donors:
        givers[of_row[row]] += 1
    for row in holes:
        takers[of_row[row]] += 1
    band = given = taken = 0
    left = len(donors)
    for at in range(_BINS - 1, -1, -1):
        of_bin[at] = band
        given, taken, left = given + givers[at], taken + takers[at], left - givers[at]
        if taken * MOST_BANDS >= len(holes) and min(given, left) >= LEAST_DONORS and band < MOST_BANDS - 1:
            band, given, taken = band + 1, 0, 0
    for row in range(len(score)):
        of_row[row] = of_bin[of_row[row]]
    return of_bin, of_row


@kernel
def _planes(
    own: Array, predictions: Array, score: Array, band: Ints, donors: Ints, weight: Array, unit: float, normal: Array
) -> Array:
    """Regress each band's residuals on prediction and score, with a prior at zero worth one row, and apply the fit."""
    cross, planes = np.zeros((MOST_BANDS, 4, 4)), np.zeros((2, MOST_BANDS, 4))
    for row in donors:
        terms = (1.0, predictions[row], score[row], own[row] - predictions[row])
        share, sums = weight[row] * unit if len(weight) else 1.0, cross[band[row]]
        for i in range(4):
            for j in range(i + 1):
                sums[i, j] += share * terms[i] * terms[j]
    at, noise, unused = np.arange(3), np.zeros(4), np.zeros(4)
    for k in range(MOST_BANDS):
        df = max(cross[k, 0, 0] - 3, 1.0)
        for i in range(3):
            cross[k, i, i] += 1
        squares = solve_linear(cross[k], at, 3, normal[k], planes[0, k], noise, unused)[0]
        for i in range(3):
            planes[1, k, i] = planes[0, k, i] + math.sqrt(max(squares, 0.0) / df) * noise[i]
    for row in donors:
        k = band[row]
        predictions[row] += planes[0, k, 0] + planes[0, k, 1] * predictions[row] + planes[0, k, 2] * score[row]
    return planes


@kernel
def _place(score: Array, of_bin: Ints, planes: Array, fitted: Array, drawn: Array) -> Ints:
    band = np.empty(len(score), np.int64)
    for i in range(len(score)):
        k = band[i] = of_bin[_bin(score[i])]
        drawn[i] += planes[1, k, 0] + planes[1, k, 1] * fitted[i] + planes[1, k, 2] * score[i]
        fitted[i] += planes[0, k, 0] + planes[0, k, 1] * fitted[i] + planes[0, k, 2] * score[i]
    return band
