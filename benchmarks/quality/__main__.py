"""python -m benchmarks.quality [WORDS...]: prints a Markdown table, and fails if a target is missed."""

import argparse
import pkgutil
import sys
from importlib import import_module
from tempfile import TemporaryDirectory

from latentry.models import Store

from ..results import Targets, describe_machine, print_header, print_row
from . import methods
from .anomalies import anomalies, explain, local, rate
from .business import TABLES, business
from .clustering import clusters
from .imputation import filling
from .models import ModelCache
from .sampling import condition, samples
from .splits import Splits

_TABLE_CHECKS = (anomalies, local, rate, explain, filling, samples, condition, clusters)
_METHOD_CHECKS = [
    check
    for module in pkgutil.iter_modules(methods.__path__)
    for check in import_module(f".{module.name}", methods.__name__).CHECKS
]
CHECKS = {check.__name__: check for check in (*_TABLE_CHECKS, business, *_METHOD_CHECKS)}


def main() -> int:
    """Run the chosen checks."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"Run only these checks, of: {', '.join(CHECKS)}.")
    parser.add_argument(
        "--seeds", type=int, default=3, help="Splits to take the mean of. `business` takes one."
    )
    parser.add_argument("--first-seed", type=int, default=100, help="Seeds under 100 tuned the defaults.")
    parser.add_argument("--store", help="Keep the models here between runs. Empty it when the code changes.")
    parser.add_argument("--table", action="append", choices=TABLES, help="Run `business` only on these.")
    arguments = parser.parse_args()
    if unknown := set(arguments.words).difference(CHECKS):
        parser.error(f"no check is called {unknown.pop()}; choose from {', '.join(CHECKS)}")

    targets = Targets()
    seeds = "of one seed" if arguments.words == ["business"] else f"means of {arguments.seeds} seeds"
    print(f"{describe_machine()}; the default table model's results are {seeds}\n")
    print_header("Measure | Data | Latentry | Target | Baselines")
    with TemporaryDirectory() as folder:
        store, first = Store(arguments.store or folder), arguments.first_seed
        splits = Splits(store, range(first, first + arguments.seeds))
        for check in map(CHECKS.__getitem__, arguments.words or CHECKS):
            if check is business:
                metrics = business(ModelCache(store), first, arguments.table or TABLES)
            else:
                metrics = check(splits if check in _TABLE_CHECKS else ModelCache(store))
            for metric in metrics:
                print_row(*metric.cells(targets))
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
