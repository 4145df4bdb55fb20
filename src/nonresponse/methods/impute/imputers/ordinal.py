"""Proportional odds, for ordered levels: P(y <= k) = expit(cut_k - x b)."""

import math
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit, logit

from nonresponse.core.compiled import Array, Ints, kernel
from nonresponse.core.covariance import totals_by
from nonresponse.core.linalg import gram
from nonresponse.core.newton import Derivatives, Objective
from nonresponse.methods.impute.draws.parameters import INTERCEPT_SD, weak_prior
from nonresponse.methods.impute.imputers.classes import LikelihoodImputer


class OrdinalImputer(LikelihoodImputer):
    """The parameters are the slopes, and then the cuts."""

    name = "ordinal"

    def prior(self, counts: Array) -> tuple[Array, Array]:
        cuts = logit(np.cumsum(counts)[:-1] / counts.sum())
        precision = np.append(
            weak_prior(len(self.at), counts.sum() - counts.max())[1:], np.full(len(cuts), INTERCEPT_SD**-2)
        )
        return np.append(np.zeros(len(self.at) - 1), cuts), precision

    def likelihood(self, predictors: Array, codes: Ints, weight: Array, previous: Self | None) -> Objective:
        # A level seen only in rows of no weight would let its two cuts meet.
        return partial(derivatives, predictors[1:], codes, np.maximum(weight, 1e-6))

    def log_odds(self, values: Array) -> Array:
        slopes, cuts = np.split(self.drawn, [len(self.at) - 1])
        below = expit(np.sort(cuts)[:, None] - slopes @ values[self.at[1:]])
        return np.log(np.maximum(np.diff(below, axis=0, prepend=0, append=1), 1e-300))

    @staticmethod
    def parameters(classes: int, width: int) -> int:
        return classes + width - 2


def derivatives(predictors: Array, codes: Ints, weight: Array, point: Array) -> Derivatives | None:
    """None unless the cuts are in order."""
    slopes, cuts = np.split(point, [len(predictors)])
    gaps = np.diff(cuts)
    if (gaps <= 0).any():
        return None
    # A row's likelihood is F(upper) (1 - F(lower)) (1 - exp(-gap)), and the last factor needs only class totals.
    rows, count = np.empty((4, len(codes))), len(cuts) + 1
    value = _edges(slopes @ predictors, codes, weight, cuts, rows)
    upper, lower, upper_bend, lower_bend = totals_by(rows, codes, count)
    inner = np.bincount(codes, weight, count)[1:-1]
    pull = np.exp(-gaps) / -np.expm1(-gaps)
    steps = np.diff(np.eye(len(cuts)), axis=0)
    among_cuts = np.diag(upper_bend[:-1] + lower_bend[1:]) + (steps.T * (inner * pull * (1 + pull))) @ steps
    between = np.zeros((len(predictors), len(cuts) + 2))
    _add_between(predictors, codes, rows, between)
    between = between[:, 1:-1]
    return Derivatives(
        value + float(inner @ np.log(-np.expm1(-gaps))),
        np.append(predictors @ (rows[1] - rows[0]), upper[:-1] - lower[1:] + (inner * pull) @ steps),
        np.block([[gram(predictors, rows[2] + rows[3]), between], [between.T, among_cuts]]),
    )


@kernel
def _edges(index: Array, codes: Ints, weight: Array, cuts: Array, out: Array) -> float:
    """For each row's upper and lower cut, the weighted chance of lying beyond it, and then that chance's slope."""
    value = 0.0
    for i in range(len(codes)):
        for side in range(2):
            cut = codes[i] - side
            out[side, i] = out[side + 2, i] = 0.0
            if 0 <= cut < len(cuts):
                margin = (cuts[cut] - index[i]) * (1 - 2 * side)
                odds = math.exp(-abs(margin))
                rarer = odds / (1 + odds)
                value += weight[i] * (min(margin, 0.0) - math.log1p(odds))
                out[side, i] = weight[i] * (rarer if margin > 0 else 1 - rarer)
                out[side + 2, i] = weight[i] * rarer * (1 - rarer)
    return value


@kernel
def _add_between(predictors: Array, codes: Ints, rows: Array, out: Array) -> None:
    """`out` has a spare column at each end, for the cuts that the first and last classes lack."""
    for j in range(len(predictors)):
        for i in range(len(codes)):
            out[j, np.uint64(codes[i] + 1)] -= predictors[j, i] * rows[2, i]
            out[j, np.uint64(codes[i])] -= predictors[j, i] * rows[3, i]
