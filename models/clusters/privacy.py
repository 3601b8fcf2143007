"""The five-row rule for a cluster's description: a figure must stand for several rows and several holders."""

from typing import NamedTuple

import numpy as np

from ...data.readers.dataset import has_many_holders
from ...data.schema.column import MIN_ROWS


class Privacy(NamedTuple):
    """Judges sets of rows, which are given by their indices."""

    holders: np.ndarray | None  # (rows, identifiers): see `Dataset.holders`

    def allows_value(self, rows: np.ndarray) -> bool:
        """Whether a value that just these rows hold may be given out."""
        return len(rows) >= MIN_ROWS and (self.holders is None or bool(np.ptp(self.holders[rows], 0).all()))

    def allows_group(self, rows: np.ndarray) -> bool:
        """Whether a mean or a share of these rows may be. One of a few machines or shops may be a group."""
        if self.holders is None or len(rows) < MIN_ROWS:
            return len(rows) >= MIN_ROWS
        return bool((np.ptp(self.holders[rows], 0) > 0)[has_many_holders(self.holders)].all())

    def typical(self, cells: np.ndarray, rows: np.ndarray) -> float:
        """The median of `cells[rows]` if it is common, or else the mean of the five values around it."""
        own = cells[rows]
        median = np.partition(own, len(own) // 2)[len(own) // 2]
        if self.allows_value(rows[own == median]):
            return float(median)
        values = np.unique(own)  # each counts once, or one holder's many rows would give their own value
        if len(values) < MIN_ROWS:
            return float(own.mean())
        start = np.clip(values.searchsorted(median) - MIN_ROWS // 2, 0, len(values) - MIN_ROWS)
        return float(values[start : start + MIN_ROWS].mean())
