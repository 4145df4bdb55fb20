"""The flags that describe the sample, and choose the standard errors."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import nonresponse as nr
from nonresponse.cli.flags import Names, Seed, Threads, given


@Parameter(name="*", group="Standard errors and sampling")
@dataclass(frozen=True, kw_only=True)
class SurveyFlags:
    weights: str | None = None
    """The column of sampling weights."""
    strata: str | None = None
    """The column of strata."""
    psu: str | None = None
    """The column of primary sampling units."""
    fpc: str | None = None
    """The column of stratum population sizes, or sampling fractions."""
    single_psu: Literal["certainty", "adjust", "average"] | None = None
    """The rule for a stratum with one unit."""
    replicates: Names = None
    """The columns of replicate weights."""
    replicate_method: Literal["jackknife", "brr", "fay", "bootstrap"] | None = None
    """How the replicate weights were made."""
    fay: float | None = None
    """Fay's coefficient."""
    replicate_scale: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None
    """The multiplier of squared deviations: one, or one for each replicate."""
    mse: bool = False
    """Measure replicates from the full-sample estimate."""
    design_df: float | None = None
    """Replaces the design's degrees of freedom."""

    def keywords(self) -> dict[str, Any]:
        parts = given(strata=self.strata, psu=self.psu, fpc=self.fpc, single_psu=self.single_psu)
        parts |= given(replicates=self.replicates, method=self.replicate_method, fay=self.fay)
        parts |= given(scale=self.replicate_scale, mse=self.mse or None, df=self.design_df)
        return {"design": nr.Survey(self.weights, **parts)} if parts else given(weights=self.weights)


@Parameter(name="*", group="Standard errors and sampling")
@dataclass(frozen=True, kw_only=True)
class InferenceFlags(SurveyFlags):
    cov: Literal["oim", "robust", "opg", "bootstrap", "naive"] | None = None
    """The covariance. By default oim; robust with weights, clusters or ipw; bootstrap for filling methods."""
    cluster: str | None = None
    """The column of clusters."""
    replications: int | None = None
    """The number of bootstrap samples."""
    seed: Seed = None
    threads: Threads = None

    def keywords(self) -> dict[str, Any]:
        own = given(cov=self.cov, cluster=self.cluster, replications=self.replications, seed=self.seed)
        return own | given(threads=self.threads) | super().keywords()
