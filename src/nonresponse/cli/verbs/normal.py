"""Verbs for normal models: means and covariances, and structural equations."""

from pathlib import Path

import nonresponse as nr
from nonresponse.cli.app import app
from nonresponse.cli.flags import Auxiliary, File, Names
from nonresponse.cli.shared import FITTING, Fitting
from nonresponse.errors import FileError, check_unused


@app.command
def moments(
    file: File,
    /,
    *,
    columns: Names = None,
    method: str = "em",
    ridge: float | None = None,
    regress: str | None = None,
    flags: Fitting = FITTING,
) -> None:
    """Estimate means and covariances.

    Example: nonresponse moments air.csv --columns Ozone Wind Temp

    Parameters
    ----------
    columns
        By default all.
    method
        em, direct, factored, pairwise or listwise.
    ridge
        For EM on nearly singular data: a prior worth this many uncorrelated rows.
    regress
        Print instead the regression that the moments imply, such as "y ~ a + b".
    """
    options = flags.keywords(ridge=ridge)
    found = nr.moments(flags.reading.open(file), columns, method, **options)
    flags.output.show(found if regress is None else found.regress(regress))


@app.command
def sem(
    file: File,
    model: str,
    /,
    *,
    auxiliary: Auxiliary = None,
    growth: bool = False,
    std_lv: bool = False,
    standardized: bool = False,
    against: str | None = None,
    flags: Fitting = FITTING,
) -> None:
    """Fit a path, factor or growth model to data with holes.

    Example: nonresponse sem air.csv "Temp ~ a*Wind; Ozone ~ b*Temp + Wind; indirect := a*b"

    Parameters
    ----------
    model
        Statements in lavaan's syntax, separated by semicolons or lines; or the path of a file of them.
    growth
        Fix the outcomes' intercepts at 0 and free the factors'.
    std_lv
        Scale each factor by a variance of 1, and not by its first loading.
    standardized
        Print instead the standardised estimates, with their errors.
    against
        Print instead the likelihood-ratio test against this nested model, or file.
    """
    if standardized:
        check_unused("--standardized", against=against)
    texts = [_model_text(text) for text in (model, against) if text is not None]
    data, options = flags.reading.open(file), flags.keywords(auxiliary=auxiliary, growth=growth, std_lv=std_lv)
    fit, *other = (nr.sem(text, data, **options) for text in texts)
    if other:
        flags.output.show(fit.lr_test(other[0]))
    else:
        flags.output.show(fit.standardized() if standardized else fit)


def _model_text(model: str) -> str:
    """Every model has a ~, so text without one is a path. So is text with one, if such a file exists."""
    try:
        return Path(model).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        if "~" in model:
            return model
        raise FileError(f"`{model}` is neither a model, which has a ~, nor a text file that can be read.") from error
