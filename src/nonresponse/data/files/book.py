"""What reading found, and how it travels with a frame."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from nonresponse.errors import DataError

Code = int | float | str
_ATTRS_KEY = "nonresponse.codebook"
_BY_COLUMN = ("variable_labels", "value_labels", "tokens", "inapplicable", "cell_codes", "missing_ranges")


@dataclass(eq=False, repr=False)
class Codebook:
    """What `read` found in a file, beyond the values.

    Attributes
    ----------
    source : Path or None
        The file that was read.
    notes : list of str
        What was assumed, what was counted as missing, and what looks suspect.
    variable_labels : dict
        Column to its description.
    value_labels : dict
        Column to {code: label}, in order of code.
    tokens : dict
        Column to {token: count}, for the marks such as `NA` that give no reason.
    inapplicable : dict
        Column to the missing codes that mean "not applicable".
    """

    source: Path | None = None
    notes: list[str] = field(default_factory=list)
    variable_labels: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[Code, str]] = field(default_factory=dict)
    tokens: dict[str, dict[str, int]] = field(default_factory=dict)
    inapplicable: dict[str, list[Code]] = field(default_factory=dict)
    # Column to the codes of its explained holes, indexed by the row's position in the file.
    cell_codes: dict[str, pd.Series] = field(default_factory=dict)
    # Column to its SPSS declaration of missing values, kept to be written back.
    missing_ranges: dict[str, list[Any]] = field(default_factory=dict)
    # A view of the table as read, against which a later frame's row labels are checked.
    as_read: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        title = f"Codebook of {self.source.name}" if self.source else "Codebook"
        return "\n- ".join([title, *self.notes])

    def record(self, name: str, codes: pd.Series) -> None:
        """Add the codes of some missing cells in a column, indexed by position."""
        if len(codes):
            earlier = [self.cell_codes[name]] if name in self.cell_codes else []
            codes = codes.astype("category").cat.rename_categories(plain_code).astype(object)
            self.cell_codes[name] = pd.concat([*earlier, codes]).sort_index()

    def reasons(self, frame: pd.DataFrame) -> pd.DataFrame:
        """List the missing cells of `frame` for which the file gave a reason.

        Returns
        -------
        pandas.DataFrame
            One row per cell: `row` (its index label), `column`, `code`, `label` and `not_applicable`.

        Raises
        ------
        DataError
            If the frame's rows can no longer be matched to the file's.
        """
        parts = [
            self._explained(name, codes.dropna()).rename_axis("row").reset_index()
            for name, codes in self.codes_of(frame, list(self.cell_codes)).items()
        ]
        empty = pd.DataFrame(columns=["row", "column", "code", "label", "not_applicable"])
        return pd.concat(parts, ignore_index=True) if parts else empty

    def reason_counts(self) -> pd.DataFrame:
        """Count the file's coded holes: `column`, `code`, `label`, `not_applicable` and `count`."""
        found = [(name, codes.value_counts().to_dict()) for name, codes in self.cell_codes.items()]
        parts = [
            self._explained(name, pd.Series(list(counts), dtype=object)).assign(count=list(counts.values()))
            for name, counts in [*found, *self.tokens.items()]
        ]
        empty = pd.DataFrame(columns=["column", "code", "label", "not_applicable", "count"])
        return pd.concat(parts, ignore_index=True) if parts else empty

    def not_applicable(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Mark the cells that must not be imputed, in a boolean frame shaped like `frame`.

        Raises
        ------
        DataError
            If there are such cells, and the frame's rows can no longer be matched to the file's.
        """
        marks = pd.DataFrame(False, index=frame.index, columns=frame.columns)
        for name, codes in self.codes_of(frame, list(self.inapplicable)).items():
            marks[name] = codes.isin(self.inapplicable[name]).to_numpy()
        return marks

    def codes_of(self, frame: pd.DataFrame, names: list[str]) -> dict[str, pd.Series]:
        """For each named column that still has holes, their codes row by row (null where there is none)."""
        names = [name for name in names if name in frame.columns and frame[name].isna().to_numpy().any()]
        if not names:
            return {}
        rows = self.as_read.index.get_indexer(frame.index.to_flat_index())
        if (rows < 0).any() or not frame.columns.is_unique or not self._same_rows(frame, rows, names):
            raise DataError(
                "The rows of this frame no longer match the file's, so the reasons for its missing cells cannot be "
                "placed. Keep the index that `read` gave (no `reset_index`, `set_index` or `ignore_index`), "
                "or discard the reasons with `frame.attrs.clear()`."
            )
        return {
            name: self.cell_codes[name].reindex(rows).set_axis(frame.index).where(frame[name].isna()) for name in names
        }

    def _following_renames(self, frame: pd.DataFrame) -> "Codebook":
        """This book under the frame's names. A new column is a lost one renamed if it has the same cells."""
        lost = [name for name in self.as_read.columns if name in self.cell_codes and name not in frame.columns]
        new = [name for name in frame.columns if name not in self.as_read.columns]
        if not (lost and new and frame.columns.is_unique):
            return self
        rows = self.as_read.index.get_indexer(frame.index.to_flat_index())
        renamed: dict[str, Any] = {}
        for name in lost if (rows >= 0).all() else ():
            cells = self.as_read[name].array[rows]
            # Renaming keeps the columns' order, so that twins pair off in it.
            if twins := [other for other in new if frame[other].array.equals(cells)]:
                renamed[name] = twins[0]
                new.remove(twins[0])
        tables = {key: {renamed.get(name, name): own for name, own in vars(self)[key].items()} for key in _BY_COLUMN}
        return replace(self, as_read=self.as_read.rename(columns=renamed), **tables)  # type: ignore[arg-type]

    def _same_rows(self, frame: pd.DataFrame, rows: np.ndarray, names: list[str]) -> bool:
        """Whether the values bear out the row labels, which a renumbering would have made meaningless."""
        intact, edited = [], False
        for name in self.as_read.columns.intersection(frame.columns):
            before, now = self.as_read[name].iloc[rows], frame[name]
            was_observed, is_observed = before.notna().to_numpy(), now.notna().to_numpy()
            if not is_observed[was_observed].all() or (_array(before[was_observed]) != _array(now[was_observed])).any():
                edited = True
            elif (was_observed == is_observed).all():
                intact.append(name)
        if not edited:
            return True
        if not intact:
            return False
        # Edits and shuffles look alike, so the intact columns alone must determine each row's reason.
        groups = self.as_read.groupby(intact, dropna=False, observed=True, sort=False).ngroup()
        for name in names:
            reasons = pd.Series(pd.factorize(self.cell_codes[name].reindex(groups.index))[0])
            undetermined = reasons.groupby(groups).transform("nunique").to_numpy()[rows] > 1
            if (undetermined & frame[name].isna().to_numpy()).any():
                return False
        return True

    def _explained(self, name: str, codes: pd.Series) -> pd.DataFrame:
        labels = codes.map(self.value_labels.get(name, {})).astype("str")
        inapplicable = codes.isin(self.inapplicable.get(name, []))
        return pd.DataFrame({"column": name, "code": codes, "label": labels, "not_applicable": inapplicable})


def _array(values: pd.Series) -> np.ndarray:
    return values.to_numpy() if values.dtype.kind in "biuf" else values.to_numpy(dtype=object)


def plain_code(code: Any) -> Code:
    """One spelling for each code: -99.0 is -99."""
    code = code.item() if isinstance(code, np.generic) else code
    return int(code) if isinstance(code, float) and code.is_integer() else code


class _Ticket(str):
    """A codebook disguised as a short string, since pandas copies, compares and JSON-encodes `attrs` freely."""

    book: Codebook

    def __deepcopy__(self, memo: object) -> "_Ticket":
        return self


def attach(frame: pd.DataFrame, book: Codebook) -> pd.DataFrame:
    """Make the codebook follow the frame and whatever is derived from it."""
    if book.cell_codes:
        book.as_read = frame.copy(deep=False)
    ticket = _Ticket(uuid4().hex)
    ticket.book = book
    frame.attrs = {_ATTRS_KEY: ticket}
    return frame


def codebook(frame: object) -> Codebook:
    """Return what `read` found: notes, labels and the reasons for missing cells.

    Parameters
    ----------
    frame : pandas.DataFrame
        A frame from `read`, or one derived from it.

    Returns
    -------
    Codebook
        Empty for anything that did not come from `read`.
    """
    ticket = frame.attrs.get(_ATTRS_KEY) if isinstance(frame, pd.DataFrame | pd.Series) else None
    if not isinstance(ticket, _Ticket):
        return Codebook()
    return ticket.book._following_renames(frame) if isinstance(frame, pd.DataFrame) else ticket.book
