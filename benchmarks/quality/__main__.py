"""python -m benchmarks.quality [WORDS...]: prints a Markdown table, and fails if a target is missed."""

import argparse
import pkgutil
import sys
from functools import partial
from importlib import import_module
from itertools import chain
from tempfile import TemporaryDirectory

from latentry.models import Store

from ..datasets import ADBENCH_SETS
from ..results import Targets, describe_machine, print_header, print_row
from . import methods
from .anomalies import adbench, planted, rate, swaps
from .business import TABLES, business
from .clustering import clusters
from .cost import SIZES, sizes, speed
from .imputation import filling
from .models import ModelCache
from .sampling import GIVEN, PUBLISHED, condition, detection, given
from .splits import Splits
from .text import text

# The checks that run once on each of their tables.
_TABLES_BY_CHECK = {
    detection: tuple(PUBLISHED),
    given: tuple(GIVEN),
    planted: ("taxis-planted",),
    swaps: ("adult", "magic", "shoppers", "letter"),
    filling: ("adult", "default", "magic", "shoppers", "letter"),
    speed: ("adult",),
    sizes: tuple(SIZES),
    adbench: ADBENCH_SETS,
    business: TABLES,
}
_SEEDED_CHECKS = (rate, condition, clusters)
_METHOD_CHECKS = [
    check
    for module in pkgutil.iter_modules(methods.__path__)
    for check in import_module(f".{module.name}", methods.__name__).CHECKS
]
CHECKS = {check.__name__: check for check in (*_TABLES_BY_CHECK, *_SEEDED_CHECKS, text, *_METHOD_CHECKS)}


def main() -> int:
    """Run the chosen checks."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"Run only these checks, of: {', '.join(CHECKS)}.")
    seeded = ", ".join(check.__name__ for check in _SEEDED_CHECKS)
    parser.add_argument("--seeds", type=int, default=3, help=f"Splits to take the mean of, for {seeded}.")
    parser.add_argument(
        "--first-seed", type=int, default=100, help="For those and business. Lower seeds tuned the defaults."
    )
    parser.add_argument("--store", help="Keep the models here between runs. Empty it when the code changes.")
    tables = list(dict.fromkeys(chain(*_TABLES_BY_CHECK.values())))
    parser.add_argument(
        "--table",
        action="append",
        choices=tables,
        metavar="TABLE",
        help=f"Run the checks that have several tables only on these, of: {', '.join(tables)}.",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.words).difference(CHECKS):
        parser.error(f"no check is called {unknown.pop()}; choose from {', '.join(CHECKS)}")

    targets = Targets()
    print(f"{describe_machine()}; {seeded}: means of {arguments.seeds} seeds; the others: one run\n")
    print_header("Measure | Data | Latentry | Target | Baselines")
    with TemporaryDirectory() as folder:
        store, first = Store(arguments.store or folder), arguments.first_seed
        models, splits = ModelCache(store), Splits(store, range(first, first + arguments.seeds))
        for check in map(CHECKS.__getitem__, arguments.words or CHECKS):
            if check in _TABLES_BY_CHECK:
                names = [name for name in _TABLES_BY_CHECK[check] if name in (arguments.table or tables)]
                run = partial(business, seed=first) if check is business else check
                metrics = run(models, names) if names else ()
            else:
                metrics = check(splits if check in _SEEDED_CHECKS else models)
            for metric in metrics:
                print_row(*metric.cells(targets))
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
