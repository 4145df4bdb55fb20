"""Multinomial logistic regression, for unordered levels."""

import math
from functools import partial
from typing import Self

import numpy as np

from nonresponse.core.compiled import Array, Ints, kernel
from nonresponse.core.linalg import gram
from nonresponse.core.newton import Derivatives, Objective
from nonresponse.methods.impute.draws.parameters import weak_prior
from nonresponse.methods.impute.imputers.classes import LikelihoodImputer

# With this many rows in every class, the information hardly changes from one cycle to the next.
_SETTLED_EVENTS = 2_000


class MultinomialImputer(LikelihoodImputer):
    """The commonest class is the reference, so that a rare one's uncertainty does not spread to the others."""

    name = "multinomial"

    def prior(self, counts: Array) -> tuple[Array, Array]:
        self.order = np.argsort(-counts, kind="stable")
        start = np.zeros((len(counts) - 1, len(self.at)))
        start[:, 0] = np.log(counts[self.order[1:]] / counts.max())
        return start.ravel(), np.concatenate([weak_prior(len(self.at), count) for count in counts[self.order[1:]]])

    def likelihood(self, predictors: Array, codes: Ints, weight: Array, previous: Self | None) -> Objective:
        self.cycle: int = previous.cycle + 1 if previous else 0
        self.information: Array | None = previous.information if previous else None
        self.calls = 0
        return partial(self._derivatives, predictors, np.argsort(self.order)[codes], weight)

    def _derivatives(self, predictors: Array, codes: Ints, weight: Array, at: Array) -> Derivatives:
        """A settled model reuses its information, unless Newton has then needed more than a few steps."""
        self.calls += 1
        reuse = self.cycle >= 2 and self.events >= _SETTLED_EVENTS and self.calls <= 3
        found = derivatives(predictors, codes, weight, at, self.information if reuse else None)
        self.information = found.information
        return found

    def log_odds(self, values: Array) -> Array:
        odds = np.zeros((len(self.classes), values.shape[1]))
        odds[self.order[1:]] = self.drawn.reshape(-1, len(self.at)) @ values[self.at]
        return odds


def derivatives(predictors: Array, codes: Ints, weight: Array, point: Array, known: Array | None = None) -> Derivatives:
    """Class 0 is the reference. `known` stands in for the information, which is most of the work."""
    width = len(predictors)
    chance = point.reshape(-1, width) @ predictors
    slope = np.empty_like(chance)
    value, count = _softmax(chance, codes, weight, slope), len(chance)
    if known is None:
        blocks = np.empty((count, width, count, width))
        for a in range(count):
            for b in range(a + 1):
                blocks[a, :, b] = blocks[b, :, a] = gram(predictors, weight * chance[a] * ((a == b) - chance[b]))
        known = blocks.reshape(len(point), len(point))
    return Derivatives(value, (slope @ predictors.T).ravel(), known)


@kernel
def _softmax(index: Array, codes: Ints, weight: Array, slope: Array) -> float:
    """Turn each index into its probability, and return the log-likelihood."""
    value = 0.0
    for i in range(len(codes)):
        top = 0.0
        for k in range(len(index)):
            top = max(top, index[k, i])
        own, total = index[codes[i] - 1, i] if codes[i] else 0.0, math.exp(-top)
        for k in range(len(index)):
            index[k, i] = math.exp(index[k, i] - top)
            total += index[k, i]
        value += weight[i] * (own - top - math.log(total))
        for k in range(len(index)):
            index[k, i] /= total
            slope[k, i] = weight[i] * ((1.0 if codes[i] == k + 1 else 0.0) - index[k, i])
    return value
