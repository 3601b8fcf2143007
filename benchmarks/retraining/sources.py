"""The data to retrain on: tables and images, each with one group that can be left out of a sample."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..datasets import mnist, read_table

Rows = pd.DataFrame | np.ndarray


class Source(NamedTuple):
    """A data set to draw samples from."""

    rows: Rows
    group: np.ndarray  # (rows,): whether each belongs to the group
    options: dict[str, Any]  # for training on it

    def parts(self, count: int, max_rows: int, seed: int) -> list[np.ndarray]:
        """The indices of `count` disjoint random samples of at most `max_rows` rows."""
        size = min(max_rows, len(self.rows) // count)
        return np.split(np.random.default_rng(seed).permutation(len(self.rows))[: count * size], count)

    def take(self, index: np.ndarray) -> Rows:
        """The rows at `index`."""
        return self.rows[index] if isinstance(self.rows, np.ndarray) else self.rows.iloc[index].copy()

    def without_group(self, index: np.ndarray) -> np.ndarray:
        """`index` without the rows of the group."""
        return index[~self.group[index]]


@cache
def load_source(name: str) -> Source:
    """The source of that name."""
    ten = {"clusters": 10}  # a harder test than `auto`, which makes fewer clusters and so fewer boundaries
    match name:
        case "planted":
            return _planted()
        case "mnist":
            images, labels = mnist()[0]
            return Source(images, labels == 0, ten)
        case "adult":
            frame = read_table(name).drop(columns="income")
            return Source(frame, (frame["relationship"] == "Own-child").to_numpy(), ten)
        case "penguins":
            frame = read_table(name)
            return Source(frame, (frame["species"] == "Chinstrap").to_numpy(), {})
        case "wine":
            frame = read_table(name)
            return Source(frame, (frame["quality"] >= 7).to_numpy(), {})
        case _:
            frame = read_table(name)
            group = frame.pop("is_anomaly").to_numpy() == 1
            return Source(frame, group, ten if name == "satellite" else {})


def _planted() -> Source:
    """Five well-separated groups in twelve columns, each varying along three directions of its own."""
    random = np.random.default_rng(0)
    groups = random.integers(5, size=30_000)
    within = np.einsum("rd,rdc->rc", random.normal(size=(30_000, 3)), random.normal(size=(5, 3, 12))[groups])
    values = 50 + random.normal(0, 4, (5, 12))[groups] + 0.6 * within + random.normal(0, 0.3, within.shape)
    return Source(pd.DataFrame(values).add_prefix("x"), groups == 4, {})
