"""Predictive mean matching, plain and with a correction for holes that no donor resembles."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.methods.impute.imputers.base import Holes, Training
from nonresponse.methods.impute.imputers.matching.bands import MOST_BANDS, Bands
from nonresponse.methods.impute.imputers.matching.donors import (
    DONORS,
    POSITION,
    by_band,
    cumulative_chances,
    has_cells,
    match,
    prefer_own_cell,
    sorted_keys,
)
from nonresponse.methods.impute.imputers.normal import NormalImputer

# Where more holes than this fall among the same five donors, the pool grows.
CROWD = 10

# Choosing in proportion to weight needs a pool large enough to hold heavy and light donors alike.
WEIGHTED_DONORS = 20

# Beyond this many distinct intervals, they are limits that vary by row and not a questionnaire's brackets.
_MOST_BRACKETS = 100


class MatchingImputer(NormalImputer):
    """Each hole takes the value of one of the donors whose least-squares predictions are nearest its drawn one.

    A hole with enough donors of exactly its own prediction draws among those. Tied donors are chosen with
    Bayesian-bootstrap weights, which keeps such draws proper. Only donors within a hole's bounds count; a hole with
    none gets a normal draw.
    """

    name = "pmm"
    parametric = False
    adapts: ClassVar[bool] = False

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        super().__init__(training, rng)
        predictions = self.line.fitted @ training.values
        self.bands = Bands.of(training, self.line.fitted, predictions, rng) if self.adapts else None
        self.keys = sorted_keys(predictions, training.rows)
        self.raw, self.variable = training.raw, training.target.variable
        self.chance = rng.standard_exponential(len(self.raw))
        self.standard = training.values[training.own]
        self.weight = np.empty(0) if training.weight is None else training.weight
        if len(self.weight):
            self.chance *= self.weight

    def draw(self, holes: Holes, uniform: Array) -> Array:
        wanted, band, tied = self.line.drawn @ holes.values, None, has_cells(self.keys)
        if self.bands or tied:
            fitted = (self.line.fitted + self.line.prior) @ holes.values
            if self.bands:
                band = self.bands.place(holes.values, fitted, wanted)
            if tied:
                prefer_own_cell(self.keys, fitted, wanted)
        if holes.low is None or holes.high is None:
            return self._take(self.keys, wanted, uniform, self.adapts, band)
        out, donated = super().draw(holes, uniform), self.raw[self.keys & POSITION]
        for low, high, inside in _brackets(holes.low, holes.high):
            if len(keys := self.keys[(donated >= low) & (donated <= high)]):
                # Within a narrow bracket the regression's slope does not hold, so nothing is moved.
                adapts = self.adapts and len(keys) == len(self.keys)
                own = band[inside] if adapts and band is not None else None
                out[inside] = self._take(keys, wanted[inside], uniform[inside], adapts, own)
        return out

    def _take(self, donors: Ints, wanted: Array, uniform: Array, adapts: bool, band: Ints | None) -> Array:
        """A value from these donors for each `wanted` prediction; from its own `band`, if there are any."""
        line, count = self.line, len(donors)
        adapts &= count >= 2 * DONORS  # Fewer say too little of the slope to go beyond them.
        holes = sorted_keys(wanted, np.arange(len(wanted)))
        runs = [(0, count, holes)]  # Where each band's donors start and stop, and its holes.
        if self.bands is not None and band is not None:
            donors, ends = by_band(donors, self.bands.of_row, MOST_BANDS)
            holes, cuts = by_band(holes, band, MOST_BANDS)
            runs = [(ends[k], ends[k + 1], holes[cuts[k] : cuts[k + 1]]) for k in range(MOST_BANDS)]

        spread = max(line.fitted_sigma, 1e-12)
        tilt = min(max((line.sigma / spread) ** 2, 0.5), 2.0) - 1 if adapts else 0.0
        # A pool can be tilted only about its own mean, which costs it one donor's worth.
        mass = cumulative_chances(donors, self.standard, self.weight, spread, tilt * DONORS / (DONORS - 1))
        least = min(max(count // 20, DONORS), WEIGHTED_DONORS) if len(self.weight) else DONORS
        crowd = CROWD if adapts else len(wanted)

        out, gap = np.empty(len(wanted)), np.empty(len(wanted))
        for start, stop, own in runs:
            match(
                donors[start:stop],
                own,
                self.raw,
                self.chance,
                mass[start:],
                uniform,
                least,
                crowd,
                line.sigma,
                out,
                gap,
            )
        if adapts and len(far := gap.nonzero()[0]):
            out[far] = self.variable.support.nearest(out[far] + self.scale * gap[far], self.scale * line.sigma)
        return out


class AdaptiveMatchingImputer(MatchingImputer):
    """Matching that stays valid where donors are scarce or absent.

    Holes that crowd round a few donors draw from a wider pool. A donor whose prediction is further from the hole's
    than two standard errors of the pool's mean, and than a tenth of sigma, lends its residual and not its value.
    Donors far from the line are favoured when the drawn sigma is large, which carries sigma's uncertainty. Where holes
    differ from donors in more than their predictions, each is matched within its own band of that difference.
    """

    name = "pmm-adaptive"
    adapts = True


def _brackets(low: Array, high: Array) -> Iterator[tuple[float, float, Mask]]:
    """Each distinct interval, and the holes that have it; none if there are too many to be brackets."""
    (lows, low_code), (highs, high_code) = (np.unique(end, return_inverse=True) for end in (low, high))
    code = low_code * len(highs) + high_code
    if len(brackets := np.unique(code)) <= _MOST_BRACKETS:
        for bracket in brackets:
            yield lows[bracket // len(highs)], highs[bracket % len(highs)], code == bracket
