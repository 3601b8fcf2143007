"""Signs and orderings: a column, or the gap between two, that stops at zero."""

from collections.abc import Iterator
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ....data.schema.dates import DAY
from ..rules import Ordering, Sign
from .dependencies import Dependencies
from .periods import may_pass_midnight
from .sample import HIGH_FAULT_RATE, MIN_ROWS, Sample, allowed_breaks, given, quantiles

_RISK = 0.001  # the share of sound fresh rows that may lie beyond all the signs together
_SCREEN_ROWS, _MAX_PAIRS = 200, 1000
_MIN_OVERLAP = 0.05  # the share of shuffled rows that must break an ordering
_STRICT_ROWS = 500  # in fewer, a rare zero that stands for "none" may not have come up yet
_FEW_ROWS = 200  # under which a negative column is as likely to be one that is centred or coded
_MAX_NEAR_MISSES = 2
_MIN_DROP = 3  # in a tail, the values just over zero are about as many as those just under it
_EDGE_ROWS = 20  # so many at one step from zero, and none at it, show that it is ruled out


class _Edge(NamedTuple):
    """The shape of a distribution's low end, by which a bound at zero is told from a thinning tail."""

    breaks: int
    risk: float  # the share below zero if the low end went on as a Gaussian tail
    is_sharp: bool  # it ends abruptly
    is_skewed: bool  # it is much shorter than the high end, as that of a size or a wait is
    are_breaks_far: bool  # the negative values are as large as ordinary ones, as faults are
    drop: float  # how many positive values there are as near to zero, for each of them

    @classmethod
    def of(cls, ordered: np.ndarray, allowed: float) -> "_Edge | None":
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
            are_breaks_far=bool(under >= max(4 * breaks, min(0.08 + 0.01 * breaks, 0.25) * len(positive))),
            drop=(up_to or len(positive)) / max(breaks, 1),
        )

    def is_bound(self, risk: float, drop: float = _MIN_DROP) -> bool:
        """Whether at most about `risk` of sound values are negative."""
        if self.breaks:
            return self.are_breaks_far or (self.drop >= drop and (self.is_sharp or self.risk < risk))
        return self.is_sharp or self.is_skewed or self.risk < risk


def find_signs(sample: Sample) -> Iterator[Sign]:
    """The sign of each number that has one."""
    risk = _RISK / max(len(sample.numbers), 10)
    edges, near_misses, has_zero = [], 0, (sample.checked == 0).any(axis=0)
    for at in sample.numbers:
        values = given(sample.known[at])
        sign = 1 if np.count_nonzero(values > 0) >= np.count_nonzero(values < 0) else -1
        ordered = sign * values[::sign]
        # Beside a value or two, those of the other sign are just further values.
        is_varied = np.count_nonzero(sign * sample.levels[at] >= 0) > 2
        edge = _Edge.of(ordered, allowed_breaks(len(ordered)) * is_varied)
        if not edge or not (edge.is_bound(risk) or (not edge.breaks and len(ordered) * risk > 1)):
            near_misses += ordered[0] < 0 <= quantiles(ordered, 0.06)[0]
        elif sign > 0 or len(ordered) >= _FEW_ROWS:
            edges.append((at, sign, ordered, edge))
    for at, sign, ordered, edge in edges:
        # Where several columns dip below zero by nature, so may this one.
        if near_misses < 2 or not edge.breaks or edge.are_breaks_far:
            strict = _excludes_zero(ordered, sample.step(at), risk) and not has_zero[at]
            yield Sign(column=at, sign=sign, strict=strict)


def _excludes_zero(ordered: np.ndarray, step: float, risk: float) -> bool:
    """Whether zeros are not to be expected among values that are rounded to `step`."""
    positive = ordered[ordered > 0]
    if not len(positive):
        return False
    if positive[0] < 1.5 * step:
        return _stops_short(positive, step)
    # The next value is the least with a chance of 1 in n, and may land on any step below.
    return len(positive) >= _STRICT_ROWS and step < risk * len(positive) * positive[0]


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
    found = [rule for pair in pairs if (rule := _test_ordering(sample, *pair))]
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


def _screen(sample: Sample, group: list[int]) -> Iterator[tuple[int, int, bool]]:
    """The pairs that are in order in the first rows, but not once one is shifted. The clearest come first.

    With each comes whether its columns are in many pairs that narrowly fail, as neighbouring pixels or
    months are. Among those, some pass by chance.
    """
    values = sample.known[group, :_SCREEN_ROWS]
    slack = np.array([(DAY - 1) * (at in sample.dates and sample.step(at) >= DAY) for at in group])
    highs, shifted, rows = values + slack[:, None], np.roll(values, 1, axis=1), values.shape[1]
    evidence, near_misses = np.zeros((len(group), len(group))), np.zeros(len(group))
    for low in range(len(group)):
        breaks = (highs < values[low]).sum(axis=1)
        near = np.flatnonzero(breaks <= 0.2 * rows)
        excess, breaks = (values[near] < shifted[low]).sum(axis=1) - 1.5 * breaks[near], breaks[near]
        evidence[low, near] = excess * (breaks <= 0.07 * rows) * (near != low)
        missed = near[(breaks > 0.035 * rows) & (excess > 0.02 * rows)]
        near_misses[missed] += 1
        near_misses[low] += len(missed)
    lows, tops = np.nonzero(evidence > 1)
    for at in np.argsort(-evidence[lows, tops], kind="stable"):
        low, high = lows[at], tops[at]
        yield group[low], group[high], near_misses[low] + near_misses[high] > _MAX_NEAR_MISSES


def _test_ordering(sample: Sample, low: int, high: int, is_crowded: bool) -> Ordering | None:
    margin, is_number = margin_of(sample, low, high, strict=False), sample.columns[low].is_numeric
    lows, highs = sample.known[low] + margin, sample.known[high]
    # A count and its amount are zero together, which orders neither.
    rows = ~np.isnan(lows + highs) & ((lows != 0) | (highs != 0))
    lows, highs = lows[rows], highs[rows]
    gaps = np.sort(highs - lows)
    breaks = np.count_nonzero(gaps < 0)
    by_chance = np.searchsorted(np.sort(highs), np.sort(lows)).sum() / max(len(gaps), 1)
    is_evident = sample.is_evident(breaks, by_chance, len(gaps), 0.015 if is_number else HIGH_FAULT_RATE)
    if not is_evident or by_chance < _MIN_OVERLAP * len(gaps) or may_pass_midnight(sample, low, high):
        return None
    # Ties make any gap between numbers look sharp.
    if not (edge := _Edge.of(gaps[gaps != 0] if is_number else gaps, breaks)):
        return None
    if is_number:
        # They may be in any units, so a gap that merely stays clear of zero is only a correlation.
        is_alike = sample.step(low) == sample.step(high) and by_chance > 3 * _MIN_OVERLAP * len(gaps)
        holds = (
            (edge.is_sharp or (edge.is_skewed and is_alike))
            and edge.is_bound(_RISK / 10, 3 * _MIN_DROP)
            and by_chance >= sample.min_evidence + 12 * breaks
            and (not is_crowded or breaks + 1 <= _RISK * len(gaps))
        )
    else:
        holds = edge.is_bound(_RISK / 10) or edge.is_sharp or (edge.is_skewed and edge.drop >= _MIN_DROP)
    if not holds:
        return None
    step, sound = margin_of(sample, low, high, strict=True), gaps[breaks:]
    is_strict = not margin and 0 < sound[0] < 1.5 * step and _stops_short(sound, step)
    return Ordering(low=low, high=high, margin=step if is_strict else margin)
