"""Tells a distribution that stops at zero from one whose tail only thins out there."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .sample import MIN_ROWS, quantiles

RISK = 0.001  # the share of sound fresh rows that may lie beyond all the signs, or all the orderings
MIN_DROP = 3  # in a tail, the values just over zero are about as many as those just under it
_EDGE_ROWS = 20  # so many at one step from zero, and none at it, show that it is ruled out


class Edge(NamedTuple):
    """The shape of a distribution's low end."""

    breaks: int
    risk: float  # the share below zero if the low end went on as a Gaussian tail
    is_sharp: bool  # it ends abruptly
    is_skewed: bool  # it is much shorter than the high end, as that of a size or a wait is
    are_breaks_far: bool  # the negative values are as large as ordinary ones, as faults are
    drop: float  # how many positive values there are as near to zero, for each of them

    @classmethod
    def of(cls, ordered: np.ndarray, allowed: float) -> "Edge | None":
        """None if there are too few values, or too many are negative."""
        breaks = int(np.searchsorted(ordered, 0))
        if len(ordered) < MIN_ROWS or breaks > min(allowed, len(ordered) / 4):
            return None
        sound, positive = ordered[breaks:], ordered[ordered > 0]
        least, q2, q5, q10, q25, median, q95 = quantiles(sound, 0, 0.02, 0.05, 0.1, 0.25, 0.5, 0.95)
        depth = -ordered[breaks // 2] if breaks else 0
        under, up_to = np.searchsorted(positive, depth), np.searchsorted(positive, depth, "right")
        return cls(
            breaks,
            risk=NormalDist().cdf(-2.05 - 1.38 * q2 / (q25 - q2)) if q25 > q2 else 0.0,
            is_sharp=q10 - least <= 0.45 * (median - q10),
            is_skewed=q95 - median > 1.45 * (median - q5),
            are_breaks_far=bool(
                (under + up_to) / 2 >= max(4 * breaks, min(0.08 + 0.01 * breaks, 0.25) * len(positive))
            ),
            drop=int(up_to or len(positive)) / max(breaks, 1),
        )

    def is_bound(self, risk: float, drop: float = MIN_DROP) -> bool:
        """Whether at most about `risk` of sound values are negative."""
        if self.breaks:
            return self.are_breaks_far or (self.drop >= drop and (self.is_sharp or self.risk < risk))
        return self.is_sharp or self.is_skewed or self.risk < risk


def stops_short(positive: np.ndarray, step: float) -> bool:
    """Whether the least step holds many values, and about as many as the next."""
    first, second = np.searchsorted(positive, positive[0] + np.array([0.5, 1.5]) * step)
    return bool(first >= max(_EDGE_ROWS, (second - first) / 2))
