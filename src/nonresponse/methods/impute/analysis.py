"""A regression by multiple imputation, in one call."""

from collections.abc import Hashable, Sequence
from typing import Any

from nonresponse.errors import check_count
from nonresponse.methods.impute.impute import IMPUTATIONS, impute
from nonresponse.methods.request import Request
from nonresponse.results.fit import Fit


def by_imputation(
    request: Request, auxiliary: Sequence[Hashable] = (), m: int | None = None, iterations: int | None = None
) -> Fit:
    """Impute the model's and the auxiliary columns compatibly with the formula, fit it to each data set, and pool."""
    m = IMPUTATIONS if m is None else m
    check_count("m", m, 2)
    request.check_apart("auxiliary", auxiliary)
    formula, family = request.formula, request.family_name
    fitting: dict[str, Any] = dict(request.options)
    drawing = {name: fitting.pop(name, None) for name in ("weights", "design", "seed", "progress")}
    imputations = impute(
        request.source, m, iterations=iterations, formula=formula, family=family, columns=auxiliary, **drawing
    )
    return imputations.fit(formula, family=family, **fitting)
