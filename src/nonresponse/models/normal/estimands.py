"""Smooth functions of a mean and covariance, with the influences from which their standard errors follow."""

from dataclasses import dataclass

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.models.normal.conditional import Normal


@dataclass(frozen=True)
class Estimands:
    """Values, and their complete-data influences (left[j] @ d) (right[j] @ d), where d = (1, deviations)."""

    values: Array
    left: Array
    right: Array


def means(law: Normal) -> Estimands:
    positions = np.eye(len(law.mean) + 1)
    return Estimands(law.mean, positions[1:], np.tile(positions[0], (len(law.mean), 1)))


def second_moments(mean: Array, cov: Array) -> Array:
    """E[v v'] for v = (1, columns)."""
    first = np.append(1, mean)
    second = np.outer(first, first)
    second[1:, 1:] += cov
    return second


def coefficients(basis: Array, target: Array, law: Normal) -> Estimands:
    """The regression of `target @ v` on `basis.T @ v`."""
    second = second_moments(law.mean, law.cov)
    left = np.linalg.solve(basis.T @ second @ basis, basis.T)
    values = left @ second @ target
    factors = np.vstack([left, target - basis @ values])
    factors[:, 0] += factors[:, 1:] @ law.mean  # From v to d.
    return Estimands(values, factors[:-1], np.tile(factors[-1], (len(values), 1)))
