"""The verb for partly classified tables."""

import nonresponse as nr
from nonresponse.cli.app import app
from nonresponse.cli.flags import File, Names, by_name
from nonresponse.cli.shared import FITTING, Fitting
from nonresponse.errors import check_unused


@app.command
def loglinear(
    file: File,
    /,
    *,
    columns: Names = None,
    count: str | None = None,
    margins: Names = None,
    latent: Names = None,
    starts: int | None = None,
    logit: str | None = None,
    against: Names = None,
    flags: Fitting = FITTING,
) -> None:
    """Fit a log-linear or latent class model to a table with partly classified cases.

    Example: nonresponse loglinear pbc.csv --columns hepato spiders stage --margins hepato:stage spiders:stage

    Parameters
    ----------
    columns
        The table's variables. By default all.
    count
        The column that says how many cases each row stands for.
    margins
        The model's highest terms, such as a:b b:c. "missing(a)" is the response indicator of a. By default saturated.
    latent
        Latent variables and their numbers of classes, such as class=3.
    starts
        The number of starts, for latent variables and response indicators.
    logit
        Print the logit model of this variable.
    against
        Print the likelihood-ratio test against the model with these margins.
    """
    if against:
        check_unused("--against", logit=logit)
    frame = flags.reading.open(file)
    options = flags.keywords(latent=by_name("latent", latent, int, "class=3"), starts=starts)
    fit = nr.loglinear(frame, columns, count, _margins(margins), **options)
    if against:
        flags.output.show(fit.lr_test(nr.loglinear(frame, columns, count, _margins(against), **options)))
    else:
        flags.output.show(fit if logit is None else fit.logit(logit))


def _margins(terms: list[str] | None) -> list[list[str]] | None:
    return None if terms is None else [[name.strip() for name in term.split(":")] for term in terms]
