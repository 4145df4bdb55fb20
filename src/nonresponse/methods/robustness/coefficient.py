"""The coefficient in question: finding it in any fit, and what its interval says."""

from collections.abc import Hashable, Sequence

import pandas as pd

from nonresponse.errors import OptionError, nearest
from nonresponse.results.fit import Fit

# What a comparison and a sensitivity analysis keep of each fit.
FIGURES = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]


def outcome_table(fit: Fit, alpha: float) -> pd.DataFrame:
    """The tidy rows of the regression itself, in a model that may have more equations."""
    table = fit.tidy(alpha)
    return table.loc["outcome"] if table.index.nlevels == 2 else table


def choose_term(term: Hashable | None, terms: Sequence[Hashable]) -> Hashable:
    """The coefficient in question: by default the first after the intercept."""
    if term is None:
        return next((name for name in terms if name != "Intercept"), terms[0])
    for name in terms:
        if str(name).replace(" ", "") == str(term).replace(" ", ""):
            return name
    raise OptionError(f"There is no coefficient `{term}`. {nearest(term, terms)}")


def verdict(low: float, high: float, null: float = 0.0) -> str:
    """What an interval says about a coefficient."""
    above, below = ("positive", "negative") if null == 0 else (f"above {null:g}", f"below {null:g}")
    return above if low > null else below if high < null else f"not distinguishable from {null:g}"
