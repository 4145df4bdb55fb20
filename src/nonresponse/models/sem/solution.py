"""A fitted model's parameters as users read them: in the data's units or standardised, with their variance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Variance
from nonresponse.core.newton import Optimum
from nonresponse.data.sampling import Sampling
from nonresponse.errors import listed
from nonresponse.models.normal.incomplete import Incomplete
from nonresponse.models.normal.structured import variance
from nonresponse.models.sem.paths import COVARIANCE, Paths


@dataclass(frozen=True)
class Solution:
    """A model's parameters at the maximum, and their variance.

    `resampled` is the variance of every relation and definition over replicates, which needs no linear approximation.
    """

    paths: Paths
    point: Array
    variance: Variance
    resampled: Array | None = None

    @classmethod
    def of(cls, paths: Paths, data: Incomplete, found: Optimum, sampling: Sampling) -> "Solution":
        whole = variance(paths, data, found.point, found.at.information, sampling, partial(_with_values, paths))
        own, values = whole.matrix[: paths.size, : paths.size], whole.matrix[paths.size :, paths.size :]
        return cls(paths, found.point, replace(whole, matrix=own), values if sampling.resamples else None)

    @cached_property
    def keys(self) -> list[str]:
        """Of every relation, and then every definition."""
        model = self.paths.model
        return [relation.key for relation in model.relations] + [each.name for each in model.definitions]

    def shown(self, fixed: bool) -> list[int]:
        """Places among `keys`, with or without the fixed relations. Those of auxiliaries are never shown."""
        model = self.paths.model
        own = [i for i, r in enumerate(model.relations) if not model.is_auxiliary(r) and (fixed or r.value is None)]
        return own + list(range(len(model.relations), len(self.keys)))

    def report(self, at: list[int], standardized: bool) -> dict[str, Any]:
        """A Fit's terms, estimates and variance."""
        function = partial(_values, self.paths, standardized)
        with np.errstate(all="ignore"):
            values, jacobian = function(self.point)[at], _jacobian(function, self.point)[at]
        undefined = ~np.isfinite(values)
        values[undefined] = jacobian[undefined] = np.nan
        if standardized:
            jacobian[np.abs(jacobian) < 1e-13] = 0  # An exogenous variance is exactly 1, and has no test.
        spread = self.variance.through(jacobian)
        if self.resampled is not None and not standardized:
            spread = replace(spread, matrix=self.resampled[np.ix_(at, at)])
        return {"terms": [self.keys[i] for i in at], "estimates": values, "variance": spread}

    def improper(self) -> tuple[list[str], list[str]]:
        """The variances and covariances that no real variables could have, and notes that say so."""
        paths, residual = self.paths, self.paths.state(self.point).residual
        variances, own = residual.diagonal(), ~np.isin(paths.model.variables, paths.model.auxiliary)
        entries = np.flatnonzero((paths.kind == COVARIANCE) & own[paths.row] & own[paths.column]).tolist()
        advice = "The solution is improper: the model may be wrong, or the sample too small for it."
        if keys := [self.keys[k] for k in entries if paths.row[k] == paths.column[k] and variances[paths.row[k]] < 0]:
            return keys, [f"The estimate of the variance {listed(keys)} is negative. {advice}"]
        sizes, axes = np.linalg.eigh(residual * np.outer(own, own))
        moves = np.abs(axes[:, sizes < -1e-9]).sum(axis=1) > 1e-6
        keys = [self.keys[k] for k in entries if paths.row[k] != paths.column[k] and moves[paths.row[k]]]
        if not keys:
            return [], []
        return keys, [f"The estimates of {listed(keys)} imply correlations that are impossible. {advice}"]


def _values(paths: Paths, standardized: bool, point: Array) -> Array:
    """Every relation and definition, in the data's units or standardised."""
    state, unit = paths.state(point), paths.unit
    if standardized:
        sd, residual = np.sqrt(state.cov.diagonal()), state.residual.diagonal()
        i, j, residual = paths.row, paths.column, np.sqrt(residual * np.sign(residual.real))
        spread = np.where(i == j, sd[i] ** 2, residual[i] * residual[j])
        unit = np.choose(paths.kind, [sd[j] / sd[i], 1 / spread, 1 / sd[i]])
    values = paths.values(state) * unit
    named = {r.label: value for r, value in zip(paths.model.relations[::-1], values[::-1], strict=True) if r.label}
    for definition in paths.model.definitions:
        named[definition.name] = definition(named)
    return np.append(values, [named[definition.name] for definition in paths.model.definitions])


def _with_values(paths: Paths, point: Array) -> Array:
    with np.errstate(all="ignore"):
        values = _values(paths, False, point)
    return np.append(point, np.where(np.isfinite(values), values, np.nan))


def _jacobian(function: Callable[[Array], Array], point: Array) -> Array:
    """By complex steps, which are exact to rounding because nothing is subtracted."""
    columns = [function(point + 1e-30j * move).imag * 1e30 for move in np.eye(len(point))]
    return np.column_stack(columns)
