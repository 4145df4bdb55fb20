"""The law of a regression's errors, learned from its residuals."""

import numpy as np
from scipy.special import ndtri

from nonresponse.core.compiled import Array
from nonresponse.methods.impute.draws.uniform import truncated

# Jarque and Bera's statistic, which large normal samples pass once in a thousand times.
_PLAINLY_NOT_NORMAL = 13.8

# The grid's points, and how far it reaches past the residuals, in bandwidths.
_POINTS, _REACH = 256, 4.0

# An interval with less than this chance holds too few residuals to have a shape.
_LEAST_CHANCE = 1e-3


class ErrorLaw:
    """A law with mean 0 and variance 1: the normal, unless the residuals plainly have another shape.

    That shape is a kernel density of their Bayesian bootstrap. It is smoothed on the asinh scale, which widens the
    kernel in the tails, where residuals are sparse.
    """

    def __init__(self, residuals: Array, weight: Array, rng: np.random.Generator | None = None) -> None:
        """The weights add up to the effective size. Without `rng`, the law is estimated and not drawn."""
        # A stream of its own lets only the laws that need a bootstrap pay for one, and leaves later draws in step.
        own, size = rng.spawn(1)[0] if rng else None, float(weight.sum())
        self.points: Array | None = None
        residuals = residuals - weight @ residuals / size
        if (variance := weight @ residuals**2 / size) < 1e-12:
            return
        residuals /= variance**0.5
        cubes = weight * residuals * residuals * residuals
        skewness, excess = cubes.sum() / size, cubes @ residuals / size - 3
        if size * (skewness**2 / 6 + excess**2 / 24) > _PLAINLY_NOT_NORMAL:
            chance = weight * own.standard_exponential(len(weight)) if own else weight
            self._smooth(np.arcsinh(2 * residuals), chance, size)

    def _smooth(self, values: Array, chance: Array, size: float) -> None:
        width = 0.6 * values.std() * size**-0.2
        grid, step = np.linspace(values.min() - _REACH * width, values.max() + _REACH * width, _POINTS, retstep=True)
        counts = np.bincount(np.rint((values - grid[0]) / step).astype(np.int64), chance, _POINTS)
        bell = np.exp(-0.5 * (np.arange(1 - _POINTS, _POINTS) * step / width) ** 2)
        mass = np.convolve(bell, counts, "valid")
        mass = mass / mass.sum()
        points = np.sinh(grid)
        points -= mass @ points
        sd = (mass @ points**2) ** 0.5
        self.points = points / sd
        self.below = np.cumsum(mass) - mass / 2
        self.heights = np.log(np.maximum(mass, 1e-9) * sd / (step * np.cosh(grid)))

    def log_density(self, errors: Array) -> Array:
        """It keeps falling beyond the grid, so that the nearer of two far values is the likelier."""
        if self.points is None:
            return -0.5 * (errors**2 + np.log(2 * np.pi))
        beyond = errors - np.clip(errors, self.points[0], self.points[-1])
        return np.interp(errors, self.points, self.heights) - 0.5 * beyond**2

    def quantile(self, uniform: Array) -> Array:
        return ndtri(uniform) if self.points is None else np.interp(uniform, self.below, self.points)

    def between(self, low: Array, high: Array, uniform: Array) -> Array:
        """Quantiles within bounds."""
        normal = truncated(low, high, uniform)
        if self.points is None:
            return normal
        first, last = (np.interp(end, self.points, self.below) for end in (low, high))
        return np.where(last - first > _LEAST_CHANCE, self.quantile(first + uniform * (last - first)), normal)
