"""Run cells, keep their rows in a file, and judge them."""

import multiprocessing
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from validation.cells import CELLS
from validation.measure import measure

COLUMNS = "cell method design mechanism shape n sampling cov holds kind target samples refused boundary answered"
COLUMNS = [*COLUMNS.split(), "bias", "rmse", "percent"]
# In percent, by kind and n. A test is held to the bounds of the interval that it inverts.
BOUNDS = {("coverage", 100): (91, 100), ("coverage", 2000): (93, 97), ("size", 100): (0, 9), ("size", 2000): (3, 7)}
# With 25 samples, a sound interval misses more than 30% of them about once in 50,000 runs.
QUICK_SAMPLES, GROSS = 25, 30


def matching(patterns):
    """The names of the cells that contain every pattern."""
    return [name for name in CELLS if all(pattern in name for pattern in patterns)]


def quick(names):
    """One large-sample cell for each method and design where assumptions hold, on normal MAR data if there is one."""
    cells = (CELLS[name] for name in names)
    plain = (cell for cell in cells if cell.cov == "default" and cell.scenario.sampling == "simple")
    sound = (cell for cell in plain if cell.holds and cell.scenario.n == 2000 and not cell.resamples)
    ranked = sorted(sound, key=lambda cell: (cell.scenario.shape == "normal", cell.scenario.mechanism == "MAR"))
    return list({(cell.method, cell.scenario.design): cell.name for cell in ranked}.values())


def load(path):
    """The stored rows of the cells that still exist."""
    table = pd.read_csv(path) if path and path.exists() else pd.DataFrame(columns=COLUMNS)
    return table[table.cell.isin(CELLS)]


def run(names, samples, processes=1, path=None, redo=False):
    """Measure the cells that `path` lacks at this many samples, saving after each. Returns every stored row."""
    table = load(path)
    done = set() if redo else set(table.cell[table.samples >= samples])
    waiting = [name for name in names if name not in done]
    order = {name: at for at, name in enumerate(CELLS)}
    for count, rows in enumerate(_measured(waiting, samples, processes), 1):
        name = rows[0]["cell"]
        table = pd.DataFrame([*table[table.cell != name].to_dict("records"), *rows], columns=COLUMNS)
        table = table.sort_values("cell", key=lambda cells: cells.map(order), kind="stable", ignore_index=True)
        if path:
            table.to_csv(path.with_suffix(".part"), index=False, float_format="%.5g")
            path.with_suffix(".part").replace(path)
        print(f"{count}/{len(waiting)} {name}:", ", ".join(f"{row['percent']:.1f}" for row in rows), flush=True)
    return table


def _measured(names, samples, processes):
    work = partial(_measure, samples)
    if processes == 1 or not names:
        yield from map(work, names)
        return
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        yield from pool.imap_unordered(work, names)


def _measure(samples, name):
    with threadpool_limits(1):
        return measure(CELLS[name], samples)


def _bounds(table):
    return np.array([BOUNDS[key] for key in zip(table.kind, table.n, strict=True)]).reshape(-1, 2).T


def misses(table):
    """Where assumptions hold and the rate is outside its bounds, or could not be measured."""
    return table.holds & ~table.percent.round(6).between(*_bounds(table))


def undecided(table):
    """The cells with a rate that is beyond a bound, or within one standard error of it."""
    low, high = _bounds(table)
    error = np.sqrt(table.percent * (100 - table.percent) / table.answered)
    near = ((low > 0) & (table.percent - error < low)) | ((high < 100) & (table.percent + error > high))
    return list(table.cell[table.holds & near].unique())


def gross_misses(table):
    """Where assumptions hold, yet far too many samples get a wrong answer or none."""
    wrong = table.percent.where(table.kind == "size", 100 - table.percent)
    return table.holds & ~((wrong <= GROSS) & (table.answered >= 0.9 * table.samples))
