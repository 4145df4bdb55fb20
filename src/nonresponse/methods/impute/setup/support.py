"""The values that a numeric column can plausibly take."""

import numpy as np

from nonresponse.core.compiled import Array

_SHORT_SCALE = 11


class Support:
    """The observed values, continued at their finest spacing past any end that is not a natural limit.

    An end is a limit if it is zero, if values pile up on it, or if the column is a short scale. A column of one sign
    keeps it.
    """

    def __init__(self, observed: Array) -> None:
        self.values, counts = np.unique(observed, return_counts=True)
        ends = self.values[[0, -1]]
        limits = (counts[[0, -1]] >= max(3, 0.02 * len(observed))) | (ends == 0)
        limits |= len(self.values) <= min(_SHORT_SCALE, len(observed) / 3)
        self.floor, self.ceiling = np.where(limits, ends, [-np.inf, np.inf])
        self.sign = 1 if ends[0] > 0 else -1 if ends[1] < 0 else 0
        self.step = float(np.diff(self.values).min()) if len(self.values) > 1 else 1.0

    def nearest(self, wanted: Array, tolerance: float) -> Array:
        """The nearest observed values, except beyond their range or where none is within `tolerance`."""
        values, wanted = self.values, np.minimum(np.maximum(wanted, self.floor), self.ceiling)
        above = np.minimum(np.searchsorted(values, wanted), len(values) - 1)
        lower, upper = values[np.maximum(above - 1, 0)], values[above]
        observed = np.where(wanted - lower < upper - wanted, lower, upper)
        continued = observed + np.rint((wanted - observed) / self.step) * self.step
        beyond = (wanted < values[0]) | (wanted > values[-1]) | (np.abs(wanted - observed) > tolerance)
        return np.where(beyond & (continued * self.sign > 0) if self.sign else beyond, continued, observed)
