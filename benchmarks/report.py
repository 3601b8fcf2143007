"""python -m benchmarks.report: the whole `latentry report` command on 100,000 rows, beside its limits."""

import resource
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from latentry.training import train

from .footprint import command, long_table
from .workbench import machine, print_header, print_row

_ROWS = 100_000
_TRAINING_ROWS = 5000
_MOST_SECONDS, _MOST_MEGABYTES = 15, 10


def mixed(folder: Path) -> tuple[Path, object]:
    path = long_table(folder / "mixed.csv", _ROWS)
    return path, pd.read_csv(path, nrows=_TRAINING_ROWS)


def wide(folder: Path) -> tuple[Path, object]:
    random = np.random.default_rng(0)
    rows = random.standard_normal((_ROWS, 12), np.float32) @ random.standard_normal((12, 500), np.float32)
    np.save(folder / "wide.npy", rows)
    return folder / "wide.npy", rows[:_TRAINING_ROWS]


def images(folder: Path) -> tuple[Path, object]:
    """Noise, which no image format can make smaller."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(_ROWS, 32, 32, 3), dtype=np.uint8)
    np.savez(folder / "images.npz", images=pixels, labels=random.integers(10, size=_ROWS))
    return folder / "images.npz", pixels[:500]


# A report's cost depends on a model's sizes and not on its weights, so the fits are short.
CASES: dict[str, tuple[Callable[[Path], tuple[Path, object]], dict]] = {
    "50 mixed columns, the default method": (mixed, {"epochs": 2, "clusters": 12}),
    "50 mixed columns, `som` of 40x40": (mixed, {"method": "som", "grid": "40x40", "epochs": 4}),
    "500 numbers, `pca` with 30 clusters": (wide, {"method": "pca", "latent": 12, "clusters": 30}),
    "32x32 colour images, convolutional `ae`": (
        images,
        {"method": "ae", "backbone": "conv", "epochs": 1, "clusters": 20},
    ),
}


def main() -> int:
    missed = False
    print(machine(), end="\n\n")
    print_header("100,000 rows of", "Seconds", "Processor seconds", "Page, MB", "Peak memory, MB")
    for title, (data, settings) in CASES.items():
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            path, training = data(folder)
            train(training, "model", store=folder / "store", **settings)
            before = _processor_seconds()
            cost = command(folder, "report", "model", path, "-o", page := folder / "report.html")
            megabytes = page.stat().st_size / 1e6
            is_slow, is_large = cost.seconds > _MOST_SECONDS, megabytes > _MOST_MEGABYTES
            missed |= is_slow or is_large
            print_row(
                title,
                f"{cost.seconds:.1f}" + " **missed**" * is_slow,
                f"{_processor_seconds() - before:.1f}",
                f"{megabytes:.1f}" + " **missed**" * is_large,
                f"{cost.megabytes:.0f}",
            )
    return missed


def _processor_seconds() -> float:
    """Of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    sys.exit(main())
