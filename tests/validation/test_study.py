"""The simulation study's own bookkeeping, and its quick run."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nonresponse as nr

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from validation import report, study  # noqa: E402
from validation.cells import CELLS  # noqa: E402
from validation.designs import Scenario  # noqa: E402
from validation.measure import accuracy, measure  # noqa: E402

LISTWISE = "regress/listwise predictor MCAR normal n=100 simple cov=default"
BIASED = "moments/em outcome NMAR normal n=2000 simple cov=default"


def test_no_method_miscovers_grossly():
    command = [sys.executable, "-m", "validation", "--quick", "--processes", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_chained_imputation_of_a_skewed_predictor():
    cell = CELLS["impute/chained predictor MAR skewed n=2000 simple cov=default"]
    assert not study.gross_misses(pd.DataFrame(measure(cell, 30))).any()


def test_every_method_takes_the_options_that_its_cells_declare():
    for cell in {(cell.method, cell.cov, cell.scenario.sampling): cell for cell in CELLS.values()}.values():
        assert measure(cell, 1)[0]["refused"] == 0, cell.name


def test_a_biased_method_declared_sound_is_caught():
    table = pd.DataFrame(measure(CELLS[BIASED], 30))
    assert not study.misses(table).any()
    assert study.gross_misses(table.assign(holds=True)).all()
    assert study.misses(table.assign(holds=True)).all()


def test_a_rate_near_a_bound_is_undecided_on_either_side_of_it():
    rates = {"below": 92.8, "just inside": 93.5, "clear": 95.0, "high": 96.8}
    table = pd.DataFrame({"cell": rates.keys(), "percent": rates.values()})
    table = table.assign(kind="coverage", n=2000, holds=True, answered=1000)
    assert study.undecided(table) == ["below", "just inside", "high"]
    assert study.undecided(table.assign(n=100, percent=[100, 99.9, 95, 92])) == []


def test_accuracy_by_hand():
    row = accuracy([(1, 0, 2), (4, 3, 5), (1, np.nan, np.nan)], 1)
    assert row == {"kind": "coverage", "answered": 2, "bias": 1, "rmse": pytest.approx(3**0.5), "percent": 50}


def test_refusals_are_counted_and_fail_the_check():
    def refuse(data, **options):
        raise nr.DataError("No.")

    table = pd.DataFrame(measure(replace(CELLS[LISTWISE], fit=refuse), 4))
    assert (table.refused[0], table.answered[0]) == (4, 0)
    assert study.gross_misses(table).all()


def test_weights_undo_the_unequal_sampling():
    data = Scenario("predictor", "MAR", "skewed", 200_000, "survey").sample(0)
    assert np.average(data.y, weights=data.weight) == pytest.approx(1, abs=0.02)
    assert data.y.mean() < 0.8


def test_a_run_resumes_and_publishes(tmp_path, capsys):
    path = tmp_path / "results.csv"
    study.run([LISTWISE], 20, path=path)
    resumed = study.run([LISTWISE, BIASED], 20, path=path)
    assert capsys.readouterr().out.count(LISTWISE) == 1
    pd.testing.assert_frame_equal(resumed, study.run([BIASED, LISTWISE], 20), rtol=1e-4)

    page = tmp_path / "validation.md"
    page.write_text(f"Before\n{report.START}\nstale\n{report.END}\nAfter\n")
    report.publish(resumed, tmp_path)
    text = page.read_text()
    assert text.startswith("Before") and text.endswith("After\n") and "stale" not in text
    assert "| moments/em | outcome, NMAR, normal | Intercept | 2,000 | -0." in text
    assert (tmp_path / "img" / "coverage.png").stat().st_size > 0
