import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nonresponse as nr
from nonresponse.cli import run


@pytest.fixture
def data():
    return pd.DataFrame(np.random.default_rng(1).normal(size=(20_000, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("options", "slopes"),
    [
        ({"mechanism": "mcar"}, [0, 0, 0]),
        ({}, [1, 0, 0]),
        ({"columns": "b"}, [0.5**0.5, 0, 0.5**0.5]),
        ({"by": {"a": 3, "c": -4}, "strength": 2}, [1.2, 0, -1.6]),
        ({"mechanism": "nmar", "tail": "left"}, [0, -1, 0]),
    ],
)
def test_a_logistic_model_recovers_the_mechanism(data, options, slopes):
    holed = nr.ampute(data, rate=0.25, seed=1, **options)
    assert holed.b.isna().sum() == 5_000
    pd.testing.assert_frame_equal(holed.fillna(data), data)
    fit = nr.regress("hole ~ a + b + c", data.assign(hole=holed.b.isna()), "listwise", family="binomial")
    assert (abs(fit.params[1:] - slopes) < 4 * fit.bse[1:]).all()
    assert holed[holed.attrs["ampute"]["by"]].notna().all(axis=None)


def test_tails(data):
    both, middle = (nr.ampute(data, "nmar", tail=tail, seed=1).a.std() for tail in ("both", "middle"))
    assert both < 0.95 < 1.05 < middle


def test_the_seed_is_recorded_and_units_do_not_matter(data):
    first = nr.ampute(data)
    again = nr.ampute(data * 0.005 + 2000, seed=first.attrs["ampute"]["seed"])
    assert first.isna().equals(again.isna())
    assert not first.isna().equals(nr.ampute(data).isna())
    assert not data.attrs


def test_huge_units_keep_the_mechanism(data):
    assert nr.ampute(data * 1e300, "nmar", seed=1).isna().equals(nr.ampute(data, "nmar", seed=1).isna())


def test_any_dtype_and_rates_by_column():
    columns = {"id": 2**53 + np.arange(10), "n": range(10), "flag": [True] * 10, "text": pd.Categorical(list("ab") * 5)}
    data = pd.DataFrame(columns, index=[0] * 10)
    rates = {"id": 0.1, "n": 0.2, "flag": 0.3, "text": 0.5}
    holed = nr.ampute(data, "mcar", rates, seed=1)
    assert holed.isna().mean().to_dict() == rates
    assert holed.dtypes.astype(str).tolist() == ["Int64", "float64", "boolean", "category"]
    table = pa.Table.from_pandas(data, preserve_index=False)
    assert nr.ampute(table, "mcar", rates, seed=1).to_pandas().isna().equals(holed.isna().reset_index(drop=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 30}, "below 1"),
        ({"columns": ["a", "b"], "by": "a"}, "`a` must be and stay complete"),
        ({"columns": ["a", "b", "c", "minus"]}, "complete numeric column"),
        ({"mechanism": "mcar", "by": "a"}, "cannot be used"),
        ({"mechanism": "nmar", "columns": "text"}, "`text` holds text"),
        ({"by": "one"}, "`one` is constant"),
        ({"by": ["a", "minus"]}, "cancel"),
        ({"strength": -1}, "positive"),
        ({"columns": "d"}, "no column `d`"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(nr.NonresponseError, match=message):
        nr.ampute(data.assign(text="x", one=1, minus=-data.a), **options)


def test_the_command(data, tmp_path, capsys):
    source, out = str(tmp_path / "in.csv"), str(tmp_path / "out.csv")
    nr.write(data[:100], source)
    assert run(["ampute", source, "--out", out, "--columns", "b", "--by", "c", "--rate", "0.2", "--seed", "3"]) == 0
    assert "20% of `b`, depending on `c`, with seed 3" in capsys.readouterr().err
    pd.testing.assert_frame_equal(nr.read(out), nr.ampute(data[:100], rate=0.2, columns="b", by="c", seed=3))
    assert run(["ampute", source, "--out", source, "--overwrite"]) == 1
