"""The distribution of one column of numbers, as a model may give it out.

Common values keep their exact place and share. The other values become a smooth distribution, whose knots are
means of five neighbours (microaggregation), and whose ends lie inside the real extremes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch

from ...data.readers.dataset import has_many_holders
from .common_values import MIN_ROWS, Tally
from .grid import NO_GRID, find_grid

_SPIKE_SHARE = 0.03
_MAX_DISCRETE_REST = 0.05
_OUTERMOST_CUT = 2.6  # standard deviations: half a percent of the rows lie beyond
_STEPS = 24
_MIN_SOURCES, _MAX_DROPPED_SHARE = 3, 0.1  # beside common values, a rest with few sources is left out
_SHRINKAGE = 0.7 ** np.arange(20)  # of an end's distance from its knot, tried in turn


class Steps(NamedTuple):
    """A distribution as intervals in order, each uniform. One of length 0 is a common value."""

    starts: np.ndarray
    lengths: np.ndarray
    cumulative: np.ndarray  # the probability up to the end of each


@dataclass(frozen=True)
class Marginal:
    """A mixture of point masses at the common `values` and a piecewise uniform density between `knots`."""

    values: np.ndarray
    shares: np.ndarray  # of the rows, for each of `values`
    knots: np.ndarray  # empty if there is no smooth part
    knot_shares: np.ndarray  # of all rows: those of the smooth part that lie below each knot
    placeholder: float  # one of `values`, or NaN: see `find_placeholder`
    grid: tuple[float, float, float]  # see `find_grid`
    rows: int
    distinct: int  # how many values the real column has

    @classmethod
    def fit(cls, column: np.ndarray, holders: np.ndarray | None = None) -> Self:
        """The distribution of `column`, `(rows,)`, but for its NaN. An empty column is always 0."""
        tally = Tally.of(column, holders)
        if not len(tally.values):
            return cls.fit(np.zeros(MIN_ROWS))
        is_common = tally.is_common
        counts, rare_rows = tally.counts[is_common], int(tally.counts[~is_common].sum())
        sources, weights = _rare_sources(tally, holders)
        is_small = rare_rows < _MAX_DROPPED_SHARE * tally.counts.sum()
        if len(counts) and len(sources) < (MIN_ROWS if is_small else _MIN_SOURCES):
            knots, below, rare_rows = np.empty(0), np.empty(0), 0
        else:
            knots, below = _smooth(sources, weights)
        grid = find_grid(tally.values, tally.counts)
        if len(knots) and len(tally.values) < MIN_ROWS and grid != NO_GRID:
            grid = (grid[0], 0.0, 1.0)  # the step between so few values would lead back to them
        rows, placeholder = int(counts.sum()) + rare_rows, tally.placeholder()
        placeholder = math.nan if placeholder is None else placeholder
        smooth = knots, below * rare_rows / rows
        return cls(
            tally.values[is_common], counts / rows, *smooth, placeholder, grid, rows, len(tally.values)
        )

    @property
    def smooth_share(self) -> float:
        return float(self.knot_shares[-1]) if len(self.knots) else 0.0

    def is_discrete(self, most: int) -> bool:
        """Whether nearly all rows have one of at most `most` common values."""
        return len(self.values) <= most and self.smooth_share <= _MAX_DISCRETE_REST

    @property
    def is_spike(self) -> np.ndarray:
        """Whether each of `values` is a state of its own: a placeholder, or one that many rows have."""
        return (self.shares >= _SPIKE_SHARE) | (self.values == self.placeholder)

    @property
    def low(self) -> float:
        """The least value that is drawn, other than a placeholder."""
        return float(self._ends.min())

    @property
    def high(self) -> float:
        """The greatest value that is drawn, other than a placeholder."""
        return float(self._ends.max())

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.concatenate([self.values[self.values != self.placeholder], self.knots[:1], self.knots[-1:]])

    def cdf(self, values: np.ndarray, *, inclusive: bool) -> np.ndarray:
        """The share of the distribution below each of `values`, and if `inclusive` at it."""
        passed = self.values.searchsorted(values, "right" if inclusive else "left")
        smooth = np.interp(values, self.knots, self.knot_shares) if len(self.knots) else 0
        return np.append(0, self.shares.cumsum())[passed] + smooth

    @cached_property
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the values between which the quantile function is linear."""
        points = np.union1d(self.values, self.knots)
        bounds = np.stack([self.cdf(points, inclusive=False), self.cdf(points, inclusive=True)], 1)
        return np.maximum.accumulate(bounds.ravel()), points.repeat(2)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """The values at these `probabilities`, not yet rounded to the grid."""
        return np.interp(probabilities, *self._corners)

    def cuts(self, count: int, *, exact: bool) -> np.ndarray:
        """Probabilities from 0 to 1 that part about `count` bins of a row or more, and split no common value.

        Each spike has a bin of its own, as with `exact` has each common value. The other cuts are evenly
        spaced on a normal scale, so the tails, which carry much of a correlation, are cut finely.
        """
        cuts = torch.special.ndtr(torch.linspace(-_OUTERMOST_CUT, _OUTERMOST_CUT, count - 1).double()).numpy()
        if len(self.values):
            starts = self.cdf(self.values, inclusive=False)
            ends, at = starts + self.shares, starts.searchsorted(cuts) - 1
            nearer = np.where(cuts < (starts[at] + ends[at]) / 2, starts[at], ends[at])
            cuts = np.where((at >= 0) & (cuts < ends[at]), nearer, cuts)
            is_apart = self.is_spike | exact
            cuts = np.sort(np.concatenate([cuts, starts[is_apart], ends[is_apart]]))
        kept = [0.0]
        for cut in cuts.tolist():
            if min(cut - kept[-1], 1 - cut) * self.rows >= 1:
                kept.append(cut)
        return np.array([*kept, 1.0])

    def intervals(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the lengths of what lies between `cuts`, probabilities along the last axis.

        An interval whose middle is a common value is that value alone.
        """
        middles = self.quantiles((cuts[..., :-1] + cuts[..., 1:]) / 2)
        if not len(self.knots):
            nearest = ((self.values[:-1] + self.values[1:]) / 2).searchsorted(middles)
            return self.values[nearest], np.zeros_like(middles)
        nudge = 1e-6 * np.diff(cuts)  # so that an end does not fall on the far side of a gap
        starts, ends = self.quantiles(np.stack([cuts[..., :-1] + nudge, cuts[..., 1:] - nudge])).clip(
            self.knots[0], self.knots[-1]
        )
        is_common = np.isin(middles, self.values)
        return np.where(is_common, middles, starts), np.where(is_common, 0, ends - starts)

    def steps(self, *, exact: bool) -> Steps:
        """A few dozen intervals that keep each spike's share, and with `exact` each common value's."""
        cuts = self.cuts(_STEPS, exact=exact)
        return Steps(*self.intervals(cuts), cuts[1:])


def _rare_sources(tally: Tally, holders: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The values that are not common, with each holder's neighbouring ones as one, and a weight for each.

    A weight is a number of rows, and is capped so that one holder's many rows make no peak.
    """
    is_rare = ~tally.is_common
    values, weights = tally.values[is_rare], tally.counts[is_rare]
    if holders is not None and len(values):
        sole = tally.sole_holders[has_many_holders(holders)][:, is_rare]
        firsts = np.flatnonzero(np.append(True, (sole[:, 1:] != sole[:, :-1]).all(0)))
        values = np.add.reduceat(values, firsts) / np.diff(firsts, append=len(values))
        weights = np.add.reduceat(weights, firsts)
        weights = weights.clip(max=max(MIN_ROWS - 1, 2 * np.median(weights)))
    return values, weights


def _smooth(sources: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knots of a smooth distribution of the sorted `sources`, and the share of it below each."""
    if len(sources) == 1:  # only its order of magnitude is kept
        width = 2.0 ** (math.frexp(sources[0])[1] - 2)
        return (sources[0] // width + np.arange(2)) * width, np.arange(2.0)
    if len(sources) >= MIN_ROWS:  # the extremes count as their neighbours, so that they have no say at all
        sources = sources.clip(sources[1], sources[-2])
    groups = max(1, len(sources) // MIN_ROWS)
    firsts = np.arange(groups) * len(sources) // groups
    knots = np.add.reduceat(sources, firsts) / np.diff(firsts, append=len(sources))
    masses = np.add.reduceat(weights, firsts) / weights.sum()
    if groups == 1:
        reaches = math.sqrt(3) * sources.std() * np.array([[-1], [1]])  # of a uniform distribution
    else:
        reaches = (knots[[0, -1]] - knots[[1, -2]])[:, None] / 2
    lows, highs = knots[[0, -1], None] + reaches * _SHRINKAGE
    low, high = (
        lows[lows > sources[0]].min(initial=knots[0]),
        highs[highs < sources[-1]].max(initial=knots[-1]),
    )
    return np.r_[low, knots, high], np.r_[0, masses.cumsum() - masses / 2, 1]
