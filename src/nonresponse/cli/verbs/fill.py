"""The verb that puts one value in each hole."""

from typing import Literal

import nonresponse as nr
from nonresponse.cli.app import app
from nonresponse.cli.flags import Cap, File, Names, Out, Overwrite, Seed, given
from nonresponse.cli.output import Destination
from nonresponse.cli.shared import COMMON, Common


@app.command
def fill(
    file: File,
    /,
    *,
    out: Out,
    method: Literal["hotdeck", "nearest", "mean", "regression", "stochastic", "forward"] = "hotdeck",
    columns: Names = None,
    predictors: Names = None,
    by: Names = None,
    order: str | None = None,
    weights: str | None = None,
    ridge: float | None = None,
    max_iterations: Cap = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    flags: Common = COMMON,
) -> None:
    """Put one value in each hole, and write the completed table.

    Example: nonresponse fill air.csv --out filled.csv --method hotdeck --by Month --seed 1

    Parameters
    ----------
    method
        A random or the nearest donor, the mean or mode, a prediction without or with noise, or the last value.
    columns
        Those to fill. By default all but dates and identifiers.
    predictors
        For regression, stochastic and nearest, the columns that inform the holes.
    by
        The columns that define classes. No value crosses from one to another.
    order
        For forward, the column that orders the rows.
    weights
        The column of sampling weights.
    ridge
        For the regressions, a prior of this many uncorrelated rows.
    """
    destination = Destination(out, file, overwrite, flags.output)
    frame = flags.reading.load(file)
    destination.check_columns(frame.columns)
    options = given(columns=columns, predictors=predictors, by=by, order=order, weights=weights, ridge=ridge)
    result = nr.fill(frame, method, report=True, **options, **given(max_iterations=max_iterations, seed=seed))
    destination.deliver(result.data, result)
