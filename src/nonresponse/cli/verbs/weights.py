"""The verb that weights for nonresponse."""

from typing import Annotated

from cyclopts import Parameter

import nonresponse as nr
from nonresponse.cli.app import app
from nonresponse.cli.flags import Cap, File, Overwrite, given
from nonresponse.cli.output import Destination
from nonresponse.cli.shared import COMMON, Common
from nonresponse.errors import OptionError, check_unused


@app.command
def weights(
    file: File,
    /,
    *,
    out: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    columns: Annotated[list[str], Parameter(consume_multiple=True)],
    response: str,
    trim: float | None = None,
    weights: str | None = None,
    name: str | None = None,
    max_iterations: Cap = None,
    overwrite: Overwrite = False,
    flags: Common = COMMON,
) -> None:
    """Estimate weights for nonresponse, show their balance, and write the table with them.

    Example: nonresponse weights air.csv --out weighted.csv --columns Ozone --response "~ Wind + Temp + Month"

    Parameters
    ----------
    out
        The file to write, or - for standard output. Without it, only the summary is shown.
    columns
        A row responds if it has all of these.
    response
        The logistic model of responding, such as "~ a + c".
    trim
        The largest response weight to allow.
    weights
        The column of sampling weights, which the new ones include.
    name
        The new column. By default response_weight.
    """
    if out is None:
        check_unused("no file to write", name=name, overwrite=overwrite or None)
    destination = Destination(out, file, overwrite, flags.output)
    frame, name = flags.reading.load(file), name or "response_weight"
    if out is not None and name in frame.columns:
        raise OptionError(f"There is a column `{name}` already. Give the new one another --name.")
    destination.check_columns([*frame.columns, name])
    options = given(trim=trim, weights=weights, max_iterations=max_iterations)
    result = nr.response_weights(frame, columns, response, **options)
    frame[name] = result.weights.to_numpy()
    destination.deliver(frame, result)
