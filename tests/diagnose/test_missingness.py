import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import airquality, assert_same_fit, holed_sample

import nonresponse as nr
from nonresponse.cli import run


def test_equals_a_logit_of_the_indicator():
    data = airquality()
    fit = nr.missingness_model(data, "Ozone", "~ Solar + log(Wind) + C(Month)")
    want = smf.logit("gone ~ Solar + np.log(Wind) + C(Month)", data.assign(gone=data.Ozone.isna() * 1)).fit(disp=0)
    np.testing.assert_allclose(sorted(fit.params), sorted(want.params), rtol=1e-6)
    np.testing.assert_allclose(sorted(fit.bse), sorted(want.bse), rtol=1e-5)
    assert (fit.tests["joint"].statistic, fit.tests["joint"].df) == (pytest.approx(want.llr), 6)
    assert fit.dropped == {"a predictor is missing": 7}
    assert "No test can show" in fit.notes[-1]


def test_default_predictors_leave_out_what_cannot_serve():
    data = airquality()
    more = data.assign(
        one=1,
        who=[f"id{i}" for i in range(153)],
        when=pd.date_range("1973-05-01", periods=153),
        follow_up=data.Ozone**2,
        empty=np.nan,
        Ozone=np.where(data.Ozone.isna(), None, "seen"),
    )
    fit = nr.missingness_model(more, "Ozone")
    assert_same_fit(fit, nr.missingness_model(data, "Ozone", ["Solar", "Wind", "Temp", "Month", "Day"]))
    assert all(f"`{name}`" in " ".join(fit.notes) for name in ("one", "who", "when", "follow_up", "empty"))


def test_default_predictors_leave_out_what_repeats_or_varies_only_in_dropped_rows():
    data = airquality().assign(season=lambda d: np.where(d.Month > 7, "late", "early"))
    more = data.assign(celsius=(data.Temp - 32) / 1.8, summer=data.Month > 7, measured=data.Solar.notna())
    want = nr.missingness_model(data, "Ozone", list(data.columns.drop("Ozone")))
    for frame in (more, more.iloc[:, ::-1]):
        fit = nr.missingness_model(frame, "Ozone")
        assert_same_fit(fit, want)
        assert "Left out for having no two distinct values: `measured`." in fit.notes
        assert any(all(word in note for word in ("repeating", "`celsius`", "`summer`")) for note in fit.notes)


def test_rows_of_zero_weight_give_no_level():
    data = airquality().assign(Month=lambda d: d.Month.astype(str), w=lambda d: (d.Month != "5") * d.Day)
    assert_same_fit(*(nr.missingness_model(frame, "Ozone", weights="w") for frame in (data, data[data.w > 0])))


def test_too_few_clusters_for_the_joint_test():
    with pytest.raises(nr.IdentificationError, match="too few clusters or replicates to test 3 slopes"):
        nr.missingness_model(airquality(), "Ozone", ["Wind", "Temp", "Day"], cluster=np.arange(153) % 2)


def test_size_and_power_when_every_column_has_holes():
    def draw(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(rng.normal(size=(400, 4))).mask(rng.random((400, 4)) < [0.3, 0.05, 0.05, 0.3])

    assert 0.02 < np.mean([nr.missingness_model(draw(s), 0).tests["joint"].pvalue < 0.05 for s in range(300)]) < 0.08
    assert nr.missingness_model(holed_sample(0, n=1000), "y").tests["joint"].pvalue < 1e-4


def test_clusters_get_a_wald_test():
    fit = nr.missingness_model(airquality(), "Ozone", ["Wind", "Temp"], cluster="Day")
    assert fit.tests["joint"].df_denom == 30
    assert fit.tests["joint"].statistic == pytest.approx(fit.wald_test(["Wind", "Temp"]).statistic)


def test_cells_that_do_not_apply_are_not_nonresponse(tmp_path):
    data = airquality()
    data.assign(Ozone=data.Ozone.mask(data.Month == 9, -1)).to_csv(tmp_path / "a.csv", index=False)
    fit = nr.missingness_model(nr.read(tmp_path / "a.csv", not_applicable={"Ozone": [-1]}), "Ozone", "Temp")
    assert_same_fit(fit, nr.missingness_model(data[data.Month < 9], "Ozone", "Temp"))
    assert fit.dropped == {"`Ozone` is not applicable": 30}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Wind"], "observed in every row"),
        (["empty"], "missing in every row"),
        (["Ozone", ["Ozone"]], "other than `Ozone`"),
        (["Ozone", "Wind ~ Temp"], "no outcome"),
        (["Ozone", ["skip"]], "separation"),
        (["Ozone", ["empty"]], "No row is left that has all of `empty`"),
        (["Ozone", 2.5], "must be a formula"),
        (["ozone"], "Did you mean"),
    ],
)
def test_refusals(arguments, message):
    data = airquality().assign(empty=np.nan, skip=lambda d: d.Ozone.isna())
    with pytest.raises(nr.NonresponseError, match=message):
        nr.missingness_model(data, *arguments)


def test_the_verbs_print_the_librarys_numbers(tmp_path, capsys):
    data, path = airquality(), str(tmp_path / "air.csv")
    data.to_csv(path, index=False)
    for arguments, want in [
        (["describe", path], nr.describe(data)),
        (["mcar-test", path, "--columns", "Ozone", "Temp"], nr.mcar_test(data, ["Ozone", "Temp"])),
        (["missingness-model", path, "Ozone", "--predictors", "~ Wind"], nr.missingness_model(data, "Ozone", ["Wind"])),
    ]:
        assert run([*arguments, "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == want.to_dict()
