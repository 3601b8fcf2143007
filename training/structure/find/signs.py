"""Signs: a number that is never negative, or never positive."""

from collections.abc import Iterator

import numpy as np

from ..advancing import find_advancing
from ..rules import Sign
from .edges import RISK, Edge, stops_short
from .sample import Sample, allowed_breaks, given, quantiles

_STRICT_ROWS = 500  # in fewer, a rare zero that stands for "none" may not have come up yet
_FEW_ROWS = 200  # under which a negative column is as likely to be one that is centred or coded


def find_signs(sample: Sample) -> Iterator[Sign]:
    """The sign of each number that has one. A counter that heads for zero with the calendar will pass it."""
    counters = find_advancing(sample.schema, sample.known[:, sample.file_order], sample.dates, ()).counters
    risk = RISK / max(len(sample.numbers), 10)
    edges, near_misses, has_zero = [], 0, (sample.checked == 0).any(axis=0)
    for at in sample.numbers:
        values = given(sample.known[at])
        sign = 1 if np.count_nonzero(values > 0) >= np.count_nonzero(values < 0) else -1
        if at in counters and sign * counters[at][1] < 0:
            continue
        ordered = sign * values[::sign]
        # Beside a value or two, those of the other sign are just further values.
        is_varied = np.count_nonzero(sign * sample.levels[at] >= 0) > 2
        edge = Edge.of(ordered, allowed_breaks(len(ordered)) * is_varied)
        if not edge or not (edge.is_bound(risk) or (not edge.breaks and len(ordered) * risk > 1)):
            near_misses += ordered[0] < 0 <= quantiles(ordered, 0.06)[0]
        elif sign > 0 or len(ordered) >= _FEW_ROWS:
            edges.append((at, sign, ordered, edge))
    for at, sign, ordered, edge in edges:
        # Where several columns dip below zero by nature, so may this one.
        if near_misses < 2 or not edge.breaks or edge.are_breaks_far or edge.risk < risk:
            strict = _excludes_zero(ordered, sample.step(at), risk) and not has_zero[at]
            yield Sign(column=at, sign=sign, strict=strict)


def _excludes_zero(ordered: np.ndarray, step: float, risk: float) -> bool:
    """Whether zeros are not to be expected among values that are rounded to `step`."""
    positive = ordered[ordered > 0]
    if not len(positive):
        return False
    if positive[0] < 1.5 * step:
        return stops_short(positive, step)
    # The next value is the least with a chance of 1 in n, and may land on any step below.
    return len(positive) >= _STRICT_ROWS and step < risk * len(positive) * positive[0]
