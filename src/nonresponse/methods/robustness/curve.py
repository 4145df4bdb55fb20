"""The result of a sensitivity analysis, and its conclusion in words."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nonresponse.methods.pooling.imputations import Imputations
from nonresponse.methods.robustness.coefficient import verdict
from nonresponse.methods.robustness.departures import Departure
from nonresponse.results.display import Result
from nonresponse.results.table import Summary, Table, interval_names, number, p_value


@dataclass(eq=False, repr=False)
class Sensitivity(Result):
    """A coefficient along a grid of departures from missing at random.

    Attributes
    ----------
    table : DataFrame
        The estimate, standard error, interval and p-value (against zero) at each delta or rho.
    tipping : dict
        The smallest departure that changes the "significance", and the "sign"; None if none on the grid does.
    bounds : dict or None
        The worst-case `low` and `high` of a bounded mean, and the outer confidence limits `conf_low` and `conf_high`.
    conclusion : str
    imputations : Imputations or None
        Those at delta = 0.
    """

    subject: str
    term: Hashable
    departure: Departure
    null: float
    alpha: float
    seed: int | None
    notes: list[str]
    table: pd.DataFrame
    tipping: dict[str, float | None]
    bounds: dict[str, float] | None
    imputations: Imputations | None

    def tidy(self) -> pd.DataFrame:
        return self.table.copy()

    @property
    def conclusion(self) -> str:
        row, (significance, sign) = self.table.loc[0.0], self.tipping.values()
        view = verdict(row.conf_low, row.conf_high, self.null)
        start = f"If values are missing at random{self.departure.given}, {self.subject} is {view}"
        start += f" ({number(row.estimate, 3)})"
        if significance is None:
            return f"{start}, and it stays so {self.departure.range_words(*self.table.index[[0, -1]])}."
        if row.conf_low <= self.null <= row.conf_high:
            return f"{start}; it becomes significant if {self.departure.words(significance)}."
        crosses = "changes sign" if self.null == 0 else f"crosses {self.null:g}"
        further = "" if sign is None else f", and {crosses} at {self.departure.name} = {number(sign, 3)}"
        return f"{start}; it loses significance if {self.departure.words(significance)}{further}."

    @property
    def findings(self) -> list[str]:
        if self.bounds is None:
            return [self.conclusion]
        low, high, outer_low, outer_high = (number(value, 3) for value in self.bounds.values())
        worst = f"Whatever the holes hide, the sample's mean is between {low} and {high}"
        return [f"{worst} ({outer_low} to {outer_high} with sampling error).", self.conclusion]

    def summary(self) -> Summary:
        facts = {self.departure.name: f"the {self.departure.meaning}"}
        if self.seed is not None:
            facts["Seed"] = str(self.seed)
        names = ["estimate", "std. error", *interval_names(self.alpha), "p"]
        shown = self.table.set_axis(names, axis=1).rename(index="{:g}".format)
        return Summary(
            f"Sensitivity of {self.subject}",
            facts,
            [Table.of(shown, formats={"p": p_value})],
            self.findings,
            self.notes,
        )

    def _contents(self) -> dict[str, Any]:
        names = ("term", "conclusion", "tipping", "bounds", "seed", "table", "notes")
        return {name: getattr(self, name) for name in names}
