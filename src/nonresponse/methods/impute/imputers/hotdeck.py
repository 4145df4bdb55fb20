"""The hot deck, made proper by the approximate Bayesian bootstrap."""

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.random import stream
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Training


class HotDeckImputer(ColumnImputer):
    """Resample the donors of each cell, and draw from the resample in proportion to weight.

    A cell is one combination of the predictors' values. A hole whose cell has no donor draws from them all.
    """

    name = "hotdeck"
    labels = by_cell = True

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        self.at = training.at
        cells = self._cells(training.values)[training.rows]
        order = np.argsort(cells, kind="stable")
        self.cells = cells[order]
        first, stop = np.searchsorted(self.cells, self.cells), np.searchsorted(self.cells, self.cells, "right")
        resample = order[first + (rng.random(len(order)) * (stop - first)).astype(int)]
        self.donated = training.raw[training.rows[resample]]
        self.running = np.append(0, np.cumsum(np.maximum(training.weights()[resample], 1e-6)))

    def _cells(self, values: Array) -> Array:
        """One number for each combination: a sum with irregular multipliers, added in a fixed order."""
        multipliers = stream(0).uniform(1, 2, len(self.at))
        return np.add.reduce([factor * values[place] for factor, place in zip(multipliers, self.at, strict=True)])

    def draw(self, holes: Holes, uniform: Array) -> Array:
        cells = self._cells(holes.values)
        first, stop = np.searchsorted(self.cells, cells), np.searchsorted(self.cells, cells, "right")
        first, stop = np.where(first == stop, 0, first), np.where(first == stop, len(self.cells), stop)
        goal = self.running[first] + uniform * (self.running[stop] - self.running[first])
        return self.donated[np.clip(np.searchsorted(self.running, goal) - 1, first, stop - 1)]
