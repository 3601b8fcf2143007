"""Every method's training, and every operation through every interface, beside its floor.

A work runs if its name has every WORD; `a,b` means either. The names are like these:

    train vae mixed
    operations rest json-objects mixed encode 1000
    commands models

The floor is the bare graph on the same rows. For JSON and CSV, the fastest library's parse and write of the
same bodies is added. The gap is the time over the floor, and is judged from 1,000 rows. For PNG, Parquet,
row messages and Python's dicts, the libraries' time is shown but is not added. The command line's gap leaves
out its start-up, which is its time for one row. The service has one core and everything else the other, so
each graph and library has one thread. Training has every core. The command fails if a Must is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from latentry.api.errors import LatentryError

from ..workbench import CORES, machine, print_header, print_row
from . import fits
from .figures import growth_verdict, print_ranked, print_summary, verdict
from .meter import Meter

Wants = Callable[[str], bool]


def training(wants: Wants, cpu: bool) -> int:
    """Print its table and count the misses, as each part does."""
    works = [(method, data) for method in fits.METHODS for data in fits.kinds_of_data(method)]
    if not (works := [work for work in works if wants("train {} {}".format(*work))]):
        return 0
    print_header(
        "Method", "Data", "Rows", "Seconds", "Of them, its own fit", "Peak MB", "At ten times the rows"
    )
    missed = 0
    with TemporaryDirectory() as folder:
        for method, data in works:
            rows = fits.ROWS[data]
            try:
                both = [fits.fit(Path(folder), method, data, size, cpu) for size in (rows, 10 * rows)]
            except LatentryError as error:
                cells = ["", "", "", f"MISSED: {error}"]
            else:
                seconds, own, memory = zip(*both, strict=True)
                cells = [
                    f"{a:.{digits}f}, {b:.{digits}f}"
                    for (a, b), digits in ((seconds, 1), (own, 1), (memory, 0))
                ]
                cells.append(growth_verdict(seconds[1] / seconds[0], memory[1] / memory[0]))
            print_row(method, data, f"{rows:,}, {10 * rows:,}", *cells)
            missed += "MISSED" in cells[-1]
    print()
    return missed


def operating(wants: Wants, meter: Meter, folder: Path) -> int:
    from . import operations

    if not (works := operations.plan(wants)):
        return 0
    for data in {data for data, _, _ in works}:
        fits.ensure_served(folder, data)
    figures = operations.measure(meter, folder, works)
    for table in (print_ranked, print_summary):
        table(figures)
        print()
    return sum(figure.is_missed for figure in figures)


def whole_commands(wants: Wants, meter: Meter, folder: Path) -> int:
    from . import commands, operations

    if not (works := [work for work in commands.whole_commands(folder) if wants(f"commands {work[0]}")]):
        return 0
    for data in operations.SIZES:
        fits.ensure_served(folder, data)
    print_header("Whole command", "Seconds", "Peak MB", "Must", "Goal", "Met")
    missed = 0
    for name, arguments, must, goal in works:
        seconds, megabytes = commands.whole(meter, folder, arguments)
        print_row(
            name, f"{seconds:.2f}", f"{megabytes:.0f}", must, goal, verdict(seconds <= must, seconds <= goal)
        )
        missed += seconds > must
    print()
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.width", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the served models between runs")
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument("--seconds", type=float, default=0.025, help="for which to repeat each call")
    given = parser.parse_args()

    def wants(name: str) -> bool:
        return all(set(word.split(",")) & set(name.split()) for word in given.words)

    print(f"{machine()}; {'processor' if given.cpu else 'wall'} time; the quickest of several calls\n")
    missed = training(wants, given.cpu)
    os.sched_setaffinity(0, CORES[-1:])  # before the libraries that size their pools by it are imported
    with TemporaryDirectory() as scratch:
        (folder := (given.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        meter = Meter(given.cpu, given.seconds)
        missed += operating(wants, meter, folder) + whole_commands(wants, meter, folder)
    print(f"Musts missed: {missed}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
