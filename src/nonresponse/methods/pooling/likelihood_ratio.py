"""The likelihood ratios that D3 pools: in each imputation, at its own estimates and at the mean of all."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.data.rows import Sample, group_gram
from nonresponse.errors import OptionError
from nonresponse.methods.pooling.analysis import Analysis
from nonresponse.methods.pooling.rules import d3
from nonresponse.models import discrete
from nonresponse.models.linear import Linear, least_squares
from nonresponse.models.regression import Regression
from nonresponse.results.hypothesis import Test


def likelihood_ratio(analysis: Analysis, left_out: list[Hashable]) -> Test:
    """Both models use the full model's rows, and a linear model's variance is pooled with its coefficients."""
    if analysis.sampling.kind != "oim":
        raise OptionError(
            "D3 takes the likelihood at its word, which weights, clusters, a design and robust errors do not. "
            'Use method="D1".'
        )
    model, scaling, numbers = analysis.model, analysis.first.scaling, range(analysis.m)
    design = model.design
    kept = [at for at, name in enumerate(design.names) if name not in left_out]
    reduced = replace(
        design,
        equation=replace(design.equation, intercept=design.intercept and "Intercept" not in left_out),
        names=[design.names[at] for at in kept],
    )
    full = model.place(analysis.first)
    null = Linear.place(reduced, scaling, kept, None if model.family else len(design.names))

    def maxima(_: int, sample: Sample) -> tuple[Array, Array]:
        sample = replace(sample, scaling=scaling)  # Standardised coefficients can be averaged only on one scaling.
        return _maximum(model, sample, full), _maximum(model, sample, null)

    full_points, null_points = map(np.array, zip(*analysis.each(maxima, numbers), strict=True))

    def ratios(number: int, sample: Sample) -> Array:
        sample = replace(sample, scaling=scaling)
        of_full = _log_likelihoods(model, sample, full, [full_points[number], full_points.mean(axis=0)])
        of_null = _log_likelihoods(model, sample, null, [null_points[number], null_points.mean(axis=0)])
        return 2 * sample.weight_unit * (of_full - of_null)

    at_own, at_pooled = np.transpose(analysis.each(ratios, numbers))
    return d3(", ".join(f"{label} = 0" for label in left_out), at_own, at_pooled, len(left_out))


def _maximum(model: Regression, sample: Sample, linear: Linear) -> Array:
    """The standardised coefficients, and after them a linear model's error variance."""
    if model.family:
        blocks = sample.blocks().keep()
        return discrete.fit_discrete(blocks, model.family, linear.basis, linear.labels, f"`{model.outcome}`").point
    cross = sample.blocks().sum(group_gram, [0], len(sample.names))
    solved = least_squares(cross, linear.basis, linear.target, linear.labels, sample.nobs)
    return np.append(solved.coefficients, solved.squares / cross[0, 0])


def _log_likelihoods(model: Regression, sample: Sample, linear: Linear, points: list[Array]) -> Array:
    """Up to a constant that both models share."""
    if model.family:
        blocks = sample.blocks().keep()
        return np.array([discrete.derivatives(blocks, model.family, linear.basis, point).value for point in points])
    cross = sample.blocks().sum(group_gram, [0], len(sample.names))
    values = []
    for *coefficients, variance in points:
        residual = linear.target - linear.basis @ coefficients
        values.append(cross[0, 0] * math.log(variance * linear.unit**2) + residual @ cross @ residual / variance)
    return -0.5 * np.array(values)
