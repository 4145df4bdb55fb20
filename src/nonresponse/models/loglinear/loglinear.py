"""Log-linear and latent class models for tables in which some cases are only partly classified."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from nonresponse.core.entry import public
from nonresponse.data.dataset import name_list
from nonresponse.data.sampling import Inference, Sampling
from nonresponse.data.source import Source, open_source
from nonresponse.errors import DataError, OptionError, check_cap, check_count, check_unused, listed
from nonresponse.models.loglinear.coding import Coding
from nonresponse.models.loglinear.fitted import FittedTable
from nonresponse.models.loglinear.identify import check_identified
from nonresponse.models.loglinear.likelihood import Likelihood
from nonresponse.models.loglinear.model import Model, indicated_axes
from nonresponse.models.loglinear.result import SMALL, LoglinearFit
from nonresponse.models.loglinear.solve import search, solve
from nonresponse.models.loglinear.wording import search_note, table_notes
from nonresponse.results.display import dropped_notes

STARTS = 10
MAX_STARTS = 10_000


@public
def loglinear(
    data: Any,
    columns: Sequence[Hashable] | None = None,
    count: Any = None,
    margins: Sequence[Sequence[Hashable]] | None = None,
    *,
    latent: Mapping[Hashable, int] | None = None,
    starts: int | None = None,
    max_iterations: int | None = None,
    **options: Unpack[Inference],
) -> LoglinearFit:
    """Fit a hierarchical log-linear model to a partly classified table, by maximum likelihood.

    The log-likelihood is the sum over cases of the logarithm of the probability of the cells that the case could
    belong to. It has no multinomial constant.

    Parameters
    ----------
    data : frame
    columns : list of names, optional
        The table's variables, whose values are only labels. By default all that no other option names.
    count : column name, optional
        The number of cases that each row stands for.
    margins : list of lists of names, optional
        The highest terms of the model: [["a", "b"], ["c"]] makes c independent of a and b. By default the model is
        saturated. Every variable has its main effect. "missing(a)" is the response indicator of `a`, so the margin
        ["a", "missing(a)"] makes its holes nonignorable.
    latent : dict, optional
        Latent variables and their numbers of classes, such as {"class": 3}. By default the columns are then
        independent within a class. Classes are numbered from the largest.
    starts : int, optional
        For latent variables and response indicators, whose likelihoods can have several peaks. By default 10.
    max_iterations : int, optional
    **options
        See `Inference`. `seed` also fixes the random starts.

    Returns
    -------
    LoglinearFit
    """
    source = open_source(data)
    count = None if count is None else source.name_of("count", count)
    margins, latent = _check_margins(margins), _check_latent(latent)
    searches = bool(latent or indicated_axes(source.names if columns is None else name_list(columns), margins))
    _check_options(count, searches, starts, max_iterations, options)
    sampling = Sampling.resolve(source, options, random=searches)
    others = sampling.columns if count is None else [*sampling.columns, count]
    names = _table_columns(source, columns, others, latent)
    if count is not None and count in names:
        raise OptionError(f"`{count}` is the `count`, so it cannot also be a variable of the table.")
    datasets = source.datasets([*names, *others])
    coding = Coding.learn(datasets, names, count, sampling, keeps_unclassified=bool(indicated_axes(names, margins)))
    model = Model.of(names, coding.levels, margins, latent)
    sample, counts, dropped = coding.tabulate(datasets)
    check_identified(model, counts)

    likelihood, starts, unit = Likelihood(model, counts), starts or STARTS, sample.weight_unit
    notes = dropped_notes(dropped, "row" if count is None else "case")
    if searches:
        solution, heights = search(likelihood, starts, sampling.seed, max_iterations, sampling.progress)
        peaks = sorted((unit * height for height in heights), reverse=True)
        notes.append(search_note(peaks, starts, sampling.seed, unit))
    else:
        solution = solve(likelihood, likelihood.start(), max_iterations)
        peaks = [unit * solution.llf]
    fitted = FittedTable(likelihood, solution, sample, sampling, count is not None, max_iterations)
    notes += table_notes(fitted)
    if model.parameters > SMALL:
        notes.append("In a model this large, the full check of identification waits for the standard errors.")
    elif fitted.has_errors:
        fitted.check_information()
    return _result(fitted, coding, source, peaks=peaks, dropped=dropped, notes=notes)


def _result(fitted: FittedTable, coding: Coding, source: Source, **fields: Any) -> LoglinearFit:
    model, counts, unit = fitted.model, fitted.likelihood.counts, fitted.sample.weight_unit
    record = fitted.solution.convergence
    status = "boundary" if fitted.boundary.any() else record.status
    kind = "Latent class" if model.latent else "Saturated" if len(model.margins) == 1 else "Log-linear"
    assumption = "values are missing at random, given the observed values of the table's variables"
    if model.indicated:
        assumption = (
            f"the holes in {listed(model.names[axis] for axis in model.indicated)} arise as the margins say, which "
            "the data cannot confirm, and that any others are missing at random"
        )
    return LoglinearFit(
        fitted,
        coding,
        source,
        title=f"{kind} model of {listed(coding.names).replace('`', '')}, by maximum likelihood",
        nobs=round(counts.total),
        llf=unit * fitted.solution.llf,
        counts={},
        assumption=assumption,
        convergence=replace(record, status=status, path=tuple(unit * value for value in record.path)),
        **fields,
    )


def _check_margins(margins: Any) -> list[list[Hashable]] | None:
    if margins is None:
        return None
    if not isinstance(margins, list | tuple) or not all(isinstance(each, list | tuple) and each for each in margins):
        raise OptionError(f'`margins` is a list of lists of names, such as [["a", "b"], ["c"]], not {margins!r:.60}.')
    return [list(margin) for margin in margins]


def _check_latent(latent: Any) -> dict[Hashable, int]:
    if latent is not None and not isinstance(latent, Mapping):
        raise OptionError(f'`latent` gives names and numbers of classes, such as {{"class": 3}}, not {latent!r:.60}.')
    for name, classes in (latent or {}).items():
        check_count(f"latent[{name!r}]", classes, 2)
    return {name: int(classes) for name, classes in (latent or {}).items()}


def _check_options(
    count: Hashable, searches: bool, starts: int | None, max_iterations: int | None, options: Inference
) -> None:
    if count is not None:
        reason = "`count`, whose cases are unweighted. Give one row a case"
        check_unused(reason, weights=options.get("weights"), design=options.get("design"))
    if not searches:
        check_unused("a model that has no latent variable or response indicator", starts=starts)
    if starts is not None:
        check_count("starts", starts, 1, MAX_STARTS)
    check_cap(max_iterations)


def _table_columns(
    source: Source, columns: Any, others: list[Hashable], latent: Mapping[Hashable, int]
) -> list[Hashable]:
    names = [name for name in source.names if name not in others] if columns is None else name_list(columns)
    if not names:
        raise DataError("There are no columns to make a table of.")
    if taken := [name for name in latent if name in names]:
        raise OptionError(f"{listed(taken)} is a column of the table, so it cannot be latent. Choose another name.")
    return names
