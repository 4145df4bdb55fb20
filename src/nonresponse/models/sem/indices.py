"""How well a model fits: its likelihood beside those of the saturated and the baseline model."""

from dataclasses import dataclass, replace
from math import isfinite, log, nan, sqrt

import numpy as np
from scipy import special

from nonresponse.core.compiled import Array
from nonresponse.core.covariance import Variance
from nonresponse.data.sampling import Sampling
from nonresponse.models.normal.conditional import Normal
from nonresponse.models.normal.direct import Saturated
from nonresponse.models.normal.em import NormalFit
from nonresponse.models.normal.structured import Structure, approach, climb, derivatives, variance
from nonresponse.models.sem.estimate import count_moments
from nonresponse.models.sem.model import Model
from nonresponse.models.sem.start import begin
from nonresponse.results.hypothesis import Test

_AGAINST_SATURATED = [
    "chisq",
    "df",
    "pvalue",
    "baseline_chisq",
    "baseline_df",
    "cfi",
    "tli",
    "rmsea",
    "rmsea_low",
    "rmsea_high",
    "srmr",
]


@dataclass(frozen=True)
class Height:
    """A maximised log-likelihood and its number of parameters.

    `effective` is trace(information x covariance), which is that number if the likelihood is taken at its word.
    `design_df` is the degrees of freedom of a survey design, if there is one.
    """

    llf: float
    size: int
    effective: float
    design_df: float | None = None

    def against(self, larger: "Height") -> tuple[float, int, float]:
        """The likelihood-ratio statistic over its scaling, its degrees of freedom, and the scaling.

        The scaling gives the statistic the mean of its chi-square. It is NaN if its estimate is not positive.
        """
        statistic = 2 * max(larger.llf - self.llf, 0.0)
        if not (df := larger.size - self.size):
            return statistic * (statistic > 1e-5), 0, 1.0  # Less is what the two iterations left.
        scaling = (larger.effective - self.effective) / df
        scaling = scaling if scaling > 0 else nan
        return statistic / scaling, df, scaling

    def test(self, larger: "Height", name: str, null: str) -> Test:
        """A design estimates the scaling from few units, and Rao and Scott's F allows for that."""
        statistic, df, _ = self.against(larger)
        if self.design_df is None or not df:
            return Test(name, null, statistic, df)
        return Test(name, null, statistic / df, df, self.design_df)


class Yardstick:
    """Measures models of one sample, under its sampling."""

    def __init__(self, saturated: NormalFit, sampling: Sampling) -> None:
        self.saturated, self.data = saturated, saturated.data
        self.scaled = is_scaled(sampling)
        self.sampling = replace(sampling, kind="robust") if sampling.kind == "bootstrap" else sampling
        # Frequencies count as rows. Sampling weights average 1, so that their unit changes no test.
        self.frequency = 1.0 if self.scaled else self.data.sample.weight_unit

    def height(
        self, structure: Structure, point: Array, value: float, information: Array, known: Variance | None = None
    ) -> Height:
        """`known` spares computing again a variance of the kind that is needed."""
        llf = self.data.restore_llf(value) * self.frequency / self.data.sample.weight_unit
        if not self.scaled:
            return Height(llf, len(point), len(point))
        known = known or variance(structure, self.data, point, information, self.sampling)
        design_df = known.residual_df if self.sampling.survey else None
        return Height(llf, len(point), float(np.vdot(information, known.matrix)), design_df)

    def top(self) -> Height:
        """Under a ridge there is no saturated maximum, and the height only tells the data and their sampling."""
        size = count_moments(self.data)
        if self.saturated.ridge:
            return Height(self.saturated.llf, size, nan if self.scaled else size)
        if not self.scaled:
            return Height(self.saturated.llf, size, size)
        structure, point = Saturated.around(self.saturated.law, self.data), np.zeros(size)
        at = derivatives(structure, self.data, point)
        assert at is not None
        return self.height(structure, point, at.value, at.information)

    def bottom(self, model: Model) -> Height:
        baseline = model.baseline({frozenset(map(str, pair)) for pair in self.data.never_together()})
        near, width = self.saturated.law, len(model.observed)
        if len(baseline.relations) == 2 * width:  # Each column's own moments, which scaled it, are then the answer.
            near = Normal.of(np.zeros(width), np.eye(width)) or near
        paths, start = begin(baseline, self.data.sample.scaling, near)
        found = climb(paths, self.data, approach(paths, near, self.data.weight, start))
        return self.height(paths, found.point, found.value, found.at.information)

    def indices(self, model: Model, law: Normal, own: Height, top: Height) -> dict[str, float]:
        n = self.data.weight * self.frequency
        criteria = {"aic": 2 * (own.size - own.llf), "bic": own.size * log(n) - 2 * own.llf, "npar": own.size}
        chisq, df, scaling = own.against(top)
        if self.saturated.ridge:
            return dict.fromkeys(_AGAINST_SATURATED, nan) | {"df": df} | criteria
        null, null_df, _ = self.bottom(model).against(top)
        excess = float(np.maximum(chisq - df, 0))
        worst = float(np.maximum(null - null_df, excess))
        low, high = (_noncentrality(chisq, df, share) for share in (0.95, 0.05))
        pvalue = own.test(top, "", "").pvalue
        indices = {"chisq": chisq, "df": df, "pvalue": nan if pvalue is None else pvalue}
        indices |= {"scaling": scaling, "chisq_unscaled": 2 * max(top.llf - own.llf, 0.0)} if self.scaled else {}
        indices |= {"baseline_chisq": null, "baseline_df": null_df, "cfi": 1 - excess / worst if worst else 1.0}
        indices["tli"] = 1 - (chisq / df - 1) / (null / null_df - 1) if df and null_df and null != null_df else 1.0
        for name, noncentrality in (("rmsea", excess), ("rmsea_low", low), ("rmsea_high", high)):
            indices[name] = sqrt(noncentrality / (df * n)) if df else 0.0
        indices["srmr"] = self._srmr(law, len(model.observed) - len(model.auxiliary))
        return indices | criteria

    def _srmr(self, law: Normal, width: int) -> float:
        """Over the means and the observed covariances of the model's own columns, in saturated standard deviations."""
        free, (i, j) = self.saturated.law, self.data.together()
        sd = np.sqrt(free.cov.diagonal())
        covariances = ((free.cov - law.cov) / np.outer(sd, sd))[i, j][j < width]
        return float(np.sqrt(np.mean(np.append(((free.mean - law.mean) / sd)[:width], covariances) ** 2)))


def is_scaled(sampling: Sampling) -> bool:
    """Whether likelihood ratios need scaling: with robust errors, and whenever rows are not a simple sample."""
    return sampling.kind in ("robust", "replicates") or (sampling.kind == "bootstrap" and bool(sampling.columns))


def _noncentrality(chisq: float, df: int, share: float) -> float:
    """That of the chi-square with this share below `chisq`, or zero if even the central one has less."""
    if not isfinite(chisq):
        return nan
    if not df or special.chdtr(df, chisq) <= share:
        return 0.0
    if chisq < 1e6:
        return float(special.chndtrinc(chisq, df, share))
    return max(chisq - df - float(special.ndtri(share)) * sqrt(4 * chisq - 2 * df), 0.0)  # It is normal by then.
