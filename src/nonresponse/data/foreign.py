"""Polars frames and Arrow tables, as pandas frames with the same values. Their libraries load only when one comes."""

from typing import Any

import pandas as pd

from nonresponse.errors import DataError


def wrap(data: Any) -> Any:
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


def to_pandas(wrapped: Any) -> pd.DataFrame:
    import narwhals.stable.v2 as nw

    frame = arrow_to_pandas(wrapped.to_arrow())
    if wrapped.implementation.is_polars():
        # Polars sorts a Categorical by its text, but exports the levels in the order that it met them.
        for name in (name for name, kind in wrapped.schema.items() if kind == nw.Categorical):
            frame[name] = frame[name].cat.reorder_categories(frame[name].cat.categories.sort_values())
    return frame


def arrow_to_pandas(table: Any) -> pd.DataFrame:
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
