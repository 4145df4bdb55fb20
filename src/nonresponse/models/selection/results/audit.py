"""A fit's checks on its own assumptions. They cost passes over the data, so they wait until someone looks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

import numpy as np
from numpy.polynomial.legendre import legvander

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Spread, inverse, sandwich
from nonresponse.core.linalg import gram
from nonresponse.core.parallel import workers
from nonresponse.data.rows import Blocks
from nonresponse.errors import IdentificationError, listed
from nonresponse.models.selection.parts.first_step import mills_products, with_mills
from nonresponse.models.selection.parts.freedom import with_spare_rows
from nonresponse.models.selection.parts.likelihood import Part, group_scores
from nonresponse.models.selection.parts.model import Model, Ranks, Selection
from nonresponse.models.selection.results.prediction import Fitted
from nonresponse.results.hypothesis import Test, wald

_WEAK = 10.0  # The Wald statistic for each excluded term, by analogy with a weak instrument's F.
_COLLINEAR = 0.9


@dataclass
class Audit:
    notes: list[str] = field(default_factory=list)
    tests: dict[str, Test] = field(default_factory=dict)
    statistics: dict[str, float] = field(default_factory=dict)


def audit(fitted: Fitted, rho_fixed: bool) -> Audit:
    found, model = Audit(), fitted.model.attached()
    has_errors = bool(np.isfinite(fitted.variance.matrix).all())
    with workers():
        if isinstance(model, Selection) and not rho_fixed:  # With rho known, nothing rests on an exclusion.
            _exclusion(found, model, fitted, has_errors)
            _collinearity(found, model, fitted)
        if has_errors and model.ranks() and model.problem.sampling.kind != "replicates":
            _normality(found, model, fitted, rho_fixed)
    return found


def _exclusion(found: Audit, model: Selection, fitted: Fitted, has_errors: bool) -> None:
    excluded, design = model.problem.excluded, model.problem.selection.design
    if not excluded:
        found.notes.append(
            "No exclusion restriction: every variable of selection is also in the outcome equation, so "
            f"identification rests on {'normality' if model.link.law == 'normal' else 'the logistic form'} alone."
        )
        return
    if not has_errors:
        return
    first = fitted.parameters.spans["selection"].start + design.intercept
    at = [first + place for place, term in enumerate(design.terms) if set(term.variables) & set(excluded)]
    null = f"the excluded {listed(excluded)} {'do' if excluded[1:] else 'does'} not affect selection"
    try:
        test = wald(null, fitted.natural[at], fitted.variance.matrix[np.ix_(at, at)], fitted.variance.df_of(at))
    except IdentificationError:
        found.notes.append("There are too few clusters or replicates to test the exclusion restriction.")
        return
    found.tests["exclusion"] = test
    if (strength := test.statistic / (1 if test.df_denom else test.df)) < _WEAK:
        found.notes.append(
            f"The exclusion restriction is weak: the joint test of {listed(excluded)} in selection gives "
            f"F = {strength:.1f}, below {_WEAK:g}, so identification leans on the errors' distribution."
        )


def _collinearity(found: Audit, model: Selection, fitted: Fitted) -> None:
    problem, gamma = model.problem, fitted.natural[fitted.parameters.spans["selection"]]
    for name, suffix in model.suffixes.items():
        cross, regressors = with_mills(problem, name, mills_products(problem, name, model.link, gamma))
        x = regressors[:, :-1]
        explained = cross[-1] @ x @ inverse(x.T @ cross @ x) @ x.T @ cross[-1]
        total = cross[-1, -1] - problem.equations[name].design.intercept * cross[0, -1] ** 2 / cross[0, 0]
        left = max((cross[-1, -1] - explained) / max(total, 1e-300), 1e-16)
        found.statistics[f"Mills ratio{suffix and f' {suffix}'} R-squared"] = float(1 - left)
        if 1 - left > _COLLINEAR:
            found.notes.append(
                f"The {name} equation's regressors explain {1 - left:.1%} of the Mills ratio (variance inflation "
                f"{1 / left:,.0f}), so selection is hard to tell from their effects."
            )


def _normality(found: Audit, model: Model, fitted: Fitted, rho_fixed: bool) -> None:
    """A conditional-moment test. Under the model each outcome's rank in its own conditional law is uniform, so the
    Legendre polynomials of degree 3 and 4 in it have mean zero. Being bounded, they keep the test's size where powers
    of the residual do not. Their projection on the scores is removed, which allows for any consistent estimates."""
    natural = fitted.natural[[fitted.parameters.terms.index(term) for term in model.parameters.terms]]
    for at in map(model.parameters.place, model.parameters.rhos):
        if abs(natural[at]) >= 1:
            return
    theta, count, problem = model.parameters.olsen(natural), len(natural) - rho_fixed, model.problem
    totals, products, spread = problem.blocks.sum(_moments, model.parts(), model.ranks(), theta, count)
    with suppress(IdentificationError):  # Too few rows or clusters for the test.
        slopes = products[count:, :count] @ inverse(products[:count, :count])
        project = np.hstack([-slopes, np.eye(len(slopes))])
        meat = with_spare_rows(problem.sampling.meat(spread), problem)
        matrix = products / problem.sample.weight_unit if problem.sampling.kind == "oim" else meat.matrix
        test = wald("the errors are normal", project @ totals, sandwich(project, matrix), meat.residual_df)
        found.tests["normality"] = test = replace(test, name="Conditional-moment test")
        if test.pvalue is not None and test.pvalue < 0.01:
            found.notes.append(
                "The residuals' skewness and tails reject normality, which the likelihood relies on. Try a "
                "transformation of the outcome, such as its logarithm."
            )


def _moments(
    blocks: Blocks, parts: Sequence[Part], ranks: dict[int, Ranks], theta: Array, count: int
) -> tuple[Array, Array, Spread]:
    """The sums, cross-products and spread of the first `count` scores, followed by two moments for each group."""
    totals, products, spreads = [], [], []
    for group, scores in group_scores(blocks, parts, theta).items():
        block = blocks[group]
        stacked = np.vstack([scores[:count], np.zeros((2 * len(ranks), len(block)))])
        if group in ranks:
            at = count + 2 * list(ranks).index(group)
            stacked[at : at + 2] = legvander(2 * ranks[group](block, theta) - 1, 4).T[3:]
        totals.append(stacked @ block.weight)
        products.append(gram(stacked, block.weight))
        spreads.append(block.spread(stacked))
    return reduce(add, totals), reduce(add, products), reduce(add, spreads)
