"""One model under every method that applies."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from nonresponse.core.chunks import Chunks
from nonresponse.core.entry import public
from nonresponse.core.parallel import with_progress
from nonresponse.data.dataset import Categories, name_list, open_source
from nonresponse.data.design import Design
from nonresponse.data.formula import FormulaLike, right_side
from nonresponse.data.resampling import MAX_REPLICATIONS
from nonresponse.data.sampling import Inference
from nonresponse.errors import (
    IdentificationError,
    NonresponseError,
    OptionError,
    check_choice,
    check_count,
    check_unused,
    counted,
    listed,
)
from nonresponse.methods.impute.impute import MAX_IMPUTATIONS
from nonresponse.methods.regress import METHODS, regress
from nonresponse.methods.robustness.coefficient import FIGURES, choose_term, outcome_table, verdict
from nonresponse.methods.robustness.study import Study
from nonresponse.results.display import Result
from nonresponse.results.fit import Fit
from nonresponse.results.hypothesis import critical
from nonresponse.results.table import Summary, Table, interval_names, number

# Each method's name in a table, and what it needs in a few words. A Fit's `assumption` has the whole sentence.
ROWS = {
    "listwise": ("Listwise deletion", "holes unrelated to the outcome"),
    "pairwise": ("Pairwise deletion", "MCAR"),
    "dummy": ("Dummy adjustment", 'holes that mean "does not apply"'),
    "mean": ("Mean filling", "MCAR, and usually biased even then"),
    "regression": ("Regression filling", "holes explained by observed predictors"),
    "hotdeck": ("Hot deck", "MCAR, and usually biased even then"),
    "fiml": ("FIML", "MAR, linear relations"),
    "mi": ("Multiple imputation", "MAR, right imputation models"),
    "ipw": ("IPW", "MAR on complete columns, right response model"),
    "aipw": ("AIPW", "MAR on complete columns, one of two models right"),
    "heckman": ("Heckman", "jointly normal errors; allows NMAR"),
}
# The methods that are valid under some plausible account of the holes. The others are shown for reference.
DEFENSIBLE = ("listwise", "fiml", "mi", "ipw", "aipw", "heckman")


@dataclass(eq=False, repr=False)
class Comparison(Result):
    """`fits` has each method's Fit, and `refused` the reason for each that cannot apply. `term` leads the summary."""

    title: str
    subject: str
    term: Hashable
    fits: dict[str, Fit]
    refused: dict[str, str]
    alpha: float
    seed: int
    notes: list[str]

    def tidy(self) -> pd.DataFrame:
        """Every method's coefficients, indexed by (method, term)."""
        tables = {method: outcome_table(fit, self.alpha) for method, fit in self.fits.items()}
        return pd.concat(tables, names=["method", "term"])

    def table(self, term: Hashable | None = None) -> pd.DataFrame:
        """One coefficient, with a row for each method: the `rows` used, the `assumption`, or why it was `refused`."""
        tidy = self.tidy()
        term = self.term if term is None else choose_term(term, list(tidy.index.unique("term")))
        methods = pd.Index([method for method in ROWS if method in self.fits or method in self.refused], name="method")
        table = tidy.xs(term, level="term")[FIGURES].reindex(methods)
        table.insert(0, "rows", pd.Series({method: fit.nobs for method, fit in self.fits.items()}, dtype="Int64"))
        assumptions = [self.fits[method].assumption if method in self.fits else "" for method in methods]
        return table.assign(assumption=assumptions, refused=[self.refused.get(method, "") for method in methods])

    @property
    def verdicts(self) -> dict[str, list[str]]:
        """What the defensible methods conclude about `term`, and which of them conclude it."""
        table, found = self.table().dropna(subset="conf_low"), dict[str, list[str]]()
        for method in [method for method in table.index if method in DEFENSIBLE] or table.index:
            found.setdefault(verdict(*table.loc[method, ["conf_low", "conf_high"]]), []).append(method)
        return found

    @property
    def conclusion(self) -> str:
        verdicts = self.verdicts
        methods = [method for group in verdicts.values() for method in group]
        if not methods:
            return "No method gives an interval, so there is no conclusion to compare."
        estimates = self.table().loc[methods, "estimate"]
        span = " to ".join(dict.fromkeys([number(estimates.min(), 3), number(estimates.max(), 3)]))
        views = "; ".join(f"{view} by {method_names(group)}" for view, group in verdicts.items())
        if len(methods) == 1:
            return f"There is only one method to go by: {self.subject} is {views} ({span})."
        depends = "depends" if len(verdicts) > 1 else "does not depend"
        return f"The conclusion {depends} on the method: {self.subject} is {views} (estimates {span})."

    def summary(self) -> Summary:
        facts = {"Seed": str(self.seed)}
        return Summary(self.title, facts, [self.as_table()], [self.conclusion], self.notes)

    def as_table(self, width: int | None = 60) -> Table:
        """For printing. A reason is cut to `width` in its row, and then stands whole in the notes."""
        rows = []
        for method, row in self.table().iterrows():
            name, needs = ROWS[str(method)]
            figures = [number(value) for value in row[["rows", "estimate", "std_error", "conf_low", "conf_high"]]]
            reason = row.refused if width is None or len(row.refused) <= width else row.refused[: width - 3] + "..."
            rows.append([name, *figures, f"Not run: {reason}" if reason else needs])
        header = ["", "rows", "estimate", "std. error", *interval_names(self.alpha), "needs"]
        return Table(header, rows, _sentence_case(self.subject), (0, 6))

    def _contents(self) -> dict[str, Any]:
        names = ("title", "term", "conclusion", "seed", "refused", "notes")
        return {name: getattr(self, name) for name in names} | {"table": self.table(), "coefficients": self.tidy()}


def method_names(methods: Sequence[str]) -> str:
    names = [name if name.isupper() or name == "Heckman" else name.lower() for name in (ROWS[m][0] for m in methods)]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


@public
def compare(
    formula: FormulaLike,
    data: Any,
    *,
    auxiliary: Sequence[Hashable] | None = None,
    selection: FormulaLike | None = None,
    selected: Any = None,
    response: FormulaLike | Sequence[Hashable] | None = None,
    family: str = "gaussian",
    term: Hashable | None = None,
    methods: Sequence[str] | None = None,
    m: int = 20,
    alpha: float = 0.05,
    **options: Unpack[Inference],
) -> Comparison:
    """Fit one regression by every method that applies, to see whether the conclusion depends on the method.

    Parameters
    ----------
    formula : str or (name, names)
    data : frame
    auxiliary : list of names, optional
        Columns outside the model, for the methods that can use them.
    selection : str or (name, names), optional
        The selection formula, without which there is no Heckman row. If it names an indicator, the outcome counts as
        missing in unselected rows for every method. `selected` is as in `heckman`.
    response : str or list of names, optional
        The response model of IPW and AIPW.
    family : {"gaussian", "binomial", "probit", "poisson"}
    term : str, optional
        The coefficient that the summary is about. By default the first after the intercept.
    methods : list of str, optional
        Some of `regress`'s methods and "heckman". By default all.
    m : int
        The number of imputations.
    alpha : float
        Intervals have level 1 - alpha.
    **options
        See `Inference`. Each method keeps its own default covariance.
    """
    chosen = list(ROWS) if methods is None else [str(method) for method in name_list(methods)]
    _check_methods(chosen, response)
    source = open_source(data)
    more = [] if response is None else right_side("response", response, source.names).variables
    study = Study.of(formula, source, family, auxiliary, selection, selected, options, more)
    return compare_methods(study, chosen, term, response, m, alpha, options)


def _check_methods(methods: Sequence[str], response: object) -> None:
    if not methods:
        raise OptionError(f"`methods` is empty. Choose from {listed(ROWS)}.")
    for method in methods:
        check_choice("methods", method, ROWS)
    if not {"ipw", "aipw"} & set(methods):
        check_unused("these `methods`, none of which has a response model", response=response)


def compare_methods(
    study: Study,
    methods: Sequence[str],
    term: Hashable | None,
    response: FormulaLike | Sequence[Hashable] | None,
    m: int,
    alpha: float,
    options: Inference,
) -> Comparison:
    # Checked here, or each method would report a bad option as its own reason not to run.
    critical(alpha, np.inf)
    check_count("m", m, 2, MAX_IMPUTATIONS)
    if (replications := options.get("replications")) is not None:
        check_count("replications", replications, 2, MAX_REPLICATIONS)
    fits, errors = {}, dict[str, NonresponseError]()
    for method in with_progress(methods, len(methods), "Comparing", options.get("progress")):
        try:
            fit = study.heckman() if method == "heckman" else _regress(study, method, response, m, replications)
            _check_same_bases(study, fit)
            fits[method] = fit
        except NonresponseError as error:
            errors[method] = error
    refused = {method: str(error) for method, error in errors.items()}
    if not fits:
        repeats = Counter(refused.values())
        raise max(errors.values(), key=lambda error: repeats[str(error)])
    term = choose_term(term, min((list(outcome_table(fit, alpha).index) for fit in fits.values()), key=len))
    notes = list(study.notes)
    if {"ipw", "aipw"} & set(fits) and (holed := [name for name in study.auxiliary if not study.is_complete(name)]):
        notes.append(f"The weighting methods leave out the auxiliary {listed(holed)}, since they allow it no holes.")
    notes += [f"{ROWS[method][0]} was not run. {reason}" for method, reason in refused.items()]
    title = f"{study.equation}, by {counted(len(fits), 'method')}"
    return Comparison(title, study.subject(term), term, fits, refused, alpha, study.seed, notes)


def _regress(
    study: Study, method: str, response: FormulaLike | Sequence[Hashable] | None, m: int, replications: int | None
) -> Fit:
    known = METHODS[method]
    if method == "mi":
        fit = study.pooled(study.baseline(m))
        fit.assumption = known.assumption
        return fit
    own: dict[str, Any] = {}
    if "response" in known.options:
        # IPW has no use for auxiliaries beside a response model that names all its terms.
        usable = method == "aipw" or response is None
        own = {"response": response, "auxiliary": list(filter(study.is_complete, study.auxiliary)) if usable else None}
    elif "auxiliary" in known.options:
        own = {"auxiliary": study.auxiliary}
    if known.seeded:
        own |= {"seed": study.seed, "progress": False, "replications": replications}
    return regress(study.formula, study.data.frame, method, family=study.family, **own, **study.sampling)


def _check_same_bases(study: Study, fit: Fit) -> None:
    """Refuse a fit whose rows lack a factor's first level: its coefficients keep their names, and change meaning."""
    data, population = study.data, study.applies & study.has_weight
    as_labels = frozenset(name for term in study.equation.terms for name in term.as_labels)
    factors = [n for n in study.equation.predictors if n in as_labels or isinstance(data.column(n), Categories)]
    complete = population & data.complete(study.equation.variables)
    for name in factors:
        levels = data.categories(name).present(population)
        if levels[0] not in data.categories(name).present(complete) and _lacks_a_term(study, fit):
            raise IdentificationError(
                f"No complete row has `{levels[0]}`, the base level of `{name}`, so this method would measure the "
                "other levels from a different one. Make a commoner level the first, or merge that one with another."
            )


def _lacks_a_term(study: Study, fit: Fit) -> bool:
    whole = Design.learn(study.equation, Chunks([study.data]), lambda _: study.applies & study.has_weight)
    return not set(whole.names) <= set(outcome_table(fit, 0.05).index)
