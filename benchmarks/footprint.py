"""python -m benchmarks.footprint [WORDS...]: whole commands' time and peak memory, beside their limits.

The rows on Adult need LATENTRY_DATA. Those on scale write a few gigabytes to the temporary folder.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from latentry.cli.background import COMMAND, background_service

from .workbench import ENVIRONMENT, machine, mixed_table, print_header, print_row, resident_megabytes

_BLOCK_ROWS = 100_000


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def command(folder: Path, *arguments: object) -> Cost:
    started = time.perf_counter()
    line = [*COMMAND, *map(str, arguments), f"--store={folder / 'store'}"]
    with (folder / "log").open("w+") as log:
        process = subprocess.Popen(line, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=log)
        peak = 0.0
        while process.poll() is None:  # the kernel's own mark; `wait4` would count this process's pages too
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
            peak = max(peak, float(status[0]) * 1024 / 1e6 if status else 0)
            time.sleep(0.02)
        if process.returncode:
            sys.exit((folder / "log").read_text())
    return Cost(time.perf_counter() - started, peak)


@cache
def trained(folder: Path, name: str, table: Callable[[], Path]) -> Cost:
    return command(folder, "train", table(), f"--name={name}")


def served(folder: Path) -> Cost:
    started = time.perf_counter()
    with background_service(folder / "store", env=ENVIRONMENT) as service:
        return Cost(time.perf_counter() - started, resident_megabytes(service.process.pid))


def long_table(path: Path, rows: int) -> Path:
    """50 mixed columns. Blocks repeat past a million rows, which changes no cost."""
    if not path.exists():
        blocks = [
            _fifty_columns(min(rows, _BLOCK_ROWS), seed) for seed in range(min(10, -(-rows // _BLOCK_ROWS)))
        ]
        with csv.CSVWriter(path, blocks[0].schema) as writer:
            for block in range(-(-rows // _BLOCK_ROWS)):
                writer.write_table(blocks[block % len(blocks)])
    return path


def _fifty_columns(rows: int, seed: int) -> pa.Table:
    parts = [mixed_table(rows, 4 * seed + part).add_suffix(f"_{part}") for part in range(4)]
    return pa.Table.from_pandas(pd.concat(parts, axis=1).iloc[:, :50], preserve_index=False)


def wide_table(path: Path, columns: int) -> Path:
    random = np.random.default_rng(0)
    cells = random.standard_normal((5000, 10)) @ random.standard_normal((10, columns))
    cells += random.standard_normal(cells.shape)
    return saved(pd.DataFrame(cells.round(3)).add_prefix("x"), path)


def many_values(path: Path, distinct: int) -> Path:
    frame = mixed_table(4 * distinct)
    return saved(frame.assign(shop=[f"shop-{at % distinct}" for at in range(len(frame))]), path)


def saved(frame: pd.DataFrame, path: Path) -> Path:
    frame.to_csv(path, index=False)
    return path


def works(folder: Path) -> Iterator[tuple[str, Callable[[], Cost], Cost | None]]:
    """Each work's name, how to run it, and its limits."""
    unlimited = float("inf")

    def training(name: str, table: Callable[..., Path], size: object) -> Callable[[], Cost]:
        return partial(trained, folder, name, partial(table, folder / f"{name}.csv", size))

    def after(first: Callable[[], Cost], second: Callable[[], Cost]) -> Callable[[], Cost]:
        return lambda: first() and second()

    small = training("small", lambda path, rows: saved(mixed_table(rows), path), 1000)
    yield "train, 1,000 mixed rows", small, Cost(20, unlimited)
    yield "serve that model, until ready", after(small, partial(served, folder)), Cost(3, 250)
    yield (
        "encode those rows offline",
        after(small, partial(command, folder, "encode", "small", folder / "small.csv")),
        None,
    )
    if data := os.environ.get("LATENTRY_DATA"):
        yield (
            "train, Adult",
            partial(trained, folder, "adult", partial(Path, data, "adult.csv.gz")),
            Cost(60, 2000),
        )
    tenth = training("long-100000", long_table, 100_000)
    yield "scale: train, 100,000 x 50", tenth, None
    yield "scale: train, 1,000,000 x 50", training("long-1000000", long_table, 1_000_000), Cost(180, 4000)
    for rows in (1_000_000, 10_000_000):

        def stream(rows: int = rows) -> Cost:
            table = long_table(folder / f"long-{rows}.csv", rows)
            return command(folder, "cluster", "long-100000", table, "-o", folder / "clusters.csv")

        yield f"scale: cluster offline, {rows:,} x 50", after(tenth, stream), None
    for columns in (200, 2000):
        yield f"scale: train, 5,000 x {columns:,}", training(f"wide-{columns}", wide_table, columns), None
    for distinct in (5000, 50_000):
        name = f"scale: train, {4 * distinct:,} rows, one column with {distinct:,} values"
        yield name, training(f"values-{distinct}", many_values, distinct), None


def main() -> int:
    missed = False
    print(f"{machine()}; one run each\n")
    print_header("Command", "Seconds", "Peak MB", "Limit")
    with TemporaryDirectory() as folder:
        for name, run, limit in works(Path(folder)):
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                cost = run()
                over = limit is not None and (
                    cost.seconds > limit.seconds or cost.megabytes > limit.megabytes
                )
                limits = [f"{most:g} {unit}" for most, unit in zip(limit or (), ("s", "MB"), strict=False)]
                verdict = ", ".join(text for text in limits if "inf" not in text) + (
                    " MISSED" if over else ""
                )
                print_row(name, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}", verdict)
                missed |= over
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
