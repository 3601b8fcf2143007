"""python -m benchmarks.footprint [WORDS...]: the time and peak memory of whole commands, against limits.

The Adult case needs LATENTRY_DATA. The scale cases write a few gigabytes to the temporary folder.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from latentry.models import Store

from .datasets import data_file
from .memory import resident_megabytes
from .processes import Run, run_latentry, serve
from .results import Targets, describe_machine, print_header, print_row
from .synthetic import mixed_table, wide_table, write_long_table


class Case(NamedTuple):
    """A command to measure, and its limits."""

    name: str
    run: Callable[[], Run]
    max_seconds: float | None = None
    max_megabytes: float | None = None


def _write_small_table(path: Path, rows: int) -> None:
    mixed_table(rows).to_csv(path, index=False)


def _write_wide_table(path: Path, columns: int) -> None:
    wide_table(5000, columns).to_csv(path, index=False)


def _write_high_cardinality_table(path: Path, distinct: int) -> None:
    frame = mixed_table(4 * distinct)
    frame.assign(shop=[f"shop-{at % distinct}" for at in range(len(frame))]).to_csv(path, index=False)


def _cases(folder: Path) -> Iterator[Case]:
    @cache  # later cases use the models of earlier ones
    def train(name: str, write_table: Callable[[Path, int], object], size: int) -> Run:
        write_table(table := folder / f"{name}.csv", size)
        return run_latentry(folder, "train", table, f"--name={name}")

    train_small = partial(train, "small", _write_small_table, 1000)
    train_long = partial(train, "long-100000", write_long_table, 100_000)

    def start_service() -> Run:
        train_small()
        started = time.perf_counter()
        with serve(Store(folder / "store")) as service:
            return Run(time.perf_counter() - started, resident_megabytes(service.process.pid))

    def encode() -> Run:
        train_small()
        return run_latentry(folder, "encode", "small", folder / "small.csv")

    def cluster(rows: int) -> Run:
        train_long()
        table = write_long_table(folder / f"long-{rows}.csv", rows)
        return run_latentry(folder, "cluster", "long-100000", table, "-o", folder / "clusters.csv")

    yield Case("train, 1,000 mixed rows", train_small, 20)
    yield Case("serve that model, until ready", start_service, 3, 250)
    yield Case("encode those rows offline", encode)
    if os.environ.get("LATENTRY_DATA"):
        train_adult = partial(run_latentry, folder, "train", data_file("adult.csv.gz"), "--name=adult")
        yield Case("train, Adult", train_adult, 60, 2000)
    yield Case("scale: train, 100,000 x 50", train_long)
    train_million = partial(train, "long-1000000", write_long_table, 1_000_000)
    yield Case("scale: train, 1,000,000 x 50", train_million, 180, 4000)
    for rows in (1_000_000, 10_000_000):
        yield Case(f"scale: cluster offline, {rows:,} x 50", partial(cluster, rows))
    for columns in (200, 2000):
        name = f"scale: train, 5,000 x {columns:,}"
        yield Case(name, partial(train, f"wide-{columns}", _write_wide_table, columns))
    for distinct in (5000, 50_000):
        name = f"scale: train, {4 * distinct:,} rows, one column with {distinct:,} values"
        yield Case(name, partial(train, f"values-{distinct}", _write_high_cardinality_table, distinct))


def main() -> int:
    """Run the cases whose names contain one of the words, or all of them."""
    targets, words = Targets(), sys.argv[1:]
    print(f"{describe_machine()}; one run each\n")
    print_header("Command | Seconds | Peak MB | Limit")
    with TemporaryDirectory() as folder:
        for case in _cases(Path(folder)):
            if not words or any(word in case.name for word in words):
                run = case.run()
                limits = {"s": case.max_seconds, "MB": case.max_megabytes}
                print_row(
                    case.name,
                    targets.at_most(run.seconds, case.max_seconds or np.inf, ".1f"),
                    targets.at_most(run.megabytes, case.max_megabytes or np.inf, ".0f"),
                    ", ".join(f"{limit} {unit}" for unit, limit in limits.items() if limit),
                )
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
