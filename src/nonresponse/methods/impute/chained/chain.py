"""One chain of chained equations."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.linalg import gram
from nonresponse.core.random import stream
from nonresponse.errors import ConvergenceError
from nonresponse.methods.impute.chained.plan import Plan
from nonresponse.methods.impute.compatible.sampler import OutcomeModel
from nonresponse.methods.impute.draws.trace import Draws, mean_and_sd
from nonresponse.methods.impute.draws.uniform import uniforms
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Target, Training
from nonresponse.methods.impute.setup.variables import Variable


def run_chain(plan: Plan, seed: int, number: int) -> Draws:
    chain, iterations = Chain(plan, stream(seed, number)), plan.iterations
    traces = {name: np.empty((iterations, 2)) for name in chain.draws}
    # Most cycles only bring a chain near its target, so imputers keep their costlier corrections for the last two, and
    # for the middle one, which the test for drift compares with the last.
    thorough = {iterations // 2, iterations - 2, iterations - 1}
    for cycle in range(iterations):
        chain.cycle(first=cycle == 0, thorough=cycle in thorough)
        for name, values in chain.draws.items():
            traces[name][cycle] = mean_and_sd(values)
    return Draws(chain.draws, traces)


class Chain:
    """The completed matrix, and the models last fitted to it.

    Where the models read most of the matrix, they all read it in place, and its cross-products `total` are kept up
    to date from the rows that change. A linear model then needs only its holes' cross-products. Otherwise each model
    gets a copy of its own few rows.
    """

    def __init__(self, plan: Plan, rng: np.random.Generator, keep_models: bool = False) -> None:
        self.plan, self.rng, self.keep_models = plan, rng, keep_models
        self.weight, base = plan.encoded.weight, plan.encoded.matrix
        self.term_count = plan.analysis.term_count if plan.analysis else 0
        self.matrix = np.vstack([base, np.zeros((self.term_count, base.shape[1]))])
        self.outcome = OutcomeModel(plan.analysis, plan.encoded) if plan.analysis else None
        self.models: dict[Hashable, ColumnImputer] = {}
        self.draws: dict[Hashable, Array] = {}
        self.total: Array | None = None
        self.first = self.thorough = True
        self.proposed = [target for target in plan.targets if target.proposed]
        self.others = [target for target in plan.targets if not target.proposed]
        for name in plan.methods:
            variable = plan.encoded.variables[name]
            self._write(variable, variable.sample(len(variable.holes), rng))
        self.unshifted = dict(self.draws)
        widest = max((len(target.places) for target in plan.targets), default=0)
        if keep_models or len(self.matrix) <= 2 * widest + 10:
            self.total = gram(self.matrix, self.weight)

    def cycle(self, first: bool = False, thorough: bool = True) -> None:
        """Visit the formula's predictors, then its outcome, and then the other columns."""
        self.first, self.thorough = first, thorough
        try:
            for target in self.proposed:
                name = target.name
                self._visit_for_formula(target)
            if self.outcome:
                name = self.outcome.analysis.outcome.name
                self._visit_outcome(self.outcome)
            for target in self.others:
                name = target.name
                model, holes = self._fit(target, target.variable.values)
                self._write(target.variable, draw_shifted(model, target, holes, self.rng), holes)
        except ConvergenceError as error:
            message = (
                f"The model that imputes `{name}` did not converge. Give it fewer `predictors` or other `methods`."
            )
            raise ConvergenceError(message, error.last, error.convergence) from None

    def _visit_outcome(self, outcome: OutcomeModel) -> None:
        """Draw its holes, and bring the formula's terms up to date for the columns that they help to predict."""
        if len((variable := outcome.analysis.outcome).holes):
            outcome.refit(self.matrix, self.rng)
            self._write(variable, outcome.draw_outcome(self.rng))
        if self.term_count and self.others:
            self.matrix[-self.term_count :] = outcome.terms(self.matrix)
            if self.total is not None:
                self.total = gram(self.matrix, self.weight)

    def _visit_for_formula(self, target: Target) -> None:
        """These models learn from the imputed rows too, so they must not see the column's own delta: it would grow."""
        assert self.outcome is not None
        variable, current = target.variable, self.unshifted[target.name]
        if np.any(target.shift):
            self._write(variable, current)
        raw = variable.values.copy()
        raw[variable.holes] = current
        model, holes = self._fit(target, raw)
        self.outcome.refit(self.matrix, self.rng)
        self.unshifted[target.name], values = self.outcome.choose(target, current, partial(model.draw, holes), self.rng)
        self._write(variable, values if target.imputer.by_class else _bounded(values + target.shift, target), holes)

    def _fit(self, target: Target, raw: Array) -> tuple[ColumnImputer, Holes]:
        variable = target.variable
        values, at, own = self.matrix, target.first_places if self.first else target.places, variable.start
        if self.total is None:
            values, at, own = values[np.append(at, own)], np.arange(len(at)), len(at)
        holes = Holes(values.take(variable.holes, axis=1), target.low, target.high)
        previous = self.models.get(variable.name)
        training = Training(target, values, at, own, raw, self.weight, self.total, holes, self.thorough, previous)
        if target.instruments is not None:
            training.instruments = self.matrix[target.instruments]
            holes.instruments = training.instruments[:, variable.holes]
        model = target.imputer(training, self.rng)
        if self.keep_models or model.warm:
            self.models[variable.name] = model
        return model, holes

    def _write(self, variable: Variable, values: Array, holes: Holes | None = None) -> None:
        """Put values in the holes. `holes` is the matrix at those rows, if that is at hand."""
        span, rows, new = variable.span, variable.holes, variable.encode(values)
        if self.total is not None:
            block = holes.values if holes else self.matrix.take(rows, axis=1)
            weight, own = None if self.weight is None else self.weight[rows], self.total[span]
            own -= (block[span] if weight is None else block[span] * weight) @ block.T
            block[span] = new
            own += (new if weight is None else new * weight) @ block.T
            self.total[:, span] = own.T
        for place, row in zip(variable.places, new, strict=False):
            self.matrix[place][rows] = row
        self.draws[variable.name] = values
        if self.outcome and variable.name in self.outcome.columns:
            self.outcome.columns[variable.name][rows] = values


def draw_shifted(model: ColumnImputer, target: Target, holes: Holes, rng: np.random.Generator) -> Array:
    uniform = uniforms(rng, holes.values.shape[1])
    if target.imputer.by_class:
        holes.tilt = target.shift
        return model.draw(holes, uniform)
    return _bounded(model.draw(holes, uniform) + target.shift, target)


def _bounded(values: Array, target: Target) -> Array:
    return values if target.low is None else np.clip(values, target.low, target.high)
