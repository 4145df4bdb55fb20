"""Logistic regression, for two levels."""

from functools import partial
from typing import Self

import numpy as np

from nonresponse.core.compiled import Array, Ints
from nonresponse.core.newton import Objective
from nonresponse.data.rows import Block
from nonresponse.errors import OptionError
from nonresponse.methods.impute.draws.parameters import weak_prior
from nonresponse.methods.impute.imputers.base import Target
from nonresponse.methods.impute.imputers.classes import LikelihoodImputer
from nonresponse.models.families import LOGIT


class LogisticImputer(LikelihoodImputer):
    name = "logistic"

    def prior(self, counts: Array) -> tuple[Array, Array]:
        start = np.append(np.log(counts[1] / counts[0]), np.zeros(len(self.at) - 1))
        return start, weak_prior(len(self.at), counts.min())

    def likelihood(self, predictors: Array, codes: Ints, weight: Array, previous: Self | None) -> Objective:
        return partial(LOGIT.sums, Block(predictors, weight, codes.astype(float)))

    def log_odds(self, values: Array) -> Array:
        return np.outer([0, 1], self.drawn @ values[self.at])

    @classmethod
    def check(cls, target: Target) -> None:
        if not target.variable.is_binary():
            raise OptionError(f'"logistic" needs two levels, and `{target.name}` has more. Use "multinomial".')
