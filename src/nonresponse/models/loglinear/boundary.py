"""The entries of a fitted table that are zero, and the parameters that the live cells of a cycle still determine."""

from math import prod

import numpy as np
from scipy import sparse

from nonresponse.core.compiled import Array, Mask
from nonresponse.models.loglinear.completions import MAX_LINKS
from nonresponse.models.loglinear.likelihood import Likelihood
from nonresponse.models.loglinear.matrices import indicators, sparse_gram
from nonresponse.models.loglinear.model import Model, terms_of

MAX_PARAMETERS = 7_000

# An entry is empty if it expects less than this share of one case.
_EMPTY = 1e-4


def within_limits(model: Model) -> bool:
    """Whether the model is small enough for its information to be formed."""
    if model.parameters > MAX_PARAMETERS:
        return False
    shares = (1 / prod(model.shape[axis] for axis in term) * model.term_size(term) for term in terms_of(model.cycle))
    return model.factors[0].size * sum(shares) <= 2 * MAX_LINKS


def find_boundary(likelihood: Likelihood, entries: Array) -> Mask:
    """The entries whose estimate is zero."""
    model, totals = likelihood.model, likelihood.run_totals(entries)
    for number in model.items.values():  # A class in which nobody answers an item is not thereby empty.
        answers = totals[model.starts[number] : model.starts[number + 1]]
        np.maximum(answers, 1.0, out=answers)
    empty = totals * entries < _EMPTY * min(1.0, likelihood.counts.weight.min())
    in_cycle = empty[: likelihood.closed]
    if in_cycle.any() and within_limits(model):  # A cell that the others determine is small, not empty.
        design, _, _, unknown = spanned(model, ~in_cycle)
        undetermined = design[in_cycle] @ unknown
        in_cycle[np.flatnonzero(in_cycle)] = np.abs(undetermined).sum(axis=1) > 1e-6
    return empty


def spanned(model: Model, live: Mask) -> tuple[sparse.csr_array, Array, Array, Array]:
    """A cycle's design with an intercept; then, over live cells, the nonzero eigenvalues of its cross-products, their
    eigenvectors, and the directions that those cells leave unknown."""
    design = sparse.hstack([np.ones((len(live), 1)), cycle_design(model)], format="csr")
    values, vectors = np.linalg.eigh(sparse_gram(design[live]))
    known = values > 1e-11 * values[-1]
    return design, values[known], vectors[:, known], vectors[:, ~known]


def cycle_design(model: Model) -> sparse.csr_array:
    """The dummies of a cyclic core's terms."""
    core = model.factors[0]
    cells, blocks = np.arange(core.size).reshape(core.shape), []
    for term in terms_of(model.cycle):
        leading = np.moveaxis(cells, [core.axes.index(axis) for axis in term], range(len(term)))
        blocks.append(indicators(leading[(slice(1, None),) * len(term)].reshape(model.term_size(term), -1), core.size))
    return sparse.vstack(blocks).T.tocsr()
