"""Orderings: the gap between two dates, durations or numbers stops at zero."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ....data.schema.dates import DAY
from ..rules import Ordering
from .edges import MIN_DROP, RISK, Edge, stops_short
from .periods import may_pass_midnight
from .sample import HIGH_FAULT_RATE, MIN_ROWS, Sample
from .taken import TakenRules

_MAX_PAIRS, _MAX_NEAR_MISSES = 1000, 2
_MIN_OVERLAP = 0.05  # the share of shuffled rows that must break an ordering
_NUMBERS_FAULT_RATE = 0.015  # numbers are more often nearly in order by nature than dates are


def find_orderings(sample: Sample, taken: TakenRules, listed: list[Ordering]) -> Iterator[Ordering]:
    """The orderings that follow neither from each other, nor from those `listed`, nor from rules `taken`."""
    alike: dict[object, list[int]] = {}
    for at in (*sample.dates, *sample.numbers):
        if len(sample.levels[at]) > 2:
            alike.setdefault(sample.scale(at), []).append(at)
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
    values = sample.known[group, : 1000 if len(group) < 200 else 200]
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
        yield group[low], group[high], bool(near_misses[low] + near_misses[high] > _MAX_NEAR_MISSES)


def _test_ordering(sample: Sample, low: int, high: int, is_crowded: bool) -> Ordering | None:
    margin, is_number = margin_of(sample, low, high, strict=False), sample.columns[low].is_numeric
    lows, highs = sample.known[low] + margin, sample.known[high]
    # A count and its amount are zero together, which orders neither.
    rows = ~np.isnan(lows + highs) & ((lows != 0) | (highs != 0))
    lows, highs = lows[rows], highs[rows]
    gaps = np.sort(highs - lows)
    breaks = int(np.searchsorted(gaps, 0))
    by_chance = np.searchsorted(np.sort(highs), np.sort(lows)).sum() / max(len(gaps), 1)
    is_evident = sample.is_evident(
        breaks, by_chance, len(gaps), _NUMBERS_FAULT_RATE if is_number else HIGH_FAULT_RATE
    )
    if not is_evident or by_chance < _MIN_OVERLAP * len(gaps) or may_pass_midnight(sample, low, high):
        return None
    # Ties make any gap between numbers look sharp.
    if not (edge := Edge.of(gaps[gaps != 0] if is_number else gaps, breaks)):
        return None
    if is_number:
        # They may be in any units, so a gap that merely stays clear of zero is only a correlation.
        is_alike = sample.step(low) == sample.step(high) and by_chance > 3 * _MIN_OVERLAP * len(gaps)
        # Where one is the greater of the other and a third, they share many values, which is no chance.
        is_floor = len(np.unique(lows[lows == highs])) > max(MIN_ROWS, 0.1 * len(sample.levels[low]))
        holds = (
            (edge.is_sharp or (edge.is_skewed and is_alike))
            and edge.is_bound(RISK / 10, 3 * MIN_DROP)
            and by_chance >= sample.min_evidence + 12 * breaks
            and (not is_crowded or (is_floor and edge.are_breaks_far) or breaks + 1 <= RISK * len(gaps))
        )
    else:
        holds = edge.is_bound(RISK / 10) or edge.is_sharp or (edge.is_skewed and edge.drop >= MIN_DROP)
    if not holds:
        return None
    step, sound = margin_of(sample, low, high, strict=True), gaps[breaks:]
    is_strict = not margin and 0 < sound[0] < 1.5 * step and stops_short(sound, step)
    return Ordering(low=low, high=high, margin=step if is_strict else margin)
