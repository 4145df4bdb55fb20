"""Endogenous switching regression: selection decides which of two outcome equations a row is seen in."""

from dataclasses import dataclass
from typing import Any, Unpack

from nonresponse.core.compiled import Array
from nonresponse.core.entry import public
from nonresponse.data.formula import FormulaLike, parse
from nonresponse.data.sampling import Inference, Sampling
from nonresponse.data.source import open_source
from nonresponse.errors import FormulaError
from nonresponse.models.selection.estimators.ml import Settings, fit_ml
from nonresponse.models.selection.parts.model import Contrast, Selection
from nonresponse.models.selection.parts.quantities import Quantity, Values
from nonresponse.models.selection.results.result import SelectionFit
from nonresponse.models.selection.rows.indicator import SELECTED, SELECTED_UNSEEN, UNSELECTED, UNSELECTED_UNSEEN
from nonresponse.models.selection.rows.problem import Problem

_TREATED, _UNTREATED = (SELECTED, SELECTED_UNSEEN), (UNSELECTED, UNSELECTED_UNSEEN)


@dataclass(frozen=True)
class Switching(Selection):
    title = "Switching regression"
    remedy = "Fit each regime with nonresponse.heckman, by the two-step or with `rho` held."

    def quantities(self) -> dict[str, Quantity]:
        kinds = super().quantities()
        one, base = kinds["linear1"], kinds["linear0"]
        effect = Quantity("E[outcome1 - outcome0]", ("outcome0", "outcome1"), _effect, one.offset - base.offset)
        return {"effect": effect} | kinds

    def contrasts(self) -> dict[str, Contrast]:
        kinds = self.quantities()
        return {
            "ATE": Contrast(kinds["linear1"], kinds["linear0"], _TREATED + _UNTREATED),
            "ATT": Contrast(kinds["selected1"], kinds["selected0"], _TREATED),
            "ATU": Contrast(kinds["unselected1"], kinds["unselected0"], _UNTREATED),
        }


def _effect(values: Values) -> Array:
    return values["outcome1"] - values["outcome0"]


@public
def switching(
    outcome0: FormulaLike,
    outcome1: FormulaLike,
    selection: FormulaLike,
    data: Any,
    *,
    search: str | None = None,
    selected: Any = None,
    max_iterations: int | None = None,
    **options: Unpack[Inference],
) -> SelectionFit:
    """Two regressions, each seen on one side of a choice that may depend on both outcomes.

    A row has y1 = x1 beta1 + e1 where z gamma + v > 0, and y0 = x0 beta0 + e0 elsewhere. Each e is jointly normal with
    v, with standard deviation sigma0 or sigma1 and correlation rho0 or rho1. It is fitted by maximum likelihood.

    Parameters
    ----------
    outcome0, outcome1 : str or (name, names)
        The equations of the unselected and of the selected rows. Neither is read on the other side.
    selection : str or (name, names)
        Such as "union ~ educ + region".
    data : frame
    search : {"global", "local"}
        The default, "global", walks the profile in each rho. "local" climbs from rho0 = rho1 = 0.
    selected : optional
        The indicator's value that means selected, if it is not 0/1 or boolean.
    max_iterations : int, optional
    **options
        See `Inference`.
    """
    settings, source = Settings(search, None, max_iterations), open_source(data)
    first, second, choice = (parse(formula, source.names) for formula in (outcome0, outcome1, selection))
    if choice.response is None:
        raise FormulaError(f'"{choice}" needs the indicator of the regime on the left of the ~.')
    outcomes = {"outcome0": (first, (UNSELECTED,)), "outcome1": (second, (SELECTED,))}
    return fit_ml(
        Switching(Problem.of(outcomes, choice, source, Sampling.resolve(source, options), selected)), settings
    )
