"""The variance of estimands of a normal fit, from its observed information, its scores or refits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Spread, Variance
from nonresponse.data.patterns import Patterned
from nonresponse.data.rows import Blocks, Sample
from nonresponse.data.sampling import Sampling
from nonresponse.errors import IdentificationError, listed
from nonresponse.models.normal.conditional import Normal
from nonresponse.models.normal.em import NormalFit, fit_em
from nonresponse.models.normal.estimands import Estimands, second_moments
from nonresponse.models.normal.incomplete import Incomplete
from nonresponse.models.normal.information import Products, spread_in_order


class Uncertainty:
    """Of some estimands of a fit. The information is solved only for them, and only if it is needed."""

    def __init__(self, fit: NormalFit, estimands: Callable[[Normal], Estimands]) -> None:
        self.fit, self.estimands = fit, estimands
        self.at_fit = estimands(fit.law)

    def variance(self, sampling: Sampling) -> Variance:
        sample, values = self.fit.data.sample, self.at_fit.values
        return sampling.variance(
            sample,
            values,
            model=self.model_based,
            scores=lambda: sample.blocks().sum(_influence, self._solved),
            bread=lambda: np.eye(len(values)),
            refit=partial(_refit, self.estimands, self.fit.law, self.fit.ridge),
        )

    def model_based(self) -> Array:
        """From the observed information."""
        solved = self._solved
        closed = slice(solved.products.open_count, None)
        second = solved.products.second[closed, closed]
        complete = _product_cov(solved.left, solved.right, second, constant=-1) / self.fit.data.weight
        return solved.gradient.T @ solved.combine + complete

    def missing_information(self, jacobian: Array) -> Array:
        """For each of `jacobian` @ estimands, the share of its model-based variance that complete data would spare."""
        second = second_moments(np.zeros_like(self.fit.law.mean), self.fit.law.cov)
        complete = _product_cov(self.at_fit.left, self.at_fit.right, second, constant=0) / self.fit.data.weight
        with_holes, without = (np.diag(jacobian @ matrix @ jacobian.T) for matrix in (self.model_based(), complete))
        return np.clip(1 - without / with_holes, 0, 1)

    @cached_property
    def _solved(self) -> "_Solved":
        data = self.fit.data
        products = Products.at(self.fit.law, data.has_holes)
        back = np.linalg.inv(products.rotation)
        left, right = self.at_fit.left @ back, self.at_fit.right @ back
        (a, b), closed = products.pairs, slice(products.open_count, None)
        with_left, with_right = products.second @ left.T, products.second @ right.T
        # An estimand's gradient in a natural parameter is the covariance of its influence with that product.
        gradient = with_left[a] * with_right[b] + with_left[b] * with_right[a]
        combine = _solve(products, data, gradient) if len(a) else gradient
        return _Solved(products, gradient, combine, left[:, closed], right[:, closed], data.weight)


def _refit(
    estimands: Callable[[Normal], Estimands], start: Normal, ridge: float, sample: Sample, _: np.random.Generator
) -> Array:
    data = Incomplete.of(sample)
    data.check_pairs()
    return estimands(fit_em(data, start=start, ridge=ridge).law).values


@dataclass(frozen=True)
class _Solved:
    """`combine` turns a row's score into its influence; `left` and `right` add that through the complete columns."""

    products: Products
    gradient: Array
    combine: Array
    left: Array
    right: Array
    weight: float


def _solve(products: Products, data: Incomplete, gradient: Array) -> Array:
    """The inverse of the observed information times `gradient`. Refuses a flat direction, naming its columns."""
    a, b = products.pairs
    # The transpose is in Fortran's order, so LAPACK factors it in place.
    factor, failed = lapack.dpotrf(products.information(data).T, lower=False, overwrite_a=True, clean=False)
    # With complete data a pivot would be about the product of the two columns' variances given those before them.
    residual = np.linalg.cholesky(products.second).diagonal() ** 2
    flat = np.flatnonzero(factor.diagonal() ** 2 < 1e-7 * residual[a] * residual[b])
    if failed or len(flat):
        pair = failed - 1 if failed else flat[0]
        positions = np.flatnonzero(np.isin(products.slot, [a[pair], b[pair]])).tolist()
        raise IdentificationError(
            f"The data do not determine the moments of {listed(data.names[p - 1] for p in positions if p)}: too few "
            "rows observe them together with the other columns. Leave one out."
        )
    return lapack.dpotrs(factor, gradient, lower=False)[0]


def _product_cov(left: Array, right: Array, second: Array, constant: int) -> Array:
    """The covariance of products of linear forms in normal variables, by Isserlis' theorem."""
    mixed, fixed = left @ second @ right.T, left[:, constant] * right[:, constant]
    return (left @ second @ left.T) * (right @ second @ right.T) + mixed * mixed.T - 2 * np.outer(fixed, fixed)


def _influence(blocks: Blocks, solved: _Solved) -> Spread:
    (block,), products = blocks, solved.products
    given = products.given(Patterned.of(block.values))
    closed = slice(products.open_count, None)
    complete = given.filled[:, closed]
    expected = ((solved.left @ products.second[closed, closed]) * solved.right).sum(axis=1)
    influence = ((complete @ solved.left.T) * (complete @ solved.right.T) - expected) / solved.weight
    return spread_in_order(block, given, influence + products.scores(given, solved.combine))
