"""Multiple imputation: the public function, which plans the chains, runs them and gathers their draws."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.entry import public
from nonresponse.core.parallel import each, threads_for, with_progress
from nonresponse.core.random import choose_seed
from nonresponse.data.filled import Filled
from nonresponse.data.formula import FormulaLike, parse
from nonresponse.data.sampling import Sampling
from nonresponse.data.source import open_source
from nonresponse.data.survey import Survey
from nonresponse.errors import LimitError, check_choice, check_count, check_ridge, check_unused, listed
from nonresponse.methods.impute.chained.chain import run_chain
from nonresponse.methods.impute.chained.plan import Plan, make_plan, selected_columns
from nonresponse.methods.impute.joint import Joint, run_joint
from nonresponse.methods.impute.setup.delta import value_shift
from nonresponse.methods.impute.setup.options import ColumnOptions
from nonresponse.methods.impute.setup.setup import Setup
from nonresponse.methods.impute.setup.variables import Encoded
from nonresponse.methods.pooling.imputations import Imputations
from nonresponse.models.families import FAMILIES

IMPUTATIONS = 20
MAX_IMPUTATIONS = 10_000
MAX_ITERATIONS = 100_000
MAX_STORED = 2 * 10**9

_PROGRESS_CELLS = 40_000


@public
def impute(
    data: Any,
    m: int = IMPUTATIONS,
    method: str = "chained",
    *,
    iterations: int | None = None,
    formula: FormulaLike | None = None,
    family: str | None = None,
    columns: Sequence[Hashable] | None = None,
    methods: Mapping[Hashable, str] | None = None,
    predictors: Mapping[Hashable, Sequence[Hashable]] | None = None,
    max_predictors: int | None = None,
    bounds: Mapping[Hashable, tuple[Any, Any]] | None = None,
    where: Any = None,
    delta: Mapping[Hashable, float | Mapping[Any, float]] | None = None,
    instruments: Mapping[Hashable, Sequence[Hashable]] | None = None,
    ridge: float | None = None,
    weights: Any = None,
    design: Survey | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Imputations:
    """Fill the holes m times, with draws that carry the uncertainty of both the values and the models.

    The holes are taken to be missing at random, unless `delta` or the "heckman" method says otherwise.

    Parameters
    ----------
    data : frame
    m : int
        The number of completed data sets. Each comes from its own chain.
    method : {"chained", "normal"}
        A regression for each column in turn, or one joint normal model by data augmentation.
    iterations : int, optional
        Cycles of each chain: 10, or 20 where `formula` needs its own model. The joint normal model takes as many as
        EM's rate of convergence calls for.
    formula : str or (name, names), optional
        The analysis. Its interactions, powers and transformations are then preserved: a predictor's holes are drawn
        from p(x | other predictors) p(y | predictors).
    family : {"gaussian", "binomial", "probit", "poisson"}, optional
        The family of `formula`. By default binomial for a 0/1 outcome, and otherwise gaussian.
    columns : list of names, optional
        The columns that are imputed and that predict, besides those of `formula`. By default all, except dates,
        identifiers and free text.
    methods : dict, optional
        For a column, "pmm-adaptive", "pmm", "normal", "residual", "logistic", "multinomial", "discriminant",
        "ordinal", "hotdeck" or "heckman". By default numbers get "pmm-adaptive", or "residual" as predictors of a
        `formula` with its own model; two levels get "logistic", ordered categories "ordinal", and unordered ones
        "multinomial", or "discriminant" past 12 levels.
    predictors : dict, optional
        For a column, the columns that predict it. By default all the others.
    max_predictors : int, optional
        Keep only this many, by correlation with the column or its response. By default 25, once there are over 50.
    bounds : dict, optional
        For a column, (low, high). Each end is None, a number, a column's name, or one value for each row.
    where : boolean frame or dict, optional
        False marks a hole that does not apply, and stays empty. So do those that `read` marked not applicable.
    delta : dict, optional
        For a column, a shift of its draws. It is in the column's units for numbers. For two levels or ordered ones
        it adds to the log odds of each level against the one below; {level: shift} adds to those levels' log odds.
        Runs with one seed share their random numbers whatever the shifts.
    instruments : dict, optional
        For a "heckman" column, the columns that predict its response and not its value.
    ridge : float, optional
        For the joint normal model, a prior worth this many rows of uncorrelated data.
    weights : column name or one value for each row, optional
    design : Survey, optional
        The weights and strata become predictors in every model, which is also fitted with the weights.
    seed, threads : int, optional
        One seed gives one result for any number of threads.
    progress : bool, optional
        Whether to show a bar. By default on a terminal, for large data.

    Returns
    -------
    Imputations
    """
    check_choice("method", method, ["chained", "normal"])
    check_count("m", m, 1, MAX_IMPUTATIONS)
    if iterations is not None:
        check_count("iterations", iterations, 1, MAX_ITERATIONS)
    chained = {"methods": methods, "predictors": predictors, "instruments": instruments, "bounds": bounds}
    if method == "normal":
        check_unused('method="normal"', **chained, max_predictors=max_predictors)
    else:
        check_unused('method="chained"', ridge=ridge)
    check_ridge(ridge)
    if formula is None:
        check_unused("no `formula`", family=family)
    if family is not None:
        check_choice("family", family, FAMILIES)
    options, seed, source = ColumnOptions.of(**chained, delta=delta), choose_seed(seed), open_source(data)
    setup = Setup(
        source,
        Sampling.resolve(source, {"weights": weights, "design": design}),
        options,
        equation=None if formula is None else parse(formula, source.names),
        family=family,
        columns=columns,
        where=where,
        selected=selected_columns(options),
    )
    plan: Plan | Joint | None
    if method == "normal":
        plan = Joint.of(setup, float(ridge or 0), iterations)
    else:
        plan = make_plan(setup, iterations, max_predictors)
    iterations = plan.iterations if plan else iterations or 1
    _check_storage(setup.encoded, m, iterations)
    constants = _fill_constants(setup, m)
    filled, traces = _run(plan, setup.encoded, m, seed, progress) if plan and plan.methods else ({}, {})
    filled |= constants
    if shifts := ", ".join(f"`{name}` by {amount}" for name, amount in options.delta.items() if amount):
        setup.notes.append(f"Not missing at random: `delta` shifts the draws of {shifts}.")
    return Imputations(
        source,
        {name: filled[name] for name in setup.encoded.variables if name in filled},
        m,
        method=method,
        seed=seed,
        iterations=iterations,
        methods=(plan.methods if plan else {}) | dict.fromkeys(constants, "constant"),
        traces=traces,
        compatible=setup.equation,
        unlinked=plan.unlinked if isinstance(plan, Plan) else [],
        informed_by=plan.informed_by if isinstance(plan, Plan) else {},
        passed=setup.passed,
        unused=setup.unused,
        design=design,
        weights=None if design else setup.sampling.weights,
        notes=setup.notes,
    )


def _check_storage(encoded: Encoded, m: int, iterations: int) -> None:
    holes = [len(variable.holes) for variable in encoded.variables.values()]
    if (cells := m * (sum(holes) + 2 * iterations * int(np.count_nonzero(holes)))) > MAX_STORED:
        raise LimitError(f"m={m} needs {cells:,} stored values; the limit is {MAX_STORED:,}. Ask for fewer.")


def _run(
    plan: Plan | Joint, encoded: Encoded, m: int, seed: int, progress: bool | None
) -> tuple[dict[Hashable, Filled], dict[Hashable, Array]]:
    """Each column's draws and traces, with one row for each chain."""
    filled, traces = {}, {}
    for name in plan.methods:
        variable = encoded.variables[name]
        kind = float if variable.levels is None else np.int32
        filled[name] = Filled(variable.holes, np.empty((m, len(variable.holes)), kind), variable.levels)
        traces[name] = np.empty((m, plan.iterations, 2))
    task = partial(run_chain, plan, seed) if isinstance(plan, Plan) else partial(run_joint, plan, seed)
    if progress is None and encoded.matrix.size < _PROGRESS_CELLS:
        progress = False
    with threads_for(encoded.matrix.size):
        for number, draws in enumerate(with_progress(each(task, range(m)), m, "Imputing", progress)):
            for name, values in draws.values.items():
                filled[name].values[number], traces[name][number] = values, draws.traces[name]
    return filled, traces


def _fill_constants(setup: Setup, m: int) -> dict[Hashable, Filled]:
    constants = [variable for variable in setup.encoded.variables.values() if variable.constant]
    if names := [variable.name for variable in constants]:
        setup.notes.append(f"Constant, so filled with the one value and left out as a predictor: {listed(names)}.")
    filled = {}
    for variable in constants:
        if len(variable.holes):
            value = variable.values[variable.seen[0]] + value_shift(variable, setup.options.delta.get(variable.name))
            low, high = setup.limits(variable) or (-np.inf, np.inf)
            values = np.clip(np.full((m, len(variable.holes)), value), low, high)
            filled[variable.name] = Filled(variable.holes, values, variable.levels)
    return filled
