"""The log-linear parameters of a fitted table, and the logit models that they hold."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from scipy import sparse

from nonresponse.core.compiled import Array, Mask
from nonresponse.core.covariance import Variance
from nonresponse.models.loglinear.boundary import spanned
from nonresponse.models.loglinear.fitted import FittedTable
from nonresponse.models.loglinear.matrices import indicators
from nonresponse.models.loglinear.model import Model, terms_of


def parameter_keys(model: Model) -> list[dict[int, int]]:
    """Each log-linear parameter as its axes and their codes."""
    return [
        dict(zip(term, codes, strict=True))
        for term in terms_of(model.margins)
        for codes in model.term_levels(term).tolist()
    ]


def _contrasts(model: Model) -> sparse.csr_array:
    """The log-linear parameters (one a row) as combinations of the logarithms of the entries."""
    blocks = []
    for term in terms_of(model.margins):
        parts = [model.contrasts(term, number) for number, f in enumerate(model.factors) if set(term) <= set(f.axes)]
        entries, signs = (np.hstack(part) for part in zip(*parts, strict=True))
        blocks.append(indicators(entries, model.starts[-1], signs))
    return sparse.vstack(blocks, format="csr")


def _avoiding_empty_cells(model: Model, contrasts: sparse.csr_array, live: Mask) -> sparse.csr_array:
    """In a cycle, the `live` cells may determine a parameter whose usual contrast meets an empty one.

    Such a contrast is replaced by the parameter's least-squares solution from the live cells, which fit exactly.
    """
    core, count = len(live), contrasts.shape[0]
    terms, in_cycle = terms_of(model.margins), set(terms_of(model.cycle))
    rows = np.flatnonzero(np.repeat([term in in_cycle for term in terms], [model.term_size(term) for term in terms]))
    design, values, vectors, unknown = spanned(model, live)
    is_determined = np.abs(unknown[1:]).sum(axis=1) < 1e-6  # Row 0 is the intercept's.
    replaced = is_determined & (abs(contrasts[rows, :core]) @ ~live > 0)
    solved = (design @ ((vectors / values) @ vectors[1:][replaced].T)).T * live
    kept = sparse.diags_array(1.0 - np.isin(np.arange(count), rows[replaced])) @ contrasts[:, :core]
    placed = indicators(rows[replaced, None], count).T @ sparse.csr_array(solved)
    return sparse.hstack([kept + placed, contrasts[:, core:]], format="csr")


def parameters(fitted: FittedTable) -> tuple[Array, Variance]:
    """A parameter that involves an empty cell is infinite, or NaN if such cells pull it both ways."""
    basis, variance = fitted.chart.basis, fitted.variance
    matrix, live = _contrasts(fitted.model), ~fitted.boundary[: fitted.likelihood.closed]
    if not live.all():
        matrix = _avoiding_empty_cells(fitted.model, matrix, live)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = matrix @ np.log(fitted.entries)
    gradients = matrix @ basis
    covariance = gradients @ (gradients @ variance.matrix).T
    covariance[~np.isfinite(values)] = covariance[:, ~np.isfinite(values)] = np.nan
    return values, replace(variance, matrix=(covariance + covariance.T) / 2)


def logit_terms(model: Model, axis: int) -> dict[int, Hashable]:
    """The positions of the parameters that involve an axis, and their names in the logit model of that axis."""
    found: list[tuple[int, int, Hashable]] = []
    for position, key in enumerate(parameter_keys(model)):
        if (code := key.pop(axis, None)) is not None:
            name = model.label(key, key.values()) or "Intercept"
            found.append((code, position, name if model.shape[axis] == 2 else (str(model.levels[axis][code]), name)))
    return {position: name for _, position, name in sorted(found)}
