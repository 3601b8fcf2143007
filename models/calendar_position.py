"""Moves rows back to the training period, so that a model's answers for them say nothing of the calendar."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.schema.column import CHOICE_KINDS
from ..data.schema.dates import HISTORIC_SPAN, is_real_date

_SLACK = 0.1  # of a date's training range, that it may lie outside it


class TrainingRange(NamedTuple):
    """The values that one advancing column had in training."""

    at: int  # its position in a row
    kind: str
    values: np.ndarray  # a category's values, or else the upper end of each bin
    counts: np.ndarray  # of the training rows, for each of `values`

    def real(self) -> "TrainingRange":
        """Without the bins of a date's placeholders."""
        is_real = self.is_real(self.values)
        return self._replace(values=self.values[is_real], counts=self.counts[is_real])

    def is_real(self, cells: np.ndarray) -> np.ndarray:
        """Whether each cell is a place in the calendar, and not a blank or a placeholder."""
        return is_real_date(cells) if self.kind == "datetime" else ~np.isnan(cells)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The training values under which those `shares` of the rows lie."""
        totals = self.counts.cumsum()
        if self.kind in CHOICE_KINDS:
            return self.values[totals.searchsorted(shares * totals[-1])]
        return np.interp(shares * totals[-1], totals, self.values)

    def covers(self, cells: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """Whether each cell is in the range, widened at each end by that share of it."""
        margin = slack * np.ptp(self.values)
        return (cells >= self.values[0] - margin) & (cells <= self.values[-1] + margin)


def in_training_period(values: np.ndarray, ranges: Sequence[TrainingRange], only_outside: bool) -> np.ndarray:
    """Put each row, `(rows, width)`, at a random moment of training; or only those that are outside it.

    A row's dates move together, and so keep their gaps, unless that would leave one outside its own range.
    """
    ranges = [each for each in map(TrainingRange.real, ranges) if each.counts.sum()]
    if not ranges:
        return values
    # Seeded by the rows, since a fixed seed would put every short batch at the same moment.
    moments, shift = np.random.default_rng(zlib.crc32(values.tobytes())).random(len(values)), 0.0
    if dates := [each for each in ranges if each.kind == "datetime"]:
        clock = min(dates, key=lambda each: np.ptp(each.values))
        cells = values[:, clock.at]
        moves = clock.is_real(cells) & ~(only_outside & clock.covers(cells))
        shift = np.where(moves, clock.quantiles(moments) - cells, 0)
    moved = values.copy()
    for each in ranges:
        cells, drawn = values[:, each.at], each.quantiles(moments)
        if each.kind == "datetime":
            shifted = cells if only_outside and np.ptp(each.values) > HISTORIC_SPAN else cells + shift
            drawn = np.where(each.covers(shifted, _SLACK), shifted, drawn)
        moved[:, each.at] = np.where(each.is_real(cells), drawn, cells)
    return moved
