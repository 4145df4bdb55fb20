"""Likelihood-ratio tests of a table: against the saturated model, and of the way its values are missing."""

from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from nonresponse.data.patterns import find_patterns
from nonresponse.errors import OptionError, listed
from nonresponse.models.loglinear.counts import Counts, check_cells
from nonresponse.models.loglinear.identify import identifiable_parameters
from nonresponse.models.loglinear.likelihood import Likelihood
from nonresponse.models.loglinear.model import Axes, Model
from nonresponse.models.loglinear.solve import solve
from nonresponse.results.hypothesis import MCAR, Test, mcar_verdict


def saturated(counts: Counts, indicated: Axes = ()) -> tuple[float, int]:
    """The highest log-likelihood of any table, and the number of parameters that the patterns identify.

    For a variable with a response indicator, "missing" is one more level.
    """
    counts = counts.with_missing_level(indicated)
    shape = counts.shape
    check_cells(shape)
    model = Model(list(range(len(shape))), [pd.RangeIndex(size) for size in shape], [tuple(range(len(shape)))])
    likelihood = Likelihood(model, counts)
    return solve(likelihood, likelihood.start(), None).llf, identifiable_parameters(counts)


def mcar_test(counts: Counts, best: tuple[float, int]) -> Test:
    """One table for all patterns, with the log-likelihood and parameters `best`, against a free one for each."""
    number, patterns = find_patterns(counts.missing())
    apart = float(counts.weight @ np.log(counts.weight / np.bincount(number, counts.weight)[number]))
    free = int((np.where(patterns, 1, counts.shape).prod(axis=1) - 1).sum())
    test = ratio_test(MCAR, apart - best[0], free - best[1], counts.total / max(free, 1))
    return replace(test, notes=[*test.notes, mcar_verdict(test)])


def fit_test(model: Model, counts: Counts, llf: float, best: tuple[float, int]) -> Test:
    cells = prod(counts.shape)
    null = "the model fits as well as the saturated one"
    return ratio_test(null, best[0] - llf, best[1] - model.parameters, counts.total / cells)


def ratio_test(null: str, gain: float, df: int, cases_per_cell: float = np.inf) -> Test:
    sparse = "With fewer than 5 cases a cell, the chi-square distribution is a poor guide to G-squared."
    notes = [sparse] if cases_per_cell < 5 and df > 0 else []
    return Test("Likelihood-ratio test", null, max(2 * gain, 0.0) if df > 0 else 0.0, max(df, 0), notes=notes)


def check_nested(small: Model, large: Model) -> None:
    if (small.names, small.shape) != (large.names, large.shape):
        raise OptionError(
            "The models differ in their latent classes or response indicators, so the ratio is not chi-square. "
            "Give both the same indicators; compare numbers of classes by `bic`."
        )
    for margin in small.margins:
        if not any(set(margin) <= set(wider) for wider in large.margins):
            names = listed(small.names[axis] for axis in margin)
            raise OptionError(f"The models are not nested: the larger lacks {names}. Compare by `bic`.")
