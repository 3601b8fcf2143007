"""python -m benchmarks.quality [WORDS...]: prints a Markdown table, and fails if a target is missed."""

import argparse
import pkgutil
import sys
from importlib import import_module
from tempfile import TemporaryDirectory

from latentry.models import Store

from ..workbench import machine, print_header, print_row
from . import methods
from .anomalies import anomalies, explain, local, rate
from .clusters import clusters
from .filling import filling
from .samples import condition, samples
from .shelf import Shelf
from .splits import Splits

TABLE_WORKS = {
    work.__name__: work for work in (anomalies, local, rate, explain, filling, samples, condition, clusters)
}
WORKS = TABLE_WORKS | {
    work.__name__: work
    for module in pkgutil.iter_modules(methods.__path__)
    for work in getattr(import_module(f".{module.name}", methods.__name__), "WORKS", ())
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"Run only these works, of: {', '.join(WORKS)}.")
    parser.add_argument("--seeds", type=int, default=3, help="How many splits to take the mean of.")
    parser.add_argument("--first-seed", type=int, default=100, help="The defaults were chosen under 100.")
    parser.add_argument("--store", help="Keep the models here between runs. Empty it when the code changes.")
    given = parser.parse_args()
    if unknown := set(given.words).difference(WORKS):
        parser.error(f"no work is called {unknown.pop()}; choose from {', '.join(WORKS)}")

    missed = 0
    print(f"{machine()}; the default table model's figures are means of {given.seeds} seeds\n")
    print_header("Measure", "Data", "Latentry", "Target", "Beside")
    with TemporaryDirectory() as folder:
        splits = Splits(Store(given.store or folder), range(given.first_seed, given.first_seed + given.seeds))
        for work in given.words or WORKS:
            for figure in WORKS[work](splits if work in TABLE_WORKS else Shelf(splits.store)):
                print_row(*figure.cells())
                missed += not figure.is_met
    print(f"\nTargets missed: {missed}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
