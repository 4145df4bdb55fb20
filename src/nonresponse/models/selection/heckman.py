"""Heckman's selection model."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from nonresponse.core.entry import public
from nonresponse.data.formula import FormulaLike, parse
from nonresponse.data.sampling import Inference, Sampling
from nonresponse.data.source import Source, open_source
from nonresponse.errors import OptionError, check_choice, check_unused, listed
from nonresponse.models.selection.binomial import BinomialHeckman
from nonresponse.models.selection.estimators.em import climb_by_em
from nonresponse.models.selection.estimators.iterated import fit_iterated
from nonresponse.models.selection.estimators.ml import Settings, fit_ml
from nonresponse.models.selection.estimators.twostep import TwoStep, fit_twostep
from nonresponse.models.selection.logistic import Logistic
from nonresponse.models.selection.parts.links import LINKS
from nonresponse.models.selection.parts.model import Selection, Start
from nonresponse.models.selection.results.result import SelectionFit
from nonresponse.models.selection.rows.indicator import SELECTED
from nonresponse.models.selection.rows.problem import Problem

_METHODS = {
    ("gaussian", "probit"): ("ml", "em", "twostep", "iterated"),
    ("gaussian", "logit"): ("ml", "twostep", "iterated"),
    ("gaussian", "linear"): ("twostep",),
    ("binomial", "probit"): ("ml",),
}


@dataclass(frozen=True)
class Heckman(Selection):
    local: bool = False

    title = "Heckman selection model"
    remedy = 'Use method="twostep", or hold `rho` at plausible values.'

    def start(self, identify: bool) -> Start:
        """A local search begins at the two-step, as other programs' does."""
        if not (identify and self.local):
            return super().start(identify)
        steps = TwoStep.of(self.problem, self.link)
        natural = np.delete(steps.natural, -3)
        natural[-1] = min(max(natural[-1], -0.99), 0.99)
        return replace(self.independent({"outcome": steps.plain}, steps.first), local=self.parameters.olsen(natural))


@dataclass(frozen=True)
class LogitHeckman(Logistic, Heckman):
    title = "Logit-link selection model"


class LinearHeckman(Heckman):
    title = "Linear-link selection model"
    has_likelihood = False


_BY_LINK = {"probit": Heckman, "logit": LogitHeckman, "linear": LinearHeckman}


@public
def heckman(
    outcome: FormulaLike,
    selection: FormulaLike,
    data: Any,
    method: str | None = None,
    *,
    link: str = "probit",
    family: str = "gaussian",
    search: str | None = None,
    rho: float | None = None,
    selected: Any = None,
    max_iterations: int | None = None,
    **options: Unpack[Inference],
) -> SelectionFit:
    """Regression of an outcome that is seen only in selected rows, where selection may depend on the outcome itself.

    The outcome is y = x beta + e, seen where z gamma + v > 0. The errors have correlation rho, and e has standard
    deviation sigma.

    Parameters
    ----------
    outcome : str or (name, names)
        Such as "wage ~ educ". Unselected rows' cells are never read, except the covariates by method="iterated".
    selection : str or (name, names)
        Such as "works ~ educ + kids". With no left side, a row is selected where the outcome is observed.
    data : frame
    method : {"ml", "em", "twostep", "iterated"}
        By default "ml", or "twostep" for the linear link, which has no other. "em" reaches the same maximum by ECM.
        "iterated" adds x beta to the selection equation and repeats the two-step; it has bootstrap errors.
    link : {"probit", "logit", "linear"}
        For a normal, logistic or uniform v. In each, e is rho sigma v plus an independent error (Olsen 1980).
    family : {"gaussian", "binomial"}
        "binomial" is a probit outcome: y is 1 where x beta + e > 0, and sigma is 1.
    search : {"global", "local"}
        For ML and EM. The default, "global", returns the highest interior peak of the likelihood. "local" climbs from
        the two-step estimate, as other programs do.
    rho : float, optional
        For ML, hold rho at this value.
    selected : optional
        The indicator's value that means selected, if it is not 0/1 or boolean.
    max_iterations : int, optional
    **options
        See `Inference`. For the probit two-step, cov="oim" is Heckman's corrected covariance. The other links'
        two-steps default to cov="robust", from the stacked equations.
    """
    method = _method(method, link, family)
    settings = Settings(search, rho, max_iterations, climb_by_em if method == "em" else None)
    if method != "ml":
        check_unused(f'method="{method}"', rho=rho, search=None if method == "em" else search)
    source = open_source(data)
    sampling = _sampling(source, options, method, link)
    outcomes = {"outcome": (parse(outcome, source.names), (SELECTED,))}
    problem = Problem.of(
        outcomes,
        parse(selection, source.names),
        source,
        sampling,
        selected,
        binary=family == "binomial",
        everywhere=method == "iterated",
    )
    if method == "iterated":
        return fit_iterated(problem, LINKS[link], max_iterations)
    if family == "binomial":
        return fit_ml(BinomialHeckman(problem), settings)
    model = _BY_LINK[link](problem, LINKS[link], local=search == "local")
    return fit_twostep(model, max_iterations) if method == "twostep" else fit_ml(model, settings)


def _method(method: str | None, link: str, family: str) -> str:
    check_choice("link", link, LINKS)
    check_choice("family", family, ["gaussian", "binomial"])
    if (family, link) not in _METHODS:
        raise OptionError(f'family="{family}" has only link="probit".')
    available = _METHODS[family, link]
    check_choice("method", method := method or available[0], _METHODS["gaussian", "probit"])
    if method not in available:
        given = f'link="{link}"' if family == "gaussian" else f'family="{family}"'
        raise OptionError(f'method="{method}" cannot be used with {given}. Choose from {listed(available)}.')
    return method


def _sampling(source: Source, options: Inference, method: str, link: str) -> Sampling:
    if method in ("ml", "em"):
        return Sampling.resolve(source, options)
    if method == "twostep":
        choices = ["oim", "robust", "bootstrap"] if link == "probit" else ["robust", "bootstrap"]
        return Sampling.resolve(source, options, choices=choices, default=choices[0])
    if getattr(options.get("design"), "replicates", None):
        return Sampling.resolve(source, options)
    if options.get("design") is not None:
        raise OptionError(
            'method="iterated" has no linearised errors. Give `design` replicate weights, or use `cluster`.'
        )
    return Sampling.resolve(source, options, choices=["bootstrap"], default="bootstrap")
