"""Real data sets: tables, and images with a training split and a test split."""

import gzip
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn.datasets

_FASHION = Path("/usr/share/datasets/fashion-mnist")
_EUROSAT_TEST = 2000
_TABLES = {
    "adult": "adult.csv.gz",
    "penguins": "penguins.csv",
    "votes": "house-votes-84.csv",
    "movielens": "movielens-latest-small/ratings.csv",
    "letter": "synthesis/letter.csv.gz",
    "taxis": "business/taxis.csv",
    "taxis-planted": "business/taxis-planted.csv.gz",
} | {name: f"anomaly-{name}.csv" for name in ("cardio", "thyroid", "satellite")}
_ADULT_TRAINING_ROWS = 32_561
_LETTER_TRAINING_ROWS = 16_000

_SCIKIT_TABLES = {
    "iris": "iris",
    "wine cultivars": "wine",
    "breast cancer": "breast_cancer",
    "digits": "digits",
}
_LABELS = {
    "penguins": "species",
    "votes": "party",
    "wine": "quality",
    "letter": "letter",
    "cardio": "is_anomaly",
    "adult": "income",
}
LABELLED_TABLES = (*_SCIKIT_TABLES, *_LABELS)

ADBENCH_SETS = (
    "1_ALOI", "5_campaign", "7_Cardiotocography", "11_donors", "15_Hepatitis", "17_InternetAds", "19_landsat",
    "21_Lymphography", "23_mammography", "25_musk", "29_Pima", "31_satimage-2", "33_skin", "35_SpamBase",
    "37_Stamps", "39_vertebral", "41_Waveform", "43_WDBC", "45_wine", "47_yeast",
)  # fmt: skip


class ImageSet(NamedTuple):
    """Images with their class labels."""

    images: np.ndarray  # (rows, height, width[, 3]), bytes
    labels: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "ImageSet":
        """The images that a slice, a mask or an array of indices selects."""
        return ImageSet(self.images[rows], self.labels[rows])

    def first(self, count: int) -> "ImageSet":
        """The first `count` images."""
        return self.take(slice(count))

    @property
    def pixels(self) -> np.ndarray:
        """The flattened images, `(rows, values)`, from 0 to 1."""
        return self.images.reshape(len(self.images), -1).astype(np.float32) / 255


def data_file(name: str) -> Path:
    """The path of a file in the folder that LATENTRY_DATA names."""
    if "LATENTRY_DATA" not in os.environ:
        sys.exit("This benchmark needs real data; name its folder in LATENTRY_DATA.")
    return Path(os.environ["LATENTRY_DATA"], name)


def read_table(name: str, **options: Any) -> pd.DataFrame:
    """One of the real tables, by its short name. `options` go to `pandas.read_csv`."""
    if name == "wine":  # its duplicates would put test rows among the training rows
        return pd.read_csv(data_file("winequality-red.csv"), sep=";").drop_duplicates()
    return pd.read_csv(data_file(_TABLES[name]), **options)


def read_labelled(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """One of `LABELLED_TABLES` without its label, and that label."""
    if name in _SCIKIT_TABLES:
        return getattr(sklearn.datasets, f"load_{_SCIKIT_TABLES[name]}")(return_X_y=True, as_frame=True)
    table = read_table(name, na_values="?")
    return table, table.pop(_LABELS[name])


def read_split(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and test rows of adult, default, shoppers or magic, as TabDiff splits them, or letter."""
    match name:
        case "adult":
            rows, cut = read_table(name, na_values="?"), _ADULT_TRAINING_ROWS
        case "letter":
            rows, cut = read_table(name), _LETTER_TRAINING_ROWS
        case _:
            parts = [pd.read_csv(data_file(f"synthesis/{name}-{part}.csv.gz")) for part in ("train", "test")]
            rows, cut = pd.concat(parts, ignore_index=True), len(parts[0])
    return rows[:cut], rows[cut:]


def read_adbench(name: str) -> tuple[np.ndarray, np.ndarray]:
    """One of `ADBENCH_SETS`: its rows `(rows, features)`, and whether each is an anomaly."""
    with np.load(data_file(f"adbench/{name}.npz")) as archive:
        return archive["X"], archive["y"] > 0


@cache
def fashion() -> tuple[ImageSet, ImageSet]:
    """Fashion-MNIST, from Debian's package."""
    if not _FASHION.exists():
        sys.exit("This benchmark needs Fashion-MNIST; install the system package dataset-fashion-mnist.")

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((_FASHION / name).read_bytes()), np.uint8, offset=header).copy()

    training, test = (
        ImageSet(
            read(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28),
            read(f"{split}-labels-idx1-ubyte.gz", 8).astype(np.int64),
        )
        for split in ("train", "t10k")
    )
    return training, test


@cache
def mnist() -> tuple[ImageSet, ImageSet]:
    """MNIST."""
    return _load_npz("mnist-train.npz"), _load_npz("mnist-test.npz")


@cache
def eurosat() -> tuple[ImageSet, ImageSet]:
    """EuroSAT at 32x32. The file has no split of its own, so it is shuffled and cut."""
    whole = _load_npz("eurosat-32.npz")
    order = np.random.default_rng(0).permutation(len(whole.images))
    return whole.take(order[:-_EUROSAT_TEST]), whole.take(order[-_EUROSAT_TEST:])


def patches(image_set: ImageSet, count: int, side: int = 8) -> np.ndarray:
    """Square patches `(count, side, side)` from random places in grey images."""
    windows = np.lib.stride_tricks.sliding_window_view(image_set.images, (side, side), axis=(1, 2))
    return windows[*np.random.default_rng(0).integers(windows.shape[:3], size=(count, 3)).T]


def _load_npz(name: str) -> ImageSet:
    with np.load(data_file(name)) as archive:
        return ImageSet(archive["images"], archive["labels"].astype(np.int64))
