"""Weighted and augmented estimating equations, and each row's influence once the other models are allowed for.

With r the response indicator, a = 1/p and U a row's complete-data score, weighting solves sum r a U = 0, and
augmentation solves sum [r a U + (1 - r a) E(U | fully observed columns)] = 0 under a working model.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Spread, powers
from nonresponse.data.rows import Block, Blocks
from nonresponse.methods.weighting.propensity import Propensity
from nonresponse.models.families import Family
from nonresponse.models.linear import Linear
from nonresponse.models.regression import Estimate

# A respondent alone in its category has leverage 1, and no residual to restore.
_MAX_LEVERAGE = 0.75


class Equations(Protocol):
    """Estimating equations at their solution."""

    def weighted_part(self, respondents: Block) -> Array:
        """What 1/p multiplies, with one column for each respondent."""

    def scores(self, block: Block, weights: Array | None) -> Array:
        """Each row's contribution, given 1/p. For nonrespondents `weights` is None."""


@dataclass(frozen=True)
class Influence:
    """How rows move the coefficients. `index` and `hat` give leverages in the regression weighted by 1/p.

    `reported` turns scores into influences on the coefficients as they are reported, each on a scale of its own.
    """

    family: Family | None
    index: Array
    hat: Array
    reported: Array

    @classmethod
    def of(cls, plain: Estimate, bread: Array) -> "Influence":
        """`plain` is the weighted regression, and `bread` that of the equations solved, which may be augmented."""
        basis, reported = plain.equation.basis, plain.equation.jacobian @ bread
        reported /= np.abs(reported).max(axis=1, keepdims=True)  # Fourth powers in the data's units could overflow.
        return cls(plain.model.family, basis @ plain.coefficients, basis @ plain.bread @ basis.T, reported)

    def leverage(self, respondents: Block, weights: Array) -> Array:
        values = respondents.values
        curvature = self.family.rows(self.index @ values, respondents)[1][1] if self.family else respondents.weight
        return np.minimum(weights * curvature * np.einsum("ij,ij->j", self.hat @ values, values), _MAX_LEVERAGE)


def stacked_scores(
    blocks: Chunks[Blocks], equations: Equations, model: Propensity, influence: Influence, known: bool = False
) -> tuple[Spread, Spread]:
    """The scores for a sandwich over the stacked equations, or with the weights taken as `known`; and their `powers`.

    A heavy row pulls the fit to itself and so hides its residual. The powers undo that, dividing by 1 - leverage.
    """
    sensitivity = None if known else blocks.sum(_sensitivity, equations, model)
    return blocks.sum(_scores, equations, model, influence, sensitivity)


def _sensitivity(blocks: Blocks, equations: Equations, model: Propensity) -> Array:
    return model.sensitivity(blocks[0], equations.weighted_part(blocks[0]))


def _scores(
    blocks: Blocks, equations: Equations, model: Propensity, influence: Influence, sensitivity: Array | None
) -> tuple[Spread, Spread]:
    scores, influences = [], []
    for block, weights in zip(blocks, (model.weights(blocks[0].values), None), strict=True):
        own = equations.scores(block, weights)
        correction = 0.0 if sensitivity is None else model.correction(block, weights is not None, sensitivity)
        scores.append(block.spread(own + correction))
        if weights is not None:
            own /= 1 - influence.leverage(block, weights)
        own += correction
        own *= block.weight
        influences.append(powers(influence.reported @ own, block.unit))
    return scores[0] + scores[1], influences[0] + influences[1]


def weighted(blocks: Blocks, model: Propensity) -> Blocks:
    """The respondents alone, weighted by 1/p."""
    return (replace(blocks[0], weight=blocks[0].weight * model.weights(blocks[0].values)),)


@dataclass(frozen=True)
class Weighted:
    equation: Linear
    family: Family | None
    coefficients: Array

    def weighted_part(self, respondents: Block) -> Array:
        basis, values = self.equation.basis, respondents.values
        if self.family:
            return basis.T @ values * self.family.score(respondents, basis @ self.coefficients)
        return basis.T @ values * ((self.equation.target - basis @ self.coefficients) @ values)

    def scores(self, block: Block, weights: Array | None) -> Array:
        if weights is None:
            return np.zeros((len(self.coefficients), len(block)))
        return self.weighted_part(block) * weights
