"""The maximum of a model's likelihood, or the names of the parameters that the data cannot determine."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from nonresponse.core.compiled import Array
from nonresponse.core.newton import Optimum
from nonresponse.errors import ConvergenceError, IdentificationError, counted, listed
from nonresponse.models.normal.em import NormalFit
from nonresponse.models.normal.incomplete import Incomplete
from nonresponse.models.normal.structured import approach, climb
from nonresponse.models.sem.paths import PATH, Paths

# Information this small, once its diagonal is 1, is a direction in which the likelihood is flat.
_FLAT = 1e-11
_OTHER_STARTS = 6


def check_identified(paths: Paths, data: Incomplete, start: Array) -> None:
    """The moments that some row observes must have a Jacobian of full rank.

    It is taken at an arbitrary point near the start, where a rank can be lost only through the model's form.
    """
    point = start + np.random.default_rng(0).uniform(0.05, 0.25, len(start))
    mean, cov = paths.jacobians(paths.state(point))
    i, j = data.together()
    jacobian = np.hstack([mean, cov[:, i, j]])
    # A path's effect on the means is as large as the centres, and must not drown its effect on the covariances.
    jacobian[:, : mean.shape[1]] /= np.maximum(np.abs(mean).max(axis=0), 1) ** 0.5
    jacobian /= np.maximum(np.linalg.norm(jacobian, axis=1, keepdims=True), 1e-12)
    axes, sizes, _ = np.linalg.svd(jacobian, full_matrices=paths.size > jacobian.shape[1])
    if (flat := axes[:, np.count_nonzero(sizes > 1e-11) :]).size:
        apart = [f"{a} with {b}" for a, b in data.never_together()]
        raise IdentificationError(
            f"The model is not identified: the data cannot determine {_involved(paths, flat, 1e-6)}. It needs "
            f"{counted(flat.shape[1], 'more restriction')}, such as a fixed value or an equality, or more indicators."
            + (f" No row observes {listed(apart, 4)}." if apart else "")
        )


def estimate(paths: Paths, saturated: NormalFit, start: Array, max_iterations: int | None) -> list[Optimum]:
    """The peaks that were found, highest first.

    Newton's method starts from the model's best match to the saturated moments. If it fails, or the model fits
    badly, which leaves room for a higher peak, other starts are matched too and those that end elsewhere are climbed.
    """
    data = saturated.data
    matched = [approach(paths, saturated.law, data.weight, start)]
    peaks, failure = [], None
    try:
        peaks.append(climb(paths, data, matched[0], max_iterations))
    except ConvergenceError as error:
        failure = _explained(error, paths, start)
        if max_iterations:
            raise
    for other in _other_starts(paths, start) if failure or _fits_badly(peaks[0], saturated) else ():
        point = approach(paths, saturated.law, data.weight, other)
        if point is not other and all(np.abs(point - seen).max() > 0.05 for seen in matched):
            matched.append(point)
            with suppress(ConvergenceError):
                found = climb(paths, data, point, max_iterations)
                if all(abs(found.value - peak.value) > 1e-4 for peak in peaks):
                    peaks.append(found)
    peaks.sort(key=lambda peak: -peak.value)
    # A peak that is below the height which the failed climb reached is not the maximum.
    if failure and (not peaks or peaks[0].value < max(failure.convergence.path, default=-np.inf) - 1e-4):
        raise failure
    _check_curved(paths, peaks[0].at.information)
    return peaks


def _fits_badly(found: Optimum, saturated: NormalFit) -> bool:
    data = saturated.data
    chisq = 2 * (saturated.llf - data.restore_llf(found.value)) / data.sample.weight_unit
    df = count_moments(data) - len(found.point)
    return chisq > df + 2 * (2 * df) ** 0.5 + 1e-3


def _other_starts(paths: Paths, start: Array) -> Iterator[Array]:
    """Peaks differ mostly in which residual variances are small, so those are scattered most."""
    rng = np.random.default_rng(0)
    for _ in range(_OTHER_STARTS):
        shift = 0.3 * rng.normal(size=paths.size) * paths.moving(paths.kind == PATH)
        yield np.where(paths.variances, start * np.exp(1.5 * rng.normal(size=paths.size)), start + shift)


def _explained(error: ConvergenceError, paths: Paths, start: Array) -> ConvergenceError:
    values, moved = paths.values(paths.state(error.last)) * paths.unit, np.abs(error.last - start)
    error.last = pd.Series(values, [relation.key for relation in paths.model.relations], name="estimate")
    if moved.max() > 20:
        error.args = (
            f"Newton's method found no maximum: the likelihood keeps rising along {_involved(paths, moved[:, None])}. "
            "These data barely identify the model. Restrict it, add indicators, or give start() values.",
        )
    return error


def _check_curved(paths: Paths, information: Array) -> None:
    sd = np.sqrt(information.diagonal())
    sizes, axes = np.linalg.eigh(information / np.outer(sd, sd))
    if (flat := axes[:, sizes < _FLAT]).size:
        raise IdentificationError(
            f"The likelihood is flat at its maximum, so these data cannot determine {_involved(paths, flat)}. "
            "Fix or equate some of them, or add indicators."
        )


def count_moments(data: Incomplete) -> int:
    """The means and covariances that some row observes."""
    return len(data.names) + len(data.together()[0])


def _involved(paths: Paths, directions: Array, share: float = 0.05) -> str:
    """The relations that move along some directions (one a column) of the parameters."""
    weight = np.linalg.norm(directions, axis=1)
    moves = np.flatnonzero(paths.basis @ (weight > share * weight.max()))
    return listed(paths.model.relations[entry].key for entry in moves.tolist())
