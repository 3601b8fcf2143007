"""Rejection sampling for `generate` with `given`: a new row that is an anomaly is drawn again.

Given a total or a rare category, some draws do not fit it, and the rules make one cell pay for that.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from ..data.result import Fields

_TRIES = 12
# Given cells that are odd themselves raise every score, so the limit rises with the trial's lower ones.
_LOW_QUANTILE, _SLACK = 0.1, 1.3


class Graphs(Protocol):
    """Runs a version's graphs. `Engine` is one."""

    def run(self, graph: str, wanted: Sequence[str], feeds: Mapping[str, np.ndarray]) -> Fields:
        """Run a graph once."""
        ...

    def anomaly_scores(self, values: np.ndarray) -> np.ndarray:
        """The score of each encoded row."""
        ...


class Screen:
    """Chooses each row's noise. The choice depends on that row's first noise alone, and so on its seed."""

    def __init__(self, graphs: Graphs, trial: np.ndarray) -> None:
        """`trial` has a few rows that were drawn with the same given cells."""
        self._graphs = graphs
        self._limit = max(1, _SLACK * np.quantile(graphs.anomaly_scores(trial), _LOW_QUANTILE))

    def __call__(self, feeds: Fields) -> Fields:
        """`feeds` with the first noise whose row scores under the limit, or else the best that was tried."""
        first, random = feeds["noise"], np.random.default_rng(0)
        chosen, best, rows = first.copy(), np.full(len(first), np.inf), np.arange(len(first))
        noise = first
        for _ in range(_TRIES):
            tried = {name: values[rows] for name, values in feeds.items()} | {"noise": noise}
            scores = self._graphs.anomaly_scores(self._graphs.run("given", ["outputs"], tried)["outputs"])
            is_better = scores < best[rows]
            chosen[rows[is_better]], best[rows[is_better]] = noise[is_better], scores[is_better]
            if not len(rows := rows[best[rows] > self._limit]):
                break
            # Shuffled and with random signs, standard normal noise is standard normal noise again.
            signs = random.choice(np.array([-1, 1], first.dtype), first.shape[1])
            noise = first[rows].take(random.permutation(first.shape[1]), axis=1) * signs
        return feeds | {"noise": chosen}
