"""The verb that imputes a file."""

from typing import Annotated, Literal

from cyclopts import Parameter

import nonresponse as nr
from nonresponse.cli.app import app
from nonresponse.cli.flags import File, Names, Out, Overwrite, Seed, Threads, by_name, given
from nonresponse.cli.output import Destination
from nonresponse.cli.sampling import SurveyFlags
from nonresponse.cli.shared import COMMON, Common
from nonresponse.errors import OptionError

Pairs = Names  # Each is NAME=VALUE.
_NO_SURVEY = SurveyFlags()


@app.command
def impute(
    file: File,
    /,
    *,
    out: Out,
    m: Annotated[int, Parameter(name=["--m", "-m"])] = 20,
    method: Literal["chained", "normal"] = "chained",
    iterations: int | None = None,
    formula: str | None = None,
    family: str | None = None,
    columns: Names = None,
    methods: Pairs = None,
    predictors: Pairs = None,
    max_predictors: int | None = None,
    bounds: Pairs = None,
    where: Pairs = None,
    delta: Pairs = None,
    instruments: Pairs = None,
    ridge: float | None = None,
    seed: Seed = None,
    threads: Threads = None,
    progress: Annotated[bool | None, Parameter(negative="--no-progress")] = None,
    imputation: str = "imputation",
    row: str = "row",
    overwrite: Overwrite = False,
    survey: SurveyFlags = _NO_SURVEY,
    flags: Common = COMMON,
) -> None:
    """Impute a file m times, and write one long table for `nonresponse pool`, R's mice or Stata's mi.

    Imputation 0 is the data with their holes.

    Example: nonresponse impute air.csv --out imputed.csv --m 20 --bounds Ozone=0, --seed 1

    Parameters
    ----------
    m
        The number of imputations.
    method
        Chained equations, or the joint normal model.
    iterations
        Cycles of each chain.
    formula
        The analysis, so that its interactions and powers are preserved.
    family
        The formula's family: gaussian, binomial, probit or poisson.
    columns
        The columns that are imputed and that predict; by default all.
    methods
        Such as income=normal. The methods are pmm-adaptive, pmm, normal, residual, logistic, multinomial,
        discriminant, ordinal, hotdeck and heckman.
    predictors
        Such as income=age,educ.
    max_predictors
        Keep this many for each column, chosen by correlation.
    bounds
        Such as age=18,99 or income=0, or, with two columns, income=low,high.
    where
        Such as wage=employed: fill wage only where the 0/1 column employed is 1.
    delta
        Shifts for data missing not at random, such as income=-500, or vote=other:1.5 for one level's log odds.
    instruments
        For a heckman column, what predicts only its response, such as wage=kids5,age.
    ridge
        For the joint normal model, a prior worth this many rows.
    progress
        Show a bar. By default on a terminal, for large data.
    imputation
        The name of the new column that numbers the imputations.
    row
        The name of the new column that numbers the rows.
    """
    destination = Destination(out, file, overwrite, flags.output)
    frame = flags.reading.load(file)
    if taken := [name for name in (imputation, row) if name in frame.columns]:
        raise OptionError(f"The data already have a column `{taken[0]}`. Name another with --imputation or --row.")
    destination.check_columns([imputation, row, *frame.columns])
    options = given(
        methods=by_name("methods", methods, str, "income=normal"),
        predictors=by_name("predictors", predictors, _names, "income=age,educ"),
        instruments=by_name("instruments", instruments, _names, "wage=kids5,age"),
        bounds=by_name("bounds", bounds, _ends, "age=18,99"),
        where=by_name("where", where, str, "wage=employed"),
        delta=by_name("delta", delta, _shift, "income=-500"),
    )
    options |= given(iterations=iterations, formula=formula, family=family, columns=columns, ridge=ridge, seed=seed)
    options |= given(max_predictors=max_predictors, threads=threads, progress=progress) | survey.keywords()
    imputations = nr.impute(frame, m, method, **options)
    destination.deliver(imputations.to_long(imputation, row), imputations)


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def _ends(text: str) -> tuple[float | str | None, ...]:
    low, high = text.split(",")
    return _end(low), _end(high)


def _end(text: str) -> float | str | None:
    try:
        return float(text) if text else None
    except ValueError:
        return text


def _shift(text: str) -> float | dict[str, float]:
    if ":" not in text:
        return float(text)
    return {level: float(amount) for level, amount in (part.rsplit(":", 1) for part in text.split(","))}
