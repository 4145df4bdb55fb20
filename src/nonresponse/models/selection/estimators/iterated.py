"""The iterated two-step: the fitted outcome x beta joins the selection equation, and both steps are repeated."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.convergence import Convergence
from nonresponse.core.linalg import bordered, dependent_set
from nonresponse.data.rows import Sample, group_gram
from nonresponse.errors import IdentificationError, listed
from nonresponse.models.selection.estimators.twostep import TwoStep, steps_fit
from nonresponse.models.selection.parts.links import Link
from nonresponse.models.selection.parts.model import Ranks, Selection
from nonresponse.models.selection.results.prediction import WithFeedback
from nonresponse.models.selection.results.result import SelectionFit
from nonresponse.models.selection.rows.problem import Problem

_PASSES = 100
_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Iterated(Selection):
    """Its selection equation ends with the fitted outcome. It climbs no likelihood."""

    title = "Heckman selection model"
    has_likelihood = False

    def ranks(self) -> dict[int, Ranks]:
        return {}


def _with_feedback(problem: Problem, beta: Array) -> Problem:
    """The same rows, with one more term of selection."""
    z, x = problem.selection, problem.outcome
    column, back = x.basis @ beta, bordered(z.coordinates.back, 1 / x.unit)
    if z.design.intercept:
        back[0, -1] = -x.shift / x.unit
    else:
        column[0] += x.shift / x.unit
    coordinates = replace(z.coordinates, basis=np.column_stack([z.basis, column]), back=back)
    return problem.with_equations(problem.equations | {"selection": WithFeedback(z.design, coordinates, z.target)})


def _iterate(problem: Problem, link: Link, cap: int) -> tuple[TwoStep, Convergence]:
    steps = TwoStep.of(problem, link)
    _check_feedback(problem, steps.second.coefficients[:-1])
    change = np.inf
    for passes in range(1, cap + 1):
        last, steps = steps, TwoStep.of(_with_feedback(problem, steps.second.coefficients[:-1]), link)
        change = float(np.abs(_state(steps) - _state(last)).max())
        if change < _TOLERANCE:
            return steps, Convergence("Iterated two-step", "converged", passes, change)
    raise Convergence("Iterated two-step", "cap", cap, change).failure(steps.natural)


def _state(steps: TwoStep) -> Array:
    """Beta, alpha and the index's coefficients on the standardised columns."""
    return np.append(steps.second.coefficients, steps.problem.selection_basis @ steps.first.point)


def _check_feedback(problem: Problem, beta: Array) -> None:
    basis = _with_feedback(problem, beta).selection_basis
    cross = problem.blocks.sum(group_gram, range(len(problem.sample.widths)), len(basis) - 1)
    if dependent_set(basis.T @ cross @ basis) is not None:
        raise IdentificationError(
            f"The fitted outcome is a combination of the selection equation's {listed(problem.selection.labels)}, so "
            'feeding it back adds nothing. Use method="twostep" or "ml".'
        )


def _refit(problem: Problem, link: Link, cap: int, sample: Sample, _: np.random.Generator) -> Array:
    return _iterate(problem.on(sample), link, cap)[0].natural


def fit_iterated(problem: Problem, link: Link, max_iterations: int | None) -> SelectionFit:
    cap = max_iterations or _PASSES
    steps, convergence = _iterate(problem, link, cap)
    refit = partial(_refit, problem, link, cap)
    sampling, sample = problem.sampling, problem.sample
    variance = sampling.variance(sample, steps.natural, model=steps.corrected, scores=steps.scores, refit=refit)
    notes = [
        "Iterating helps only where selection leaves out covariates of the outcome that belong there. Adding them to "
        'selection and using method="ml" is simpler and more precise.'
    ]
    return steps_fit(
        Iterated(steps.problem, link), steps, variance, "iterated two-step", notes, convergence=convergence
    )
