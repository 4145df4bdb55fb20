"""A fitted table with its sample: the boundary, the check of identification, and the covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.core.covariance import Spread, Variance, inverse
from nonresponse.core.linalg import cholesky
from nonresponse.data.rows import Rows, Sample
from nonresponse.data.sampling import Sampling
from nonresponse.errors import IdentificationError, LimitError, listed
from nonresponse.models.loglinear.boundary import MAX_PARAMETERS, find_boundary, within_limits
from nonresponse.models.loglinear.chart import Chart
from nonresponse.models.loglinear.counts import Counts, count_rows, used_rows
from nonresponse.models.loglinear.likelihood import Likelihood
from nonresponse.models.loglinear.matrices import sparse_gram
from nonresponse.models.loglinear.model import Model
from nonresponse.models.loglinear.solve import Solution, solve

# A direction is flat if the observed data hold less than this share of the complete data's information on it.
_FLAT = 1e-7


@dataclass(eq=False)
class FittedTable:
    """A solution with its sample. The likelihood's cases average a weight of 1; with `frequencies`, rows are counts."""

    likelihood: Likelihood
    solution: Solution
    sample: Sample
    sampling: Sampling
    frequencies: bool
    max_iterations: int | None

    @property
    def model(self) -> Model:
        return self.likelihood.model

    @property
    def has_errors(self) -> bool:
        return within_limits(self.model)

    def check_size(self) -> None:
        if not self.has_errors:
            raise LimitError(
                f"The model has {self.model.parameters:,} parameters; standard errors are limited to "
                f"{MAX_PARAMETERS:,}, and to cycles of margins of about a million cells. Give fewer `margins`."
            )

    @cached_property
    def boundary(self) -> Mask:
        return find_boundary(self.likelihood, self.solution.entries)

    @cached_property
    def entries(self) -> Array:
        """The factors' probabilities, exactly zero on the boundary."""
        return self.likelihood.normalised(self.solution.entries * ~self.boundary)

    @cached_property
    def chart(self) -> Chart:
        self.check_size()
        return Chart.at(self.likelihood, self.entries)

    @cached_property
    def _run_totals(self) -> Array:
        return self.likelihood.run_totals(self.entries)

    @cached_property
    def _inverse_information(self) -> Array:
        complete = self.chart.complete_information()
        if not len(complete):
            return complete
        observed = complete - self.chart.missing_information()
        if cholesky(observed - _FLAT * complete) is None:
            raise self._unidentified(observed, complete)
        return inverse(observed)

    def check_information(self) -> None:
        """Refuse a model that is flat in some direction at its maximum."""
        _ = self._inverse_information

    def _unidentified(self, observed: Array, complete: Array) -> IdentificationError:
        ridge = np.diag(1e-12 * complete.diagonal())
        flat = linalg.eigh(observed, complete + ridge, subset_by_index=[0, min(len(complete), 4) - 1])
        directions = flat[1][:, flat[0] <= max(2 * _FLAT, flat[0][0])]
        moves = np.abs(self.chart.basis @ (self.chart.lift @ directions)).max(axis=1) * np.sqrt(self.entries)
        names = [self.model.entry_label(int(entry)) for entry in np.flatnonzero(moves > 0.05 * moves.max())]
        return IdentificationError(
            f"The data do not identify the model {self.model}: the probabilities of {listed(names, 6)} can move with "
            f"no loss of likelihood. Use fewer {'classes or ' if self.model.latent else ''}margins, or merge "
            "levels."
        )

    @cached_property
    def variance(self) -> Variance:
        """Of the coefficients of the chart's `basis`."""
        bread = self._inverse_information
        variance = self.sampling.variance(
            self.sample, self._projected(self.entries), model=lambda: bread, scores=self._spread, refit=self._refit
        )
        if self.sampling.resamples and len(bread):
            variance = variance.through(inverse(self.chart.complete_information()))
        return replace(variance, matrix=self.chart.lift @ (self.chart.lift @ variance.matrix).T)

    def variances(self, gradients: sparse.csr_array) -> Array:
        """By the delta method, given gradients (one a row) in the logarithms of the entries."""
        covariance, step = self.variance.matrix, 2**22 // self.chart.basis.shape[1]
        blocks = (gradients[start : start + step] @ self.chart.basis for start in range(0, gradients.shape[0], step))
        return np.maximum(np.concatenate([block.multiply(block @ covariance).sum(axis=1) for block in blocks]), 0)

    def _spread(self) -> Spread:
        keys, unit = self.likelihood.counts.keys, self.sample.weight_unit
        if self.sampling.cluster is None and self.sampling.units is None:
            squares = self.sample.rows.sum(_squared_weights, keys, unit, self.frequencies)
            return Spread(self.chart.lowered(sparse_gram(self.chart.profile_scores, squares)), [])
        return self.sample.rows.sum(_unit_scores, keys, unit, self.chart.profile_scores, self.chart.lift)

    def _projected(self, entries: Array) -> Array:
        """The complete information times the move of the free parameters that, to first order, gives these entries.

        Replicates are compared as probabilities, because a replicate's empty cell has no logarithm.
        """
        return self.chart.score(self._run_totals * entries)

    def _refit(self, sample: Sample, rng: np.random.Generator) -> Array:
        original = self.likelihood.counts
        if self.frequencies and self.sampling.cluster is None:  # The cases are drawn, not the rows that count them.
            drawn = rng.multinomial(max(round(original.total), 1), original.weight / original.total)
            counts = Counts.of(original.shape, original.keys, drawn.astype(float))
        else:
            counts = sample.rows.sum(count_rows, original.shape)
        likelihood = Likelihood(self.model, counts.scaled(original.total))
        return self._projected(solve(likelihood, np.maximum(self.solution.point, 1e-3), self.max_iterations).entries)


def _squared_weights(rows: Rows, profiles: Ints, weight_unit: float, frequencies: bool) -> Array:
    keys, weight, _ = used_rows(rows)
    squares = weight if weight is None or frequencies else (weight / weight_unit) ** 2
    return np.bincount(np.searchsorted(profiles, keys), squares, len(profiles)).astype(float)


def _unit_scores(
    rows: Rows, profiles: Ints, weight_unit: float, scores: sparse.csr_array, lift: sparse.csr_array
) -> Spread:
    keys, weight, unit = used_rows(rows)
    units, position = np.unique(np.asarray(unit), return_inverse=True)
    weight = np.ones(len(keys)) if weight is None else weight / weight_unit
    counts = sparse.csr_array((weight, (position, np.searchsorted(profiles, keys))), (len(units), len(profiles)))
    return Spread(0.0, [(units, lift.T @ (counts @ scores).toarray().T)])
