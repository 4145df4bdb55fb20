"""Heckman's two-step: a binary model, then least squares on the selected rows with the Mills ratio as a regressor.

Its estimating equations, stacked, are z g for gamma (g is the first stage's score), W e for (beta, alpha) with
W = (x, Mills ratio), and e^2 + alpha^2 (1 - V) - sigma^2 for the variance, where V is the variance of the selection
error given selection. Every covariance comes from them.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Spread, Variance, sandwich
from nonresponse.core.linalg import bordered, gram
from nonresponse.core.newton import Optimum
from nonresponse.data.rows import Blocks, Sample
from nonresponse.models.linear import LeastSquares, least_squares
from nonresponse.models.selection.parts.first_step import check_mills, first_step, settle_linear_link, with_mills
from nonresponse.models.selection.parts.freedom import with_spare_rows
from nonresponse.models.selection.parts.links import Link, Uniform
from nonresponse.models.selection.parts.model import Selection
from nonresponse.models.selection.parts.parameters import Parameters
from nonresponse.models.selection.results.result import SelectionFit, selection_fit
from nonresponse.models.selection.rows.indicator import SELECTED
from nonresponse.models.selection.rows.problem import Problem
from nonresponse.results.hypothesis import wald


@dataclass(frozen=True)
class TwoStep:
    """With v = (a block's values, Mills ratio): W is `regressors.T @ v`, and `cross` sums v v' over selected rows.

    With delta minus the ratio's slope, `by_delta` sums delta v v', and `by_skew` sums v times the slope of V. `totals`
    has the sums of 1 - V, of the fourth cumulant of a truncated normal error, and of delta^2.
    """

    problem: Problem
    link: Link
    first: Optimum
    plain: LeastSquares
    second: LeastSquares
    regressors: Array
    cross: Array
    by_delta: Array
    by_skew: Array
    totals: Array

    @classmethod
    def of(cls, problem: Problem, link: Link, max_iterations: int | None = None) -> "TwoStep":
        plain, first = problem.uncorrected("outcome"), first_step(problem, link, max_iterations)
        products, *sums = problem.blocks.sum(_mills_sums, link, problem.selection_basis @ first.point)
        cross, regressors = with_mills(problem, "outcome", products)
        check_mills(problem, "outcome", cross, regressors)
        target, labels = np.append(problem.outcome.target, 0), [*problem.outcome.labels, "the Mills ratio"]
        where = problem.size("outcome"), problem.place("outcome")
        second = least_squares(cross, regressors, target, labels, *where, problem.outcome_name)
        return cls(problem, link, first, plain, second, regressors, cross, *sums)

    @property
    def alpha(self) -> float:
        return float(self.second.coefficients[-1])

    @property
    def sigma(self) -> float:
        return float(np.sqrt((self.second.squares + self.alpha**2 * self.totals[0]) / self.cross[0, 0]))

    @property
    def natural(self) -> Array:
        """The standardised beta, gamma, alpha, sigma and rho. Nothing confines this rho to [-1, 1]."""
        errors = [self.alpha, self.sigma, self.alpha / self.sigma]
        return np.concatenate([self.second.coefficients[:-1], self.first.point, errors])

    def bread(self, alpha: float, residual: Array) -> Array:
        """From sums of the stacked equations to `natural`. A zero `residual` gives the expected Jacobian."""
        z, w, count = bordered(self.problem.selection.basis)[:, :-1], self.regressors, len(self.first.point)
        gamma, second, last = slice(0, count), slice(count, -1), -2
        by_residual = residual @ self.by_delta @ z
        jacobian = np.zeros((count + w.shape[1] + 1,) * 2)
        jacobian[gamma, gamma] = self.first.at.information
        jacobian[second, gamma] = -alpha * w.T @ self.by_delta @ z
        jacobian[last, gamma] += by_residual
        jacobian[second, second] = w.T @ self.cross @ w
        jacobian[-1, gamma] = alpha**2 * self.by_skew @ z - 2 * alpha * by_residual
        jacobian[-1, last], jacobian[-1, -1] = -2 * alpha * self.totals[0], self.cross[0, 0]
        solved = np.linalg.inv(jacobian)
        sigma = solved[-1] / (2 * self.sigma)
        rho = (solved[last] - self.alpha / self.sigma * sigma) / self.sigma
        return np.vstack([solved[count:last], solved[gamma], solved[last], sigma, rho])

    def corrected(self) -> Array:
        """Heckman's covariance: the stacked equations with their moments under normality. Rho is clipped to [-1, 1]."""
        sigma2, alpha = self.sigma**2, float(np.clip(self.alpha, -self.sigma, self.sigma))
        w, count = self.regressors, len(self.first.point)
        moments = np.zeros((count + w.shape[1] + 1,) * 2)
        moments[:count, :count] = self.first.at.information
        moments[count:-1, count:-1] = w.T @ (sigma2 * self.cross - alpha**2 * self.by_delta) @ w
        moments[-1, count:-1] = moments[count:-1, -1] = alpha**3 * self.by_skew @ w
        squared_variances = (
            sigma2**2 * self.cross[0, 0] - 2 * sigma2 * alpha**2 * self.by_delta[0, 0] + alpha**4 * self.totals[2]
        )
        moments[-1, -1] = alpha**4 * self.totals[1] + 2 * squared_variances
        return sandwich(self.bread(alpha, np.zeros(len(w))), moments)

    def scores(self) -> Spread:
        known = self.first.point, self.regressors, self.second.residual, self.alpha, self.sigma
        return self.problem.blocks.sum(_scores, self.link, self.problem.selection_basis, *known)


def _mills_sums(blocks: Blocks, link: Link, coefficients: Array) -> tuple[Array, ...]:
    block = blocks[SELECTED]
    index = coefficients @ block.values[: len(coefficients)]
    mills, delta, variance, skew = link.truncated(index)
    values, weight = np.vstack([block.values, mills]), block.weight
    fourth = 2 * delta * variance - skew * (2 * mills + index)
    totals = np.array([weight @ (1 - variance), weight @ fourth, weight @ delta**2])
    return values @ (weight * mills), gram(values, weight * delta), values @ (weight * skew), totals


def _scores(
    blocks: Blocks,
    link: Link,
    basis: Array,
    gamma: Array,
    regressors: Array,
    residual: Array,
    alpha: float,
    sigma: float,
) -> Spread:
    spreads = []
    for group, block in enumerate(blocks):
        z = basis.T @ block.values[: len(basis)]
        scores = np.zeros((len(gamma) + regressors.shape[1] + 1, len(block)))
        scores[: len(gamma)] = z * link.family.score(block, basis @ gamma)
        if group == SELECTED:
            mills, _, variance, _ = link.truncated(gamma @ z)
            values = np.vstack([block.values, mills])
            error = residual @ values
            scores[len(gamma) : -1] = regressors.T @ values * error
            scores[-1] = error**2 + alpha**2 * (1 - variance) - sigma**2
        spreads.append(block.spread(scores))
    return reduce(add, spreads)


def _refit(problem: Problem, link: Link, sample: Sample, _: np.random.Generator) -> Array:
    return TwoStep.of(problem.on(sample), link).natural


def fit_twostep(model: Selection, max_iterations: int | None) -> SelectionFit:
    problem, link = model.problem, model.link
    counts: dict[str, int] = {}
    notes: list[str] = []
    if isinstance(link, Uniform):
        link, counts, notes = settle_linear_link(problem, link)
    steps = TwoStep.of(problem, link, max_iterations)
    variance = problem.sampling.variance(
        problem.sample,
        steps.natural,
        model=steps.corrected,
        scores=steps.scores,
        bread=partial(steps.bread, steps.alpha, steps.second.residual),
        refit=partial(_refit, problem, link),
    )
    variance = replace(variance, label=variance.label.replace("observed information", "Heckman's correction"))
    return steps_fit(replace(model, link=link), steps, variance, "two-step", notes, counts=counts)


def steps_fit(
    model: Selection, steps: TwoStep, variance: Variance, name: str, notes: list[str], **fields: Any
) -> SelectionFit:
    natural, variance = steps.natural, with_spare_rows(variance, steps.problem)
    outside = []
    if abs(natural[-1]) > 1:
        outside.append(
            f"The two-step rho is {natural[-1]:.3f}, outside [-1, 1], which points to a weak exclusion restriction or "
            "a wrong model. It is reported as it is; Heckman's covariance uses it clipped."
        )
    null, alpha = "there is no selection (rho = 0)", slice(-3, -2)
    return selection_fit(
        model,
        Parameters(steps.problem.equations, {"mills": "outcome", "sigma": "outcome"}, ["rho"]),
        natural,
        variance,
        [*outside, *notes],
        title=f"{model.title} of {model.problem.outcome_name}, {name}",
        assumption=f"the selection error is {model.link.law}, and the outcome's error is linear in it",
        tests={"wald": wald(null, natural[alpha], variance.matrix[alpha, alpha], variance.residual_df)},
        **{"convergence": steps.first.convergence} | fields,
    )
