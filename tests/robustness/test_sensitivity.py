import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from support import holed_sample, selected_sample

import nonresponse as nr
from nonresponse.cli import run


@pytest.fixture
def trial():
    """The effect is 0.5. Outcomes are missing for 40% of the treated and 10% of the controls."""
    rng = np.random.default_rng(0)
    treated = np.arange(1000) % 2
    y = pd.Series(0.5 * treated + rng.normal(size=1000)).mask(np.arange(1000) // 2 % 10 < 1 + 3 * treated)
    return pd.DataFrame({"y": y, "treated": treated})


def test_the_curve_and_tipping_points_match_the_closed_form(trial):
    found = nr.sensitivity("y ~ treated", trial, m=5, seed=1)
    at_random = found.table.estimate[0.0]
    np.testing.assert_allclose(found.table.estimate, at_random + 0.3 * found.table.index)
    assert found.tipping["sign"] == pytest.approx(-at_random / 0.3)
    there = nr.sensitivity("y ~ treated", trial, delta=[found.tipping["significance"]], m=5, seed=1)
    assert there.table.p_value.iloc[0] == pytest.approx(0.05, abs=5e-4)
    assert "loses significance if the missing values of y are" in found.conclusion
    assert "below what the observed data predict" in found.conclusion


def test_a_logged_column_is_shifted_in_its_logarithm(trial):
    found = nr.sensitivity("log(y) ~ treated", trial.assign(y=np.exp(trial.y)), delta=[-1, 1], m=3, seed=1)
    np.testing.assert_allclose(np.diff(found.table.estimate), 0.3)


def test_a_proportion_moves_in_log_odds_within_its_worst_case(trial):
    data = trial.assign(yes=(trial.y > 0).where(trial.y.notna()))
    found, share = nr.sensitivity("yes ~ 1", data, null=0.5, m=30, seed=1), data.yes.mean()
    np.testing.assert_allclose(
        found.table.estimate, 0.75 * share + 0.25 * expit(logit(share) + found.table.index), atol=0.008
    )
    assert (found.bounds["low"], found.bounds["high"]) == pytest.approx((0.75 * share, 0.75 * share + 0.25))
    assert found.bounds["conf_low"] < found.bounds["low"]


def test_a_computed_proportion_has_its_worst_case(trial):
    found, share = nr.sensitivity("I(y > 0) ~ 1", trial, m=2, seed=1), (trial.y > 0).mean()
    assert (found.bounds["low"], found.bounds["high"]) == pytest.approx((share, share + 0.25))


def test_a_grid_that_cannot_be_fitted_gives_no_conclusion(trial):
    data = trial.assign(yes=(trial.y > 0).where(trial.y.notna()), size=np.exp(trial.y))
    with pytest.raises(nr.OptionError, match="`yes` has no level `7`"):
        nr.sensitivity("yes ~ treated", data, level=7, m=2)
    for formula in ("yes ~ treated", "log(size) ~ treated"):
        with pytest.raises(nr.OptionError, match="not in the column's own units"):
            nr.sensitivity(formula, data, delta=[5000], m=2)


def test_one_level_of_a_factor_can_be_tilted():
    data = holed_sample(0, 600, rate=0)
    data["g"] = pd.cut(data.a, [-9, -0.5, 0.5, 9], labels=["low", "mid", "top"], ordered=False).mask(
        data.index % 3 == 0
    )
    found = nr.sensitivity("y ~ g", data, level="top", term="g[T.top]", delta=[-3, 3], m=4, seed=1)
    assert found.table.estimate[3.0] < found.table.estimate[0.0]
    assert "odds of g = top" in found.conclusion


def test_fixed_rho_gives_the_selection_models_own_fits():
    data = selected_sample(0)
    found = nr.sensitivity("y ~ x1 + x2", data, selection="s ~ x1 + z", rho=[0.6])
    held = nr.heckman("y ~ x1 + x2", "s ~ x1 + z", data, rho=0.6)
    assert found.table.loc[0.6, "std_error"] == pytest.approx(held.bse["outcome", "x1"])
    assert found.table.estimate[0.0] == pytest.approx(nr.regress("y ~ x1 + x2", data, "listwise").params["x1"])
    assert found.tipping == {"significance": None, "sign": None}
    assert "stays so" in found.conclusion


def test_an_insignificant_mean_can_become_significant():
    data = selected_sample(0)
    found = nr.sensitivity("y ~ 1", data, rho=np.linspace(-0.8, 0.8, 9), auxiliary=["z"], null=round(data.y.mean(), 1))
    assert "becomes significant" in found.conclusion


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("treated ~ 1", {}, "no holes"),
        ("y ~ treated", {"column": "treated"}, "columns with holes"),
        ("y ~ treated", {"bounds": (0, 1)}, "`bounds`"),
        ("y ~ 1", {"bounds": (0, 1)}, "outside bounds"),
        ("y ~ 1", {"delta": [1], "rho": [0.5]}, "`delta`"),
        ("y ~ 1", {"delta": ["big"]}, "finite numbers"),
        ("y ~ 1", {"delta": []}, "not all zero"),
        ("y ~ 1", {"delta": range(2000)}, "the limit is 1,000"),
        ("y ~ 1", {"null": "1"}, "finite number"),
        ("y ~ 1", {"column": ["y"]}, "columns with holes"),
        ("y ~ 1", {"bounds": ([1], 2)}, "two finite numbers"),
        ("y ~ 1", {"rho": [1.5]}, "rho"),
        ("y ~ 1", {"level": 1}, "`level`"),
    ],
)
def test_bad_requests_are_refused(trial, formula, options, message):
    with pytest.raises(nr.NonresponseError, match=message):
        nr.sensitivity(formula, trial, **options)


def test_the_verb(trial, tmp_path, capsys):
    trial.to_csv(tmp_path / "d.csv", index=False)
    assert (
        run(["sensitivity", str(tmp_path / "d.csv"), "y ~ treated", "--delta", "-3", "3", "--seed", "1", "--json"]) == 0
    )
    want = nr.sensitivity("y ~ treated", trial, delta=[-3, 3], seed=1)
    assert json.loads(capsys.readouterr().out)["conclusion"] == want.conclusion
