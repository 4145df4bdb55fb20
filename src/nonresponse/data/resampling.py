"""Standard errors from estimating again: on bootstrap samples, or with a survey's replicate weights."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints
from nonresponse.core.covariance import Variance, from_replicates
from nonresponse.core.parallel import each, threads_for, with_progress
from nonresponse.core.random import stream
from nonresponse.data.rows import Rows, Sample
from nonresponse.data.survey import Survey
from nonresponse.errors import DataError, IdentificationError, NonresponseError

MAX_REPLICATIONS = 100_000

# Estimates on one replicate. Methods that draw at random take their draws from the generator.
Refit = Callable[[Sample, np.random.Generator], Array]


def bootstrap(sample: Sample, refit: Refit, replications: int, seed: int, progress: bool | None) -> Variance:
    """Resample the rows used, or their clusters. Replicates that cannot be fitted are counted and left out."""
    units = [used for used in sample.rows.map(_units_used) if used is not None]
    clusters = np.unique(np.concatenate(units)) if units else None
    if clusters is not None and len(clusters) < 2:
        raise DataError("There is one cluster in the rows used. The cluster bootstrap needs at least two.")
    sizes = np.array(list(sample.rows.map(_count_used)))
    task = partial(_bootstrap_replicate, sample, refit, seed, clusters, sizes)
    with threads_for(sample.nobs * max(len(sample.names), 8)):
        results = list(with_progress(each(task, range(replications)), replications, "Bootstrap", progress))
    estimates = np.array([result for result in results if not isinstance(result, NonresponseError)])
    failures = [result for result in results if isinstance(result, NonresponseError)]
    if len(estimates) < max(2, replications / 2):
        raise IdentificationError(
            f"{len(failures)} of {replications} bootstrap samples failed. The first: {failures[0]}"
        )
    notes = [f"{len(failures)} of {replications} bootstrap samples were left out. The first: {e}" for e in failures[:1]]
    return Variance(
        from_replicates(estimates, estimates.mean(axis=0), 1 / (len(estimates) - 1)),
        f"{'' if clusters is None else 'cluster '}bootstrap, seed {seed}",
        min(len(estimates), np.inf if clusters is None else len(clusters)) - 1,
        counts={"replications": replications, "failed replications": len(failures)}
        | ({} if clusters is None else {"clusters": len(clusters)}),
        notes=tuple(notes),
    )


def _units_used(rows: Rows) -> Ints | None:
    return None if rows.unit is None else np.unique(rows.unit[rows.group >= 0])


def _count_used(rows: Rows) -> tuple[int, int]:
    return rows.offset, int((rows.group >= 0).sum())


def _bootstrap_replicate(
    sample: Sample, refit: Refit, seed: int, clusters: Ints | None, sizes: Ints, number: int
) -> Array | NonresponseError:
    rng = stream(seed, number)
    if clusters is None:
        # Each chunk gets its share of the draws, and then draws within itself: together, one draw from all rows.
        shares = rng.multinomial(sample.nobs, sizes[:, 1] / sample.nobs)
        rows = sample.rows.map(_draw_rows, dict(zip(sizes[:, 0].tolist(), shares, strict=True)), seed, number)
    else:
        copies = np.bincount(rng.choice(clusters, len(clusters)), minlength=clusters[-1] + 1)
        rows = sample.rows.map(_copy_clusters, copies)
    return _attempt(sample, refit, rows.keep(), rng)


def _draw_rows(rows: Rows, shares: dict[int, int], seed: int, number: int) -> Rows:
    used = np.flatnonzero(rows.group >= 0)
    return rows[np.sort(stream(seed, number, rows.offset).choice(used, shares[rows.offset])) if len(used) else used]


def _copy_clusters(rows: Rows, copies: Ints) -> Rows:
    assert rows.unit is not None
    used = np.flatnonzero(rows.group >= 0)
    return rows[np.repeat(used, copies[rows.unit[used]])]


def _attempt(sample: Sample, refit: Refit, rows: Chunks[Rows], rng: np.random.Generator) -> Array | NonresponseError:
    try:
        return refit(sample.again(rows), rng)
    except NonresponseError as error:
        return error


def replicate(sample: Sample, refit: Refit, estimate: Array, survey: Survey, progress: bool | None) -> Variance:
    """Estimate with each of a survey's replicate weights. All must succeed, or the variance would be too small."""
    count = len(survey.replicates)
    results = each(partial(_weighted_replicate, sample, refit), range(count))
    estimates = []
    for name, result in zip(survey.replicates, with_progress(results, count, "Replicates", progress), strict=True):
        if isinstance(result, NonresponseError):
            raise IdentificationError(f"The model cannot be fitted with the replicate weight `{name}`. {result}")
        estimates.append(result)
    centre = estimate if survey.mse else np.mean(estimates, axis=0)
    matrix = from_replicates(np.array(estimates), centre, survey.multiplier)
    return Variance(
        matrix, f"{survey.method} replicate weights", survey.df or count - 1, counts={"replications": count}
    )


def _weighted_replicate(sample: Sample, refit: Refit, number: int) -> Array | NonresponseError:
    return _attempt(sample, refit, sample.rows.map(_reweight, number), stream(0, number))


def _reweight(rows: Rows, number: int) -> Rows:
    return rows.weighted(rows.replicates[number])
