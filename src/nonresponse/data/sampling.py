"""The options that every estimator shares: weights, clusters and design, and the covariance that they call for."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.core.covariance import Spread, Strata, Variance, inverse, meat, sandwich, satterthwaite
from nonresponse.core.random import choose_seed
from nonresponse.data.dataset import Dataset
from nonresponse.data.design import Column, learn_levels
from nonresponse.data.resampling import MAX_REPLICATIONS, Refit, bootstrap, replicate
from nonresponse.data.rows import Rows, Sample
from nonresponse.data.source import Source
from nonresponse.data.survey import Survey, Units
from nonresponse.errors import DataError, OptionError, check_choice, check_count, check_unused, counted

_FEW_DF = 5


class Inference(TypedDict, total=False):
    """Keywords that mean the same for every estimator.

    Attributes
    ----------
    cov : {"oim", "robust", "opg", "bootstrap"}
        Observed information, the sandwich, the outer product of scores, or the bootstrap. The default is "oim", or
        "robust" if there are weights, clusters or a design. With "oim", weights count as frequencies.
    cluster, weights : column name, or one value for each row
        Clusters of dependent rows, and sampling weights.
    design : Survey
        A complex sample, in place of `cluster` and `weights`.
    replications, seed : int
        For the bootstrap. There are 200 replications by default.
    progress : bool
        Whether resampling shows a bar. By default it does on a terminal.
    threads : int
        By default, one for each core. The result does not depend on it.
    """

    cov: str | None
    cluster: Any
    weights: Any
    design: Survey | None
    replications: int | None
    seed: int | None
    progress: bool | None
    threads: int | None


@dataclass(frozen=True)
class Sampling:
    """`Inference` options, checked against each other and the data."""

    kind: str
    weights: Hashable | None = None
    cluster: Hashable | None = None
    clusters: pd.Index | None = None
    survey: Survey | None = None
    units: Units | None = None
    replications: int = 200
    seed: int = 0
    progress: bool | None = None

    @classmethod
    def resolve(
        cls,
        source: Source,
        options: Inference,
        *,
        choices: Collection[str] = ("oim", "robust", "opg", "bootstrap"),
        default: str = "oim",
        random: bool = False,
    ) -> "Sampling":
        """`choices` are the covariances that the estimator has; `random` says that it draws even with no bootstrap."""
        kind, survey = options.get("cov"), options.get("design")
        weights, cluster = options.get("weights"), options.get("cluster")
        if survey is not None:
            if not isinstance(survey, Survey):
                raise OptionError("`design` must be a nonresponse.Survey.")
            check_unused("`design`, which has its own", weights=weights, cluster=cluster)
            weights, choices = survey.weights, [choice for choice in choices if choice == "robust"]
        if kind == "cluster" and cluster is not None:
            kind = "robust"
        if kind is None:
            complex_sample = survey is not None or weights is not None or cluster is not None
            kind = "robust" if complex_sample and default == "oim" else default
        if not choices:
            raise OptionError("`design` cannot be used with this method.")
        check_choice("cov", kind, choices)
        if kind not in ("robust", "bootstrap"):
            check_unused(f'cov="{kind}"', cluster=cluster, weights=weights if kind == "opg" else None)
        replications, seed, progress = options.get("replications"), options.get("seed"), options.get("progress")
        if survey and survey.replicates:
            kind = "replicates"
        if kind != "bootstrap":
            check_unused(f'cov="{kind}"', replications=replications, seed=None if random else seed)
        if kind not in ("bootstrap", "replicates") and not random:
            check_unused(f'cov="{kind}"', progress=progress or None)
        if replications is not None:
            check_count("replications", replications, 2, MAX_REPLICATIONS)
        weights = None if weights is None else source.name_of("weights", weights)
        cluster = None if cluster is None else source.name_of("cluster", cluster)
        return cls(
            kind,
            weights,
            cluster,
            None if cluster is None else learn_levels(source.datasets([cluster]), cluster),
            survey,
            Units.learn(survey, source.datasets(survey.columns)) if survey and not survey.replicates else None,
            replications or cls.replications,
            choose_seed(seed) if random or kind == "bootstrap" else 0,
            progress,
        )

    @property
    def columns(self) -> list[Hashable]:
        """The columns that `rows` reads."""
        own = [name for name in (self.weights, self.cluster) if name is not None]
        return self.survey.columns if self.survey else own

    @property
    def resamples(self) -> bool:
        return self.kind in ("bootstrap", "replicates")

    def has_weight(self, dataset: Dataset) -> Mask:
        """The rows whose weight is not zero: only they give a model its levels. Bad weights are refused by `rows`."""
        return np.ones(len(dataset), bool) if self.weights is None else dataset.numbers(self.weights) != 0

    def weight_of(self, dataset: Dataset) -> Array | None:
        """Each row's weight, for a method that uses every row; None if there are no weights."""
        weight = self.rows(dataset, [], np.zeros(len(dataset), np.int8)).weight
        if weight is not None and not weight.any():
            raise DataError(f"The weight `{self.weights}` is zero in every row. Give some rows a positive one.")
        return weight

    def rows(self, dataset: Dataset, columns: Sequence[Column], group: Ints, response: Array | None = None) -> Rows:
        """A model's columns and groups, joined by each row's weight and unit."""
        group = group.astype(np.int8, copy=False)
        weight = None if self.weights is None else _weights(dataset, self.weights, group)
        unit = self.units.of(dataset) if self.units else None
        if self.units and unit is not None and weight is None and self.units.survey.fpc is not None:
            weight = self.units.implied_weights(unit)
        if self.clusters is not None:
            unit = dataset.categories(self.cluster).coded_by(self.clusters)
            _refuse_rows(dataset, (unit < 0) & (group >= 0), f"The cluster `{self.cluster}` is missing")
        replicates = [_weights(dataset, name, group) for name in self.survey.replicates] if self.survey else []
        rows = Rows(columns, group, dataset.frame.index, dataset.offset, response, None, unit, replicates)
        return rows.weighted(weight)

    def variance(
        self,
        sample: Sample,
        estimate: Array,
        *,
        model: Callable[[], Array],
        scores: Callable[[], Spread],
        refit: Refit,
        bread: Callable[[], Array] | None = None,
    ) -> Variance:
        """The variance of `estimate`. Only what the chosen kind needs is called.

        `model` gives the model-based covariance, and `scores` the rows' scores. These become influences through
        `bread`, by default the model-based covariance. `refit` estimates again on a replicate of the sample.
        """
        if self.kind == "bootstrap":
            return bootstrap(sample, refit, self.replications, self.seed, self.progress)
        if self.survey and self.kind == "replicates":
            return replicate(sample, refit, estimate, self.survey.checked_on(sample.rows), self.progress)
        if self.kind == "oim":
            counted_as = "" if self.weights is None else ", weights as frequencies"
            return Variance(model() / sample.weight_unit, "observed information" + counted_as, model_based=True)
        filling = self.meat(scores())
        if self.kind == "opg":
            return Variance(inverse(filling.matrix), "outer product of scores", model_based=True)
        return replace(filling, matrix=sandwich((bread or model)(), filling.matrix))

    def meat(self, scores: Spread) -> Variance:
        """The variance of the sum of scores, under this sampling."""
        if self.units:
            return self.units.variance(scores)
        if self.cluster is None:
            return Variance(meat(scores, None), "robust")
        scores, count = scores.renumbered()
        if count < 2:
            raise DataError(f"`{self.cluster}` has one cluster in the rows used. Clustered errors need at least two.")
        matrix = meat(scores, _one_stratum(count))
        notes = (f"With only {count} clusters, the standard errors may be too small.",) if count < 30 else ()
        return Variance(matrix, f"clustered by {self.cluster}", count - 1, counts={"clusters": count}, notes=notes)

    def influence_df(self, influences: Spread) -> Array:
        """Satterthwaite's degrees of freedom of each parameter's sandwich.

        `influences` are the `powers` of each row's influence on the parameters as they are reported, on any scale.
        """
        if self.cluster is None:
            return satterthwaite(influences, self.units.strata if self.units else None)
        influences, count = influences.renumbered()
        return satterthwaite(influences, _one_stratum(count))

    def with_own_df(self, variance: Variance, influences: Spread, most: float = np.inf) -> Variance:
        """A sandwich with its degrees of freedom lowered to `influence_df` and to `most`. A user's own stand."""
        if self.survey and self.survey.df:
            return variance
        own, ceiling = self.influence_df(influences), np.minimum(variance.df, most)
        notes = variance.notes
        if few := int((own < np.minimum(ceiling, _FEW_DF)).sum()):
            notes += (
                f"A few {'units' if self.units or self.cluster is not None else 'rows'} carry most of the variance of "
                f"{counted(few, 'estimate')}. That leaves under {_FEW_DF} degrees of freedom, and widens the interval.",
            )
        return replace(variance, df=np.maximum(np.minimum(own, ceiling), 1), notes=notes)


def _one_stratum(units: int) -> Strata:
    return Strata(np.zeros(units, dtype=np.int64), np.ones(1))


def model_rows(
    datasets: Chunks[Dataset], sampling: Sampling, evaluate: Callable[..., tuple[Any, ...]], *args: Any
) -> Chunks[Rows]:
    """Chunks of rows, where `evaluate(dataset, *args)` gives the columns, the groups and perhaps a response."""
    return datasets.map(_rows, sampling, evaluate, args).split()


def _rows(
    dataset: Dataset, sampling: Sampling, evaluate: Callable[..., tuple[Any, ...]], args: tuple[Any, ...]
) -> Rows:
    return sampling.rows(dataset, *evaluate(dataset, *args))


def _weights(dataset: Dataset, name: Hashable, group: Ints) -> Array:
    weight = dataset.numbers(name)
    unusable = ~((weight >= 0) & (weight < np.inf)) & (group >= 0)
    _refuse_rows(dataset, unusable, f"The weight `{name}` is missing, negative or infinite")
    return weight


def _refuse_rows(dataset: Dataset, bad: Any, problem: str) -> None:
    if bad.any():
        first = dataset.row_name(int(bad.argmax()))
        raise DataError(f"{problem} in {counted(bad.sum())}, first in {first}. Correct or drop those rows.")
