"""The directions in which a fitted table is free to move, and the likelihood's derivatives along them.

Free parameters move the logarithms of the factors' entries: by B theta, less a constant for each run that keeps its
sum at 1. Entries on the boundary stay at zero. The sparse `basis` is B beside an indicator of each run, and `lift`
maps theta to the coefficients of both, so that nothing as large as cells by parameters is ever dense.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from nonresponse.core.compiled import Array
from nonresponse.core.newton import Derivatives
from nonresponse.models.loglinear.boundary import cycle_design
from nonresponse.models.loglinear.likelihood import Likelihood
from nonresponse.models.loglinear.matrices import indicators, sparse_gram


@dataclass(frozen=True, eq=False)
class Chart:
    """The free parameters around a table. `directions` is B, at `entries` that are exactly zero on the boundary."""

    likelihood: Likelihood
    entries: Array
    directions: sparse.csr_array

    @classmethod
    def at(cls, likelihood: Likelihood, entries: Array) -> "Chart":
        """In a closed-form run every live entry moves but the largest. A cycle keeps the terms that live cells span."""
        closed, free = likelihood.closed, entries > 0
        blocks = []
        if closed:
            design = cycle_design(likelihood.model)
            live = design[free[:closed]]
            sums = live.sum(axis=0)
            centred = sparse_gram(live) - np.outer(sums, sums) / live.shape[0]
            _, pivots, rank, _ = linalg.lapack.dpstrf(centred, tol=1e-7)  # Pivoted Cholesky; it counts from 1.
            blocks.append(design[:, np.sort(pivots[:rank] - 1)])
        largest_in_run = np.lexsort((-entries, likelihood.run))[likelihood.runs[:-1]]
        free[largest_in_run] = False
        blocks.append(sparse.eye_array(len(free) - closed, format="csc")[:, free[closed:]])
        return cls(likelihood, entries, sparse.block_diag(blocks, format="csr"))

    def moved(self, theta: Array) -> "Chart":
        entries = self.entries * np.exp(np.clip(self.directions @ theta, -300, 300))
        return Chart(self.likelihood, self.likelihood.normalised(entries), self.directions)

    def _by_run(self, values: Array | None = None) -> sparse.csr_array:
        return indicators(self.likelihood.run[:, None], len(self.likelihood.runs) - 1, values)

    @cached_property
    def basis(self) -> sparse.csr_array:
        return sparse.hstack([self.directions, self._by_run()], format="csr")

    @cached_property
    def lift(self) -> sparse.csr_array:
        means = self._by_run(self.entries[:, None]).T @ self.directions
        return sparse.vstack([sparse.eye_array(means.shape[1]), -means], format="csr")

    def lowered(self, matrix: Array) -> Array:
        """A quadratic form in the basis, as one in the free parameters."""
        return self.lift.T @ (self.lift.T @ matrix).T

    def score(self, counts: Array) -> Array:
        """The gradient that complete data would have, given their count in each entry."""
        return (counts * (self.entries > 0)) @ self.basis @ self.lift

    def complete_information(self) -> Array:
        return self.lowered(sparse_gram(self.basis, self.likelihood.run_totals(self.entries) * self.entries))

    def _cell_scores(self) -> sparse.csr_array:
        return indicators(self.likelihood.positions, len(self.entries) + 1)[:, :-1] @ self.basis

    @cached_property
    def profile_scores(self) -> sparse.csr_array:
        """Each profile's score in the basis: its cells' scores, averaged by their probabilities."""
        reach, cells = self.likelihood.completions, self.likelihood.cell_probabilities(self.entries)
        totals = reach.incidence() @ (sparse.diags_array(cells) @ self._cell_scores())
        return sparse.diags_array(1 / np.maximum(reach.gather(cells), 1e-200)) @ totals

    def missing_information(self) -> Array:
        """The variance of the scores within profiles: what the observed information lacks of the complete."""
        within = sparse_gram(self._cell_scores(), self.likelihood.expected_cells(self.entries))
        within -= sparse_gram(self.profile_scores, self.likelihood.counts.weight)
        return self.lowered(within)

    def derivatives(self, theta: Array) -> Derivatives:
        there = self.moved(theta)
        expected, value = self.likelihood.expect(there.entries)
        return Derivatives(value, there.score(expected), there.complete_information() - there.missing_information())
