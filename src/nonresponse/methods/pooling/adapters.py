"""Other packages' results, and plain numbers, as Fits. No other package is imported: they are known by attribute."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Variance
from nonresponse.errors import ConvergenceError, DataError, IdentificationError, OptionError, check_unused
from nonresponse.results.fit import Fit


def as_fit(result: Any, number: int, as_errors: bool = False) -> Fit:
    """`number` is the imputation's, for messages. `as_errors` says that a pair holds standard errors."""
    if isinstance(result, Fit):
        if np.isnan(result.variance.matrix.diagonal()).all():
            raise IdentificationError(
                f"The fit of imputation {number} has no standard errors. {' '.join(result.notes)}"
            )
        return result
    if isinstance(result, tuple) and len(result) == 2:
        terms, estimates, matrix = _numbers(*result, number, as_errors)
        return Fit(title="Estimates", terms=terms, estimates=estimates, variance=Variance(matrix, ""), nobs=0)
    if hasattr(result, "params") and (hasattr(result, "cov_params") or hasattr(result, "cov")):
        return _foreign(result, number)
    raise OptionError(
        f"Imputation {number} gave a {type(result).__name__}. Pooling takes a fitted model, an (estimates, covariance) "
        "pair, or estimates with `covariances=` or `std_errors=`."
    )


def _numbers(estimates: Any, spread: Any, number: int, as_errors: bool) -> tuple[list[Hashable], Array, Array]:
    """Terms, estimates and a covariance matrix, whose off-diagonal is NaN if only variances are known."""
    estimates, spread = (pd.Series(part) if isinstance(part, dict) else part for part in (estimates, spread))
    named = isinstance(estimates, pd.Series)
    try:
        if named and isinstance(spread, pd.Series | pd.DataFrame) and not isinstance(spread.index, pd.RangeIndex):
            at = estimates.index
            spread = spread.loc[at, at] if spread.ndim == 2 else spread.loc[at]
        values, spread = np.array(estimates, dtype=float, ndmin=1), np.array(spread, dtype=float, ndmin=1)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"Imputation {number} needs numbers, and a variance for each term: {error}") from None
    count = len(values)
    if values.ndim != 1 or not count or spread.shape not in [(count,), (count, count)][: 2 - as_errors]:
        raise DataError(f"Imputation {number} has estimates of shape {values.shape} and errors of {spread.shape}.")
    if spread.ndim == 2 and _is_lopsided(spread):
        raise DataError(f"The covariance of imputation {number} is not symmetric. Give the whole matrix.")
    if spread.ndim == 1:
        spread = np.where(np.eye(count, dtype=bool), spread * abs(spread) if as_errors else spread, np.nan)
    return list(estimates.index) if named else list(range(count)), values, spread


def _is_lopsided(covariance: Array) -> bool:
    """By more than a thousandth of a correlation, which rounding in an inverse does not reach."""
    errors = np.sqrt(np.abs(covariance.diagonal()))
    with np.errstate(invalid="ignore"):
        return bool((np.abs(covariance - covariance.T) > 1e-3 * np.outer(errors, errors)).any())


def _find(result: Any, *paths: str) -> Any:
    """The first of some dotted attributes that the result has."""
    found = (reduce(lambda owner, name: getattr(owner, name, None), path.split("."), result) for path in paths)
    return next((value for value in found if value is not None), None)


def _foreign(result: Any, number: int) -> Fit:
    report = _find(result, "mle_retvals")
    if not (report.get("converged", True) if isinstance(report, dict) else getattr(result, "converged", True)):
        raise ConvergenceError(f"The fit of imputation {number} did not converge. Every fit must, before pooling.")
    params, covariance = result.params, result.cov_params() if hasattr(result, "cov_params") else result.cov
    if isinstance(params, pd.DataFrame):  # A multinomial model has a column for each outcome, in this order.
        params, covariance = params.unstack(), np.asarray(covariance)
    terms, estimates, matrix = _numbers(params, covariance, number, False)
    if isinstance(rank := _find(result, "model.rank"), int | np.integer) and rank < len(terms):
        raise IdentificationError(
            f"The terms of imputation {number} are collinear, or a level is empty (perhaps "
            f"`{terms[int(matrix.diagonal().argmin())]}`), so its coefficients are arbitrary. Leave a term out."
        )
    outcome = _find(result, "model.endog_names", "model.dependent.cols", "model.dependent.vars") or ""
    clusters = _find(result, "n_groups")
    df = _find(result, "df_resid_inference", "df_resid")
    variance = Variance(
        matrix,
        str(_find(result, "cov_type") or ""),
        float(df) if df is not None and df > 0 else np.inf,
        counts={"clusters": int(np.min(clusters))} if clusters is not None else {},
    )
    rsquared = _find(result, "rsquared")
    return Fit(
        title=type(getattr(result, "model", result)).__name__,
        terms=terms,
        estimates=estimates,
        variance=variance,
        nobs=int(_find(result, "nobs", "model.nobs") or 0),
        outcome=outcome if isinstance(outcome, str) else ", ".join(map(str, outcome)),
        statistics={"rsquared": float(rsquared)} if isinstance(rsquared, float) else {},
        predictor=_Statsmodels(result) if hasattr(result, "get_prediction") else None,
    )


@dataclass(frozen=True)
class _Statsmodels:
    result: Any

    def __call__(self, data: Any, kind: str | None, se: bool) -> tuple[pd.Index, Array, Array | None]:
        check_unused("fits from statsmodels", kind=kind)
        table = self.result.get_prediction(data).summary_frame()
        return table.index, table.iloc[:, 0].to_numpy(), table.iloc[:, 1].to_numpy() if se else None

    def scale_of(self, kind: str | None) -> None:
        return None


def reference_levels(fit: Fit) -> dict[Hashable, Any]:
    """Each factor's first level, where the fit tells. Two fits can share every term's name and still differ in it."""
    if (levels := _find(fit, "predictor.equation.design.levels")) is not None:
        return {name: known[0] for name, known in levels.items()}
    spec = _find(fit, "predictor.result.model.data.design_info", "predictor.result.model.data.model_spec")
    factors = getattr(spec, "factor_infos", {})
    return {factor.name(): info.categories[0] for factor, info in factors.items() if info.categories}
