"""python -m benchmarks.report: the whole `latentry report` command on 100,000 rows, against its limits."""

import resource
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from latentry.training import train

from .processes import run_latentry
from .results import Targets, describe_machine, print_header, print_row
from .synthetic import write_long_table

_ROWS = 100_000
_TRAINING_ROWS = 5000
_MAX_SECONDS, _MAX_PAGE_MEGABYTES = 15, 10


def _mixed(folder: Path) -> tuple[Path, object]:
    path = write_long_table(folder / "mixed.csv", _ROWS)
    return path, pd.read_csv(path, nrows=_TRAINING_ROWS)


def _wide(folder: Path) -> tuple[Path, object]:
    random = np.random.default_rng(0)
    rows = random.standard_normal((_ROWS, 12), np.float32) @ random.standard_normal((12, 500), np.float32)
    np.save(folder / "wide.npy", rows)
    return folder / "wide.npy", rows[:_TRAINING_ROWS]


def _images(folder: Path) -> tuple[Path, object]:
    """Noise, which no image format can make smaller."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(_ROWS, 32, 32, 3), dtype=np.uint8)
    np.savez(folder / "images.npz", _images=pixels, labels=random.integers(10, size=_ROWS))
    return folder / "images.npz", pixels[:500]


# Each case's writer returns the file to report on and the rows to train on.
# A report's cost depends on a model's sizes and not on its weights, so the fits are short.
CASES: dict[str, tuple[Callable[[Path], tuple[Path, object]], dict]] = {
    "50 mixed columns, the default method": (_mixed, {"epochs": 2, "clusters": 12}),
    "50 mixed columns, `som` of 40x40": (_mixed, {"method": "som", "grid": "40x40", "epochs": 4}),
    "500 numbers, `pca` with 30 clusters": (_wide, {"method": "pca", "latent": 12, "clusters": 30}),
    "32x32 colour images, convolutional `ae`": (
        _images,
        {"method": "ae", "backbone": "conv", "epochs": 1, "clusters": 20},
    ),
}


def main() -> int:
    """Train a model for each case, and measure its report."""
    targets = Targets()
    print(describe_machine(), end="\n\n")
    print_header("100,000 rows of | Seconds | Processor seconds | Page, MB | Peak memory, MB")
    for title, (write_data, settings) in CASES.items():
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            path, training = write_data(folder)
            train(training, "model", store=folder / "store", **settings)
            before = _processor_seconds()
            run = run_latentry(folder, "report", "model", path, "-o", page := folder / "report.html")
            print_row(
                title,
                targets.at_most(run.seconds, _MAX_SECONDS, ".1f"),
                f"{_processor_seconds() - before:.1f}",
                targets.at_most(page.stat().st_size / 1e6, _MAX_PAGE_MEGABYTES, ".1f"),
                f"{run.megabytes:.0f}",
            )
    return targets.finish()


def _processor_seconds() -> float:
    """The processor time of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    sys.exit(main())
