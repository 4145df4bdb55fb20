"""Ways to depart from missing at random. Each fits the model at a given departure, and puts that in words."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.data.dataset import Categories
from nonresponse.errors import DataError, OptionError, check_count, check_unused, listed
from nonresponse.methods.pooling.imputations import Imputations
from nonresponse.methods.robustness.study import Study
from nonresponse.results.fit import Fit
from nonresponse.results.table import number

_PREDICTED = "what the observed data predict"


@dataclass
class Shift:
    """Adds delta to a numeric column's imputations, or to their logarithms. `baseline` holds them under MAR.

    The draws are made once and then moved, so the curve has no Monte Carlo noise along delta.
    """

    study: Study
    column: Hashable
    baseline: Imputations
    is_logarithm: bool
    sd: float
    bounds: tuple[float, float] | None = None  # The column's range, which no shifted value leaves.
    name = "delta"
    given = ""

    @property
    def grid(self) -> Array:
        return float(f"{2 * self.sd:.2g}") * np.arange(-4, 5) / 4

    @property
    def meaning(self) -> str:
        return f"shift in the missing values of {f'log({self.column})' if self.is_logarithm else self.column}"

    def fit(self, delta: float) -> Fit:
        cells = self.baseline.filled[self.column]
        values = cells.values * math.exp(delta) if self.is_logarithm else cells.values + delta
        moved = replace(cells, values=np.clip(values, *self.bounds) if self.bounds else values)
        return self.study.pooled(replace(self.baseline, filled=self.baseline.filled | {self.column: moved}))

    def words(self, delta: float) -> str:
        start, sds = f"the missing values of {self.column} are", f"({abs(delta) / self.sd:.1f} SD)"
        if self.is_logarithm:
            return f"{start} {math.exp(delta):.2g} times {_PREDICTED} {sds}"
        return f"{start} {number(abs(delta), 3)} {sds} {'above' if delta > 0 else 'below'} {_PREDICTED}"

    def range_words(self, low: float, high: float) -> str:
        start = f"even if the missing values of {self.column} are"
        sds = f"({low / self.sd:.1f} to {high / self.sd:+.1f} SD)"
        if self.is_logarithm:
            return f"{start} {math.exp(low):.2g} to {math.exp(high):.2g} times {_PREDICTED} {sds}"
        return f"{start} off by anything from {low:g} to {high:+g} {sds}"


@dataclass
class Tilt:
    """Adds delta to the log odds of a category, inside the chains. Every delta uses the same random numbers."""

    study: Study
    column: Hashable
    baseline: Imputations
    level: Any
    name = "delta"
    given = ""
    is_logarithm = True
    grid = np.array([-3, -1.5, 0, 1.5, 3])

    @property
    def event(self) -> str:
        return f"a higher {self.column}" if self.level is None else f"{self.column} = {self.level}"

    @property
    def meaning(self) -> str:
        return f"shift in the log odds of {self.event}, where it is missing"

    def fit(self, delta: float) -> Fit:
        shift = {self.column: delta if self.level is None else {self.level: delta}}
        return self.study.pooled(self.study.impute(self.baseline.m, shift) if delta else self.baseline)

    def words(self, delta: float) -> str:
        return f"the odds of {self.event}, where it is missing, are {math.exp(delta):.2g} times {_PREDICTED}"

    def range_words(self, low: float, high: float) -> str:
        factors = f"{math.exp(low):.2g} to {math.exp(high):.2g}"
        return f"even if the odds of {self.event}, where it is missing, are {factors} times {_PREDICTED}"


@dataclass
class Correlations:
    """Selection models with rho held fixed. Rho = 0 is missing at random, given the outcome's own predictors."""

    study: Study
    baseline = None
    name = "rho"
    given = " given the model's predictors alone"
    is_logarithm = False
    grid = np.arange(-6, 7) * 15 / 100

    @classmethod
    def of(cls, study: Study) -> "Correlations":
        return cls(replace(study, selection=study.selection or (None, study.equation.predictors)))

    @property
    def meaning(self) -> str:
        return f"correlation of responding with the error in {self.study.outcome}"

    def fit(self, rho: float) -> Fit:
        return self.study.heckman(rho=rho)

    def words(self, rho: float) -> str:
        return f"responding has a correlation of {rho:.2f} with the unexplained part of {self.study.outcome}"

    def range_words(self, low: float, high: float) -> str:
        between = f"responding and the unexplained part of {self.study.outcome}"
        return f"for any correlation from {low:g} to {high:g} between {between}"


Departure = Shift | Tilt | Correlations


def pattern_mixture(study: Study, column: Hashable | None, level: Any, m: int) -> Shift | Tilt:
    """For a column of the model: by default the one with most holes."""
    check_count("m", m, 2)
    holes = study.holes()
    if not holes:
        raise DataError(f"There are no holes in {listed(study.equation.variables)}, so there is nothing to vary.")
    column = next(iter(holes)) if column is None else column
    if column not in list(holes):
        raise OptionError(f"column=`{column}` is not one of the model's columns with holes: {listed(holes)}.")
    baseline = study.baseline(m)
    if column not in baseline.filled:
        raise DataError(f"No hole in `{column}` can be imputed, so there is nothing to vary. Name another `column`.")
    values, labels = study.data.column(column), study.data.categories(column)
    terms = [term for term in (*study.equation.left().terms, *study.equation.terms) if column in term.variables]
    if isinstance(values, Categories) or baseline.filled[column].levels is not None or len(labels.present()) <= 2:
        return Tilt(study, column, baseline, labels.present()[-1] if level is None and not labels.ordered else level)
    check_unused(f"the numeric column `{column}`", level=level)
    if any(column in term.matches for term in terms):
        raise OptionError(f"The formula tests `{column}` for equality, which any shift undoes. Name another `column`.")
    if not len(seen := values[study.data.observed(column) & study.population]):
        raise DataError(f"`{column}` is not observed in any row of the analysis.")
    logarithm = re.compile(rf"\b(log|log2|log10)\([^):]*(?<!\w){re.escape(str(column))}(?!\w)")
    is_logarithm = bool(seen.min() > 0) and any(logarithm.search(str(term.name)) for term in terms)
    return Shift(study, column, baseline, is_logarithm, float(np.std(np.log(seen) if is_logarithm else seen)))
