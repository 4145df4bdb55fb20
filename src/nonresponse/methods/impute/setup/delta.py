"""A column's `delta`, as the amount that its draws are shifted by."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from nonresponse.core.compiled import Array
from nonresponse.errors import OptionError, listed
from nonresponse.methods.impute.setup.variables import Variable


def value_shift(variable: Variable, delta: Any) -> float:
    """What is added to each drawn number."""
    if isinstance(delta, Mapping) or (delta and variable.levels is not None):
        raise OptionError(f"`delta` for `{variable.name}` needs a number for a numeric column, or a model of its odds.")
    return float(delta or 0)


def odds_shift(variable: Variable, delta: Any, classes: Array) -> Array:
    """What is added to the log odds of each class."""
    name = variable.name
    if not isinstance(delta, Mapping):
        if delta and variable.levels is not None and len(classes) > 2 and not variable.ordered:
            example = {str(variable.levels[-1]): 1}
            raise OptionError(f"`{name}` has unordered levels, so `delta` must say which, as {example}.")
        return float(delta or 0) * np.arange(len(classes), dtype=float)
    labels = [_as_text(value) for value in classes] if variable.levels is None else list(map(str, variable.levels))
    by_label = {_label(level, labels): float(amount) for level, amount in delta.items()}
    if unknown := [label for label in by_label if label not in labels]:
        raise OptionError(f"`{name}` has no level {listed(unknown)}. It has {listed(labels)}.")
    return np.array([by_label.get(label, 0.0) for label in labels])


def _label(level: Any, labels: list[str]) -> str:
    """A level as text, so that 1, 1.0, True and the command line's "1" all name the same one."""
    return _as_text(level) if str(level) not in labels and isinstance(level, Real) else str(level)


def _as_text(number: Any) -> str:
    return f"{float(number):.15g}"
