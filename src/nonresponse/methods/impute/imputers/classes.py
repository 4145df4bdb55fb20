"""What the imputers of categories share: from log odds to draws, and from a likelihood to drawn coefficients."""

from abc import abstractmethod
from typing import Self

import numpy as np

from nonresponse.core.compiled import Array, Ints
from nonresponse.core.newton import Objective
from nonresponse.errors import LimitError
from nonresponse.methods.impute.draws.parameters import draw_posterior
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Target, Training

MAX_PARAMETERS = 5_000


class ClassImputer(ColumnImputer):
    labels = by_class = parametric = True
    classes: Array

    @abstractmethod
    def log_odds(self, values: Array) -> Array:
        """A row for each class: its log probability in each hole, up to a constant."""

    def draw(self, holes: Holes, uniform: Array) -> Array:
        odds = self.log_odds(holes.values) + np.reshape(holes.tilt, (-1, 1))
        running = np.cumsum(np.exp(odds - odds.max(axis=0)), axis=0)
        goal, code = uniform * running[-1], np.zeros(uniform.shape, dtype=np.intp)
        for below in running[:-1]:
            code += below < goal
        return self.classes[code]


class LikelihoodImputer(ClassImputer):
    """Coefficients are drawn from the normal approximation to their posterior under a weak prior."""

    warm = True

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        self.classes, self.at = training.target.variable.classes(), training.at
        codes, weight = training.codes(), training.weights()
        counts = np.bincount(codes, weight, len(self.classes)).astype(float) + 0.5
        self.events = float(counts.min())
        start, precision = self.prior(counts)
        previous = training.previous  # Its coefficients can be fewer, if it is from the first cycle.
        warm = previous if isinstance(previous, type(self)) and len(previous.mode) == len(start) else None
        objective = self.likelihood(training.predictors(), codes, weight, warm)
        self.mode: Array
        self.mode, self.drawn = draw_posterior(objective, precision, warm.mode if warm else start, self.events, rng)

    @abstractmethod
    def prior(self, counts: Array) -> tuple[Array, Array]:
        """Starting values from the classes' counts, and prior precisions."""

    @abstractmethod
    def likelihood(self, predictors: Array, codes: Ints, weight: Array, previous: Self | None) -> Objective: ...

    @classmethod
    def check(cls, target: Target) -> None:
        if (count := cls.parameters(len(target.variable.classes()), len(target.places))) > MAX_PARAMETERS:
            raise LimitError(
                f'"{cls.name}" needs {count:,} parameters for `{target.name}`; the limit is {MAX_PARAMETERS:,}. '
                'Use "discriminant" or "pmm", or fewer `predictors`.'
            )

    @staticmethod
    def parameters(classes: int, width: int) -> int:
        return (classes - 1) * width
