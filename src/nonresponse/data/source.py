"""Whatever was passed as `data`, behind one way to ask for its columns."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nonresponse.core.chunks import Chunks
from nonresponse.data.dataset import Dataset, check_names
from nonresponse.data.foreign import to_pandas, wrap
from nonresponse.errors import DataError


class Source:
    """Where rows come from. This one is a frame in memory: pandas, polars, or an Arrow table."""

    def __init__(self, data: Any) -> None:
        # Under copy-on-write a shallow copy costs nothing, and later edits to the user's frame do not reach it.
        self.native = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
        self.extra: dict[Hashable, pd.Series] = {}
        self.kept: list[Hashable] | None = None
        self.names = list(data.columns if isinstance(data, pd.DataFrame) else wrap(data).columns)

    def frame(self, names: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """A pandas frame with at least the named columns, by default all. It must not be changed."""
        own = self.names if names is None else [name for name in dict.fromkeys(names) if name not in self.extra]
        check_names(own, dict.fromkeys(self.names))
        if isinstance(self.native, pd.DataFrame):
            frame = self.native.copy(deep=False) if self.extra else self.native
        else:
            frame = to_pandas(wrap(self.native).select(own))
        for name, values in self.extra.items():
            frame[name] = values.array
        return frame

    def datasets(self, names: Sequence[Hashable]) -> Chunks[Dataset]:
        """The rows, in as few parts as memory allows, with at least the named columns."""
        return Chunks([Dataset(self.frame(names))])

    def narrowed(self, names: Sequence[Hashable]) -> "Source":
        """The source for a result to keep. Pickled, it holds these columns and no others."""
        narrow = object.__new__(type(self))
        vars(narrow).update(vars(self), kept=list(dict.fromkeys(names)))
        return narrow

    def __getstate__(self) -> dict[str, Any]:
        if self.kept is None:
            return self.__dict__
        frame = self.frame(self.kept)[self.kept]
        frame.attrs = {}
        return {"native": frame, "extra": {}, "names": self.kept, "kept": None}

    def name_of(self, option: str, column: Any) -> Hashable:
        """The name of a column that an option gives by name, or as one value for each row."""
        if isinstance(column, str | int | tuple):
            check_names([column], [*self.names, *self.extra])
            return column
        is_pandas = isinstance(self.native, pd.DataFrame)
        if isinstance(column, pd.Series) and is_pandas and not column.index.equals(self.native.index):
            raise DataError(f"The index of `{option}` differs from the data's. Align them, or name a column.")
        if np.ndim(column) != 1 or len(column) != len(self.native):
            raise DataError(f"`{option}` must name a column, or give one value for each of {len(self.native):,} rows.")
        self.extra[f"({option})"] = column if isinstance(column, pd.Series) else pd.Series(np.asarray(column))
        return f"({option})"


def open_source(data: Any) -> Source:
    """The source for whatever was passed as `data`."""
    if isinstance(data, Source):
        return data
    return Source(data)
