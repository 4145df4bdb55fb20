"""Substantive-model-compatible sampling (Bartlett, Seaman, White and Carpenter 2015).

With a for the auxiliary columns, a predictor's holes follow p(x | other predictors) p(a | terms) p(y | terms, a). The
column's own method proposes values from the first factor, and the other two weigh them. Regressing x on a instead
would be wrong whenever a reflects y, for a then carries the interactions too.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nonresponse.core.compiled import Array, Ints
from nonresponse.core.linalg import gram
from nonresponse.data.rows import Block
from nonresponse.methods.impute.compatible.substantive import Substantive, filled_at_random
from nonresponse.methods.impute.compatible.terms import stacked
from nonresponse.methods.impute.draws.law import ErrorLaw
from nonresponse.methods.impute.draws.parameters import draw_linear, draw_posterior, weak_prior
from nonresponse.methods.impute.draws.uniform import poisson, split, uniforms
from nonresponse.methods.impute.imputers.base import Target
from nonresponse.methods.impute.setup.variables import Encoded, Variable

PROPOSALS = 24
_BATCH_CELLS = 2**17
# An auxiliary column that the terms determine exactly would otherwise pin every hole where it started.
_LEAST_SIGMA = 0.02


class OutcomeModel:
    """One chain's analysis model. `columns` are the formula's predictors as the chain has completed them."""

    def __init__(self, analysis: Substantive, encoded: Encoded) -> None:
        self.analysis, self.encoded = analysis, encoded
        names = dict.fromkeys(name for product in analysis.products for name in product.names)
        self.columns = {name: filled_at_random(encoded.variables[name]) for name in names}
        self.is_fitted = np.zeros(len(analysis.response), dtype=bool)
        self.is_fitted[analysis.rows] = True
        self.mode: Array | None = None

    def refit(self, matrix: Array, rng: np.random.Generator) -> None:
        """Draw the parameters from the rows with an observed outcome; the others say nothing of them."""
        analysis, family = self.analysis, self.analysis.family
        inputs, self.regressors = self._regressors(matrix)
        regressors, response = self.regressors.take(analysis.rows, axis=1), analysis.response[analysis.rows]
        if family is None:
            cross, at = gram(np.vstack([regressors, response]), analysis.weight), np.arange(analysis.width)
            line = draw_linear(cross, at, analysis.width, analysis.size, rng)
            drawn, self.sigma = line.drawn[:-1], max(line.sigma, 1e-9)
            self.law = ErrorLaw(response - line.fitted[:-1] @ regressors, analysis.weight, rng)
        else:
            mean = (float(analysis.weight @ response) + 0.5) / (analysis.size + 1)
            start = np.eye(1, analysis.width)[0] * family.link(mean) if self.mode is None else self.mode
            events = analysis.size * (min(mean, 1 - mean) if family.binary else min(mean, 1))
            objective = partial(family.sums, Block(regressors, analysis.weight, response))
            self.mode, drawn = draw_posterior(objective, weak_prior(analysis.width, events), start, events, rng)
        self.slopes = drawn @ analysis.mixing
        self.index = self.slopes @ inputs

    def _regressors(self, matrix: Array) -> tuple[Array, Array]:
        """The matrix rows followed by the computed terms: as they are, and standardised."""
        analysis, linear = self.analysis, len(self.analysis.places)
        terms = np.nan_to_num(stacked(analysis.products, self.columns, matrix.shape[1]), posinf=0, neginf=0)
        inputs = np.vstack([matrix[analysis.places], terms])
        return inputs, np.vstack([inputs[:linear], analysis.mixing[linear:] @ inputs])

    def terms(self, matrix: Array) -> Array:
        """The standardised computed terms, which help to predict the columns outside the formula."""
        return self._regressors(matrix)[1][len(self.analysis.places) :]

    def _auxiliary_residuals(self, rng: np.random.Generator) -> Array:
        """A drawn normal model of the auxiliary rows, as forms in the regressors that are independent and standard."""
        analysis, count = self.analysis, self.regressors.shape[1]
        forms = np.eye(analysis.width)[analysis.auxiliary]
        if not len(forms):
            return forms
        size, unit = self.encoded.effective(np.arange(count))
        cross = gram(self.regressors, self.encoded.weight) * unit
        given = np.delete(np.arange(analysis.width), analysis.auxiliary)
        for number, own in enumerate(analysis.auxiliary.tolist()):
            line = draw_linear(cross, np.append(given, analysis.auxiliary[:number]), own, size, rng)
            forms[number] = (forms[number] - line.drawn) / max(line.sigma, _LEAST_SIGMA)
        return forms

    def choose(
        self, target: Target, current: Array, propose: Callable[[Array], Array], rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """New values for a predictor's holes, without and with the tilt that delta gives to categories.

        Each hole picks among its current value and fresh proposals, in proportion to the outcome's likelihood. That
        leaves the compatible distribution invariant, and needs no bound on the likelihood as rejection would.
        """
        holes = target.variable.holes
        weigh, each = self._weigher(target.variable, current, rng), np.arange(len(holes))
        tilted = target.imputer.by_class and bool(np.any(target.shift))
        # The leading value of each hole and its score, in a row without the tilt and a row with it.
        best, top = np.tile(current, (2, 1)), np.full((2, len(holes)), -np.inf)
        batch = int(np.clip(_BATCH_CELLS // len(holes), 1, PROPOSALS))
        for first in range(0, PROPOSALS, batch):
            values = propose(uniforms(rng, batch, len(holes)))
            values = values if first else np.vstack([current, values])
            score = weigh(values)
            score -= np.log(-np.log(uniforms(rng, *score.shape)))  # The largest Gumbel-perturbed score is a draw.
            for version in range(1 + tilted):
                if version:
                    score += np.asarray(target.shift)[np.searchsorted(target.variable.classes(), values)]
                winner = score.argmax(axis=0)
                better = score[winner, each] > top[version]
                best[version, better], top[version, better] = values[winner, each][better], score[winner, each][better]
        return best[0], best[int(tilted)]

    def _weigher(self, variable: Variable, current: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
        """The log-likelihood of rows of values for a variable's holes, from how they change the inputs."""
        analysis, holes = self.analysis, variable.holes
        # The inputs that move with the variable: its own span, and the products that read it.
        first = int(np.searchsorted(analysis.places, variable.start))
        products, moved = [], list(range(first, first + len(variable.centre)))
        for product, span in zip(analysis.products, analysis.spans, strict=True):
            if variable.name in product.names:
                products.append(product)
                moved += range(span.start, span.stop)
        # A change c in those inputs costs the auxiliary columns c'pull + c'bend c / 2 of log-likelihood.
        forms = self._auxiliary_residuals(rng)
        effects = forms @ analysis.mixing[:, moved]
        pull, bend = effects.T @ (forms @ self.regressors[:, holes]), effects.T @ effects

        def inputs(values: Array) -> Array:
            flat = values.ravel()
            columns = {name: np.tile(column[holes], len(values)) for name, column in self.columns.items()}
            terms = stacked(products, columns | {variable.name: flat}, len(flat))
            return np.vstack([variable.encode(flat), terms]).reshape(len(moved), *values.shape)

        def weigh(values: Array) -> Array:
            with np.errstate(all="ignore"):
                change = inputs(values) - now
                score = self._log_likelihood(holes, self.index[holes] + np.tensordot(self.slopes[moved], change, 1))
                if len(forms):
                    score -= (change * (pull[:, None] + 0.5 * np.tensordot(bend, change, 1))).sum(axis=0)
            return np.where(np.isnan(score), -np.inf, score)

        with np.errstate(all="ignore"):
            now = np.nan_to_num(inputs(current[None]), posinf=0, neginf=0)
        return weigh

    def _log_likelihood(self, rows: Ints, index: Array) -> Array:
        """Flat where the outcome is missing, and minus infinity where a term cannot be computed."""
        family, response = self.analysis.family, self.analysis.response[rows]
        with np.errstate(all="ignore"):
            if family is None:
                value = self.law.log_density((response - index) / self.sigma)
            elif family.binary:
                value = np.log(np.maximum(family.mean((2 * response - 1) * index), 1e-300))
            else:
                value = response * index - np.exp(np.minimum(index, 300))
        return np.where(np.isfinite(index), np.where(self.is_fitted[rows], value, 0.0), -np.inf)

    def draw_outcome(self, rng: np.random.Generator) -> Array:
        analysis, family, outcome = self.analysis, self.analysis.family, self.analysis.outcome
        index, (uniform, spare) = self.index[outcome.holes], split(uniforms(rng, len(outcome.holes)))
        if family:
            mean = family.mean(np.minimum(index + analysis.shift, 25))
            drawn = (uniform > 1 - mean).astype(float) if family.binary else poisson(mean, uniform)
            return self._lend(drawn, spare) if analysis.computed else drawn
        if analysis.computed:
            return self._lend(index + self.sigma * self.law.quantile(uniform), spare) + analysis.shift
        mean, sd = analysis.centre + analysis.scale * index + analysis.shift, analysis.scale * self.sigma
        if analysis.limits is None:
            return mean + sd * self.law.quantile(uniform)
        low, high = analysis.limits
        return np.clip(mean + sd * self.law.between((low - mean) / sd, (high - mean) / sd, uniform), low, high)

    def _lend(self, drawn: Array, uniform: Array) -> Array:
        """An outcome such as log(y) or I(y > 3) cannot be inverted in general, so the nearest observed one lends y."""
        outcome, response = self.analysis.outcome, self.analysis.response
        order, favour = np.argsort(response[outcome.seen], kind="stable"), self.analysis.favour
        donors = outcome.seen[order]
        known = response[donors]
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, drawn)]
        first, stop = np.searchsorted(known, nearest), np.searchsorted(known, nearest, "right")
        mass = np.append(0, np.cumsum(np.ones(len(order)) if favour is None else favour[order]))
        chosen = np.searchsorted(mass, mass[first] + uniform * (mass[stop] - mass[first]), "right") - 1
        return outcome.values[donors[np.clip(chosen, first, stop - 1)]]
