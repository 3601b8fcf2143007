"""Signs and orderings: a column, or the gap between two, that stops at zero."""

from collections.abc import Iterator
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ....data.schema.dates import DAY
from ..rules import Ordering, Sign
from .dependencies import Dependencies
from .sample import MIN_ROWS, Sample, allowed_breaks, given, quantiles

_RISK = 0.001  # the share of sound fresh rows that may lie beyond all the signs together
_SCREEN_ROWS, _MAX_PAIRS = 200, 1000
_MIN_OVERLAP = 0.05  # the share of shuffled rows that must break an ordering
_EDGE_ROWS = 20  # so many at one step from zero, and none at it, show that it is ruled out


class _Edge(NamedTuple):
    """The shape of a distribution's low end, by which a bound at zero is told from a thinning tail."""

    breaks: int
    risk: float  # the share below zero if the low end went on as a Gaussian tail
    is_sharp: bool  # it ends abruptly
    is_skewed: bool  # it is much shorter than the high end, as that of a size or a wait is
    is_near: bool  # it comes close to zero
    are_breaks_far: bool  # the negative values are as large as ordinary ones, as faults are
    is_crossed: bool  # they are about as dense as the least positive ones

    @classmethod
    def of(cls, ordered: np.ndarray) -> "_Edge | None":
        """None if there are too few values, or too many are negative."""
        breaks = int(np.searchsorted(ordered, 0))
        if len(ordered) < MIN_ROWS or breaks > allowed_breaks(len(ordered)):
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
            is_near=least <= 0.35 * median,
            are_breaks_far=bool(under >= max(4 * breaks, 0.06 * len(positive))),
            is_crossed=bool(0 < up_to < 4 * breaks or len(positive) < 4 * breaks),
        )

    def is_bound(self, risk: float) -> bool:
        """Whether at most about `risk` of sound values are negative."""
        if self.breaks:
            return self.are_breaks_far or (not self.is_crossed and (self.is_sharp or self.risk < risk))
        return self.is_sharp or self.is_skewed or self.risk < risk


def find_signs(sample: Sample) -> Iterator[Sign]:
    """The sign of each number that has one."""
    risk = _RISK / max(len(sample.numbers), 10)
    for at in sample.numbers:
        values = given(sample.known[at])
        sign = 1 if np.count_nonzero(values > 0) >= np.count_nonzero(values < 0) else -1
        ordered = sign * values[::sign]
        edge = _Edge.of(ordered)
        if edge and (edge.is_bound(risk) or (not edge.breaks and len(ordered) * risk > 1)):
            strict = _excludes_zero(ordered, sample.step(at), risk) and not (sample.values[:, at] == 0).any()
            yield Sign(column=at, sign=sign, strict=strict)


def _excludes_zero(ordered: np.ndarray, step: float, risk: float) -> bool:
    """Whether zeros are not to be expected among values that are rounded to `step`."""
    positive = ordered[ordered > 0]
    if not len(positive):
        return False
    # Without an edge, the next value is the least with a chance of 1 in n, and lands on any step below.
    return _stops_short(positive, step) or step < risk * len(positive) * positive[0]


def _stops_short(positive: np.ndarray, step: float) -> bool:
    """Whether the least step holds many values, and about as many as the next."""
    first, second = np.searchsorted(positive, positive[0] + np.array([0.5, 1.5]) * step)
    return bool(first >= max(_EDGE_ROWS, (second - first) / 2))


def find_orderings(sample: Sample, taken: Dependencies, listed: list[Ordering]) -> Iterator[Ordering]:
    """The orderings that follow neither from each other, nor from those `listed`, nor from rules `taken`."""
    alike: dict[object, list[int]] = {}
    for at in (*sample.dates, *sample.numbers):
        if len(sample.levels[at]) > 2:
            alike.setdefault(scale_of(sample, at), []).append(at)
    pairs = (pair for group in alike.values() for pair in islice(_screen(sample, group), _MAX_PAIRS))
    found = [rule for low, high in pairs if (rule := _test_ordering(sample, low, high))]
    above: dict[int, set[int]] = {at: set() for at in range(len(sample.columns))}
    for rule in listed:
        above[rule.low].add(rule.high)
    for rule in found:
        if rule.low not in above[rule.high]:  # columns that are nearly always equal go both ways
            above[rule.low].add(rule.high)
    for rule in found:
        low, high = rule.columns
        is_derived = (
            low in taken.descendants(high)
            or high in taken.descendants(low)
            or {low, high} <= taken.determined
        )
        both = ~np.isnan(sample.known[low] + sample.known[high])
        is_transitive = any(
            high in above[middle] and np.isnan(sample.known[middle, both]).mean() < 0.25
            for middle in above[low]
        )
        if high in above[low] and not is_derived and not is_transitive:
            yield rule


def scale_of(sample: Sample, at: int) -> str:
    """What a column measures. Only columns on one scale can be compared."""
    column = sample.columns[at]
    return "time" if column.is_time_of_day else "number" if column.is_numeric else column.kind


def margin_of(sample: Sample, low: int, high: int, *, strict: bool) -> float:
    """The `Ordering.margin` for "under" if `strict`, or else for "at most"."""
    steps = sample.step(low), sample.step(high)
    if strict:
        return min(steps) or 1e-9
    return steps[0] - steps[1] if high in sample.dates and steps[0] < DAY <= steps[1] else 0.0


def _screen(sample: Sample, group: list[int]) -> Iterator[tuple[int, int]]:
    """The pairs that are in order in the first rows, but not once one is shifted. The clearest come first."""
    values = sample.known[group, :_SCREEN_ROWS]
    slack = np.array([DAY * (at in sample.dates and sample.step(at) >= DAY) for at in group])[:, None]
    highs = values + slack * 0.99999
    shifted, evidence = np.roll(values, 1, axis=1), np.zeros((len(group), len(group)))
    for low in range(len(group)):
        breaks = (highs < values[low]).sum(axis=1)
        near = np.flatnonzero(breaks <= 2 * allowed_breaks(values.shape[1]))
        evidence[low, near] = (values[near] < shifted[low]).sum(axis=1) - 2 * breaks[near]
    np.fill_diagonal(evidence, 0)
    lows, tops = np.nonzero(evidence > 1)
    for at in np.argsort(-evidence[lows, tops], kind="stable"):
        yield group[lows[at]], group[tops[at]]


def _test_ordering(sample: Sample, low: int, high: int) -> Ordering | None:
    both = ~np.isnan(sample.known[low] + sample.known[high])
    margin = margin_of(sample, low, high, strict=False)
    lows, highs = sample.known[low, both] + margin, sample.known[high, both]
    gaps = np.sort(highs - lows)
    if not (edge := _Edge.of(gaps)):
        return None
    by_chance = np.searchsorted(np.sort(highs), np.sort(lows)).mean()
    overlap = by_chance / len(gaps)
    if overlap < _MIN_OVERLAP or not sample.is_evident(edge.breaks, by_chance, len(gaps)):
        return None
    scale, risk = scale_of(sample, low), _RISK / 10
    if scale == "number":
        # Numbers may be in any units, so a gap that merely stays clear of zero is only a correlation.
        is_shaped = edge.is_sharp or (edge.is_skewed and overlap > 2 * _MIN_OVERLAP)
        holds = edge.is_bound(risk) and is_shaped
    elif scale == "time" and edge.breaks and gaps[edge.breaks // 2] + DAY <= gaps[-1]:
        holds = False  # they run past midnight
    else:
        holds = edge.is_bound(risk) or (edge.is_skewed and edge.is_sharp)
    if not holds:
        return None
    step, positive = margin_of(sample, low, high, strict=True), gaps[edge.breaks :]
    is_strict = not margin and 0 < positive[0] < 1.5 * step and _stops_short(positive, step)
    return Ordering(low=low, high=high, margin=step if is_strict else margin)
