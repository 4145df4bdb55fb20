"""Drawn values go back into a column of any type, in any kind of frame."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nonresponse as nr
from nonresponse.sklearn import Imputer

CODES = [None if row % 5 == 0 else row % 4 for row in range(100)]
KINDS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def of(values):
    return [None if code is None else values[code] for code in CODES]


COLUMNS = {
    "small": pa.array(of([0, 1, 2, 255]), pa.uint8()),
    "float32": pa.array(CODES, pa.float32()),
    "boolean": pa.array(of([True, False, True, False])),
    "decimal": pa.array(of([Decimal(text) for text in ("0.10", "0.25", "7.00", "9.99")]), pa.decimal128(3, 2)),
    "text": pa.array(of("dcba")),
    "labels": pa.array(of("dcba")).dictionary_encode(),
}


def frame_with(name, kind):
    return KINDS[kind](pa.table({"k": COLUMNS[name], "x": np.random.default_rng(0).normal(size=100)}))


def column_of(frame):
    return (frame.to_arrow() if isinstance(frame, pl.DataFrame) else pa.table(frame))["k"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", COLUMNS)
def test_donated_values_keep_the_type(name, kind):
    data = frame_with(name, kind)
    before = column_of(data)
    imputations = nr.impute(data, 2, methods={"k": "hotdeck"}, iterations=1, seed=1)
    for frame in (imputations[0], nr.fill(data, seed=1), nr.Imputations.from_long(imputations.to_long())[1]):
        after = column_of(frame)
        assert after.type == before.type
        assert after.filter(before.is_valid()).to_pylist() == before.drop_null().to_pylist()
        assert set(after.to_pylist()) == set(before.drop_null().to_pylist())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["small", "decimal"])
def test_a_value_that_the_type_cannot_hold_is_never_rounded(name, kind):
    data = frame_with(name, kind)[:99]
    observed = np.array(column_of(data).drop_null().to_pylist(), float)
    result = nr.fill(data, "mean", report=True)
    assert column_of(result.data)[0].as_py() == pytest.approx(observed.mean(), rel=1e-12)
    assert "became floats" in result.notes[0]


def test_an_enum_keeps_its_levels():
    data = frame_with("text", "polars").cast({"k": pl.Enum(list("dzcba"))})
    assert nr.impute(data, 1, seed=1)[0].schema == nr.fill(data, seed=1).schema == data.schema


def test_decimal_objects_are_joined_by_decimals():
    filled = nr.fill(pd.DataFrame({"k": [Decimal("0.5"), Decimal(1), None]}), "mean")
    assert filled.k.sum() == Decimal("2.25")


def test_new_rows_gain_the_categories_that_are_drawn():
    train = pd.DataFrame({"k": pd.Categorical(of("dcba"))})
    new = pd.DataFrame({"k": pd.Categorical(["a"] + [None] * 99)})
    assert set(Imputer(random_state=1).fit(train).transform(new).k) == set("abcd")
