"""Linear regression that keeps a column's shape: on a log scale if that fits better, with its residuals' own law."""

from dataclasses import dataclass

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.linalg import gram
from nonresponse.methods.impute.draws.law import ErrorLaw
from nonresponse.methods.impute.draws.parameters import LinearDraw, draw_linear
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Training

# How far a logarithm's origin may lie past the column's short end, as shares of the way from there to its mean.
_ORIGINS = (0.01, 0.03, 0.1, 0.3, 1.0)

# The log-likelihood that a logarithm must gain over the column's own scale.
_LEAST_GAIN = 6.0


@dataclass(frozen=True)
class Scale:
    """A rising map of the column: linear, or the logarithm of its distance from `origin` if `side` is 1 or -1.

    `furthest` caps that logarithm, since an outlying predictor's effect would otherwise grow exponentially.
    """

    origin: float
    unit: float
    side: float = 0.0
    furthest: float = np.inf

    def forward(self, values: Array) -> Array:
        standard = (values - self.origin) / self.unit
        return self.side * np.log(np.maximum(self.side * standard, 1e-300)) if self.side else standard

    def back(self, scaled: Array) -> Array:
        standard = self.side * np.exp(np.minimum(self.side * scaled, self.furthest)) if self.side else scaled
        return self.origin + self.unit * standard


class ResidualImputer(ColumnImputer):
    """Draw sigma and the coefficients as the normal method does, then an error from the residuals' law.

    A chain chooses its scale once, from the observed rows.
    """

    name = "residual"
    parametric = bounded = warm = True

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        previous = training.previous
        self.scale: Scale = previous.scale if isinstance(previous, ResidualImputer) else _best_scale(training)
        self.at, weight = training.at, training.weights()
        self.line, residuals = _regress(
            training.predictors(), self.scale.forward(training.raw[training.rows]), weight, rng
        )
        self.law = ErrorLaw(residuals, weight, rng)

    def draw(self, holes: Holes, uniform: Array) -> Array:
        mean, sd = self.line.drawn[:-1] @ holes.values[self.at], max(self.line.sigma, 1e-12)
        if holes.low is None or holes.high is None:
            return self.scale.back(mean + sd * self.law.quantile(uniform))
        low, high = ((self.scale.forward(end) - mean) / sd for end in (holes.low, holes.high))
        return np.clip(self.scale.back(mean + sd * self.law.between(low, high, uniform)), holes.low, holes.high)


def _regress(predictors: Array, values: Array, weight: Array, rng: np.random.Generator) -> tuple[LinearDraw, Array]:
    """The line, and its least-squares residuals."""
    cross, width = gram(np.vstack([predictors, values]), weight), len(predictors)
    line = draw_linear(cross, np.arange(width), width, float(weight.sum()), rng)
    return line, values - line.fitted[:-1] @ predictors


def _best_scale(training: Training) -> Scale:
    """The likeliest scale, each with its own law of errors, so that skewness alone does not call for a logarithm.

    A column with bounds keeps its own scale, as they may reach past any origin.
    """
    target, variable = training.target, training.target.variable
    plain = Scale(float(variable.centre[0]), variable.scale)
    seen = np.isin(training.rows, variable.seen)
    values, weight = training.raw[training.rows[seen]], training.weights()[seen]
    if target.low is not None or len(training.at) == 1 or ErrorLaw(plain.forward(values), weight).points is None:
        return plain
    predictors, side = training.predictors()[:, seen], 1.0 if (plain.forward(values) ** 3).sum() > 0 else -1.0
    short, long = (values.min(), values.max())[:: int(side)]
    origins = [short + share * (short - plain.origin) for share in _ORIGINS]
    logs = [Scale(origin, plain.unit, side, np.log(abs(long - origin) / plain.unit) + 2) for origin in origins]

    def likelihood(scale: Scale) -> float:
        scaled = scale.forward(values)
        line, residuals = _regress(predictors, scaled, weight, np.random.default_rng(0))  # The draw goes unused.
        sigma = max(line.fitted_sigma, 1e-6)
        density = ErrorLaw(residuals, weight).log_density(residuals / sigma) - np.log(sigma) - scale.side * scaled
        return float(weight @ density) - _LEAST_GAIN * abs(scale.side)

    return max([plain, *logs], key=likelihood)
