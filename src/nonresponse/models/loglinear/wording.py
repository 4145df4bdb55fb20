"""What a fitted table prints beyond its parameters: tables of probabilities, and notes."""

import numpy as np

from nonresponse.errors import counted, listed
from nonresponse.models.loglinear.fitted import FittedTable
from nonresponse.models.loglinear.model import Axes
from nonresponse.models.loglinear.probabilities import has_errors, probabilities
from nonresponse.results.table import Table, decimals, interval_names


def cell_table(fitted: FittedTable, alpha: float) -> Table:
    width = fitted.model.observed
    cells = probabilities(fitted, tuple(range(width)), (), alpha)
    header = [*map(str, fitted.model.names[:width]), "p", "std. error", *interval_names(alpha), ""]
    rows = [
        [*map(str, row[:width]), *map(decimals(4), row[width:-1]), "boundary" if row[-1] else ""]
        for row in cells.itertuples(index=False, name=None)
    ]
    return Table(header, rows, "Cell probabilities", range(width))


def class_table(fitted: FittedTable, latent: int) -> Table:
    """A column for each class of one latent variable: its share, and each level's probability within it."""
    model = fitted.model

    def shown(own: Axes, given: Axes) -> list[list[str]]:
        table = probabilities(fitted, own, given, 0.05)
        pairs = zip(table["p"], table["se"], strict=True)
        texts = [decimals(3)(p) if np.isnan(se) else f"{p:.3f} ({se:.3f})" for p, se in pairs]
        return np.reshape(texts, (model.shape[latent], -1)).T.tolist()

    rows = [["share", *shown((latent,), ())[0]]]
    for axis in range(model.latent_axes.start):
        labels = [model.label([axis], [code], "") for code in range(model.shape[axis])]
        rows += [[label, *texts] for label, texts in zip(labels, shown((axis,), (latent,)), strict=True)]
    header = [str(model.names[latent]), *map(str, model.levels[latent])]
    return Table(header, rows, "Probabilities within each class (standard errors)")


def search_note(peaks: list[float], starts: int, seed: int, weight_unit: float) -> str:
    """`peaks` are the log-likelihoods of the starts that converged, best first."""
    lower = [peak for peak in peaks if peak < peaks[0] - 1e-4 * weight_unit]
    reached = len(peaks) - len(lower)
    note = f"{reached} of {counted(starts, 'start')} reached this maximum (seed {seed})."
    if lower:
        note += f" The next peak has log-likelihood {lower[0]:.3f}."
    if len(peaks) < starts:
        note += f" {starts - len(peaks)} did not converge, and stayed below it."
    if reached == 1:
        note += " Raise `starts`: there may be a higher one."
    return note


def table_notes(fitted: FittedTable) -> list[str]:
    notes, empty = [], np.flatnonzero(fitted.boundary)
    if len(empty):
        names = [fitted.model.entry_label(int(entry)) for entry in empty[:2]]
        notes.append(
            f"The maximum is on the boundary, with {counted(len(empty), 'zero')} among the probabilities "
            f"({'such as ' if len(empty) > 2 else ''}{listed(names)}). They have no standard errors or intervals, the "
            "parameters that involve them are infinite or undefined, and the other errors hold them at zero."
        )
    if not has_errors(fitted, tuple(range(fitted.model.observed))):
        notes.append("The table is too large for `cells` to have standard errors.")
    return notes
