"""The result of a structural model: its estimates, fit and comparisons."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nonresponse.errors import OptionError, listed
from nonresponse.models.sem.indices import Height
from nonresponse.models.sem.solution import Solution
from nonresponse.results.fit import Fit
from nonresponse.results.hypothesis import Test
from nonresponse.results.table import Summary, Table, decimals

_HEADINGS = {"=~": "Loadings", "~": "Regressions", "~~": "Variances and covariances", "~1": "Intercepts"}
_INDICES = {"cfi": "CFI", "tli": "TLI", "rmsea": "RMSEA", "srmr": "SRMR", "aic": "AIC", "bic": "BIC"}


@dataclass(kw_only=True, eq=False, repr=False)
class SemFit(Fit):
    """A Fit whose `params` are the free parameters, keyed "f=~b", "y~f", "a~~a" and "a~1", and the defined ones.

    Attributes
    ----------
    fit_indices : dict
        "chisq", "df" and "pvalue" against the saturated model; "baseline_chisq", "baseline_df", "cfi", "tli";
        "rmsea" with the 90% limits "rmsea_low" and "rmsea_high"; "srmr", "aic", "bic" and "npar". With robust errors
        or a complex sample they use the scaled chi-square, and "scaling" and "chisq_unscaled" are added.
    improper : list of str
        Negative variances, or covariances that imply an impossible correlation.
    implied_mean, implied_cov : Series, DataFrame
        Of the model's columns and factors.
    explained : Series
        The R-squared of each variable that has a cause.
    """

    fit_indices: dict[str, float]
    improper: list[str]
    solution: Solution
    height: Height
    saturated: Height

    def standardized(self) -> Fit:
        """Every parameter, fixed ones too, when all variables have variance 1: lavaan's "std.all".

        A residual covariance becomes the residuals' correlation. Definitions use the standardised labels.
        """
        report = self.solution.report(self.solution.shown(fixed=True), standardized=True)
        blank = [term for term, value in zip(report["terms"], report["estimates"], strict=True) if np.isnan(value)]
        notes = [f"{listed(blank)} cannot be standardised, since a variance is not positive."] if blank else []
        return Fit(title="Standardised estimates", nobs=self.nobs, notes=self.notes + notes, **report)

    @cached_property
    def _implied(self) -> tuple[pd.Series, pd.DataFrame, pd.Series]:
        paths = self.solution.paths
        state, names, auxiliary = paths.state(self.solution.point), paths.model.variables, paths.model.auxiliary
        mean = pd.Series(paths.scale * (paths.centre + state.mean), names, name="mean").drop(auxiliary)
        cov = pd.DataFrame(state.cov * np.outer(paths.scale, paths.scale), names, names).loc[mean.index, mean.index]
        caused = state.paths.any(axis=1)
        left = state.residual.diagonal()[caused] / state.cov.diagonal()[caused]
        return mean, cov, pd.Series(1 - left, pd.Index(names)[caused], name="rsquared")

    @property
    def implied_mean(self) -> pd.Series:
        return self._implied[0]

    @property
    def implied_cov(self) -> pd.DataFrame:
        return self._implied[1]

    @property
    def explained(self) -> pd.Series:
        return self._implied[2]

    def lr_test(self, other: "SemFit") -> Test:
        """The likelihood-ratio test between this model and another, one of which must be a restriction of the other.

        With robust errors or a complex sample it is scaled by the difference of the two models' corrections.
        """
        if not isinstance(other, SemFit):
            raise OptionError("`lr_test` compares two results of nonresponse.sem.")
        same = self.nobs == other.nobs and np.isclose(self.saturated.llf, other.saturated.llf, rtol=1e-9, atol=1e-6)
        if not same or not np.isclose(self.saturated.effective, other.saturated.effective, rtol=1e-4, equal_nan=True):
            raise OptionError("The two models must have the same rows, columns, auxiliaries, weights and `cov`.")
        small, large = sorted([self.height, other.height], key=lambda height: height.size)
        if small.size == large.size or small.llf > large.llf + 1e-6:
            raise OptionError("Neither model is a restriction of the other. Compare their AIC or BIC instead.")
        *_, scaling = small.against(large)
        if np.isnan(scaling):
            raise OptionError("The scaling of this test is not positive in these data. Use `wald_test` instead.")
        name = "Likelihood-ratio test" if scaling == 1 else "Scaled likelihood-ratio test"
        return small.test(large, name, "the smaller model's restrictions hold")

    def wald_test(self, hypothesis: Any) -> Test:
        """As for any Fit. Labels name their parameters too, and equations use them: "a = b"."""
        labelled = {r.label: r.key for r in self.solution.paths.model.relations[::-1] if r.label}
        if isinstance(hypothesis, str) and hypothesis not in self.terms:
            by_key: dict[Any, str] = {key: label for label, key in labelled.items()}
            return Fit.wald_test(replace(self, terms=[by_key.get(term, term) for term in self.terms]), hypothesis)
        if isinstance(hypothesis, list):
            hypothesis = dict.fromkeys(hypothesis, 0.0)
        if isinstance(hypothesis, dict):
            hypothesis = {labelled.get(name, name): value for name, value in hypothesis.items()}
        return super().wald_test(hypothesis)

    def summary(self, alpha: float = 0.05) -> Summary:
        summary, indices = super().summary(alpha), self.fit_indices
        facts = {label: decimals(3)(indices[name]) for name, label in _INDICES.items() if np.isfinite(indices[name])}
        if "RMSEA" in facts:
            facts["RMSEA"] += f" (90% interval {indices['rmsea_low']:.3f} to {indices['rmsea_high']:.3f})"
        return replace(summary, facts=summary.facts | facts)

    def _tables(self, alpha: float) -> list[Table]:
        """The usual table under headings, with labels and standardised estimates."""
        (table,), standardized = super()._tables(alpha), self.standardized().params
        relations = {relation.key: relation for relation in self.solution.paths.model.relations}
        sections: dict[str, list[list[str]]] = {}
        for term, (key, *cells) in zip(self.terms, table.rows, strict=True):
            relation = relations.get(key)
            name = f"{key} ({relation.label})" if relation and relation.label else key
            heading = _HEADINGS[relation.operator] if relation else "Defined"
            sections.setdefault(heading, [[heading]]).append([name, *cells, decimals(3)(standardized[term])])
        return [Table([*table.header, "standardised"], [row for rows in sections.values() for row in rows])]

    def _contents(self) -> dict[str, Any]:
        own = {"fit_indices": self.fit_indices, "improper": self.improper, "explained": self.explained}
        return super()._contents() | own | {"standardized": self.standardized().tidy()}
