"""Chained equations with their parameters held, to fill rows that the models were not fitted to."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.random import stream
from nonresponse.data.dataset import Dataset
from nonresponse.data.filled import Filled
from nonresponse.data.sampling import Sampling
from nonresponse.data.source import Source
from nonresponse.errors import OptionError
from nonresponse.methods.impute.chained.chain import Chain, draw_shifted
from nonresponse.methods.impute.chained.plan import make_plan, selected_columns
from nonresponse.methods.impute.imputers.base import ColumnImputer, Holes, Target
from nonresponse.methods.impute.setup.options import ColumnOptions
from nonresponse.methods.impute.setup.setup import Setup
from nonresponse.methods.impute.setup.variables import Encoded, Variable


@dataclass(frozen=True)
class Frozen:
    """One posterior draw of a model for every column, whether or not it had holes. `encoded` keeps no matrix."""

    encoded: Encoded
    models: list[tuple[Target, ColumnImputer]]
    iterations: int
    seed: int
    notes: list[str]

    @classmethod
    def fit(
        cls, source: Source, options: ColumnOptions, max_predictors: int | None, iterations: int, seed: int
    ) -> "Frozen":
        setup = Setup(source, Sampling("oim"), options, selected=selected_columns(options))
        variables = setup.encoded.variables.values()
        if any(variable.flags for variable in variables):
            raise OptionError("New rows cannot be filled by a selection model, or around cells that do not apply.")
        plan = make_plan(setup, iterations, max_predictors, every_column=True)
        chain = Chain(plan, stream(seed, 0), keep_models=True)
        for cycle in range(iterations if any(len(variable.holes) for variable in variables) else 1):
            chain.cycle(first=cycle == 0 and iterations > 1)
        models = [(target, chain.models[target.name]) for target in plan.targets]
        notes = setup.notes + [f"`{name}` is passed through: {reason}." for name, reason in setup.passed.items()]
        return cls(replace(setup.encoded, matrix=setup.encoded.matrix[:, :0].copy()), models, iterations, seed, notes)

    def fill(self, dataset: Dataset) -> Mapping[Hashable, Filled]:
        rng, variables = stream(self.seed, 1), self.encoded.variables
        columns = {name: _values(dataset, variable) for name, variable in variables.items()}
        holes = {name: np.flatnonzero(np.isnan(values)) for name, values in columns.items()}
        for name, rows in holes.items():
            columns[name][rows] = variables[name].sample(len(rows), rng)
        matrix = np.empty((len(self.encoded.matrix), len(dataset)))
        self.encoded.lay_out(columns, matrix)
        for _ in range(self.iterations):
            for target, model in self.models:
                if len(rows := holes[target.name]):
                    columns[target.name][rows] = drawn = draw_shifted(model, target, Holes(matrix[:, rows]), rng)
                    matrix[target.variable.span, rows] = target.variable.encode(drawn)
        return {
            name: Filled(rows, columns[name][None, rows], variables[name].levels)
            for name, rows in holes.items()
            if len(rows)
        }


def _values(dataset: Dataset, variable: Variable) -> Array:
    """A new column in the fitted one's terms. A level that is new predicts as the first one does."""
    if variable.levels is not None:
        codes = dataset.categories(variable.name).coded_by(variable.levels)
        return np.where(codes == -1, np.nan, np.maximum(codes, 0))
    values = np.array(dataset.numbers(variable.name))
    dataset.check_finite(variable.name, values)
    return values
