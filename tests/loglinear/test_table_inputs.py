import json

import numpy as np
import pandas as pd
import pytest
from support import real

import nonresponse as nr
from nonresponse.cli import run

NAMES = ["hepato", "spiders", "stage"]


def liver():
    return real("survival", "pbc")[NAMES]


def table(*rows):
    return pd.DataFrame(rows, columns=["a", "b", "n"])


@pytest.mark.parametrize(
    "labels", [[1, 2, 5, 9], [-4, -3, -2, -1], list("pqrs"), [0.1, 0.2, 0.3, 1e9], [4, 3, 2, 1], "category"]
)
def test_codes_are_only_labels(labels):
    data = liver()
    if labels == "category":
        labels, stage = [1, 2, 3, 4], pd.Categorical(data.stage, [4, 7, 1, 2, 3])
    else:
        stage = data.stage.map(dict(zip([1, 2, 3, 4], labels, strict=True)))
    got = nr.loglinear(data.assign(stage=stage).iloc[::-1, ::-1]).cells
    got["stage"] = [labels.index(label) + 1 for label in got.stage]
    want = nr.loglinear(data).cells
    np.testing.assert_allclose(got.sort_values(NAMES)[["p", "se"]], want[["p", "se"]], atol=1e-8)


def test_counts_equal_rows_and_unclassified_rows_change_nothing():
    data = liver().dropna(how="all")
    want = nr.loglinear(data, margins=[NAMES[:2], NAMES[1:]], cov="robust")
    counts = data.value_counts(dropna=False).reset_index()
    counts.loc[100], counts.loc[101] = [np.nan, np.nan, np.nan, 50], [1, 1, 9, 0]
    got = nr.loglinear(counts, count="count", margins=[NAMES[:2], NAMES[1:]], cov="robust")
    pd.testing.assert_frame_equal(got.cells, want.cells)
    assert (got.llf, got.nobs, list(got.dropped.values())) == (pytest.approx(want.llf), want.nobs, [50])


@pytest.mark.parametrize("margins", [None, [["a", "b"], ["a", "missing(b)"]]])
def test_cases_to_which_a_variable_does_not_apply_are_dropped(margins, tmp_path):
    rest = table(("x", 0, 5), ("x", 1, 6), ("y", 0, 7), ("y", 1, 8), ("x", None, 3), ("y", None, 4))
    pd.concat([rest, table(("x", -8, 40), ("z", -8, 9))]).to_csv(tmp_path / "t.csv", index=False)
    marked = nr.read(tmp_path / "t.csv", not_applicable={"b": [-8]})
    fit, want = (nr.loglinear(frame, count="n", margins=margins) for frame in (marked, rest))
    np.testing.assert_allclose(fit.cells[["p", "se"]], want.cells[["p", "se"]], rtol=1e-6)
    assert fit.dropped == {"a variable in the model does not apply": 49}
    assert nr.loglinear(marked, ["a", "b"]).dropped == {"a variable in the model does not apply": 2}


def test_no_rows_get_no_predictions():
    assert nr.loglinear(liver()).predict(liver()[:0], "stage").shape == (0, 4)


def test_awkward_names():
    fit = nr.loglinear(liver().set_axis(["p", 2, "a (kg)"], axis=1), margins=[["p", 2]])
    assert list(fit.cells.columns[:4]) == ["p (level)", 2, "a (kg)", "p"]
    assert "p[T.1]:2[T.1]" in str(fit)


def test_variables_never_classified_together():
    data = table((0, None, 10), (1, None, 30), (None, 0, 20), (None, 1, 20))
    with pytest.raises(nr.IdentificationError, match="`a` and `b` are never observed together"):
        nr.loglinear(data, count="n")
    np.testing.assert_allclose(
        nr.loglinear(data, count="n", margins=[["a"], ["b"]]).cells.p, np.array([1, 1, 3, 3]) / 8
    )


def test_a_level_seen_only_beside_holes():
    data = table(("x", 0, 5), ("x", 1, 6), ("y", 0, 7), ("y", 1, 8), ("z", None, 9))
    with pytest.raises(nr.IdentificationError, match="level `z` of `a`"):
        nr.loglinear(data, count="n")
    assert nr.loglinear(data, count="n", margins=[["a"], ["b"]]).margin("a").p[2] == pytest.approx(9 / 35)


def test_unidentified_models_are_refused_by_name():
    data = real("survival", "pbc")
    with pytest.raises(nr.IdentificationError, match="fewer classes"):
        nr.loglinear(data, ["hepato", "spiders"], latent={"z": 2})
    with pytest.raises(nr.IdentificationError, match=r"missing\(stage\)"):
        nr.loglinear(data, ["sex", "stage"], margins=[["sex", "stage", "missing(stage)"]])
    # Each pair of levels is seen, yet nothing splits a = 1, b = 1 between the levels of c.
    rows = [(a, b, c) for a in (0, 1) for b in (0, 1) for c in ((0, 1) if a + b < 2 else (None,))]
    with pytest.raises(nr.IdentificationError, match=r"a\[1\]:b\[1\]:c\[0\]"):
        nr.loglinear(pd.DataFrame(rows, columns=list("abc")))
    # Four binary items have 15 free cells, yet do not identify the 14 parameters of three classes.
    rng = np.random.default_rng(0)
    chances = np.array([[0.9, 0.8, 0.8, 0.7], [0.2, 0.3, 0.8, 0.8], [0.2, 0.1, 0.2, 0.2]])
    items = pd.DataFrame(rng.random((20_000, 4)) < chances[rng.integers(3, size=20_000)])
    with pytest.raises(nr.IdentificationError, match=r"given z\["):
        nr.loglinear(items, latent={"z": 3}, seed=1, starts=2)


def test_an_empty_cell_is_flagged_and_has_no_interval():
    fit = nr.loglinear(table((0, 0, 10), (0, 1, 20), (1, 0, 30), (1, None, 5), (None, 1, 2)), count="n")
    assert fit.cells.boundary.tolist() == [False, False, False, True]
    assert fit.cells.p.sum() == pytest.approx(1)
    assert fit.cells.conf_low.isna().tolist() == fit.cells.se.isna().tolist() == fit.cells.boundary.tolist()
    assert (fit.convergence.status, fit.params.iloc[-1]) == ("boundary", -np.inf)
    assert "`a[1]:b[1]`" in str(fit)
    assert json.loads(fit.to_json())["cells"][3]["se"] is None


def test_a_tiny_weight_is_not_an_empty_cell():
    fit = nr.loglinear(table((0, 0, 10), (0, 1, 20), (1, 0, 30), (1, 1, 1e-5)), weights="n")
    assert fit.cells.p[3] == pytest.approx(1e-5 / 60, rel=1e-5)


def test_a_huge_table_is_refused():
    with pytest.raises(nr.LimitError, match="16,777,216"):
        nr.loglinear(pd.DataFrame({j: range(10) for j in range(12)}))
    with pytest.raises(nr.LimitError):
        nr.loglinear(liver(), latent={"z": 10**12})


def test_past_the_limit_for_errors_there_are_still_probabilities():
    fit = nr.loglinear(pd.DataFrame({"a": range(100), "b": range(100)}))
    assert fit.cells.p.max() == pytest.approx(0.01)
    assert "too large" in " ".join(fit.notes)
    with pytest.raises(nr.LimitError, match="7,000"):
        fit.tidy()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"n": -1}, {"count": "n"}, "count `n` is missing, negative"),
        ({"n": 1e18}, {"count": "n"}, "`n` adds up to more than"),
        ({}, {"count": "stage", "columns": NAMES}, "`stage` is the `count`"),
        ({"n": 0}, {"count": "n"}, "no observed value"),
        ({"n": 1}, {"count": "n", "weights": "n"}, "`weights` cannot be used"),
        ({"stage": np.nan}, {}, "no observed value of `stage`"),
        ({"stage": 1}, {}, "`stage` is constant"),
        ({"stage": lambda d: d.stage.replace(3, np.inf)}, {}, "`stage` is infinite in row 2"),
        ({}, {"margins": ["hepato", "stage"]}, "list of lists"),
        ({}, {"margins": [["hepato", "stag"]]}, "Did you mean `stage`"),
        ({}, {"latent": {"z": 1}}, "at least 2"),
        ({}, {"latent": {"stage": 2}}, "cannot be latent"),
        ({}, {"starts": 3}, "`starts` cannot be used"),
        ({}, {"seed": 3}, "`seed` cannot be used"),
        ({}, {"max_iterations": 2}, "did not converge"),
        ({}, {"max_iterations": 2, "latent": {"z": 2}}, "did not converge"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(nr.NonresponseError, match=message):
        nr.loglinear(liver().assign(**change), **options)


def test_the_verb_prints_the_librarys_numbers(tmp_path, capsys):
    data, path = liver().dropna(how="all"), str(tmp_path / "liver.csv")
    data.to_csv(path, index=False)
    fit = nr.loglinear(data, margins=[["hepato", "stage"]])
    for arguments, want in [
        ("--margins hepato:stage", fit),
        ("--margins hepato:stage --logit hepato", fit.logit("hepato")),
        ("--margins hepato:stage --against hepato:stage:spiders", fit.lr_test(nr.loglinear(data))),
        ("--latent z=2 --starts 2 --seed 1", nr.loglinear(data, latent={"z": 2}, starts=2, seed=1)),
    ]:
        assert run(["loglinear", path, *arguments.split(), "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == want.to_dict()
    assert run(["loglinear", path, "--latent", "z"]) == 1
