"""The joint normal model, by data augmentation from the maximum-likelihood estimate."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask, kernel
from nonresponse.core.linalg import COLLINEAR, cholesky
from nonresponse.core.random import stream
from nonresponse.data.patterns import Patterned
from nonresponse.data.rows import Rows, Sample
from nonresponse.errors import DataError, FormulaError, IdentificationError, listed
from nonresponse.methods.impute.compatible.substantive import needs_own_model
from nonresponse.methods.impute.draws.trace import Draws, mean_and_sd
from nonresponse.methods.impute.setup.delta import value_shift
from nonresponse.methods.impute.setup.setup import Setup
from nonresponse.methods.impute.setup.variables import Variable
from nonresponse.models.normal.conditional import Normal, condition
from nonresponse.models.normal.em import NormalFit, em_rate, fit_em
from nonresponse.models.normal.incomplete import Incomplete, check_normal_width

MOST_STEPS = 2_000


@dataclass(frozen=True)
class Cells:
    """Where a column's holes are among the patterned rows, and the way back to its units, delta included."""

    column: int
    flat: Ints
    centre: float
    scale: float


@dataclass(frozen=True)
class Joint:
    """`rows` are the standardised data, unweighted. `weight` follows their order, and adds up to `size`."""

    rows: Patterned
    weight: Array | None
    size: float
    start: Normal
    ridge: float
    iterations: int
    cells: dict[Hashable, Cells]

    @classmethod
    def of(cls, setup: Setup, ridge: float, iterations: int | None) -> "Joint | None":
        """None if there is nothing to impute."""
        _check(setup)
        encoded = setup.encoded
        targets = [variable for variable in encoded.variables.values() if len(variable.holes) and not variable.constant]
        if not targets:
            return None
        names, columns = _columns(setup)
        data = Rows(columns, np.zeros(len(setup.dataset), np.int8), setup.dataset.frame.index).weighted(encoded.weight)
        sample = Sample.of(Chunks([data]).split(), names)
        incomplete = Incomplete.of(sample, takes_ridge=True)
        incomplete.check_pairs()
        fit = fit_em(incomplete, ridge=ridge, tolerance=1e-3)

        values = data.matrix(slice(None), len(names))
        sample.scaling.apply(values[1:])
        rows = Patterned.of(values)
        assert rows.order is not None
        position = np.empty_like(rows.order, dtype=np.int64)
        position[rows.order] = np.arange(len(position))
        cells = {}
        for variable in targets:
            column = names.index(variable.name)
            centre = sample.scaling.centre[column] + value_shift(variable, setup.options.delta.get(variable.name))
            flat = position[variable.holes] * len(values) + column + 1
            cells[variable.name] = Cells(column, flat, centre, sample.scaling.scale[column])

        size, unit = encoded.effective(rows.order)
        if size + ridge <= len(names) + 1:
            raise IdentificationError(
                f"{size:,.0f} effective rows are too few for {len(names)} columns. Give a `ridge`."
            )
        needed = _steps_needed(fit, sample)
        iterations = iterations or min(needed, MOST_STEPS)
        if iterations < needed:
            setup.notes.append(
                f"EM's rate calls for {needed:,} iterations. With {iterations:,}, errors may be too small."
            )
        if ridge:
            setup.notes.append(f"The covariance has a prior worth {ridge:g} rows of uncorrelated data.")
        weight = None if encoded.weight is None else encoded.weight[rows.order] * unit
        return cls(rows, weight, size, fit.law, ridge, iterations, cells)

    @property
    def methods(self) -> dict[Hashable, str]:
        return dict.fromkeys(self.cells, "joint normal")


def _steps_needed(fit: NormalFit, sample: Sample) -> int:
    """After t steps from the mode, the parameters have all but rate^(2t) of their posterior variance."""
    assert fit.convergence is not None
    rate = max(fit.convergence.rate or 0.0, 1 - sample.observed.min() / sample.nobs, 0.3)
    if rate > 0.7:  # Here the steps depend sharply on the rate, so it is worth computing exactly.
        rate = min(max(rate, em_rate(fit)), 1 - 1e-6)
    return 1 + math.ceil(math.log(0.005) / (2 * math.log(rate)))


def _check(setup: Setup) -> None:
    for name, variable in setup.encoded.variables.items():
        has_holes = len(variable.seen) < len(variable.values)
        if has_holes and (variable.levels is not None or setup.dataset.series(name).dtype.kind == "b"):
            raise DataError(f'`{name}` holds categories with holes, which are not normal. Use method="chained".')
    if needs_own_model(setup):
        raise FormulaError(f'The joint normal model is not compatible with "{setup.equation}". Use method="chained".')


def _columns(setup: Setup) -> tuple[list[Hashable], list[Array]]:
    """The model's columns and their names. A weight that the strata determine is left out."""
    encoded = setup.encoded
    weighted = slice(None) if encoded.weight is None else encoded.weight > 0
    varying = [variable for variable in encoded.variables.values() if not variable.constant]
    check_normal_width(sum(len(variable.centre) for variable in varying))
    if len(setup.design) == 2:
        strata, weight = (encoded.variables[name] for name in setup.design)
        if _is_set_by(weight, strata, weighted):
            varying = [variable for variable in varying if variable is not weight]
    pairs = [pair for variable in varying for pair in _named(variable, weighted)]
    return [name for name, _ in pairs], [column for _, column in pairs]


def _is_set_by(weight: Variable, strata: Variable, rows: Mask | slice) -> bool:
    values, codes = weight.values[rows], strata.values[rows].astype(np.intp)
    means = np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)
    return bool(np.var(values - means[codes]) <= COLLINEAR * np.var(values))


def _named(variable: Variable, weighted: Mask | slice) -> list[tuple[Hashable, Array]]:
    """Numbers as they are, and categories as indicators. A predictor must vary among the rows that have weight."""
    if variable.levels is None:
        varies = len(variable.holes) or np.ptp(variable.values[weighted]) != 0
        return [(variable.name, variable.values)] if varies else []
    codes = np.unique(variable.values[weighted]).astype(int)[1:]
    return [(f"{variable.name}[T.{variable.levels[code]}]", 1.0 * (variable.values == code)) for code in codes]


def run_joint(joint: Joint, seed: int, number: int) -> Draws:
    """Alternate draws of the holes given the law, and of the law given the completed data."""
    rng, law, rows, iterations = stream(seed, number), joint.start, joint.rows, joint.iterations
    hole_count = int(np.diff(rows.starts) @ np.diff(rows.hole_starts))
    traces = {name: np.empty((iterations, 2)) for name in joint.cells}
    values: dict[Hashable, Array] = {}
    for step in range(iterations):
        given = condition(rows, law, keep_cov=True)
        noise = rng.standard_normal(hole_count)
        _add_noise(given.filled, rows.starts, rows.holes, rows.hole_starts, given.cov, noise)
        for name, cells in joint.cells.items():
            values[name] = cells.centre + cells.scale * (law.mean[cells.column] + given.filled.take(cells.flat))
            traces[name][step] = mean_and_sd(values[name])
        if step + 1 < iterations:
            law = _draw_law(joint, law.mean, given.filled, rng)
    return Draws(values, traces)


def _draw_law(joint: Joint, origin: Array, filled: Array, rng: np.random.Generator) -> Normal:
    """The normal and inverse-Wishart posterior under Jeffreys' prior, by Bartlett's decomposition."""
    cross = (filled.T if joint.weight is None else filled.T * joint.weight) @ filled
    width, shift = len(origin), cross[0, 1:] / joint.size
    root = cholesky(cross[1:, 1:] - joint.size * np.outer(shift, shift) + joint.ridge * np.eye(width))
    bartlett = np.tril(rng.standard_normal((width, width)), -1)
    bartlett.flat[:: width + 1] = np.sqrt(rng.chisquare(joint.size + joint.ridge - 1 - np.arange(width)))
    if root is not None:
        spread = np.linalg.solve(bartlett, root.T).T
        mean = origin + shift + spread @ rng.standard_normal(width) / math.sqrt(joint.size)
        if (law := Normal.of(mean, spread @ spread.T)) is not None:
            return law
    raise IdentificationError(
        f"The covariance drifts to singular: {listed(joint.cells)} are observed together in too few rows. "
        "Leave columns out, or give a `ridge` prior."
    )


@kernel
def _add_noise(filled: Array, starts: Ints, holes: Ints, hole_starts: Ints, cov: Array, noise: Array) -> None:
    """Factor each pattern's conditional covariance in place, and add that times `noise` to its rows' holes."""
    stored = used = 0
    for pattern in range(len(starts) - 1):
        first, size = hole_starts[pattern], hole_starts[pattern + 1] - hole_starts[pattern]
        for i in range(size):
            for j in range(i + 1):
                total = cov[stored + i * size + j]
                for k in range(j):
                    total -= cov[stored + i * size + k] * cov[stored + j * size + k]
                pivot = cov[stored + j * size + j]
                cov[stored + i * size + j] = math.sqrt(max(total, 1e-30)) if i == j else total / pivot
        for row in range(starts[pattern], starts[pattern + 1]):
            for i in range(size):
                total = 0.0
                for j in range(i + 1):
                    total += cov[stored + i * size + j] * noise[used + j]
                filled[row, holes[first + i]] += total
            used += size
        stored += size * size
