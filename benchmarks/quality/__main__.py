"""python -m benchmarks.quality [WORDS...]: prints a Markdown table, and fails if a target is missed."""

import argparse
import sys
from tempfile import TemporaryDirectory

from latentry.models import Store

from ..workbench import machine, print_header, print_row
from .anomalies import anomalies, explain, local, rate
from .clusters import clusters
from .filling import filling
from .samples import condition, samples
from .splits import Splits

WORKS = {
    work.__name__: work for work in (anomalies, local, rate, explain, filling, samples, condition, clusters)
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
    print(f"{machine()}; mean of {given.seeds} seeds\n")
    print_header("Measure", "Table", "Latentry", "Target", "Beside")
    with TemporaryDirectory() as folder:
        splits = Splits(Store(given.store or folder), range(given.first_seed, given.first_seed + given.seeds))
        for work in given.words or WORKS:
            for figure in WORKS[work](splits):
                print_row(*figure.cells())
                missed += not figure.is_met
    print(f"\nTargets missed: {missed}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
