"""The log-likelihood of an outcome as a function of its linear index, for each family of regression."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
from scipy import special

from nonresponse.core.compiled import Array, Mask, kernel
from nonresponse.core.linalg import gram
from nonresponse.core.newton import Derivatives
from nonresponse.core.tails import LOG_SQRT_2PI, normal_tail
from nonresponse.data.dataset import Dataset
from nonresponse.data.rows import Block
from nonresponse.errors import DataError

# Each kernel returns the weighted log-likelihood, and writes every row's weighted slope and curvature to `out`.


@kernel
def _probit(index: Array, response: Array, weight: Array, out: Array) -> float:
    total = 0.0
    for i in range(index.size):
        sign = 1.0 if response[i] > 0.5 else -1.0
        value, slope, curvature = normal_tail(sign * index[i])
        if response[i] != 0 and response[i] != 1:  # A filled or augmented outcome is a mixture of the two.
            share = 1 - response[i] if sign > 0 else response[i]
            other_value, other_slope, other_curvature = normal_tail(-sign * index[i])
            value += share * (other_value - value)
            slope -= share * (other_slope + slope)
            curvature += share * (other_curvature - curvature)
        total += weight[i] * value
        out[0, i], out[1, i] = weight[i] * sign * slope, weight[i] * curvature
    return total


@kernel
def _logit(index: Array, response: Array, weight: Array, out: Array) -> float:
    total = 0.0
    for i in range(index.size):
        odds = math.exp(-abs(index[i]))
        rarer = odds / (1 + odds)
        gap = response[i] - 1 if index[i] > 0 else response[i]
        total += weight[i] * (gap * index[i] - math.log1p(odds))
        out[0, i] = weight[i] * (gap + rarer if index[i] > 0 else gap - rarer)
        out[1, i] = weight[i] * rarer * (1 - rarer)
    return total


@kernel
def _poisson(index: Array, response: Array, weight: Array, out: Array) -> float:
    total = 0.0
    for i in range(index.size):
        mean = math.exp(min(index[i], 300.0))
        total += weight[i] * (response[i] * index[i] - mean)
        out[0, i], out[1, i] = weight[i] * (response[i] - mean), weight[i] * mean
    return total


@dataclass(frozen=True)
class Family:
    """`mean` maps an index to the expected outcome, `slope` is its derivative, and `link` its inverse."""

    name: str
    title: str
    binary: bool
    kernel: Callable[[Array, Array, Array, Array], float]
    mean: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    link: Callable[[float], float]

    def __reduce__(self) -> str:
        return self.name.upper()  # Pickled by name, since compiled code does not travel well.

    def rows(self, index: Array, block: Block) -> tuple[float, Array]:
        """The log-likelihood, and two rows: its weighted slope and curvature in each index."""
        assert block.response is not None
        out = np.empty((2, len(index)))
        return self.kernel(index, block.response, block.weight, out), out

    def sums(self, block: Block, coefficients: Array) -> Derivatives:
        """The log-likelihood and its derivatives, in the coefficients of the block's leading rows."""
        values = block.values[: len(coefficients)]
        value, (slope, curvature) = self.rows(coefficients @ values, block)
        return Derivatives(value, values @ slope, gram(values, curvature))

    def score(self, block: Block, coefficients: Array) -> Array:
        """Each row's unweighted slope in its index."""
        return self.rows(coefficients @ block.values[: len(coefficients)], block)[1][0] / block.weight


def check_outcome(family: Family, dataset: Dataset, name: Hashable, values: Array, used: Mask) -> None:
    """Refuse a value that the family cannot give, in the rows used."""
    allowed = (values == 0) | (values == 1) if family.binary else (values >= 0) & (values < np.inf)
    if (wrong := used & ~allowed).any():
        row = int(wrong.argmax())
        needs = f"0 or 1, as in I({name} == {values[row]:g})" if family.binary else "a finite count"
        raise DataError(f"`{name}` is {values[row]:g} in {dataset.row_name(row)}. This family needs {needs}.")


def normal_density(index: Array) -> Array:
    return np.exp(-0.5 * index**2 - LOG_SQRT_2PI)


def _logistic_density(index: Array) -> Array:
    return special.expit(index) * special.expit(-index)


PROBIT = Family("probit", "Probit regression", True, _probit, special.ndtr, normal_density, special.ndtri)
LOGIT = Family("logit", "Logistic regression", True, _logit, special.expit, _logistic_density, special.logit)
POISSON = Family("poisson", "Poisson regression", False, _poisson, np.exp, np.exp, math.log)

# The names that `family=` takes. The linear model is not iterated, and has no Family.
FAMILIES = {"gaussian": None, "binomial": LOGIT, "logit": LOGIT, "probit": PROBIT, "poisson": POISSON}
