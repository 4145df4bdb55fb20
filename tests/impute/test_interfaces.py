"""The command, and the scikit-learn transformer."""

import importlib
import json
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator
from support import airquality, holed_sample

import nonresponse as nr
from nonresponse.cli import run
from nonresponse.sklearn import Imputer


@pytest.fixture
def air(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = airquality().assign(late=lambda data: 1 * (data.Month > 5))
    data.to_csv("air.csv", index=False)
    return data


def test_the_command_writes_the_librarys_imputations(air, capsys):
    flags = "--m 3 --seed 2 --methods Solar=normal --bounds Solar=0, --delta Ozone=-5 --where Ozone=late"
    flags += " --predictors Solar=Wind,Temp --json --progress"
    assert run(["impute", "air.csv", "--out", "long.csv", *flags.split()]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["m"] == 3
    assert "Imputing" in printed.err
    options = {"methods": {"Solar": "normal"}, "bounds": {"Solar": (0, None)}, "delta": {"Ozone": -5}}
    want = nr.impute(air, 3, seed=2, where={"Ozone": "late"}, predictors={"Solar": ["Wind", "Temp"]}, **options)
    np.testing.assert_allclose(pd.read_csv("long.csv").to_numpy(float), want.to_long().to_numpy(float))


def test_the_command_respects_codes_that_do_not_apply(air):
    assert run(["impute", "air.csv", "--out", "long.csv", "-m", "2", "--not-applicable", "Day=31"]) == 0
    last = pd.read_csv("long.csv").query("imputation == 2")
    assert last.Day.isna().sum() == (air.Day == 31).sum()
    assert last.Ozone.notna().all()


@pytest.mark.parametrize("flags", ["--out air.csv --overwrite", "--out o.csv --bounds Ozone", "--out o.csv --row Day"])
def test_the_command_refuses(air, capsys, flags):
    assert run(["impute", "air.csv", *flags.split()]) == 1
    assert "nonresponse: " in capsys.readouterr().err
    assert len(pd.read_csv("air.csv")) == len(air)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_checks():
    check_estimator(Imputer(iterations=1))


def test_new_rows_are_filled_from_the_fitted_models():
    train = holed_sample(1, 2000).assign(g=lambda data: np.where(data.c > 0, "high", "low"))
    imputer = Imputer(random_state=1).fit(train)
    new = holed_sample(2, 1000, 0)
    filled = imputer.transform(new.assign(y=np.nan, g=None))
    assert np.polyfit(new.a - 0.5 * new.b, filled.y, 1)[0] == pytest.approx(1, abs=0.15)
    assert ((filled.g == "high") == (new.c > 0)).mean() > 0.9  # It had no holes in training.
    assert not np.isnan(Imputer().fit(train.iloc[:, :4].to_numpy()).transform([[np.nan] * 4])).any()


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "nonresponse.sklearn")
    with pytest.raises(nr.MissingExtraError, match=r"nonresponse\[sklearn\]"):
        importlib.import_module("nonresponse.sklearn")


def test_the_transformer_refuses_repeated_names():
    with pytest.raises(nr.DataError, match="repeated"):
        Imputer().fit(holed_sample(0)[["y", "a", "a"]])
