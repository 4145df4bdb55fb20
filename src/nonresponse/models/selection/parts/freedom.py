"""Degrees of freedom, which make a selection model's intervals cover in small samples.

Standard errors depend on rho, and shrink as its estimate strays from zero: they are smallest where the estimates are
furthest off. Satterthwaite's rule allows for that. A variance V that moves by dV when rho moves by one standard error
is as uncertain as a chi-square on 2 (V / dV)^2 degrees of freedom.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Spread, Variance, inverse, powers, quadratic_forms, sandwich
from nonresponse.core.newton import Optimum
from nonresponse.data.rows import Blocks
from nonresponse.models.selection.parts.likelihood import Part, group_scores
from nonresponse.models.selection.parts.model import Model
from nonresponse.models.selection.rows.layout import Layout

# Fewer would add almost no coverage, and make some intervals several times as wide.
_FEWEST = 4.0
# With atanh(rho) known to this standard error, the rule leaves hundreds of degrees of freedom, and is not worth a pass.
_PRECISE = 0.02
_STEP = 1e-4


@dataclass(frozen=True, kw_only=True)
class Drifting(Variance):
    """A variance whose own standard error is known: `drifts` are its independent changes, one matrix each.

    `ceiling` is the degrees of freedom that it has without them.
    """

    drifts: Array
    ceiling: float

    @property
    def residual_df(self) -> float:
        return self.ceiling

    def df_along(self, gradient: Array) -> Array:
        noise = np.sum([quadratic_forms(drift, gradient) ** 2 for drift in self.drifts], axis=0)
        signal = 2 * quadratic_forms(self.matrix, gradient) ** 2
        own = np.divide(signal, noise, out=np.full(len(noise), np.inf), where=noise > 0)
        return np.minimum(np.maximum(own, _FEWEST), self.ceiling)

    def through(self, jacobian: Array) -> "Drifting":
        matrix, drifts = sandwich(jacobian, self.matrix), jacobian @ self.drifts @ jacobian.T
        return replace(self, matrix=matrix, drifts=drifts, df=self.df_along(jacobian.T))


def _rows_and_spare(problem: Layout) -> list[tuple[float, float]]:
    """For each outcome equation, its rows, and those that it has beyond its coefficients, sigma and rho."""
    found = []
    for name in problem.seen:
        as_frequencies = round(problem.weight(name) * problem.sample.weight_unit)
        rows = as_frequencies if problem.sampling.kind == "oim" else problem.size(name)
        found.append((max(rows, 1.0), max(rows - len(problem.equations[name].labels) - 2, 1.0)))
    return found


def bartlett_factor(problem: Layout) -> float:
    """For the likelihood ratio of rho = 0: that of adding the Mills ratio to a normal regression, n / (n - k - 1/2)."""
    factors = [max(rows / (spare + 0.5), 1.0) for rows, spare in _rows_and_spare(problem)]
    return sum(factors) / len(factors)


def with_spare_rows(variance: Variance, problem: Layout) -> Variance:
    """As in least squares, independent rows give Student's t. Clusters and designs keep their degrees of freedom."""
    if problem.sampling.survey or problem.sampling.cluster is not None:
        return variance
    return replace(variance, df=min(variance.residual_df, *(spare for _, spare in _rows_and_spare(problem))))


def with_drift(variance: Variance, model: Model, best: Optimum) -> Variance:
    """The variance of the natural parameters at the maximum `best`, with degrees of freedom for each of them."""
    sampling, rhos = model.problem.sampling, slice(-len(model.parameters.rhos), None)
    if sampling.resamples or (sampling.survey and sampling.survey.df):  # Replicates move rho themselves.
        return variance
    theta = best.point - best.step  # Where the information was found.
    jacobian = model.parameters.natural(theta)[1]
    with_t = np.linalg.solve(jacobian, variance.matrix[:, rhos] / jacobian.diagonal()[rhos])  # Cov(theta, t).
    sizes, axes = np.linalg.eigh(with_t[rhos])
    if not (loose := sizes > _PRECISE**2).any():
        return variance
    bread = inverse(best.at.information)
    # A sandwich changes in the same proportion as the model's own covariance.
    proportion = np.linalg.solve(sandwich(jacobian, bread), variance.matrix)
    strides = (with_t @ axes[:, loose] / np.sqrt(sizes[loose])).T
    drifts = [_change(model, theta, bread, stride) @ proportion for stride in strides]
    if sampling.kind == "robust":
        drifts += _sandwich_noise(variance, model, theta, bread)
    found = Drifting(**vars(variance), drifts=np.array(drifts), ceiling=variance.residual_df)
    return replace(found, df=found.df_along(np.eye(len(theta))))


def _change(model: Model, theta: Array, bread: Array, stride: Array) -> Array:
    """The derivative, along `stride` in theta, of the natural parameters' model-based covariance."""
    step, rhos = _STEP / np.abs(stride).max(), slice(-len(model.parameters.rhos), None)
    if (there := model.likelihood(theta + step * stride)) is None:
        return np.zeros_like(bread)
    before, after = (model.parameters.natural(at)[1] for at in (theta, theta + step * stride))
    after[rhos] = before[rhos]  # The interval for rho is made on the scale of t.
    return (sandwich(after, np.linalg.inv(there.information).astype(float)) - sandwich(before, bread)) / step


def _sandwich_noise(variance: Variance, model: Model, theta: Array, bread: Array) -> Iterator[Array]:
    """A few rows near the threshold of selection carry most of a rho's sandwich, which makes it noisy in itself."""
    places = list(map(model.parameters.place, model.parameters.rhos))
    influences = model.problem.blocks.sum(_influences, model.parts(), theta, bread[places])
    for at, df in zip(places, model.problem.sampling.influence_df(influences), strict=True):
        drift = np.zeros_like(bread)
        drift[at, at] = variance.matrix[at, at] * np.sqrt(2 / df)
        yield drift


def _influences(blocks: Blocks, parts: Sequence[Part], theta: Array, bread: Array) -> Spread:
    scores = group_scores(blocks, parts, theta)
    return reduce(add, (powers(bread @ scores[group] * blocks[group].weight, blocks[group].unit) for group in scores))
