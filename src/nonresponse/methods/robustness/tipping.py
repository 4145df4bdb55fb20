"""Where a conclusion tips, along a grid of departures from missing at random."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd


def tipping_points(table: pd.DataFrame, row_at: Callable[[float], pd.Series], null: float) -> dict[str, float | None]:
    """For "significance" and "sign". `table` has a row for each departure, 0 included, and `row_at` fits another."""
    return {kind: _tipping(table, row_at, margin) for kind, margin in _margins(table.loc[0.0], null).items()}


def _margins(reference: pd.Series, null: float) -> dict[str, Callable[[Any], Any]]:
    """For each conclusion, a function of a row that is positive for as long as it holds."""
    side = 1 if reference.estimate >= null else -1

    def significance(row: Any) -> Any:
        if reference.conf_low <= null <= reference.conf_high:
            return np.minimum(null - row.conf_low, row.conf_high - null)
        return row.conf_low - null if side > 0 else null - row.conf_high

    return {"significance": significance, "sign": lambda row: side * (row.estimate - null)}


def _tipping(table: pd.DataFrame, row_at: Callable[[float], pd.Series], margin: Callable[[Any], Any]) -> float | None:
    """The departure nearest to zero at which the margin runs out. One more fit there corrects for the curve's bend."""
    margins = margin(table)
    if (guess := _crossing(margins)) is None or guess in margins.index:
        return guess
    margins.loc[guess] = margin(row_at(guess))
    return _crossing(margins.sort_index())


def _crossing(margins: pd.Series) -> float | None:
    """Walking out from zero either way, the nearest place where `margins` falls to zero, by interpolation."""
    found = []
    for side in (margins[margins.index >= 0], margins[margins.index <= 0].iloc[::-1]):
        for (near, before), (far, after) in pairwise(side.items()):
            if before > 0 >= after:
                found.append(float(near + (far - near) * before / (before - after)))
                break
    return min(found, key=abs, default=None)
