"""Draws of regression parameters: exact for a linear model, and from the normal approximation for the others."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtri

from nonresponse.core.compiled import Array, Ints, kernel
from nonresponse.core.linalg import inverse_root
from nonresponse.core.newton import Derivatives, Objective, maximize

# The prior standard deviation of a coefficient on the scale of a link, for a standard deviation or a change of level.
PRIOR_SD = 10.0
INTERCEPT_SD = 20.0

# A predictor with less than this share of its sum of squares left by the earlier ones repeats them.
_REDUNDANT = 1e-10

# Importance resampling: its candidates, the standard error that calls for it, and the events times parameters past
# which it costs too much and, in so many dimensions, gains little.
_CANDIDATES, _LOOSE_SD, _MOST_RESAMPLED = 8, 1.5, 100_000


@dataclass(slots=True)
class LinearDraw:
    """Least-squares and drawn coefficients, with zeros for the rows that are not predictors, and both sigmas.

    `prior` is the part of the draw that the data say nothing about.
    """

    fitted: Array
    drawn: Array
    prior: Array
    fitted_sigma: float
    sigma: float


def draw_linear(cross: Array, at: Ints, own: int, size: float, rng: np.random.Generator) -> LinearDraw:
    """Regress row `own` on rows `at`, given cross-products that stand for `size` rows, under a flat prior.

    A predictor that repeats earlier ones in these rows gets a standard normal effect. That cancels in any row where
    it repeats them too, and is the prior for a level in which the target is never seen.
    """
    fitted, noise, prior = np.zeros((3, len(cross)))
    squares, rank = solve_linear(cross, at, own, rng.standard_normal(len(cross)), fitted, noise, prior)
    squares, df = max(squares, 0.0), max(size - rank, 1.0)
    sigma = math.sqrt(squares / chdtri(df, rng.random() or 0.5))
    return LinearDraw(fitted, fitted + sigma * noise + prior, prior, math.sqrt(squares / df), sigma)


@kernel
def solve_linear(
    cross: Array, at: Ints, own: int, normal: Array, fitted: Array, noise: Array, prior: Array
) -> tuple[float, int]:
    """Cholesky's method with the target as a last row, skipping the predictors that add nothing."""
    count = len(at)
    root, free = np.zeros((count + 1, count + 1)), np.zeros(count + 1)
    squares, rank = 0.0, 0
    for i in range(count + 1):
        row = at[i] if i < count else own
        squares = cross[row, row]
        for j in range(i):
            total = cross[row, at[j]]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            root[i, j] = free[j] * total / root[j, j]
            squares -= root[i, j] ** 2
        free[i] = 1.0 if squares > _REDUNDANT * (cross[row, row] + 1e-2 * cross[0, 0]) else 0.0
        root[i, i] = math.sqrt(squares) if free[i] else 1.0
        rank += 1 if free[i] and i < count else 0
    for j in range(count - 1, -1, -1):
        a, b, c = root[count, j], free[j] * normal[at[j]], (1 - free[j]) * normal[at[j]]
        for i in range(j + 1, count):
            a, b, c = a - root[i, j] * fitted[at[i]], b - root[i, j] * noise[at[i]], c - root[i, j] * prior[at[i]]
        fitted[at[j]], noise[at[j]], prior[at[j]] = a / root[j, j], b / root[j, j], c / root[j, j]
    return squares, rank


def weak_prior(width: int, events: float = np.inf) -> Array:
    """The prior precisions of an intercept and standardised slopes.

    A class seen in few rows cannot support many slopes: their noise alone would make it common. So the prior tightens
    when `events` are few, and is negligible again beyond a dozen or so.
    """
    return np.append(INTERCEPT_SD**-2, np.full(width - 1, max(PRIOR_SD**-2, 2 * width / events**3)))


def penalised(objective: Objective, precision: Array, point: Array) -> Derivatives | None:
    """The log posterior under independent normal priors centred at zero."""
    if (found := objective(point)) is None:
        return None
    return found + Derivatives(-0.5 * float(precision @ point**2), -precision * point, np.diag(precision))


def find_mode(objective: Objective, precision: Array, start: Array, events: float) -> tuple[Array, Array]:
    """The posterior mode and the information there. `events` counts the rarest outcome.

    Newton's last step misses by about its decrement over the root of `events`, in standard errors, so large samples
    can stop early. Warm-started, they need one or two passes.
    """
    tolerance = max(1e-4, min(events / 400, 0.2 * math.sqrt(events)))
    optimum = maximize(partial(penalised, objective, precision), start, tolerance=tolerance)
    return optimum.point, optimum.at.information


def draw_posterior(
    objective: Objective, precision: Array, start: Array, events: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The posterior mode, and a draw.

    Under separation the posterior is lopsided, and its normal approximation puts mass on the wrong side. So where
    some coefficient is poorly determined, the draw is picked from several by their importance weights.
    """
    mode, information = find_mode(objective, precision, start, events)
    root = inverse_root(information)
    assert root is not None  # Newton stops only where the information is positive definite.
    normal, score = rng.standard_normal((_CANDIDATES, len(mode))), rng.gumbel(size=_CANDIDATES)
    candidates = mode + normal @ root
    if (root**2).sum(axis=0).max() < _LOOSE_SD**2 or events * len(mode) > _MOST_RESAMPLED:
        return mode, candidates[0]
    found = [penalised(objective, precision, point) for point in candidates]
    score += 0.5 * (normal**2).sum(axis=1) + [at.value if at else -np.inf for at in found]
    return mode, candidates[score.argmax()]
