"""Probit, logistic and Poisson regression on blocks. The one binary model behind selection, weights and imputation."""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Spread
from nonresponse.core.newton import Derivatives, Optimum, maximize
from nonresponse.data.rows import Blocks
from nonresponse.errors import ConvergenceError, IdentificationError, listed
from nonresponse.models.families import Family


def derivatives(blocks: Chunks[Blocks], family: Family, basis: Array, coefficients: Array) -> Derivatives:
    """`basis` maps the coefficients to those of the blocks' leading rows."""
    return blocks.sum(_sums, family, basis @ coefficients).through(basis)


def _sums(blocks: Blocks, family: Family, coefficients: Array) -> Derivatives:
    occupied = [block for block in blocks if len(block)] or blocks[:1]
    return reduce(add, (family.sums(block, coefficients) for block in occupied))


def scores(blocks: Blocks, family: Family, basis: Array, coefficients: Array) -> Spread:
    parts = [
        block.spread(basis.T @ block.values[: len(basis)] * family.score(block, basis @ coefficients))
        for block in blocks
    ]
    return reduce(add, parts)


def fit_discrete(
    blocks: Chunks[Blocks],
    family: Family,
    basis: Array,
    labels: Sequence[Hashable],
    outcome: str,
    *,
    start: Array | None = None,
    max_iterations: int | None = None,
) -> Optimum:
    """Maximum likelihood for terms of full rank. Refuses separation, naming the terms and the `outcome`."""
    if start is None:
        weight, total = blocks.sum(_outcome_totals)
        if total == 0 or (family.binary and total == weight):
            raise IdentificationError(f"{outcome} is {total / weight:g} in every row used, so there is nothing to fit.")
        start = basis[0] * family.link(total / weight) * (labels[0] == "Intercept")
    try:
        optimum = maximize(partial(derivatives, blocks, family, basis), start, max_iterations=max_iterations)
    except ConvergenceError as error:
        if error.convergence.status == "cap" and max_iterations:
            raise
        raise _separation(blocks, basis, labels, outcome, error.last) from None
    # Under separation the likelihood flattens out, yet each step moves the index as far as the last one did.
    if np.abs(optimum.step).max() > 1e-5 and max(blocks.map(_largest_index, basis @ optimum.step)) > 0.02:
        raise _separation(blocks, basis, labels, outcome, optimum.step)
    return optimum


def _outcome_totals(blocks: Blocks) -> Array:
    return np.sum([(b.weight.sum(), (b.weight * b.response).sum()) for b in blocks if b.response is not None], axis=0)


def _largest_index(blocks: Blocks, coefficients: Array) -> float:
    return max(float(np.abs(coefficients @ block.values[: len(coefficients)]).max(initial=0)) for block in blocks)


def _separation(
    blocks: Chunks[Blocks], basis: Array, labels: Sequence[Hashable], outcome: str, direction: Array
) -> IdentificationError:
    """Name the terms that separate alone if there are any, or else those that the estimates run off along."""
    low0, high0, low1, high1 = np.min(list(blocks.map(_ranges, basis)), axis=0) * [[1], [-1], [1], [-1]]
    culprits = (high0 <= low1) | (high1 <= low0)
    slopes = np.array([label != "Intercept" for label in labels])
    if not (culprits & slopes).any():
        culprits = np.abs(direction) > 0.05 * np.abs(direction * slopes).max()
    names = [label for label, guilty in zip(labels, culprits & slopes, strict=True) if guilty]
    return IdentificationError(
        f"{outcome} is predicted perfectly in some rows by {listed(names)} (separation), so a coefficient is infinite. "
        "Leave the term out, or merge the level with another."
    )


def _ranges(blocks: Blocks, basis: Array) -> Array:
    """Each term's minimum and negated maximum, where the outcome is zero and then where it is not."""
    terms = np.hstack([basis.T @ block.values[: len(basis)] for block in blocks])
    zero = np.concatenate([block.response == 0 for block in blocks])
    return np.array([(sign * terms[:, rows]).min(axis=1, initial=np.inf) for rows in (zero, ~zero) for sign in (1, -1)])
