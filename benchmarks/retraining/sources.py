"""The data: real tables and images, each with one group that a sample can be made to lack."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Rows = pd.DataFrame | np.ndarray


class Source(NamedTuple):
    rows: Rows
    group: np.ndarray  # (rows,): whether each belongs to the group
    options: dict[str, Any]

    def parts(self, count: int, most: int, seed: int) -> list[np.ndarray]:
        """The indices of `count` disjoint random samples of at most `most` rows."""
        size = min(most, len(self.rows) // count)
        return np.split(np.random.default_rng(seed).permutation(len(self.rows))[: count * size], count)

    def take(self, index: np.ndarray) -> Rows:
        return self.rows[index] if isinstance(self.rows, np.ndarray) else self.rows.iloc[index].copy()

    def without_group(self, index: np.ndarray) -> np.ndarray:
        return index[~self.group[index]]


@cache
def source(name: str) -> Source:
    ten = {"clusters": 10}  # far more borders for a row to cross than `auto` would draw
    match name:
        case "planted":
            return _planted()
        case "mnist":
            arrays = np.load(_file("mnist-train.npz"))
            return Source(arrays["images"], arrays["labels"] == 0, ten)
        case "adult":
            frame = pd.read_csv(_file("adult.csv.gz")).drop(columns="income")
            return Source(frame, (frame["relationship"] == "Own-child").to_numpy(), ten)
        case "penguins":
            frame = pd.read_csv(_file("penguins.csv"))
            return Source(frame, (frame["species"] == "Chinstrap").to_numpy(), {})
        case "wine":
            frame = pd.read_csv(_file("winequality-red.csv"), sep=";").drop_duplicates()
            return Source(frame, (frame["quality"] >= 7).to_numpy(), {})
        case _:
            frame = pd.read_csv(_file(f"anomaly-{name}.csv"))
            group = frame.pop("is_anomaly").to_numpy() == 1
            return Source(frame, group, ten if name == "satellite" else {})


def _planted() -> Source:
    """Five well-parted groups in twelve columns, each varying along three directions of its own."""
    random = np.random.default_rng(0)
    groups = random.integers(5, size=30_000)
    within = np.einsum("rd,rdc->rc", random.normal(size=(30_000, 3)), random.normal(size=(5, 3, 12))[groups])
    values = 50 + random.normal(0, 4, (5, 12))[groups] + 0.6 * within + random.normal(0, 0.3, within.shape)
    return Source(pd.DataFrame(values).add_prefix("x"), groups == 4, {})


def _file(name: str) -> Path:
    if "LATENTRY_DATA" not in os.environ:
        sys.exit("This benchmark needs real data; set LATENTRY_DATA to its folder.")
    return Path(os.environ["LATENTRY_DATA"], name)
