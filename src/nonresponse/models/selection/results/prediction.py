"""Predictions and their gradients in the parameters, on any rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Variance
from nonresponse.data.dataset import Dataset
from nonresponse.errors import check_choice
from nonresponse.models.linear import Linear, dataset_for, standard_errors
from nonresponse.models.selection.parts.model import Model
from nonresponse.models.selection.parts.parameters import Parameters
from nonresponse.models.selection.parts.quantities import Quantity, Values

_STEP = 1e-5


class WithFeedback(Linear):
    """A selection equation whose last term is the fitted outcome."""

    @property
    def labels(self) -> list[Hashable]:
        return [*self.design.labels, "fitted outcome"]


@dataclass(frozen=True)
class Estimand:
    """A quantity at the standardised `natural` parameters."""

    quantity: Quantity
    parameters: Parameters
    natural: Array

    @property
    def equations(self) -> dict[str, Linear]:
        """Those whose terms it reads."""
        known, names = self.parameters.equations, self.quantity.equations
        if "selection" in names and isinstance(known["selection"], WithFeedback):
            names = ("outcome", "selection")
        return {name: known[name] for name in names}

    @property
    def variables(self) -> list[Hashable]:
        names = (name for equation in self.equations.values() for name in equation.design.equation.predictors)
        return [name for name in dict.fromkeys(names) if name not in self.quantity.fixed]

    def terms(self, dataset: Dataset) -> dict[str, Array]:
        """Each equation's standardised terms, for rows that have every variable."""
        dataset = assigned(dataset, self.quantity.fixed)
        terms = {name: equation.terms(dataset) for name, equation in self.equations.items()}
        if isinstance(z := self.equations.get("selection"), WithFeedback):
            x = self.equations["outcome"]
            fitted = self.natural[self.parameters.spans["outcome"]] @ terms["outcome"]
            terms["selection"] = np.vstack([terms["selection"], fitted + x.shift / x.unit * (not z.design.intercept)])
        return terms

    def value(self, terms: dict[str, Array]) -> Array:
        """Without the quantity's offset."""
        return self.quantity.function(self._values(terms))

    def gradient(self, terms: dict[str, Array]) -> Array:
        """A column for each row. Only the few indexes and error parameters are differenced, whatever the width."""
        values, spans = self._values(terms), self.parameters.spans
        slopes = {}
        for name, unit in self._units().items():
            step = _STEP * unit
            if name in self.parameters.rhos:
                step *= max(abs(1 - abs(values[name])), 1e-6)
            up, down = (self.quantity.function(values | {name: values[name] + move}) for move in (step, -step))
            slopes[name] = (up - down) * (unit / (2 * step))
        if isinstance(self.equations.get("selection"), WithFeedback):
            slopes["outcome"] = slopes["outcome"] + self.natural[spans["selection"]][-1] * slopes["selection"]
        gradient = np.zeros((len(self.natural), next(iter(terms.values())).shape[1]))
        for name, slope in slopes.items():
            if name in terms:
                gradient[spans[name]] = terms[name] * slope
            else:
                gradient[self.parameters.place(name)] = slope
        return gradient

    def _units(self) -> dict[str, float]:
        """For each index and error parameter, the size in the data's units of one standardised unit."""
        known = self.parameters.equations
        units = {name: equation.unit for name, equation in self.equations.items()}
        units |= {name: known[of].unit for name, of in self.parameters.sigmas.items() if name != "mills"}
        return units | dict.fromkeys(self.parameters.rhos, 1.0)

    def _values(self, terms: dict[str, Array]) -> Values:
        natural, spans, place = self.natural, self.parameters.spans, self.parameters.place
        return {
            name: unit * (natural[spans[name]] @ terms[name] if name in terms else natural[place(name)])
            for name, unit in self._units().items()
        }


def assigned(dataset: Dataset, values: dict[Hashable, Any]) -> Dataset:
    """The same rows, with some columns set."""
    if not values:
        return dataset
    frame = dataset.frame.copy(deep=False)
    for name, value in values.items():
        frame[name] = value
    return Dataset(frame, dataset.offset)


@dataclass(frozen=True)
class Fitted:
    """A model without its rows, and its standardised estimates. It is the result's predictor."""

    model: Model
    parameters: Parameters
    natural: Array
    variance: Variance

    def estimand(self, kind: str | Quantity | None) -> Estimand:
        if not isinstance(kind, Quantity):
            known = self.model.quantities()
            check_choice("kind", kind := kind or next(iter(known)), known)
            kind = known[kind]
        return Estimand(kind, self.parameters, self.natural)

    def __call__(self, data: Any, kind: str | None, se: bool) -> tuple[pd.Index, Array, Array | None]:
        return self.with_df(data, kind, se)[:3]

    def scale_of(self, kind: str | None) -> str | None:
        return self.estimand(kind).quantity.scale

    def with_df(self, data: Any, kind: str | None, se: bool) -> tuple[pd.Index, Array, Array | None, Array]:
        estimand = self.estimand(kind)
        dataset = dataset_for(data, self.model.problem.source, estimand.variables)
        known = dataset.complete(estimand.variables)
        terms = {name: values[:, known] for name, values in estimand.terms(dataset).items()}
        estimate, error, df = np.full((3, len(dataset)), np.nan)
        estimate[known] = estimand.quantity.offset + estimand.value(terms)
        if se and np.isfinite(self.variance.matrix).all():
            gradient = estimand.gradient(terms)
            error[known], df[known] = standard_errors(gradient, self.variance.matrix), self.variance.df_along(gradient)
        return dataset.frame.index, estimate, error if se else None, df
