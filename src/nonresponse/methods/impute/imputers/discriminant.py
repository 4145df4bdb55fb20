"""Linear discriminant analysis, for more unordered levels than a multinomial model can afford."""

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import totals_by
from nonresponse.core.linalg import gram
from nonresponse.methods.impute.imputers.base import Training
from nonresponse.methods.impute.imputers.classes import ClassImputer


class DiscriminantImputer(ClassImputer):
    """Class shares, class means and a common covariance, from a Bayesian bootstrap of the rows.

    The prior is one row at the overall mean in each class, and one row of uncorrelated spread.
    """

    name = "discriminant"

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        self.classes, self.at = training.target.variable.classes(), training.at[1:]
        predictors, codes = training.predictors(), training.codes()
        weight = training.weights() * rng.standard_exponential(len(codes))
        totals = totals_by(predictors * weight, codes, len(self.classes))
        means = totals[1:] / (totals[0] + 1)
        within = gram(predictors[1:] - means[:, codes], weight) + np.eye(len(means))
        self.slopes = np.linalg.solve(within / (weight.sum() + 1), means).T
        self.intercepts = np.log(np.maximum(totals[0], 1e-300)) - 0.5 * (self.slopes * means.T).sum(axis=1)

    def log_odds(self, values: Array) -> Array:
        return self.intercepts[:, None] + self.slopes @ values[self.at]
