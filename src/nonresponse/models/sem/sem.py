"""Structural equation models for rows with holes."""

from collections.abc import Hashable, Sequence
from typing import Any, Unpack

import numpy as np

from nonresponse.core.entry import public
from nonresponse.data.dataset import check_names, name_list
from nonresponse.data.rows import Sample
from nonresponse.data.sampling import Inference, Sampling, model_rows
from nonresponse.data.source import Source, open_source
from nonresponse.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    IdentificationError,
    check_cap,
    check_choice,
    listed,
)
from nonresponse.models.normal.em import NormalFit, fit_em
from nonresponse.models.normal.incomplete import Incomplete
from nonresponse.models.normal.pairwise import pairwise_moments
from nonresponse.models.normal.rows import UNUSED, numeric_rows
from nonresponse.models.normal.structured import check_size
from nonresponse.models.sem.estimate import check_identified, count_moments, estimate
from nonresponse.models.sem.indices import Yardstick, is_scaled
from nonresponse.models.sem.model import Model
from nonresponse.models.sem.result import SemFit
from nonresponse.models.sem.solution import Solution
from nonresponse.models.sem.start import begin
from nonresponse.models.sem.syntax import read
from nonresponse.results.hypothesis import MAR


@public
def sem(
    model: str,
    data: Any,
    *,
    auxiliary: Sequence[Hashable] | None = None,
    growth: bool = False,
    std_lv: bool = False,
    max_iterations: int | None = None,
    **options: Unpack[Inference],
) -> SemFit:
    """Fit a path, factor or growth model by full-information maximum likelihood.

    Every row with an observed value is kept. The result is that of lavaan's `sem(missing="ml", fixed.x=FALSE)`.

    Parameters
    ----------
    model : str
        In lavaan's syntax, one statement a line or separated by semicolons: `f =~ a + b + c` (a factor), `y ~ f + x`
        (a regression), `a ~~ b` (a covariance), `y ~ 1` (an intercept), `ab := a * b` (a defined parameter). Before
        a term, `0.5*` fixes it, `NA*` frees it and `name*` labels it; equal labels mean equal values.
    data : frame
    auxiliary : list of names, optional
        Columns outside the model that help to predict the holes, or why they are there.
    growth : bool
        Fix the outcomes' intercepts at 0 and free the factors', as lavaan's `growth` does.
    std_lv : bool
        Scale each factor by a (residual) variance of 1, and not by a first loading of 1.
    max_iterations : int, optional
        The cap on Newton's steps.
    **options
        See `Inference`.
    """
    check_choice("growth", growth, [False, True])
    check_choice("std_lv", std_lv, [False, True])
    check_cap(max_iterations)
    syntax, source, extra = read(model), open_source(data), name_list(auxiliary)
    check_names(extra, source.names)
    full = Model.of(syntax, {str(n) for n in source.names}, [str(n) for n in extra], growth=growth, std_lv=std_lv)
    sampling = Sampling.resolve(source, options)
    _check_size(full, sampling)
    return _fit(full, _incomplete(full, source, sampling), sampling, max_iterations)


def _check_size(model: Model, sampling: Sampling) -> None:
    free, width = sum(relation.value is None for relation in model.relations), len(model.observed)
    if not free:
        raise FormulaError("The model fixes every parameter, so there is nothing to estimate. Free one.")
    check_size(free, width, "Use fewer columns.")
    if is_scaled(sampling):
        check_size(width * (width + 3) // 2, width, "A scaled test needs that saturated model. Use fewer columns.")


def _incomplete(model: Model, source: Source, sampling: Sampling) -> Incomplete:
    """The syntax spells every name as text."""
    names = [name for text in model.observed for name in source.names if str(name) == text]
    if repeated := [text for text in model.observed if sum(str(name) == text for name in names) > 1]:
        raise DataError(f"Several columns are named {listed(repeated)}. Rename all but one.")
    rows = model_rows(source.datasets([*names, *sampling.columns]), sampling, numeric_rows, names)
    return Incomplete.of(Sample.of(rows, names))


def _saturated(data: Incomplete) -> NormalFit:
    """If a pair is seen too rarely for a saturated maximum, the model may still have one. A ridge gives a start."""
    try:
        return fit_em(data)
    except (IdentificationError, ConvergenceError):
        counts = pairwise_moments(data.sample).counts
        if not ((counts > 0) & (counts <= len(counts)) & (counts.diagonal().min() > len(counts))).any():
            raise
    return fit_em(data, ridge=1.0)


def _fit(model: Model, data: Incomplete, sampling: Sampling, max_iterations: int | None) -> SemFit:
    saturated = _saturated(data)
    paths, start = begin(model, data.sample.scaling, saturated.law)
    check_identified(paths, data, start)
    found, *lower = estimate(paths, saturated, start, max_iterations)
    solution = Solution.of(paths, data, found, sampling)
    yardstick, at = Yardstick(saturated, sampling), paths(found.point)
    assert at is not None
    known = solution.variance if yardstick.sampling is sampling else None
    own, top = yardstick.height(paths, found.point, found.value, found.at.information, known), yardstick.top()
    indices = yardstick.indices(model, at.law, own, top)
    report, (improper, warnings) = solution.report(solution.shown(fixed=False), False), solution.improper()
    if others := ", ".join(f"{data.restore_llf(peak.value):.3f}" for peak in lower):
        warnings.append(f"The likelihood has several peaks. This is the highest found; the others are at {others}.")
    name = "Scaled chi-square test" if yardstick.scaled else "Chi-square test"
    test = own.test(top, name, "the model fits as well as the saturated one")
    return SemFit(
        title="Structural equation model, by full-information maximum likelihood",
        nobs=data.sample.nobs,
        llf=data.restore_llf(found.value),
        counts={"free parameters": paths.size},
        dropped=data.sample.dropped(*UNUSED),
        tests={"fit": test} if np.isfinite(indices["chisq"]) else {},
        assumption=f"the model is right, and {MAR}",
        notes=[*warnings, *_notes(model, saturated, report, indices)],
        convergence=data.restore_path(found.convergence),
        fit_indices=indices,
        improper=improper,
        solution=solution,
        height=own,
        saturated=top,
        **report,
    )


def _notes(model: Model, saturated: NormalFit, report: dict[str, Any], indices: dict[str, float]) -> list[str]:
    data = saturated.data
    notes = model.notes + ([f"Auxiliary columns: {listed(model.auxiliary)}."] if model.auxiliary else [])
    if apart := [f"{a} with {b}" for a, b in data.never_together()]:
        notes.append(
            f"No row observes {listed(apart, 4)}. The model supplies those covariances, and the test of fit counts "
            f"only the {count_moments(data)} moments that are observed."
        )
    if blank := [report["terms"][i] for i in np.flatnonzero(np.isnan(report["variance"].matrix.diagonal()))]:
        notes.append(
            f"{listed(blank)} is not a finite number at these estimates, or in a replicate. Check its definition."
        )
    if saturated.ridge:
        notes.append(
            "Some columns are seen together too rarely to fit the saturated model, so there is no test of fit."
        )
    elif np.isnan(indices["chisq"] + indices["baseline_chisq"]):
        notes.append("The scaling of a chi-square is not positive, so the indices that need it are withheld.")
    return notes
