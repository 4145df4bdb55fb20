"""Filling by regression: conditional means under the normal law that EM fits, with or without residual noise."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints
from nonresponse.core.scaling import Scaling
from nonresponse.data.rows import Rows, Sample
from nonresponse.methods.fill.columns import Columns
from nonresponse.methods.fill.donors import by_mean, by_nearest
from nonresponse.models.normal import conditional
from nonresponse.models.normal.conditional import Normal
from nonresponse.models.normal.em import fit_em
from nonresponse.models.normal.incomplete import Incomplete, check_normal_width


@dataclass(frozen=True)
class Regressions:
    """The regression of any columns on any others.

    `values` are standardised, with a factor as the dummies of its levels but the first, and no constant column.
    `owner` gives the column that each of its rows comes from. Only rows with weight count in this: `present` are the
    codes of each factor that occur in them.
    """

    data: Columns
    values: Array
    owner: Ints
    present: dict[int, Ints]
    scaling: Scaling
    law: Normal | None

    @classmethod
    def fit(cls, data: Columns, ridge: float | None = None, max_iterations: int | None = None) -> "Regressions":
        check_normal_width(sum(map(data.width, range(len(data.names)))))
        names: list[Hashable] = []
        parts, owners = [np.empty((0, len(data.weight)))], []
        present = {}
        for column, (name, levels) in enumerate(zip(data.names, data.levels, strict=True)):
            weighted = data.values[column, data.weight > 0]
            if np.fmin.reduce(weighted) == np.fmax.reduce(weighted):
                continue
            if levels is None:
                parts.append(data.numbers(column))
                names.append(name)
            else:
                present[column] = codes = np.unique(weighted[~np.isnan(weighted)]).astype(int)
                parts.append(data.numbers(column)[codes[1:]])
                names += [f"{name}[T.{level}]" for level in levels[codes[1:]]]
            owners += [column] * len(parts[-1])
        values = np.vstack(parts)
        rows = Rows(
            list(values), np.where(np.isnan(values).all(axis=0), -1, 0).astype(np.int8), pd.RangeIndex(values.shape[1])
        )
        sample = Sample.of(Chunks([rows.weighted(data.weight)]).split(), names)
        law = None
        if names:
            incomplete = Incomplete.of(sample, takes_ridge=ridge is not None)
            incomplete.check_pairs()
            law = fit_em(incomplete, ridge=ridge or 0.0, max_iterations=max_iterations).law
        sample.scaling.apply(values)
        return cls(data, values, np.array(owners, dtype=int), present, sample.scaling, law)

    def fill(
        self, targets: Collection[int], given: Collection[int], rng: np.random.Generator | None = None
    ) -> dict[int, Array]:
        """The targets, with each hole predicted from what its row has of the `given` columns; or drawn, with `rng`."""
        filled = {column: by_mean(self.data, column) for column in targets if column not in self.owner}
        if len(filled) == len(targets):
            return filled
        rows = np.flatnonzero(np.isnan(self.data.values[list(targets)]).any(axis=0))
        predicted = self._predict(rows, given, rng)
        for column in (column for column in targets if column not in filled):
            is_factor = self.data.levels[column] is not None
            if is_factor and rng is not None:
                filled[column] = self._matched(column, given, rng)
                continue
            values, own = self.data.values[column].copy(), predicted[self.owner == column]
            guess = self.present[column][np.vstack([1 - own.sum(axis=0), own]).argmax(axis=0)] if is_factor else own[0]
            values[rows] = np.where(np.isnan(values[rows]), guess, values[rows])
            filled[column] = values
        return filled

    def _predict(self, rows: Ints | slice, given: Collection[int], rng: np.random.Generator | None = None) -> Array:
        assert self.law is not None
        known = np.where(np.isin(self.owner, list(given)), self.values[:, rows].T, np.nan)
        predicted = conditional.fill(known, self.law)
        if rng is not None:
            predicted += _residuals(np.isnan(known), self.law, rng)
        return (self.scaling.centre + self.scaling.scale * predicted).T

    def _matched(self, column: int, given: Collection[int], rng: np.random.Generator) -> Array:
        """The category of the donor with the nearest predicted dummies, which need not be right as probabilities."""
        scores = self._predict(slice(None), set(given) - {column})[self.owner == column]
        values, levels = np.vstack([self.data.values[column], scores]), [None] * (1 + len(scores))
        table = replace(self.data, names=range(len(values)), values=values, levels=levels)
        return by_nearest(table, 0, rng, range(len(values)))[0]


def _residuals(holes: Array, law: Normal, rng: np.random.Generator) -> Array:
    """A whole row drawn from the law, less its prediction from the same cells, has the holes' conditional spread."""
    drawn = law.mean + rng.standard_normal(holes.shape) @ np.linalg.cholesky(law.cov).T
    return drawn - conditional.fill(np.where(holes, np.nan, drawn), law)
