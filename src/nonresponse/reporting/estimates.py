"""Plots of an estimate across methods, and across departures from missing at random."""

from collections.abc import Hashable

from matplotlib.figure import Figure

from nonresponse.errors import OptionError
from nonresponse.methods.robustness.comparison import DEFENSIBLE, ROWS, Comparison
from nonresponse.methods.robustness.curve import Sensitivity
from nonresponse.reporting.canvas import BLUE, GREY, INK, PALE, canvas, legend, text
from nonresponse.results.table import number


def forest(comparison: Comparison, term: Hashable | None = None) -> Figure:
    """One coefficient and its interval by each method. Open markers are methods that are shown only for reference."""
    if not isinstance(comparison, Comparison):
        raise OptionError("The forest plot needs the result of `compare`.")
    table = comparison.table(term).dropna(subset="estimate")
    figure, (axes,) = canvas(1.1 + 0.28 * len(table))
    table = table.assign(place=range(len(table)))
    for defensible, rows in table.groupby(table.index.isin(DEFENSIBLE)):
        colour, label = (BLUE, "valid if its assumption holds") if defensible else (GREY, "for reference")
        axes.hlines(rows.place, rows.conf_low, rows.conf_high, color=colour, linewidth=2 if defensible else 1.2)
        axes.plot(
            rows.estimate, rows.place, "o", color=colour, markerfacecolor=colour if defensible else "white", label=label
        )
    low, high = axes.get_xlim()
    if low - (high - low) < 0 < high + (high - low):  # Further off, zero would squeeze the intervals together.
        axes.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    axes.set_yticks(table.place, [ROWS[method][0] for method in table.index])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    what = text(comparison.subject if term is None else term, 60)
    axes.set(ylim=(len(table) - 0.4, -0.6), xlabel=f"{what}, with its {100 - 100 * comparison.alpha:g}% interval")
    legend(figure, axes)
    return figure


def sensitivity(found: Sensitivity) -> Figure:
    """The estimate and its interval along delta or rho, with the tipping point."""
    if not isinstance(found, Sensitivity):
        raise OptionError("The sensitivity curve needs the result of `sensitivity`.")
    table = found.table
    figure, (axes,) = canvas(3.2)
    axes.fill_between(
        table.index, table.conf_low, table.conf_high, color=PALE, label=f"{100 - 100 * found.alpha:g}% interval"
    )
    axes.plot(table.index, table.estimate, color=BLUE, marker=".", label="estimate")
    axes.plot(0, table.estimate[0.0], "o", color=INK, label="missing at random")
    low, high = axes.get_ylim()
    if low - (high - low) < found.null < high + (high - low):
        axes.axhline(found.null, color=INK, linewidth=0.8, linestyle=":")
    if (tipping := found.tipping["significance"]) is not None:
        axes.axvline(tipping, color=INK, linewidth=1, linestyle="--", label=f"tipping point, {number(tipping, 3)}")
    if found.bounds and found.departure.study.family == "gaussian":  # In any other, the axis is not the mean.
        ends = [found.bounds["low"], found.bounds["high"]]
        axes.hlines(ends, table.index[0], table.index[-1], color=GREY, linestyle="-.", label="worst case")
    axes.set(xlabel=text(f"{found.departure.name}: {found.departure.meaning}", 85), ylabel=text(found.subject, 38))
    legend(figure, axes)
    return figure
