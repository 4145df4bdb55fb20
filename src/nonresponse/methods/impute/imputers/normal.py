"""Bayesian linear regression."""

import numpy as np
from scipy.special import ndtri

from nonresponse.core.compiled import Array
from nonresponse.methods.impute.draws.parameters import draw_linear
from nonresponse.methods.impute.draws.uniform import truncated
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Training


class NormalImputer(ColumnImputer):
    """Draw sigma and the coefficients from their posterior, then a normal value within the hole's bounds."""

    name = "normal"
    parametric = bounded = True

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        target = training.target
        self.centre, self.scale = float(target.variable.centre[0]), target.variable.scale
        self.line = draw_linear(training.crosses(), training.at, training.own, target.size, rng)

    def draw(self, holes: Holes, uniform: Array) -> Array:
        mean = self.centre + self.scale * (self.line.drawn @ holes.values)
        sd = self.scale * max(self.line.sigma, 1e-12)
        if holes.low is None or holes.high is None:
            return mean + sd * ndtri(uniform)
        return mean + sd * truncated((holes.low - mean) / sd, (holes.high - mean) / sd, uniform)
