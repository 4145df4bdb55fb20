"""Frames out of `Imputations`, the long layout, and the chains."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import nonresponse as nr
from nonresponse.data.filled import Filled
from nonresponse.data.source import open_source

FORMULA = "Ozone ~ Solar + Month"


@pytest.fixture
def mixed():
    columns = {
        "float32": np.array([0.5, np.nan, 2], dtype="float32"),
        "Int64": pd.array([2**53 + 1, None, 3]),
        "boolean": pd.array([True, None, False]),
        "flags": np.array([True, None, False]),
        "objects": np.array([1, None, 2.5]),
        "arrow": pd.array([1, None, 2], dtype="int32[pyarrow]"),
        "text": ["a", None, "b"],
        7: pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
    }
    data = pd.DataFrame(columns, index=["x", "x", "y"])
    data.attrs["mine"] = 1
    levels = {"text": pd.Index(["a", "b"]), 7: pd.Index(["low", "high"])}
    filled = {name: Filled(np.array([1]), np.array([[0.0], [1.0]]), levels.get(name)) for name in data}
    return data, nr.Imputations(open_source(data), filled, 2)


def test_frames_keep_index_dtypes_attrs_and_observed_cells(mixed):
    data, imp = mixed
    for frame in pickle.loads(pickle.dumps(imp)):
        assert_frame_equal(frame.iloc[[0, 2]], data.iloc[[0, 2]], check_exact=True)
        assert frame.attrs == {"mine": 1}
    assert imp[-1].iloc[1].tolist() == [1, 1, True, True, 1, 1, "b", "high"]
    assert imp[0]["flags"].iloc[1] is False
    assert len(imp[:1]) == 1


def test_frames_share_no_memory(imp):
    first, second = imp[0], imp[0]
    assert not np.shares_memory(first.Wind.to_numpy(), second.Wind.to_numpy())
    first.loc[:, ["Wind", "Ozone"]] = 0
    assert_frame_equal(imp[0], second)


def test_fractions_widen_an_integer_column_in_every_imputation():
    source = open_source(pd.DataFrame({"a": pd.array([1, None])}))
    imp = nr.Imputations(source, {"a": Filled(np.array([1]), np.array([[2.0], [2.5]]))}, 2)
    assert [(str(frame.a.dtype), frame.a[1]) for frame in imp] == [("Float64", 2), ("Float64", 2.5)]


def test_memory_is_the_data_plus_the_holes(long, imp):
    assert {name: cells.values.shape for name, cells in imp.filled.items()} == {
        "Ozone": (6, 37),
        "Solar": (6, 7),
        "Month": (6, 20),
    }
    assert_frame_equal(imp.data, long.iloc[:153].drop(columns="imputation"))


def test_long_and_back(mixed):
    data, imp = mixed
    table = imp.to_long()
    assert (table.imputation.tolist(), table.row.tolist()) == ([0, 0, 0, 1, 1, 1, 2, 2, 2], [1, 2, 3] * 3)
    for got, want in zip(nr.Imputations.from_long(table), imp, strict=True):
        assert_frame_equal(got, want, check_column_type=False)
    assert_frame_equal(nr.Imputations.from_long(imp.to_long(original=False)).data.isna(), data.isna())


@pytest.mark.parametrize("suffix", ["csv", "parquet", "dta", "sav"])
def test_saving(imp, tmp_path, suffix):
    nr.write(imp.to_long(), tmp_path / f"long.{suffix}")
    again = nr.Imputations.from_long(nr.read(tmp_path / f"long.{suffix}"))
    assert_frame_equal(again.fit(FORMULA).tidy(), imp.fit(FORMULA).tidy())


def test_stata_gets_soft_missing_values_where_cells_were_imputed(tmp_path):
    coded = pd.DataFrame({"wage": [1.0, "a", "b", 4.0], "id": [1, 2, 3, 4]})
    pyreadstat.write_dta(
        coded, tmp_path / "in.dta", column_labels={"wage": "Pay"}, missing_user_values={"wage": ["a", "b"]}
    )
    data = nr.read(tmp_path / "in.dta", not_applicable={"wage": [".b"]})
    imp = nr.Imputations(open_source(data), {"wage": Filled(np.array([1]), np.array([[2.0], [3.0]]))}, 2)
    nr.write(imp.to_long(), tmp_path / "out.dta")
    book = nr.codebook(nr.read(tmp_path / "out.dta"))
    assert book.reason_counts()[["code", "count"]].to_numpy().tolist() == [[".b", 3]]
    assert book.variable_labels["wage"] == nr.codebook(imp[0]).variable_labels["wage"] == "Pay"
    assert len(nr.codebook(data).reasons(data)) == 2


def test_other_programs_names_and_any_row_order(imp):
    shuffled = imp.to_long(".imp", ".id").sample(frac=1, random_state=1)
    assert_frame_equal(nr.Imputations.from_long(shuffled).fit(FORMULA).tidy(), imp.fit(FORMULA).tidy())


@pytest.mark.parametrize("original", [True, False])
@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_polars_and_arrow(imp, library, original):
    table = imp.to_long(original=original).astype({"Ozone": "Int64", "Month": "category"})
    native = pa.Table.from_pandas(table, preserve_index=False)
    native = pytest.importorskip("polars").from_arrow(native) if library == "polars" else native
    other = nr.Imputations.from_long(native)
    assert type(other[0]) is type(native)
    assert other[2].schema == other.data.schema
    assert other[2].to_pandas().to_numpy().tolist() == imp[2].to_numpy().tolist()
    assert_frame_equal(nr.Imputations.from_long(other.to_long()).fit(FORMULA).tidy(), imp.fit(FORMULA).tidy())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.iloc[:-1], "Imputation 6 has 152 rows"),
        (lambda table: table.rename(columns={"imputation": "k"}), "imputation="),
        (lambda table: table.assign(imputation=table.imputation / 2), "must number"),
        (lambda table: table.iloc[:153], "no imputations"),
        (lambda table: table.assign(imputation=table.imputation + 1), "`Ozone` is missing.*imputation 0"),
        (lambda table: table.sample(frac=1, random_state=1), "row="),
        (lambda table: table.assign(row=table.index), "different values of `row`"),
    ],
)
def test_bad_long_tables(long, change, message):
    with pytest.raises(nr.NonresponseError, match=message):
        nr.Imputations.from_long(change(long))


def test_long_refuses_a_name_in_use_and_a_table_too_large(imp):
    with pytest.raises(nr.OptionError, match="`Day`"):
        imp.to_long(row="Day")
    with pytest.raises(nr.LimitError):
        replace(imp, m=10**7).to_long()


def test_rhat_by_its_definition(imp):
    trace = np.random.default_rng(1).normal(size=(6, 10, 2))
    later = trace[:, 5:, 0]
    within = later.var(axis=1, ddof=1).mean()
    traced = replace(imp, traces={"Ozone": trace})
    assert traced.rhat.loc["Ozone", "mean"] ** 2 == pytest.approx(0.8 + later.mean(axis=1).var(ddof=1) / within)
    assert traced.trace("Ozone", "sd").loc[10, 1] == trace[0, 9, 1]


@pytest.mark.parametrize(("apart", "drift"), [(0, 0), (3, 0), (0, 1.2)])
def test_a_note_only_when_chains_have_not_mixed(imp, apart, drift):
    noise = np.random.default_rng(1).normal(size=(200, 20, 10, 2))
    traces = dict(enumerate(noise))
    traces["Ozone"] = traces.pop(0) + apart * (np.arange(20) % 2)[:, None, None] + drift * np.arange(10)[:, None]
    notes = replace(imp, traces=traces).fit(FORMULA).notes
    assert any("not mixed for `Ozone`." in note for note in notes) == bool(apart or drift)
    assert any("not mixed" in note for note in notes) == bool(apart or drift)


def test_scanned_files(imp, tmp_path):
    nr.write(imp.to_long(), tmp_path / "long.parquet")
    assert_frame_equal(nr.Imputations.from_long(nr.scan(tmp_path / "long.parquet"))[1], imp[1])
    nr.write(imp.data, tmp_path / "data.parquet")
    scanned = replace(imp, source=nr.scan(tmp_path / "data.parquet"))
    assert_frame_equal(scanned.fit(FORMULA).predict(se=True), imp.fit(FORMULA).predict(se=True))
    assert (str(scanned), len(scanned.to_long())) == (str(imp), 7 * 153)
    assert nr.ampute(nr.scan(tmp_path / "data.parquet"), seed=1).isna().equals(nr.ampute(imp.data, seed=1).isna())


def test_long_integers_from_another_program_stay_exact():
    table = pd.DataFrame({"imputation": [0, 1, 2], "id": pd.array([None, 2**60 + 1, 2**60 + 2])})
    assert [frame.id.item() for frame in nr.Imputations.from_long(table)] == [2**60 + 1, 2**60 + 2]


def test_columns_named_on_several_levels(imp):
    data = imp.data[["Ozone", "Wind"]].set_axis(pd.MultiIndex.from_tuples([("air", 1), ("air", 2)]), axis=1)
    made = nr.impute(data, 2, iterations=1, seed=1)
    np.testing.assert_array_equal(nr.Imputations.from_long(made.to_long())[1], made[1])


def test_a_long_tables_design_is_checked_at_once(long):
    with pytest.raises(nr.OptionError, match="`weights` cannot be used"):
        nr.Imputations.from_long(long, weights="Temp", design=nr.Survey("Wind"))
