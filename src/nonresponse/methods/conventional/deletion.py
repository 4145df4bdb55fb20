"""Regression on the complete rows."""

from collections.abc import Hashable, Sequence
from functools import partial

from nonresponse.core.compiled import Mask
from nonresponse.data.dataset import Dataset
from nonresponse.data.holes import check_complete_rows
from nonresponse.data.rows import Sample
from nonresponse.data.sampling import Sampling, model_rows
from nonresponse.methods.request import Request
from nonresponse.models.regression import Regression
from nonresponse.results.fit import Fit


def listwise(request: Request, max_iterations: int | None = None) -> Fit:
    return complete_rows_fit(request, request.sampling(), max_iterations)


def complete_rows_fit(request: Request, sampling: Sampling, max_iterations: int | None) -> Fit:
    equation = request.equation
    datasets = request.source.datasets([*equation.variables, *sampling.columns])
    check_complete_rows(datasets, equation.variables, len(equation.terms) + equation.intercept + 1)
    used = partial(complete_and_weighted, equation.variables, sampling)
    model = Regression.learn(equation, request.family, datasets, used)
    sample = Sample.of(model_rows(datasets, sampling, model.rows, used), model.names)
    estimate = model.estimate(sample, max_iterations=max_iterations)
    return request.result(
        estimate,
        estimate.variance(sampling),
        llf=estimate.llf,
        dropped=sample.dropped("a variable in the model is missing"),
        statistics=estimate.statistics,
    )


def complete_and_weighted(names: Sequence[Hashable], sampling: Sampling, dataset: Dataset) -> Mask:
    return dataset.complete(names) & sampling.has_weight(dataset)
