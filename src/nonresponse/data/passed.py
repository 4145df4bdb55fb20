"""Columns that filling and imputation pass over: dates, identifiers and free text."""

from collections.abc import Hashable

import numpy as np

from nonresponse.data.dataset import Categories, Dataset

MOST_LEVELS = 500


def reason_to_pass(dataset: Dataset, name: Hashable) -> str | None:
    """Why a column can neither be filled nor predict, if so."""
    column = dataset.column(name)
    if not isinstance(column, Categories):
        return "an identifier: integers above 2^53" if dataset.is_long_integer(name) else None
    if column.kind == "date":
        return "dates"
    counts = np.bincount(column.codes[column.codes >= 0])
    if (counts == 1).sum() > max(counts.sum() / 2, 4):
        return "an identifier or free text: most values are unique"
    return f"more than {MOST_LEVELS} levels" if np.count_nonzero(counts) > MOST_LEVELS else None
