"""`nr.pool`: Rubin's rules in closed form, and the results of other packages."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import assert_same_fit

import nonresponse as nr

FORMULA = "Ozone ~ Solar + Wind"


def test_closed_form():
    row = nr.pool([1.0, 2.0, 3.0], [1.0, 2.0, 3.0]).tidy().iloc[0]
    total, df = 2 + 4 / 3, 2 / 0.4**2
    want = {"estimate": 2, "std_error": total**0.5, "df": df, "riv": 2 / 3, "mc_error": 3**-0.5}
    assert row[list(want)].to_dict() == pytest.approx(want)
    assert row.fmi == pytest.approx((2 / 3 + 2 / (df + 3)) / (5 / 3))


@pytest.mark.parametrize(
    ("estimates", "variance", "df", "want"),
    [
        ([0.1] * 3, 1.0, 10, 10 * 11 / 13),
        ([0.1] * 3, 1.0, None, np.inf),
        ([0.1] * 3, 0.0, None, np.inf),
        ([1, 2, 3], 0.0, 10, 2),
        ([1, 2, 3], 2.0, 10, 1 / (0.4**2 / 2 + 13 / (10 * 11 * 0.6))),
    ],
)
def test_degrees_of_freedom_at_the_edges(estimates, variance, df, want):
    fit = nr.pool(estimates, [variance] * 3, df=df)
    assert fit.df_resid == pytest.approx(want)
    assert np.isfinite(fit.conf_int().to_numpy()).all()
    assert not fit.tidy()[["riv", "fmi"]].isna().any(axis=None)


def test_terms_are_matched_by_name_and_have_their_own_df():
    estimates = [{"a": 1, "b": 5}, {"b": 5, "a": 2}, {"a": 3, "b": 5}]
    fit = nr.pool(estimates, std_errors=[{"b": 3, "a": 1}] * 3)
    assert fit.params.to_dict() == {"a": 2, "b": 5}
    assert (fit.bse["b"], fit.tidy().df["b"]) == (3, np.inf)
    assert fit.wald_test("a").statistic == pytest.approx(fit.tvalues["a"] ** 2)
    assert "Observations" not in str(fit)
    with pytest.raises(nr.OptionError, match="only variances"):
        fit.wald_test(["a", "b"])


def test_advice_on_m_gives_replicable_errors():
    rng = np.random.default_rng(1)
    fit = nr.pool(rng.normal(size=10), np.ones(10))
    assert f"m={fit.recommended_m}" in fit.notes[-1]
    spread = fit.between.iloc[0, 0] ** 0.5
    errors = [nr.pool(spread * row, np.ones(len(row))).bse[0] for row in rng.normal(size=(150, fit.recommended_m))]
    assert 0.04 < np.std(errors) / np.mean(errors) < 0.06


def test_every_route_gives_one_answer(imp):
    want, fits = imp.fit(FORMULA), [smf.ols(FORMULA, frame).fit() for frame in imp]
    routes = [
        nr.pool(fits),
        nr.pool(nr.regress(FORMULA, frame, "listwise") for frame in imp),
        imp.fit(lambda frame: smf.ols("Ozone ~ Wind + Solar", frame).fit()),
    ]
    for got in routes:
        assert_same_fit(got, want)
        pd.testing.assert_frame_equal(got.tidy().loc[want.index], want.tidy())
        pd.testing.assert_frame_equal(got.predict(imp[0], se=True), want.predict(imp[0], se=True))
    plain = nr.pool(pd.DataFrame([fit.params for fit in fits]), [fit.cov_params() for fit in fits], df=150)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(plain)).tidy(), want.tidy())


def test_statsmodels_clusters_set_the_df(imp):
    fits = [smf.ols(FORMULA, frame).fit(cov_type="cluster", cov_kwds={"groups": frame.Day}) for frame in imp]
    pd.testing.assert_frame_equal(nr.pool(fits).tidy(), imp.fit(FORMULA, cluster="Day").tidy())


def test_a_multinomial_model_keeps_its_errors_in_order(imp):
    frame = imp[0].assign(third=lambda air: air.Day % 3)
    fit = smf.mnlogit("third ~ Wind", frame).fit(disp=False)
    np.testing.assert_allclose(nr.pool([fit, fit]).bse, fit.bse.unstack())


def test_linearmodels(imp):
    iv = pytest.importorskip("linearmodels.iv")
    fits = [
        iv.IV2SLS.from_formula("Ozone ~ 1 + Solar + Wind", frame).fit(cov_type="unadjusted", debiased=True)
        for frame in imp
    ]
    pd.testing.assert_frame_equal(nr.pool(fits).tidy(), imp.fit(FORMULA).tidy())


@pytest.mark.parametrize("package", ["ours", "statsmodels"])
def test_a_changed_reference_level_is_refused(imp, package):
    frames = [imp[0], imp[1].replace({"Month": {"m5": "m4"}})]
    ours = package == "ours"
    fits = [nr.regress("Ozone ~ Month", d, "listwise") if ours else smf.ols("Ozone ~ Month", d).fit() for d in frames]
    with pytest.raises(nr.DataError, match="`Month` is `m4` in imputation 2"):
        nr.pool(fits)


def test_fits_of_other_kinds_or_other_rows_are_pointed_out(imp):
    linear = nr.regress("high ~ Wind", imp[0], "listwise")
    notes = str(nr.pool([linear, nr.regress("high ~ Wind", imp[1][:100], "listwise", family="binomial")]).notes)
    assert "different kinds" in notes
    assert "from 100 to 153 rows" in notes


def test_foreign_fits_that_failed_quietly_are_refused(imp):
    with pytest.raises(nr.IdentificationError, match=r"imputation 1.*`none`"), pytest.warns():
        nr.pool([smf.ols("Ozone ~ Wind + none", frame.assign(none=0.0)).fit() for frame in imp])
    with pytest.raises(nr.ConvergenceError, match="imputation 1"), pytest.warns():
        nr.pool([smf.logit("high ~ Ozone", frame).fit(maxiter=1, disp=False) for frame in imp])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1.0], [1.0]), {}, "m=1"),
        (([{"a": 1}, {"b": 1}], [1, 1]), {}, "Imputation 2 .* `a` and `b`"),
        (([{"a": 1}, {"a": np.nan}], [1, 1]), {}, "imputation 2, `a`"),
        (([1, 2], [1, np.nan]), {}, "imputation 2"),
        (([1, 2],), {"std_errors": [1, -1]}, "imputation 2"),
        (([1, 2],), {}, "std_errors="),
        (([1, 2], [1]), {}, "2 sets"),
        (([[1, 2], [1, 2]], [1, 1]), {}, "shape"),
        ((["a", "b"], [1, 1]), {}, "needs numbers"),
        (([[1, 2], [2, 3]], [[[1, 0.5], [0, 1]]] * 2), {}, "not symmetric"),
        (([1, 2], [1, 1]), {"df": True}, "positive"),
        (([1, 2], [1, 1]), {"df": 0}, "positive"),
        (([1, 2], [1, 1]), {"std_errors": [1, 1]}, "cannot be used"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(nr.NonresponseError, match=message):
        nr.pool(*arguments, **options)
