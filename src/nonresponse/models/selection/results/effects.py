"""Marginal effects and treatment effects: weighted means of differences of predictions, with delta-method errors.

A variable is moved in the data and the formula evaluated again, so every term that reads it moves too.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from nonresponse.core.chunks import Chunks, bounds
from nonresponse.core.compiled import Array, Ints
from nonresponse.data.dataset import Dataset, name_list
from nonresponse.data.sampling import Sampling
from nonresponse.data.source import open_source
from nonresponse.errors import DataError, FormulaError, OptionError, listed, nearest
from nonresponse.models.selection.results.prediction import Estimand, Fitted, assigned
from nonresponse.results.fit import Fit

_STEP = 1e-4  # In standard deviations of the variable.
_CONDITIONAL = "The standard errors take the covariates as given."


@dataclass(frozen=True)
class _Rows:
    """The rows to average over, with their weights."""

    dataset: Dataset
    weight: Array

    def pieces(self) -> list["_Rows"]:
        frame, offset = self.dataset.frame, self.dataset.offset
        return [_Rows(Dataset(frame.iloc[run], offset + run.start), self.weight[run]) for run in bounds(len(frame), 16)]


@dataclass(frozen=True)
class _Range:
    """A numeric variable over the rows averaged."""

    mean: float
    deviation: float
    low: float
    high: float
    binary: bool


def margins(fitted: Fitted, kind: str | None, at: Any, variables: Any, data: Any) -> Fit:
    estimand = fitted.estimand(kind)
    wanted = estimand.variables if variables is None else name_list(variables)
    _check_variables("variables", wanted, estimand)
    if not wanted:
        raise OptionError(f"{estimand.quantity.words} depends on no variable, so there are no marginal effects.")
    rows = _rows(fitted, estimand.variables, data).split().keep()
    count = rows.sum(_count)
    levels = {name: list(known) for x in estimand.equations.values() for name, known in x.design.levels.items()}
    ranges = {name: _range(rows, name) for name in estimand.variables if name not in levels}
    scenarios, found = _scenarios(at, estimand, ranges), {}
    for (label, values), name in product(scenarios.items(), wanted):
        if name in ranges and not ranges[name].binary:
            found[label, name] = rows.sum(_slope, estimand, values, name, ranges[name])
            continue
        base, *others = levels.get(name, [0.0, 1.0])
        start = rows.sum(_total, estimand, values | {name: base})
        for level in others:
            term = f"{name}[T.{level}]" if name in levels else name
            found[label, term] = rows.sum(_total, estimand, values | {name: level}) - start
    terms = [term if len(scenarios) > 1 else term[1] for term in found]
    where = f", at {next(iter(scenarios))}" if at and len(scenarios) == 1 else ""
    title = f"{'Marginal' if at else 'Average marginal'} effects on {estimand.quantity.words}{where}"
    discrete = [name for name in wanted if name in levels or ranges[name].binary]
    notes = [f"The effects of {listed(discrete)} are changes from the base level."] if discrete else []
    return _fit(fitted, title, terms, np.array(list(found.values())) / count[1], int(count[0]), notes, data is None)


def treatment_effects(fitted: Fitted) -> Fit:
    contrasts = fitted.model.contrasts()
    if not contrasts:
        raise OptionError("Treatment effects come from nonresponse.treatment and nonresponse.switching.")
    means, counts = [], []
    for contrast in contrasts.values():
        one, base = fitted.estimand(contrast.quantity), fitted.estimand(contrast.base)
        rows = _rows(fitted, [*one.variables, *base.variables], None, contrast.groups).split().keep()
        count, weight = rows.sum(_count)
        means.append((rows.sum(_total, one, {}) - rows.sum(_total, base, {})) / weight)
        means[-1][0] += one.quantity.offset - base.quantity.offset
        counts.append(int(count))
    return _fit(fitted, "Average treatment effects", list(contrasts), np.array(means), max(counts), [], True)


def _fit(
    fitted: Fitted, title: str, terms: Sequence[Hashable], means: Array, nobs: int, notes: list[str], own_rows: bool
) -> Fit:
    """Each row of `means` is an estimate followed by its gradient."""
    lost = (fitted.model.problem.sample.nobs - nobs) * own_rows
    return Fit(
        title=title,
        terms=terms,
        estimates=means[:, 0],
        variance=fitted.variance.through(means[:, 1:]),
        nobs=nobs,
        dropped={"a covariate of the averaged effect is missing": lost} if lost else {},
        notes=[*notes, _CONDITIONAL],
    )


def _check_variables(option: str, names: Sequence[Hashable], estimand: Estimand) -> None:
    for name in names:
        if name not in estimand.variables:
            raise OptionError(
                f"`{option}` names `{name}`, which {estimand.quantity.words} does not depend on. "
                + nearest(name, estimand.variables)
            )


def _scenarios(at: Any, estimand: Estimand, ranges: dict[Hashable, _Range]) -> dict[str, dict[Hashable, Any]]:
    """By label, the values to hold variables at."""
    if isinstance(at, str) and at == "mean":
        return {"the means": {name: known.mean for name, known in ranges.items()}}
    if not isinstance(at := {} if at is None else at, Mapping):
        raise OptionError('`at` must be "mean", or a dictionary such as {"age": [30, 50]}.')
    _check_variables("at", list(at), estimand)
    grid = {name: list(values) if np.ndim(values) else [values] for name, values in at.items()}
    for name, values in grid.items():
        numbers = all(isinstance(value, Real | np.bool_) and np.isfinite(float(value)) for value in values)
        if not values or (name in ranges and not numbers) or any(v is None or v != v for v in values):
            raise OptionError(
                f"`at` must give `{name}` one or more {'finite numbers' if name in ranges else 'levels'}."
            )
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return {", ".join(f"{name} = {value}" for name, value in point.items()): point for point in points}


def _rows(fitted: Fitted, names: list[Hashable], data: Any, groups: tuple[int, ...] | None = None) -> Chunks[_Rows]:
    """The fitted rows that have all the named variables, with their weights; or such rows of `data`, unweighted."""
    problem = fitted.model.problem
    if data is None:
        rows = problem.source.datasets(problem.variables).map(_used, names, problem.sampling, problem.groups, groups)
    else:
        rows = open_source(data).datasets(names).map(_complete, names)
    if not rows.sum(_count)[0]:
        where = " on one side" if groups else ""
        raise DataError(f"No row{where} has all of {listed(dict.fromkeys(names))}, so there is nothing to average.")
    return rows


def _complete(dataset: Dataset, names: list[Hashable], weight: Array | None = None) -> _Rows:
    weight = np.ones(len(dataset)) if weight is None else weight
    keep = dataset.complete(names) & (weight > 0)
    return _Rows(dataset if keep.all() else Dataset(dataset.frame[keep], dataset.offset), weight[keep])


def _used(
    dataset: Dataset,
    names: list[Hashable],
    sampling: Sampling,
    grouping: Callable[[Dataset], Ints],
    groups: tuple[int, ...] | None,
) -> _Rows:
    rows = sampling.rows(dataset, [], grouping(dataset))
    inside = rows.group >= 0 if groups is None else np.isin(rows.group, groups)
    return _complete(dataset, names, np.where(inside, 1.0 if rows.weight is None else rows.weight, 0.0))


def _count(rows: _Rows) -> Array:
    return np.array([len(rows.weight), rows.weight.sum()])


def _range(rows: Chunks[_Rows], name: Hashable) -> _Range:
    weight, total, other, low, high = np.array(list(rows.map(_extent, name))).T
    mean = total.sum() / weight.sum()
    deviation = np.sqrt(rows.sum(_squares, name, mean) / weight.sum())
    varies = low.min() < high.max()
    least, most = (low.min(), high.max()) if varies else (-np.inf, np.inf)
    return _Range(mean, deviation if varies else abs(mean) or 1.0, least, most, not other.any())


def _extent(rows: _Rows, name: Hashable) -> list[Any]:
    x = rows.dataset.numbers(name)
    rows.dataset.check_finite(name, x)
    return [
        rows.weight.sum(),
        rows.weight @ x,
        ((x != 0) & (x != 1)).any(),
        x.min(initial=np.inf),
        x.max(initial=-np.inf),
    ]


def _squares(rows: _Rows, name: Hashable, mean: float) -> float:
    return float(rows.weight @ (rows.dataset.numbers(name) - mean) ** 2)


def _weighted(estimand: Estimand, terms: dict[str, Array], weight: Array) -> Array:
    return np.append(estimand.value(terms) @ weight, estimand.gradient(terms) @ weight)


def _total(rows: _Rows, estimand: Estimand, values: dict[Hashable, Any]) -> Array:
    """The weighted sum of the prediction and of its gradient."""
    if not len(rows.weight):
        return np.zeros(1 + len(estimand.natural))
    return _weighted(estimand, estimand.terms(assigned(rows.dataset, values)), rows.weight)


def _slope(rows: _Rows, estimand: Estimand, values: dict[Hashable, Any], name: Hashable, known: _Range) -> Array:
    """As `_total`, for the derivative in one variable."""
    if not len(rows.weight):
        return np.zeros(1 + len(estimand.natural))
    dataset = assigned(rows.dataset, values)
    x = dataset.numbers(name)
    # Steps stay inside the data's range, where splines and roots are defined, and are short near a logarithm's pole.
    step = _STEP * (np.clip(x, 1e-3 * known.deviation, known.deviation) if known.low > 0 else known.deviation)
    up = np.where(x > known.high, x + step, np.minimum(x + step, known.high))
    down = np.where(x < known.low, x - step, np.maximum(x - step, known.low))
    above, below = (estimand.terms(assigned(dataset, {name: end})) for end in (up, down))
    if max(np.abs(above[equation] - below[equation]).max() for equation in above) > 0.5:
        raise FormulaError(
            f"The model jumps as `{name}` changes, so it has no derivative there. Compare predictions at two values, "
            "or leave it out with `variables`."
        )
    weight = rows.weight / (up - down)
    return _weighted(estimand, above, weight) - _weighted(estimand, below, weight)
