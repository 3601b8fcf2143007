"""What a formula's terms leave of its target: a constant and rounding, or a range of remainders."""

from collections.abc import Iterator
from math import ceil, floor, log10, sqrt

import numpy as np

from ..rules import Formula, Term
from .algebra import columns_of
from .periods import is_year
from .sample import FAULT_RATE, HIGH_FAULT_RATE, Sample, allowed_breaks, given, quantiles

_UNROUNDED = 1e-3  # of a step: the least tolerance
_REACH = 1.5  # how far sound remainders may lie beyond the middle 94%, in widths of that


def simplest(value: float, error: float) -> float:
    """The number with the fewest digits, in it or its inverse, that is within `error` of `value`."""
    if abs(value) <= error:
        return 0.0
    for digits in range(12):
        for near in (float(f"{value:.{digits}e}"), 1 / float(f"{1 / value:.{max(digits - 2, 0)}e}")):
            if abs(near - value) <= (error if digits < 3 else error / 4):  # a long number is no round one
                return near
    return value


def fit_exact(
    sample: Sample, target: int, terms: tuple[Term, ...], *, is_stated: bool = False
) -> Formula | None:
    """The formula with the constant and the least tolerance by which `terms` give `target`, if they do.

    One that the user has stated needs no evidence that it is more than chance.
    """
    sums = sample.evaluate(terms)
    rows = np.isfinite(sample.known[target] + sums)
    values, sums, step = sample.known[target, rows], sums[rows], sample.step(target)
    if not len(values):
        return None
    columns = columns_of(terms)
    has_dates, rests = bool({*columns} & {*sample.dates}), values - sums
    least, most = quantiles(np.sort(values), 0.02, 0.98)
    size, spread = max(-least, most), most - least
    noise = max(min(1e-6 * size, 0.02 * step or np.inf), 1e-12 * size)  # of single precision, if it is slight

    for options in _tolerances(sample, target, terms, rests, noise):
        counts = [int((abs(rests - own) > tolerance).sum()) for own, tolerance in options]
        breaks, (constant, tolerance) = next(
            found for found in zip(counts, options, strict=True) if found[0] <= 1.1 * min(counts)
        )
        if breaks <= allowed_breaks(len(values), HIGH_FAULT_RATE):
            break
    else:
        return None

    formula = Formula(
        target=target,
        terms=terms,
        remainder=(constant, constant),
        tolerance=max(tolerance, _UNROUNDED * step),
    )
    if is_stated:
        return formula
    errors = np.sort(abs(rests - constant))
    rounding, misses = errors[(noise < errors) & (errors <= tolerance)], errors[len(errors) - breaks :]
    # Errors of rounding fill their interval. Smaller ones are those of another column, or a near miss.
    is_rounding = has_dates or not len(rounding) or tolerance > step or rounding.mean() > 0.18 * step
    is_fine = tolerance <= noise or tolerance < spread / (3 if has_dates else 20 if tolerance < step else 200)
    # A line passes near a few points of any curve.
    is_fine &= tolerance <= noise or has_dates or len(sample.levels[target]) > 10
    # A year of birth gives an age only until the year is out.
    is_age = 1900 < abs(constant) < 2100 and any(is_year(sample, at) for at in (target, *columns))
    # Counts that are off by one are so by nature, more often than by a fault.
    rate = FAULT_RATE if breaks and misses[breaks // 2] < 1.5 * step else HIGH_FAULT_RATE
    by_chance = int((abs(values - np.roll(sums, 1) - constant) > tolerance).sum()) - 8 * breaks
    if is_age or not (is_rounding and is_fine and sample.is_evident(breaks, by_chance, len(values), rate)):
        return None
    return formula


def _tolerances(
    sample: Sample, target: int, terms: tuple[Term, ...], rests: np.ndarray, noise: float
) -> Iterator[list[tuple[float, float]]]:
    """Lists of constants and tolerances that may explain the `rests` of a target, the tightest first.

    A list is for when those before it have failed, or it would pass faults of one step as rounding.
    """
    step, (low, high) = sample.step(target), quantiles(np.sort(rests), 0.05, 0.95)
    constant = simplest(float(rests[(low <= rests) & (rests <= high)].mean()), max(noise, (high - low) / 8))
    steps = {term: sample.step(term.factors[0].column) for term in terms if len(term.factors) == 1}
    if not step or np.mean(abs(rests / step - np.rint(rests / step)) > _UNROUNDED) < 0.002:
        shares = ()
    elif target in sample.dates:  # only the day of a time is rounded
        shares = (0.5,) * any(
            own < step for term, own in steps.items() if term.factors[0].column in sample.dates
        )
    else:
        shares = (0.5, 0.51, 0.6, 0.99)  # years and months differ in length, which takes a little more
    rounded = (0.0, -step / 2, step / 2, constant)  # to the nearest, down or up
    yield [(constant, noise), *((own, share * step + noise) for share in shares for own in rounded)]
    if target not in sample.dates:
        # The parts may have been rounded too, or written with six digits.
        parts = sum(abs(term.coefficient) * own for term, own in steps.items())
        for tolerance in (step + noise, (step + parts) / 2 + noise, 10 * noise):
            yield [(constant, tolerance)]


def fit_remainder(sample: Sample, target: int, terms: tuple[Term, ...]) -> tuple[Formula, float] | None:
    """The formula with a range of remainders, and their deviation as a share of the target's.

    The remainder of a single term is relative if it grows with that term.
    """
    values, sums = sample.known[target], sample.evaluate(terms)
    rows = np.flatnonzero(np.isfinite(values - sums))
    if not len(rows):
        return None
    rows = rows[np.argsort(abs(sums[rows]))]
    values, sums, third = values[rows], sums[rows], len(rows) // 3 + 1
    rests = values - sums
    small, large = (_deviation(np.sort(own)) for own in (rests[:third], rests[-third:]))
    is_relative = len(terms) == 1 and bool(sums[third - 1]) and large > 2 * small
    remainders = given(values / sums if is_relative else rests)
    formula = Formula(
        target=target,
        terms=terms,
        remainder=_sound_range(remainders),
        is_relative=is_relative,
        tolerance=sample.step(target) / 2,
    )
    left = values - sums * quantiles(remainders, 0.5)[0] if is_relative else rests
    return formula, _deviation(np.sort(left)) / (_deviation(np.sort(values)) or 1e-300)


def excess(sample: Sample, formula: Formula) -> np.ndarray:
    """How far the target lies beyond what `formula` allows, in the rows that it applies to, sorted."""
    values, sums = sample.known[formula.target], sample.evaluate(formula.terms)
    ends = [sums * end if formula.is_relative else sums + end for end in formula.remainder]
    return given(np.maximum(np.minimum(*ends) - values, values - np.maximum(*ends))) - formula.tolerance


def _deviation(ordered: np.ndarray) -> float:
    """The mean distance from the median, with the outer 6% drawn in."""
    low, median, high = quantiles(ordered, 0.03, 0.5, 0.97)
    return float(abs(np.clip(ordered, low, high) - median).mean())


def _sound_range(ordered: np.ndarray) -> tuple[float, float]:
    """Round ends that leave out faults, and leave room for fresh rows: the more, the fewer have been seen."""
    low, high = quantiles(ordered, 0.03, 0.97)
    width = high - low
    if width <= 1e-9 * max(abs(low), abs(high), 1):
        return (constant := simplest(low, 1e-9 * max(abs(low), 1))), constant
    least, most = -_sound_end(-ordered[::-1], -low, width), _sound_end(ordered, high, width)
    room, digits = width * max(11 / sqrt(len(ordered)), 0.1), 1 - floor(log10(width))
    start, end = (
        floor((least - room) * 10**digits) / 10**digits,
        ceil((most + room) * 10**digits) / 10**digits,
    )
    # A surcharge or a rebate keeps its sign. Where many are the least, any that is less is a fault.
    slack, (inner_low, inner_high) = 1e-6 * width, quantiles(ordered, 0.1, 0.9)
    is_surcharge = (low if inner_low - low < slack else least) >= -slack
    is_rebate = (high if high - inner_high < slack else most) <= slack
    return max(start, 0.0) if is_surcharge else start, min(end, 0.0) if is_rebate else end


def _sound_end(ordered: np.ndarray, start: float, width: float) -> float:
    """The greatest value that is no fault. Faults are taken to be as dense within reach as just beyond it."""
    first, within, beyond = np.searchsorted(ordered, start + _REACH * width * np.arange(3), "right")
    return float(ordered[max(within - (beyond - within), first) - 1])
