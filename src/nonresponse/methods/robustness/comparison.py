"""The result of comparing methods: a row for each, and the conclusion in words."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nonresponse.methods.robustness.coefficient import FIGURES, choose_term, outcome_table, verdict
from nonresponse.results.display import Result
from nonresponse.results.fit import Fit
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
