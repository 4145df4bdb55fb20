"""A user's frame seen as named columns by position, with the one definition of "missing"."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from nonresponse.core.chunks import Chunks
from nonresponse.core.compiled import Array, Ints, Mask
from nonresponse.errors import DataError, OptionError, listed, nearest

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


@dataclass(frozen=True)
class Categories:
    """A column of labels: `codes` index `levels`, and are -1 where it is missing.

    `kind` is "category" (levels in their declared order, some perhaps unused), "text" or "date" (both sorted).
    """

    codes: Ints
    levels: pd.Index
    kind: str
    ordered: bool = False

    def present(self, where: Mask | None = None) -> pd.Index:
        """The levels that occur."""
        codes = self.codes if where is None else self.codes[where]
        return self.levels[np.bincount(codes.astype(np.intp) + 1, minlength=len(self.levels) + 1)[1:] > 0]

    def coded_by(self, levels: pd.Index) -> Ints:
        """Codes into other levels: -1 where missing, and -2 for a level that is not among them."""
        position = levels.get_indexer(self.levels)
        return np.append(np.where(position < 0, -2, position), -1).astype(np.int32)[self.codes]

    def compact(self) -> tuple[Array, pd.Index]:
        """Codes into the levels that occur, as floats with NaN holes; and those levels."""
        levels = self.present()
        codes = self.coded_by(levels)
        return np.where(codes < 0, np.nan, codes), levels


def decode(series: pd.Series) -> Array | Categories:
    """Numbers and booleans as floats with NaN holes; anything else as categories. None, NaN, NA and NaT are holes."""
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.name.startswith("dictionary"):
        import pyarrow as pa

        series = _to_pandas(pa.table({"values": series}))["values"]
    dtype = series.dtype
    if dtype.kind == "c":
        raise DataError(f"`{series.name}` holds complex numbers. Take their real part or their modulus.")
    if isinstance(dtype, pd.CategoricalDtype):
        return Categories(series.array.codes, dtype.categories, "category", bool(dtype.ordered))
    if dtype.kind in "fiub":
        return (
            np.asarray(series.array, float) if isinstance(dtype, np.dtype) else series.to_numpy(float, na_value=np.nan)
        )
    try:
        codes, levels = pd.factorize(series)
    except TypeError:
        raise DataError(f"`{series.name}` holds lists or other containers. Give one value a cell.") from None
    kind = infer_dtype(levels.to_numpy(object))
    if kind in _NUMBERS or all(isinstance(level, int | float | np.number | np.bool_) for level in levels):
        return np.append(levels.to_numpy(object).astype(float), np.nan)[codes]
    order = levels.argsort() if kind == "string" or kind in _DATES else levels.map(str).argsort()
    return Categories(np.append(np.argsort(order), -1)[codes], levels[order], "date" if kind in _DATES else "text")


def _as_labels(numbers: Any) -> Categories:
    codes, levels = pd.factorize(numbers, sort=True)
    levels = np.asarray(levels.tolist())
    whole = levels.dtype.kind == "f" and (np.abs(levels) < 2**53).all() and (levels == levels.round()).all()
    return Categories(codes, pd.Index(levels.astype(np.int64) if whole else levels), "text")


class Dataset:
    """Read-only columns of a pandas frame. Each is decoded when first asked for, so the others never matter.

    `offset` is the position of its first row, when it is one part of a larger whole.
    """

    def __init__(self, frame: pd.DataFrame, offset: int = 0) -> None:
        self.frame = frame
        self.offset = offset
        self._decoded: dict[Hashable, Array | Categories] = {}
        self._labelled: dict[Hashable, Categories] = {}
        self._has_holes: dict[Hashable, bool] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def series(self, name: Hashable) -> pd.Series:
        check_names([name], self.frame.columns)
        series = self.frame[name]
        if not isinstance(series, pd.Series):
            raise DataError(f"Several columns are named `{name}`. Rename all but one.")
        return series

    def column(self, name: Hashable) -> Array | Categories:
        if name not in self._decoded:
            self._decoded[name] = decode(self.series(name))
        return self._decoded[name]

    def numbers(self, name: Hashable) -> Array:
        """The column as floats. Level codes are never used as numbers."""
        column = self.column(name)
        if not isinstance(column, Categories):
            return column
        if (column.codes < 0).all():
            return np.full(len(self), np.nan)
        holds = {"category": "categories", "text": "text", "date": "dates"}[column.kind]
        examples = stray_text(column.present()) or list(column.present()[:3])
        raise DataError(f"`{name}` holds {holds} (such as {listed(examples, 3)}) where numbers are needed. Recode it.")

    def categories(self, name: Hashable) -> Categories:
        """The column as labels, whatever it holds. Whole numbers are labelled without a decimal point."""
        if name not in self._labelled:
            series = self.series(name)
            # Integers are taken as they are: as floats, identifiers above 2^53 would merge.
            column = series if series.dtype.kind in "iu" else self.column(name)
            self._labelled[name] = column if isinstance(column, Categories) else _as_labels(column)
        return self._labelled[name]

    def is_long_integer(self, name: Hashable) -> bool:
        """Whether the column holds integers that floats cannot tell apart."""
        return self.series(name).dtype.kind in "iu" and bool((np.abs(self.numbers(name)) >= 2**53).any())

    def observed(self, name: Hashable) -> Mask:
        column = self.column(name)
        return column.codes >= 0 if isinstance(column, Categories) else column == column

    def complete(self, names: Iterable[Hashable]) -> Mask:
        """The rows in which all of these columns are observed."""
        rows = np.ones(len(self), dtype=bool)
        for name in filter(self.has_holes, names):
            rows &= self.observed(name)
        return rows

    def has_holes(self, name: Hashable) -> bool:
        if name not in self._has_holes:
            self._has_holes[name] = not self.observed(name).all()
        return self._has_holes[name]

    def check_finite(self, name: Hashable, values: Array) -> None:
        """Refuse an infinity among `values`, which are the column's or made from it row by row."""
        if (infinite := np.isinf(values)).any():
            raise infinite_error(name, self.row_name(int(infinite.argmax())))

    def row_name(self, position: int) -> str:
        return row_name(self.frame.index, self.offset, position)


def row_name(index: pd.Index, offset: int, position: int) -> str:
    """A row as a message shows it: counted from 1 for a file's reader, and by label for a frame's."""
    return f"row {offset + position + 1} (index {index[position]})"


def infinite_error(name: Hashable, where: str) -> DataError:
    return DataError(f"`{name}` is infinite in {where}. Infinity is not a missing value: correct or blank it.")


class Source:
    """Where rows come from. This one is a frame in memory: pandas, polars, or an Arrow table."""

    def __init__(self, data: Any) -> None:
        # Under copy-on-write a shallow copy costs nothing, and later edits to the user's frame do not reach it.
        self.native = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
        self.extra: dict[Hashable, pd.Series] = {}
        self.kept: list[Hashable] | None = None
        self.names = list(data.columns if isinstance(data, pd.DataFrame) else _wrap(data).columns)

    def frame(self, names: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """A pandas frame with at least the named columns, by default all. It must not be changed."""
        own = self.names if names is None else [name for name in dict.fromkeys(names) if name not in self.extra]
        check_names(own, dict.fromkeys(self.names))
        if isinstance(self.native, pd.DataFrame):
            frame = self.native.copy(deep=False) if self.extra else self.native
        else:
            frame = _converted(_wrap(self.native).select(own))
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

    def like_input(self, frame: pd.DataFrame) -> Any:
        """A pandas frame as the kind of frame that the user gave."""
        if isinstance(self.native, pd.DataFrame):
            return frame
        import narwhals.stable.v2 as nw
        import pyarrow as pa

        table = pa.Table.from_pandas(frame, preserve_index=False)
        return nw.from_arrow(table, backend=nw.get_native_namespace(self.native)).to_native()


def open_source(data: Any) -> Source:
    """The source for whatever was passed as `data`."""
    if isinstance(data, Source):
        return data
    return Source(data)


def _wrap(data: Any) -> Any:
    import narwhals.stable.v2 as nw
    from narwhals.exceptions import DuplicateError

    try:
        return nw.from_native(data, eager_only=True)
    except DuplicateError as error:
        raise DataError(f"Column names are repeated. Rename all but one. {error}") from None
    except TypeError:
        raise DataError(
            f"`data` must be a pandas or polars frame or an Arrow table, not {type(data).__name__}. "
            "For a file, use nonresponse.read(path); for a lazy frame, collect it first."
        ) from None


def _converted(wrapped: Any) -> pd.DataFrame:
    import narwhals.stable.v2 as nw

    frame = _to_pandas(wrapped.to_arrow())
    if wrapped.implementation.is_polars():
        # Polars sorts a Categorical by its text, but exports the levels in the order that it met them.
        for name in (name for name, kind in wrapped.schema.items() if kind == nw.Categorical):
            frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    return frame


def _to_pandas(table: Any) -> pd.DataFrame:
    """Integers with nulls stay integers: as floats, identifiers above 2^53 would merge."""
    import pyarrow as pa

    for place, column in enumerate(table.columns):
        if pa.types.is_dictionary(column.type):
            table = table.set_column(place, table.column_names[place], plain_dictionary(column))
    frame = table.to_pandas(split_blocks=True, ignore_metadata=True, date_as_object=False)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and str(column.type) in ("int64", "uint64"):
            frame[name] = column.to_pandas(
                types_mapper=lambda kind: pd.UInt64Dtype() if str(kind)[0] == "u" else pd.Int64Dtype()
            )
    return frame


def plain_dictionary(column: Any) -> Any:
    """Pandas takes no null among the levels, and older Arrow will not hand it the unsigned codes of polars."""
    import pyarrow as pa

    kind = column.type
    if any(chunk.dictionary.null_count for chunk in column.chunks):
        return column.cast(kind.value_type).dictionary_encode()
    return column.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))


def check_names(wanted: Iterable[Hashable], known: Any) -> None:
    for name in wanted:
        if not isinstance(name, Hashable) or name not in known:
            raise DataError(f"There is no column `{name}`. {nearest(name, known)}")


def name_list(names: Any) -> list[Hashable]:
    """One name or several, as a list without repeats."""
    if names is None:
        return []
    try:
        return [names] if isinstance(names, str | int) else list(dict.fromkeys(names))
    except TypeError:
        raise OptionError(f"Give a column's name or a list of names, not {names!r:.60}.") from None


def stray_text(levels: pd.Index) -> list[object]:
    """Among labels that are mostly numbers, those that are not."""
    is_number = pd.notna(pd.to_numeric(levels.map(str), errors="coerce"))
    return list(levels[~is_number]) if is_number.mean() > 0.5 else []
