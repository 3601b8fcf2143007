"""Time every method's training, and every operation through every interface, against a floor.

A workload runs if its name has every WORD; `a,b` means either. The names are like these:

    train vae mixed
    operations rest json-objects mixed encode 1000
    commands models

The floor is the bare graph on the same rows. For JSON and CSV, the fastest library's parse and write of the
same bodies is added. The gap is the time over the floor, and is judged from 1,000 rows. For PNG, Parquet,
row messages and Python's dicts, the libraries' time is shown but is not added. The command line's gap leaves
out its start-up, which is its time for one row. The service has one core and everything else the other, so
each graph and library has one thread. Training has every core. A Must is a required target and a Goal a
stricter, optional one. The command fails if a Must is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from latentry.api.errors import LatentryError

from ..processes import CORES
from ..results import describe_machine, print_header, print_row
from . import training
from .measurements import growth_verdict, print_ranked, print_summary, verdict
from .profiler import Profiler

Filter = Callable[[str], bool]  # whether a workload of this name was asked for


def _training_part(is_selected: Filter, cpu: bool) -> int:
    """Print the table of fits. Like the other parts, it returns the number of Musts missed."""
    workloads = [
        (method, data)
        for method in training.METHODS
        for data in training.kinds_of_data(method)
        if is_selected(f"train {method} {data}")
    ]
    if not workloads:
        return 0
    print_header("Method | Data | Rows | Seconds | Of which the fit | Peak MB | At ten times the rows")
    missed = 0
    with TemporaryDirectory() as folder:
        for method, data in workloads:
            rows = training.ROWS[data]
            try:
                both = [training.fit(Path(folder), method, data, size, cpu) for size in (rows, 10 * rows)]
            except LatentryError as error:
                cells = ["", "", "", f"MISSED: {error}"]
            else:
                seconds, fit_seconds, memory = zip(*both, strict=True)
                cells = [
                    f"{a:.{digits}f}, {b:.{digits}f}"
                    for (a, b), digits in ((seconds, 1), (fit_seconds, 1), (memory, 0))
                ]
                cells.append(growth_verdict(seconds[1] / seconds[0], memory[1] / memory[0]))
            print_row(method, data, f"{rows:,}, {10 * rows:,}", *cells)
            missed += "MISSED" in cells[-1]
    print()
    return missed


def _operations_part(is_selected: Filter, profiler: Profiler, folder: Path) -> int:
    from . import operations  # late, so that Polars sees the affinity that `main` sets

    if not (workloads := operations.plan(is_selected)):
        return 0
    for data in {data for data, _, _ in workloads}:
        training.ensure_served(folder, data)
    measurements = operations.measure(profiler, folder, workloads)
    for table in (print_ranked, print_summary):
        table(measurements)
        print()
    return sum(measurement.is_missed for measurement in measurements)


def _commands_part(is_selected: Filter, profiler: Profiler, folder: Path) -> int:
    from . import commands, operations

    workloads = [each for each in commands.whole_commands(folder) if is_selected(f"commands {each[0]}")]
    if not workloads:
        return 0
    for data in operations.SIZES:
        training.ensure_served(folder, data)
    print_header("Whole command | Seconds | Peak MB | Must | Goal | Met")
    missed = 0
    for name, command_line, must, goal in workloads:
        seconds, megabytes = commands.measure_whole(profiler, folder, command_line)
        print_row(
            name, f"{seconds:.2f}", f"{megabytes:.0f}", must, goal, verdict(seconds <= must, seconds <= goal)
        )
        missed += seconds > must
    print()
    return missed


def main() -> int:
    """Run the chosen workloads."""
    parser = argparse.ArgumentParser(
        "python -m benchmarks.width", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the served models between runs")
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument("--seconds", type=float, default=0.025, help="for which to repeat each call")
    arguments = parser.parse_args()

    def is_selected(name: str) -> bool:
        return all(set(word.split(",")) & set(name.split()) for word in arguments.words)

    clock = "processor" if arguments.cpu else "wall"
    print(f"{describe_machine()}; {clock} time; the quickest of several calls\n")
    missed = _training_part(is_selected, arguments.cpu)
    os.sched_setaffinity(0, CORES[-1:])  # before the libraries that size their pools by it are imported
    with TemporaryDirectory() as scratch:
        (folder := (arguments.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        profiler = Profiler(arguments.cpu, arguments.seconds)
        missed += _operations_part(is_selected, profiler, folder)
        missed += _commands_part(is_selected, profiler, folder)
    print(f"Musts missed: {missed}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
