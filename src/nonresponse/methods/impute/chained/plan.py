"""The plan that all chains follow: each column's imputer and predictors, and the analysis model if there is one."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from nonresponse.core.compiled import Ints
from nonresponse.data.dataset import name_list
from nonresponse.errors import IdentificationError, OptionError, check_choice, check_count, counted, listed
from nonresponse.methods.impute.chained.links import Links, unseen_levels
from nonresponse.methods.impute.compatible.substantive import Substantive, needs_own_model
from nonresponse.methods.impute.imputers import available
from nonresponse.methods.impute.imputers.base import ColumnImputer, Target
from nonresponse.methods.impute.setup.delta import odds_shift, value_shift
from nonresponse.methods.impute.setup.options import ColumnOptions
from nonresponse.methods.impute.setup.setup import Setup
from nonresponse.methods.impute.setup.variables import Encoded, Variable

CYCLES, FORMULA_CYCLES = 10, 20
MOST_MULTINOMIAL_LEVELS = 12

# With more candidate predictors than WIDE, each model keeps the best KEPT.
WIDE, KEPT = 50, 25


@dataclass(frozen=True)
class Plan:
    """A chain keeps the analysis's computed terms in extra rows, below the encoded ones.

    `informed_by` has, for each imputed column, those that its draws depend on.
    """

    encoded: Encoded
    targets: list[Target]
    analysis: Substantive | None
    iterations: int
    unlinked: list[tuple[Hashable, Hashable]]
    informed_by: dict[Hashable, list[Hashable]]

    @property
    def methods(self) -> dict[Hashable, str]:
        """The columns that a chain fills, and how."""
        methods = {target.name: target.imputer.name for target in self.targets}
        if self.analysis and len(self.analysis.outcome.holes):
            methods[self.analysis.outcome.name] = "formula"
        return methods


def selected_columns(options: ColumnOptions) -> list[Hashable]:
    """Those whose imputer models their response. Unknown imputers, and instruments for any other, are refused."""
    for method in options.methods.values():
        check_choice("methods", method, available())
    selected = [name for name, method in options.methods.items() if available()[method].selects]
    for name, instruments in options.instruments.items():
        if name not in selected:
            raise OptionError(f'`instruments` for `{name}` need its method to be "heckman".')
        if name in name_list(instruments):
            raise OptionError(f"`{name}` cannot be among its own `instruments`. Name what predicts only its response.")
    return selected


def make_plan(setup: Setup, iterations: int | None, max_predictors: int | None, every_column: bool = False) -> Plan:
    """`every_column` also models the columns that have no holes, for rows that come later."""
    if max_predictors is not None:
        check_count("max_predictors", max_predictors, 1)
    planner = _Planner(setup, max_predictors)
    analysis, unlinked = planner.analysis, planner.unlinked
    targets = [
        planner.target(variable)
        for variable in planner.links.variables
        if (every_column or len(variable.holes)) and not (analysis and variable is analysis.outcome)
    ]
    if planner.limited:
        setup.notes.append(
            f"The predictors of {listed(planner.limited, 5)} were limited to the {max_predictors or KEPT} "
            "most correlated with the column or its response. Name the analysis in `formula` to keep its columns."
        )
    targets.sort(key=lambda target: not target.proposed)
    iterations = iterations or (FORMULA_CYCLES if analysis else CYCLES)
    return Plan(setup.encoded, targets, analysis, iterations, unlinked, planner.informed_by)


class _Planner:
    """`covariates` are the predictors of the `analysis`, and `limited` the columns that got only their best ones."""

    def __init__(self, setup: Setup, max_predictors: int | None) -> None:
        self.setup, self.options, self.max_predictors = setup, setup.options, max_predictors
        self.encoded, self.variables = setup.encoded, setup.encoded.variables
        self.links = Links(setup.encoded)
        self.unlinked = self.links.unlinked()
        for pair in self.unlinked:
            if set(pair) <= set(setup.analysed):
                raise IdentificationError(f"{listed(pair)} are never observed together. Leave one out of `formula`.")
        self.limited: dict[Hashable, None] = {}
        self.informed_by: dict[Hashable, list[Hashable]] = {}
        self.covariates: list[Hashable] = []
        self.analysis = self._analysis() if needs_own_model(setup) else None

    def _analysis(self) -> Substantive:
        outcome = self.variables[self.setup.analysed[0]]
        if outcome.constant:
            raise IdentificationError(f"The outcome `{outcome.name}` is constant where observed.")
        if outcome.name in self.options.methods:
            raise OptionError(f"`{outcome.name}` is imputed by the model in `formula`. Leave it out of `methods`.")
        self.covariates = self._covariates(outcome)
        self.informed_by[outcome.name] = self.covariates
        self.setup.notes += unseen_levels(outcome, [self.variables[name] for name in self.covariates])
        analysis = Substantive.of(self.setup, outcome, self.covariates)
        self._check_size(outcome, analysis.rows, analysis.width)
        return analysis

    def _covariates(self, outcome: Variable) -> list[Hashable]:
        """Whatever would predict any of the formula's columns with holes, if it is seen with them all."""
        modelled = [name for name in self.setup.analysed if not self.variables[name].constant]
        wanted = {*self.setup.analysed, *self.setup.design}
        for name in modelled:
            if len(self.variables[name].holes):
                wanted.update(self._predictors(self.variables[name], []))
        names = [name for name in self.variables if name in wanted and name != outcome.name]
        for name in modelled:
            linked = self.links.linked(name, names)
            names = [other for other in names if other in linked or other == name]
        return names

    def target(self, variable: Variable) -> Target:
        setup, encoded, name = self.setup, self.encoded, variable.name
        proposed = name in self.covariates and name in setup.analysed
        imputer = self._imputer(variable, proposed)
        instruments = name_list(self.options.instruments.get(name))
        if imputer.selects and not instruments:
            setup.notes.append(f"`{name}` has no `instruments`, so its selection model rests on normality alone.")

        if proposed:  # The analysis model accounts for the outcome and the auxiliary columns.
            allowed = {*setup.analysed, *setup.design} - {name}
            predictors = [other for other in self.covariates if other in allowed]
        elif imputer.by_cell:
            predictors = self._cell_predictors(name, imputer)
        else:
            predictors = self._predictors(variable, instruments)
        self.informed_by[name] = [setup.analysed[0], *self.covariates] if proposed else predictors + instruments
        places = encoded.places(predictors)
        if self.analysis and self.analysis.outcome.name in predictors and not imputer.by_cell:
            places = np.append(places, len(encoded.matrix) + np.arange(self.analysis.term_count))
        echoes = self.links.echoes(name, predictors)
        self._check_size(variable, variable.seen, len(places))
        setup.notes += unseen_levels(variable, [self.variables[other] for other in predictors])

        rows = np.sort(np.append(variable.seen, variable.holes)) if proposed else variable.seen
        size, unit = encoded.effective(rows)
        low, high = setup.limits(variable) or (None, None)
        if low is not None and not imputer.bounded:
            raise OptionError(f'`bounds` for `{name}` cannot be used with "{imputer.name}". Use "pmm" or "normal".')
        delta = self.options.delta.get(name)
        target = Target(
            variable=variable,
            imputer=imputer,
            places=places,
            first_places=places[~np.isin(places, encoded.places(echoes)[1:])] if echoes else places,
            instruments=encoded.places(self.links.linked(name, instruments))[1:] if instruments else None,
            rows=rows,
            size=size,
            unit=unit,
            proposed=proposed,
            low=low,
            high=high,
            shift=odds_shift(variable, delta, variable.classes()) if imputer.by_class else value_shift(variable, delta),
        )
        imputer.check(target)
        return target

    def _imputer(self, variable: Variable, proposed: bool) -> type[ColumnImputer]:
        name = variable.name
        imputer = available()[self.options.methods.get(name) or self._default(variable, proposed)]
        if variable.levels is not None and not imputer.labels:
            able = [label for label, other in available().items() if other.labels]
            raise OptionError(f'`{name}` holds categories, so "{imputer.name}" cannot impute it. Use {listed(able)}.')
        if proposed and not imputer.parametric:
            able = [label for label, other in available().items() if other.parametric]
            raise OptionError(f'"{imputer.name}" cannot impute `{name}` for this `formula`. Use {listed(able)}.')
        return imputer

    def _default(self, variable: Variable, proposed: bool) -> str:
        if variable.is_binary() and variable.name not in self.options.bounds:
            return "logistic"
        if variable.levels is None:
            return "residual" if proposed else "pmm-adaptive"
        if variable.ordered:
            return "ordinal"
        return "multinomial" if len(variable.levels) <= MOST_MULTINOMIAL_LEVELS else "discriminant"

    def _predictors(self, variable: Variable, instruments: list[Hashable]) -> list[Hashable]:
        """Those that are required, and those that are named or else chosen."""
        name, required = variable.name, self._required(variable.name)
        if name in self.options.predictors:
            chosen = name_list(self.options.predictors[name])
        else:
            taken = {*required, *instruments}
            chosen = self.links.linked(name, [other for other in self.variables if other not in taken])
            if len(chosen) > (self.max_predictors or WIDE):
                chosen = self.links.best(variable, chosen, self.max_predictors or KEPT)
                self.limited[name] = None
        return self._in_order(name, {*required, *chosen} - set(instruments))

    def _cell_predictors(self, name: Hashable, imputer: type[ColumnImputer]) -> list[Hashable]:
        def makes_cells(other: Hashable) -> bool:
            return self.variables[other].levels is not None or self.variables[other].is_binary()

        named = name_list(self.options.predictors.get(name))
        if refused := [other for other in named if not makes_cells(other)]:
            raise OptionError(f'"{imputer.name}" cannot predict `{name}` from {listed(refused)}. Group the values.')
        return self._in_order(name, {*filter(makes_cells, self._required(name)), *named})

    def _required(self, name: Hashable) -> list[Hashable]:
        """The design's columns, and the formula's if this is one of them."""
        return self.setup.design + (self.setup.analysed if name in self.setup.analysed else [])

    def _in_order(self, name: Hashable, wanted: set[Hashable]) -> list[Hashable]:
        return self.links.linked(name, [other for other in self.variables if other in wanted])

    def _check_size(self, variable: Variable, rows: Ints, width: int) -> None:
        weight = self.encoded.weight
        count = len(rows) if weight is None else int(np.count_nonzero(weight[rows]))
        if count <= width:
            raise IdentificationError(
                f"`{variable.name}` is observed in {counted(count)} and has {counted(width - 1, 'predictor')}, which "
                "leaves no residual degrees of freedom. Name fewer `predictors`, or set `max_predictors`."
            )
