"""Maximum likelihood for any model of the family."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Variance, inverse
from nonresponse.core.newton import Objective, Optimum, maximize
from nonresponse.data.rows import Sample, group_gram
from nonresponse.errors import IdentificationError, check_cap, check_choice, check_unused
from nonresponse.models.selection.estimators.search import Found, Peak, search_globally, search_locally
from nonresponse.models.selection.parts.freedom import bartlett_factor, with_drift, with_spare_rows
from nonresponse.models.selection.parts.model import Model, Start
from nonresponse.models.selection.parts.profile import at_values, hold
from nonresponse.models.selection.results.result import SelectionFit, selection_fit
from nonresponse.models.selection.rows.subsample import subsample
from nonresponse.results.hypothesis import Test, wald


@dataclass(frozen=True)
class Settings:
    """How to maximise. A `rho` that is given is held fixed. `climb` reaches the best peak in place of Newton."""

    search: str | None = None
    rho: float | None = None
    max_iterations: int | None = None
    climb: Callable[..., Peak] | None = None

    def __post_init__(self) -> None:
        check_choice("search", self.search or "global", ["global", "local"])
        check_cap(self.max_iterations)
        if self.rho is not None:
            check_unused("a fixed `rho`", search=self.search)


def fit_ml(model: Model, settings: Settings) -> SelectionFit:
    count, restore = len(model.parameters.rhos) if settings.rho is None else 0, model.restore_llf
    start = model.start(identify=bool(count))
    found = _search(model, start, settings) if count else None
    best = found.best if found else _concave(model, start.theta, settings)
    natural, jacobian = model.parameters.natural(best.point)
    variance = _variance(model, settings, best, natural, jacobian)
    peaks = [(*np.tanh(peak.point[-count:]).tolist(), restore(peak.value)) for peak in (found.peaks if found else ())]
    higher = found.boundary if found and found.boundary and found.boundary.value >= best.value else None
    return selection_fit(
        model,
        model.parameters,
        natural,
        variance,
        _notes(model, settings, peaks, higher),
        title=f"{model.title} of {model.problem.outcome_name}, by maximum likelihood",
        llf=restore(best.value),
        tests=_tests_of_rho(model, start, found, variance) if found else {},
        convergence=replace(best.convergence, path=tuple(map(restore, best.convergence.path))),
        peak_list=peaks,
        boundary_llf=higher and restore(higher.value),
        rho_fixed=settings.rho is not None,
    )


def _tests_of_rho(model: Model, start: Start, found: Found, variance: Variance) -> dict[str, Test]:
    count, tests = len(model.parameters.rhos), {}
    null = f"there is no selection ({' = '.join(model.parameters.rhos)} = 0)"
    if found.peaks:  # On the scale of t = atanh(rho), like the interval, and much closer to normal than rho.
        t = found.best.point[-count:]
        spread = variance.matrix[-count:, -count:] * np.outer(np.cosh(t), np.cosh(t)) ** 2
        tests["wald"] = wald(null, t, spread, variance.df_of(slice(-count, None)))
    if model.problem.sampling.kind in ("oim", "opg"):
        statistic = 2 * (model.restore_llf(found.best.value) - model.restore_llf(start.value))
        tests["lr"] = Test("Likelihood-ratio test", null, statistic, count, bartlett=bartlett_factor(model.problem))
    return tests


def _concave(model: Model, start: Array, settings: Settings) -> Optimum:
    """The one maximum, where no rho is estimated."""
    if settings.rho is None:
        return maximize(model.likelihood, start, max_iterations=settings.max_iterations)
    return at_values(model.likelihood, start, [model.atanh(settings.rho)], settings.max_iterations)[0]


def _search(model: Model, start: Start, settings: Settings) -> Found:
    problem, cap = model.problem, None if settings.climb else settings.max_iterations
    weights = [problem.weight(name) for name in problem.seen]
    if settings.search == "local":
        found = search_locally(model.likelihood, start.theta if start.local is None else start.local, len(weights), cap)
    else:
        found = search_globally(model.likelihood, start.theta, weights, _pilots(model, start.theta), cap)
    if settings.climb and found.peaks:
        best = settings.climb(model, found.peaks[0].seed, settings.max_iterations)
        return replace(found, peaks=[best, *found.peaks[1:]])
    return found


def _pilots(model: Model, start: Array) -> Iterator[tuple[Objective, Sequence[float]]]:
    problem, parameters = model.problem, model.parameters
    residuals = {
        group: parameters.residual(sigma) @ start
        for sigma, name in parameters.sigmas.items()
        for group in problem.seen[name]
    }
    size = problem.pilot_size
    while pilot := subsample(problem.blocks, problem.sample, size, residuals):
        weights = [float(pilot.sum(group_gram, groups, 0)[0, 0]) for groups in problem.seen.values()]
        yield replace(model.likelihood, blocks=pilot), weights
        size *= 8


def _variance(model: Model, settings: Settings, best: Optimum, natural: Array, jacobian: Array) -> Variance:
    if best.convergence.status == "boundary":
        return Variance(np.full_like(jacobian, np.nan), "none, at the boundary")
    problem, free = model.problem, slice(None) if settings.rho is None else slice(0, -1)
    variance = problem.sampling.variance(
        problem.sample,
        natural,
        model=lambda: inverse(best.at.information[free, free]),
        scores=lambda: model.likelihood.scores(best.point, free),
        refit=lambda sample, _: _refit(model, settings.rho is not None, best.point, sample),
    )
    if not problem.sampling.resamples:
        variance = variance.through(jacobian[:, free])
    elif settings.rho is not None:  # The replicates of a held rho differ by rounding alone.
        variance = variance.through(np.diag([1.0] * (len(natural) - 1) + [0.0]))
    variance = with_spare_rows(variance, problem)
    return with_drift(variance, model, best) if model.parameters.rhos and settings.rho is None else variance


def _refit(model: Model, rho_fixed: bool, start: Array, sample: Sample) -> Array:
    """A replicate follows the peak that the full sample chose."""
    model = replace(model, problem=model.problem.on(sample))
    model.start(identify=False)  # It refuses a replicate that lost a level, or separates.
    if rho_fixed:
        best = hold(model.likelihood, start).optimum
    elif not model.parameters.rhos:
        best = maximize(model.likelihood, start)
    elif peaks := search_locally(model.likelihood, start, len(model.parameters.rhos), None).peaks:
        best = peaks[0]
    else:
        raise IdentificationError("The likelihood rises all the way to rho = 1 or -1.")
    return model.parameters.natural(best.point)[0]


def _notes(model: Model, settings: Settings, peaks: list[tuple[float, ...]], boundary: Optimum | None) -> list[str]:
    if settings.rho is not None:
        return [f"rho is held at {settings.rho:g}; the standard errors take that as known."]
    notes, names = [], model.parameters.rhos
    if len(peaks) > 1:
        others = "; ".join(
            f"{llf:.2f} at " + ", ".join(f"{name} = {rho:.3f}" for name, rho in zip(names, rhos, strict=True))
            for *rhos, llf in peaks[1:]
        )
        notes.append(
            f"The likelihood has {len(peaks)} peaks. This is the highest ({peaks[0][-1]:.2f}); there is also {others}. "
            'Other programs stop at the peak nearest their start, which search="local" gives. A higher peak with rho '
            "near 1 or -1 may be fitting a skewed outcome, so try a transformation too."
        )
    if boundary:
        t, name = max(zip(boundary.point[-len(names) :], names, strict=True), key=lambda pair: abs(pair[0]))
        end = f"{name} = {math.copysign(1, t):.0f}"
        notes.append(
            f"The likelihood is higher at the boundary {end} ({model.restore_llf(boundary.value):.2f}) than at this "
            "interior peak, so rho is poorly determined."
            if peaks
            else f"The likelihood rises to the boundary {end} with no peak on the way, so there are no standard errors "
            f"or Wald tests. {model.remedy}"
        )
    if settings.search == "local":
        notes.append("The search was local, so the likelihood may have a higher peak.")
    return notes
