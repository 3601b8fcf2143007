"""The image sets of the benchmarks, each as a training split and a test split."""

import gzip
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

_FASHION = Path("/usr/share/datasets/fashion-mnist")
_EUROSAT_TEST = 2000


class Pictures(NamedTuple):
    images: np.ndarray  # (rows, height, width[, 3]), bytes
    labels: np.ndarray

    def first(self, count: int) -> "Pictures":
        return Pictures(self.images[:count], self.labels[:count])

    @property
    def pixels(self) -> np.ndarray:
        """`(rows, values)`, from 0 to 1."""
        return self.images.reshape(len(self.images), -1).astype(np.float32) / 255


def data_file(name: str) -> Path:
    if "LATENTRY_DATA" not in os.environ:
        sys.exit("This benchmark needs real data; name its folder in LATENTRY_DATA.")
    return Path(os.environ["LATENTRY_DATA"], name)


@cache
def fashion() -> tuple[Pictures, Pictures]:
    if not _FASHION.exists():
        sys.exit("This benchmark needs Fashion-MNIST; install the system package dataset-fashion-mnist.")

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((_FASHION / name).read_bytes()), np.uint8, offset=header).copy()

    training, test = (
        Pictures(
            read(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28),
            read(f"{split}-labels-idx1-ubyte.gz", 8).astype(np.int64),
        )
        for split in ("train", "t10k")
    )
    return training, test


@cache
def mnist() -> tuple[Pictures, Pictures]:
    return _archive("mnist-train.npz"), _archive("mnist-test.npz")


@cache
def eurosat() -> tuple[Pictures, Pictures]:
    """The file has no split of its own, so it is shuffled and cut."""
    whole = _archive("eurosat-32.npz")
    order = np.random.default_rng(0).permutation(len(whole.images))
    training, test = (Pictures(*(part[rows] for part in whole)) for rows in np.split(order, [-_EUROSAT_TEST]))
    return training, test


def patches(pictures: Pictures, count: int, side: int = 8) -> np.ndarray:
    """Squares `(count, side, side)` from random places in grey images."""
    windows = np.lib.stride_tricks.sliding_window_view(pictures.images, (side, side), axis=(1, 2))
    return windows[*np.random.default_rng(0).integers(windows.shape[:3], size=(count, 3)).T]


def _archive(name: str) -> Pictures:
    with np.load(data_file(name)) as archive:
        return Pictures(archive["images"], archive["labels"].astype(np.int64))
