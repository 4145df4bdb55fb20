"""The verb that makes holes."""

from json import dumps
from typing import Literal

import nonresponse as nr
from nonresponse.cli.app import app
from nonresponse.cli.flags import File, Names, Out, Overwrite, Seed, given
from nonresponse.cli.output import Destination, Output, say
from nonresponse.cli.reading import Reading
from nonresponse.cli.shared import COMMON
from nonresponse.errors import listed


@app.command
def ampute(
    file: File,
    /,
    *,
    out: Out,
    mechanism: Literal["mar", "mcar", "nmar", "mnar"] = "mar",
    rate: float = 0.3,
    columns: Names = None,
    by: Names = None,
    strength: float | None = None,
    tail: Literal["right", "left", "both", "middle"] | None = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    json: bool = False,
    reading: Reading = COMMON.reading,
) -> None:
    """Make holes in a file by a known mechanism, for a simulation or a class.

    Example: nonresponse ampute mroz.csv --out holes.csv --columns educ exper --by age --rate 0.2 --seed 1

    Parameters
    ----------
    mechanism
        Holes depend on other columns (mar), on nothing (mcar), or on the value itself (nmar).
    rate
        The share of each column's observed cells to blank.
    columns
        The columns to make holes in; by default all that can have them.
    by
        The complete columns that holes at random depend on.
    strength
        The change in the log odds of a hole for one standard deviation; 1 by default.
    tail
        Which values lose most; right by default.
    json
        Print the record of what was blanked as JSON, for programs.
    """
    destination = Destination(out, file, overwrite, Output(json=json))
    shape = given(columns=columns, by=by, strength=strength, tail=tail, seed=seed)
    frame = nr.ampute(reading.load(file), mechanism, rate, **shape)
    destination.write(frame)
    record = frame.attrs["ampute"]
    if json:
        print(dumps(record, indent=2, default=str))
    drivers = f", depending on {listed(record['by'])}" if record["by"] else ""
    say(f"Blanked {100 * rate:g}% of {listed(record['rates'])}{drivers}, with seed {record['seed']}.")
