"""One cell of the study: a method, a scenario, and what is declared of them before any sample is drawn."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

import nonresponse as nr
from validation.designs import REPLICATES, Scenario

# Fewer than the default, to save time. The intervals' degrees of freedom allow for it.
REPLICATIONS = 40

_SAMPLING_OPTIONS = {
    "simple": {},
    "weights": {"weights": "weight"},
    "cluster": {"cluster": "psu"},
    "survey": {"design": nr.Survey("weight", "stratum", "psu")},
    "jackknife": {"design": nr.Survey("weight", replicates=REPLICATES, method="jackknife")},
}


@dataclass(frozen=True)
class Cell:
    """`fit(data, **options)` gives a result. `truths` are by term, and `tests` are those whose null is true."""

    method: str
    scenario: Scenario
    fit: Callable
    holds: bool
    truths: Mapping[Hashable, float] = field(default_factory=dict)
    tests: tuple[str, ...] = ()
    cov: str = "default"
    resamples: bool = False
    random: bool = False

    @property
    def name(self):
        return f"{self.method} {self.scenario} cov={self.cov}"

    def result(self, number):
        options = {"threads": 1} | _SAMPLING_OPTIONS[self.scenario.sampling]
        options |= {} if self.cov == "default" else {"cov": self.cov}
        options |= {"replications": REPLICATIONS} if self.resamples else {}
        options |= {"seed": number} if self.resamples or self.random else {}
        return self.fit(self.scenario.sample(number), **options)


def measure(cell, samples):
    """One row for each term and test. An error that is not the library's own is a bug, and stops the study."""
    intervals, pvalues, counts = {term: [] for term in cell.truths}, {test: [] for test in cell.tests}, Counter()
    for number in range(samples):
        try:
            result = cell.result(number)
            found = {term: _interval(result, term) for term in cell.truths}
            tested = {test: getattr(result.tests.get(test), "pvalue", None) for test in cell.tests}
        except (nr.OptionError, nr.FormulaError) as error:
            raise RuntimeError(f"The cell `{cell.name}` is declared wrongly.") from error
        except nr.NonresponseError:
            counts["refused"] += 1
            continue
        counts["boundary"] += getattr(getattr(result, "convergence", None), "status", "") == "boundary"
        for term, interval in found.items():
            intervals[term].append(interval)
        for test, pvalue in tested.items():
            pvalues[test].append(pvalue)
    shared = {"cell": cell.name, "method": cell.method, **vars(cell.scenario), "cov": cell.cov, "holds": cell.holds}
    shared |= {"samples": samples, "refused": counts["refused"], "boundary": counts["boundary"]}
    rows = [{"target": _label(term)} | accuracy(found, cell.truths[term]) for term, found in intervals.items()]
    rows += [{"target": f"{test} test"} | size(found) for test, found in pvalues.items()]
    return [shared | row for row in rows]


def accuracy(intervals, truth):
    """Bias and RMSE over every estimate, and coverage over the `answered` samples, which have an interval."""
    estimate, low, high = np.array(intervals, dtype=float).reshape(-1, 3).T
    error, given = estimate[np.isfinite(estimate)] - truth, ~np.isnan(low + high)
    row = {"kind": "coverage", "answered": int(given.sum())}
    if error.size:
        row |= {"bias": error.mean(), "rmse": np.sqrt(np.mean(error**2))}
    return row | {"percent": _percent(((low <= truth) & (truth <= high))[given])}


def size(pvalues):
    found = np.array(pvalues, dtype=float)
    given = found[~np.isnan(found)]
    return {"kind": "size", "answered": given.size, "percent": _percent(given < 0.05)}


def _percent(events):
    return 100 * events.mean() if events.size else np.nan


def _interval(result, term):
    at = list(result.terms).index(term)
    return result.estimates[at], *result.conf_int().to_numpy()[at]


def _label(term):
    if isinstance(term, tuple):
        return term[1] if term[0] in ("outcome", "error") else ".".join(term)
    return term
