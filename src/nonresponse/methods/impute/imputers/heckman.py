"""Draws for nonrespondents from Heckman's selection model."""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array
from nonresponse.core.newton import maximize
from nonresponse.data.rows import Block
from nonresponse.methods.impute.draws.parameters import draw_posterior, penalised, weak_prior
from nonresponse.methods.impute.draws.uniform import split, truncated
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Training
from nonresponse.models.selection.estimators.search import search_globally
from nonresponse.models.selection.parts.likelihood import Binary, Density, Likelihood, ProbitGiven

# The prior standard deviation of atanh(rho): nearly flat in rho, and enough to keep it from 1 and -1.
_CORRELATION_SD = 1.0


class HeckmanImputer(ColumnImputer):
    """The column is seen where z gamma + v > 0, and its error has correlation rho with v.

    z holds the predictors and the instruments. Parameters are those of the selection likelihood: beta / sigma,
    gamma, 1 / sigma and atanh(rho). A hole gets a v from below the threshold, and then its error given v.
    """

    name = "heckman"
    selects = warm = True

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        variable, self.at = training.target.variable, training.at
        self.centre, self.scale = float(variable.centre[0]), variable.scale
        z = self._selection(training.values, training.instruments)
        likelihood = _likelihood(training, z)
        # Slopes over sigma are large when the fit is close, so their prior only settles redundant predictors.
        precision = np.concatenate([weak_prior(len(self.at)) / 100, weak_prior(len(z)), [0, _CORRELATION_SD**-2]])
        previous = training.previous
        if isinstance(previous, HeckmanImputer) and len(previous.mode) == len(precision):
            start = previous.mode
        else:
            origin = np.append(np.zeros(len(precision) - 2), [1.0, 0.0])
            objective = partial(penalised, likelihood, precision)
            origin = maximize(objective, origin, free=slice(0, -1)).point
            start = search_globally(objective, origin, [training.target.size], (), None).best.point
        self.mode: Array
        self.mode, self.drawn = draw_posterior(likelihood, precision, start, 0, rng)

    def _selection(self, values: Array, instruments: Array | None) -> Array:
        return values[self.at] if instruments is None else np.vstack([values[self.at], instruments])

    def draw(self, holes: Holes, uniform: Array) -> Array:
        slopes, gamma, (tau, t) = np.split(self.drawn, [len(self.at), -2])
        first, second = split(uniform)
        v = truncated(-np.inf, -gamma @ self._selection(holes.values, holes.instruments), first)
        error = math.tanh(t) * v + ndtri(second) / math.cosh(t)
        return self.centre + self.scale * (slopes @ holes.values[self.at] + error) / abs(tau)


def _likelihood(training: Training, z: Array) -> Likelihood:
    seen, holes, count = training.rows, training.target.variable.holes, len(training.at)
    weight = np.ones(z.shape[1]) if training.weight is None else training.weight * training.target.unit
    selected = Block(np.vstack([z[:, seen], training.values[training.own, seen]]), weight[seen], np.ones(len(seen)))
    unselected = Block(z[:, holes], weight[holes], np.zeros(len(holes)))
    tau = count + len(z)
    # Maps from the parameters to a row's coefficients: in z gamma, and in y / sigma - x beta / sigma.
    index, residual = np.zeros((2, len(z) + 1, tau + 2))
    index[:-1, count:tau] = np.eye(len(z))
    residual[:count, :count], residual[-1, tau] = -np.eye(count), 1
    parts = ProbitGiven(0, index, residual, tau + 1), Density(0, residual, tau), Binary(1, index[:-1])
    return Likelihood(parts, Chunks([(selected, unselected)]), [tau], [tau + 1])
