"""Measure bias, coverage and size by simulation, and regenerate the results in docs/validation.md."""

import argparse
import os
import sys
from pathlib import Path

from validation import study
from validation.cells import CELLS
from validation.report import publish

HERE = Path(__file__).parent
SAMPLES = 1000
CLOSER_LOOK = 5  # A cell with a rate near a bound gets this many times the samples.


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser():
    parser = argparse.ArgumentParser("python -m validation", description=__doc__)
    add = parser.add_argument
    add("--samples", type=positive, help=f"for each cell (default {SAMPLES})")
    add("--only", nargs="+", default=[], metavar="TEXT", help="run the cells whose names contain every TEXT")
    add("--processes", type=positive, default=os.cpu_count() or 1, help="default: one for each core")
    add("--redo", action="store_true", help="measure again the cells that are already stored")
    add("--results", type=Path, default=HERE / "results.csv", help="another file leaves the manual alone")
    add("--list", action="store_true", help="print the cells and whether their assumptions hold")
    add("--quick", action="store_true", help="a short check for gross miscoverage, which writes nothing")
    return parser


def main(arguments=None):
    parser = _parser()
    options = parser.parse_args(arguments)
    names = study.matching(options.only)
    names = study.quick(names) if options.quick else names
    if not names:
        parser.error("no cell matches --only. See --list for their names.")
    if options.list:
        print("\n".join(f"{name}: {'holds' if CELLS[name].holds else 'fails'}" for name in names))
        return 0
    if options.quick:
        table = study.run(names, options.samples or study.QUICK_SAMPLES, options.processes)
        return _verdict(table, study.gross_misses(table))
    samples = options.samples or SAMPLES
    table = study.run(names, samples, options.processes, options.results, options.redo)
    undecided = study.undecided(table[table.cell.isin(names)])
    table = study.run(undecided, CLOSER_LOOK * samples, options.processes, options.results)
    complete = set(table.cell[table.samples >= SAMPLES]) == set(CELLS)
    if complete and options.results == parser.get_default("results"):
        publish(table, HERE.parent / "docs")
    else:
        print(f"The manual is unchanged: it needs {SAMPLES} samples of every cell, in the default results file.")
    table = table[table.cell.isin(names)]
    return _verdict(table, study.misses(table))


def _verdict(table, missed):
    print(f"{missed.sum()} of the {table.holds.sum()} rates whose assumptions hold are out of bounds.")
    for row in table[missed].itertuples():
        print(f"  {row.cell}, {row.target}: {row.kind} {row.percent:.1f}% in {row.answered} of {row.samples} samples")
    return int(missed.any())


if __name__ == "__main__":
    sys.exit(main())
