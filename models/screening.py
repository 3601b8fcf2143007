"""Rejection sampling for `generate` with `given`: a new row that is an anomaly is drawn again.

Given a total or a rare category, some draws do not fit it, and the rules make one cell pay for that.
"""

from collections.abc import Callable

import numpy as np

from ..data.result import Fields

_REDRAWS = 11
_SEED_WORDS = 4  # of a row's first noise, whose bits seed its further noise
# Given cells that are odd themselves raise every score, so the limit rises with the trial's lower ones.
_LOW_QUANTILE, _SLACK = 0.1, 1.3


class Screen:
    """Chooses each row's noise. The choice depends on that row's first noise alone, and so on its seed."""

    def __init__(
        self,
        draw: Callable[[Fields], np.ndarray],
        score: Callable[[np.ndarray], np.ndarray],
        trial: np.ndarray,
    ) -> None:
        """`draw` runs the graph `given`, and `trial` has a few of its rows. `score` gives anomaly scores."""
        self._draw, self._score = draw, score
        self._limit = max(1, _SLACK * np.quantile(score(trial), _LOW_QUANTILE))

    def __call__(self, feeds: Fields) -> Fields:
        """`feeds` with the first noise whose row scores under the limit, or else the best that was tried."""
        first = feeds["noise"]
        chosen, best = first.copy(), self._score(self._draw(feeds))
        rows = np.flatnonzero(best > self._limit)
        streams = {row: np.random.default_rng(first[row, :_SEED_WORDS].view(np.uint32)) for row in rows}
        for _ in range(_REDRAWS):
            if not len(rows := rows[best[rows] > self._limit]):
                break
            noise = np.stack([streams[row].standard_normal(first.shape[1], np.float32) for row in rows])
            scores = self._score(
                self._draw({name: own[rows] for name, own in feeds.items()} | {"noise": noise})
            )
            is_better = scores < best[rows]
            chosen[rows[is_better]], best[rows[is_better]] = noise[is_better], scores[is_better]
        return feeds | {"noise": chosen}
