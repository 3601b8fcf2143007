"""What a formula's terms leave of its target: a constant and rounding, or a range of remainders."""

from math import ceil, floor, log10, sqrt

import numpy as np

from ..rules import Formula, Term
from .sample import MIN_ROWS, Sample, allowed_breaks, given, quantiles

_UNROUNDED = 1e-3  # of a step: the tolerance for the errors of floating point
_REACH = 1.5  # how far sound remainders may lie beyond the middle 96%, in widths of that


def simplest(value: float, error: float) -> float:
    """The number with the fewest digits, in it or its inverse, that is within `error` of `value`."""
    if abs(value) <= error:
        return 0.0
    for digits in range(12):
        for near in (float(f"{value:.{digits}e}"), 1 / float(f"{1 / value:.{max(digits - 1, 0)}e}")):
            if abs(near - value) <= error:
                return near
    return value


def is_rounded(sample: Sample, formula: Formula) -> bool:
    """Whether an exact formula holds only once its result is rounded."""
    return 0 < sample.step(formula.target) / 4 < formula.tolerance


def fit_exact(sample: Sample, target: int, terms: tuple[Term, ...]) -> Formula | None:
    """The formula with the constant and the least tolerance by which `terms` give `target`, if they do."""
    sums = sample.evaluate(terms)
    rows = np.isfinite(sample.known[target] + sums)
    values, sums = sample.known[target, rows], sums[rows]
    if len(values) < MIN_ROWS:
        return None
    rests, step, is_date = values - sums, sample.step(target), target in sample.dates
    low, high = quantiles(np.sort(rests), 0.04, 0.96)
    size, spread = (
        quantiles(np.sort(abs(values)), 0.99)[0],
        np.diff(quantiles(np.sort(values), 0.02, 0.98))[0],
    )
    noise = max(step * _UNROUNDED, size * 1e-12) if step else size * 1e-6
    middle = float(rests[(low <= rests) & (rests <= high)].mean())
    constant = simplest(middle, max(noise, (high - low) / 8))
    has_gap = any(term.factors[0].column in sample.dates for term in terms)

    # Each tier is tried only if the one before fails, or it would pass faults of one step as rounding.
    tiers = [[(constant, noise)]]
    if not is_date:
        # Rounded to the nearest, down or up. Years and months differ in length, which takes a little more.
        constants = (0.0, -step / 2, step / 2, constant)
        tiers[0] += [(own, share * step + noise) for share in (0.5, 0.51, 0.6, 0.9) for own in constants]
        # The parts may have been rounded too, or kept in single precision.
        parts = sum(
            abs(t.coefficient) * sample.step(t.factors[0].column) for t in terms if len(t.factors) == 1
        )
        widths = (step + noise, (step + parts) / 2 + noise, size * 1e-5)
        tiers += [[(constant, width)] for width in widths if width < spread / (10 if has_gap else 200)]
    for tier in tiers:
        counts = [np.count_nonzero(abs(rests - own) > tolerance) for own, tolerance in tier]
        breaks, (own, tolerance) = next(
            found for found in zip(counts, tier, strict=True) if found[0] <= 1.2 * min(counts)
        )
        if breaks > allowed_breaks(len(values)):
            continue
        errors = abs(rests - own)
        errors = errors[(errors > noise) & (errors <= tolerance)]
        # Errors of rounding fill their interval. Smaller ones are those of another column, or a near miss.
        is_rounding = not len(errors) or tolerance > step or errors.mean() > 0.18 * step
        by_chance = np.count_nonzero(abs(values - np.roll(sums, 1) - own) > tolerance)
        is_fine = tolerance <= noise or tolerance < spread / (3 if has_gap else 20)
        if is_rounding and is_fine and sample.is_evident(breaks, by_chance, len(values)):
            return Formula(target=target, terms=terms, remainder=(own, own), tolerance=tolerance)
        break
    return None


def fit_remainder(sample: Sample, target: int, terms: tuple[Term, ...]) -> tuple[Formula, float] | None:
    """The formula with a range of remainders, and their deviation as a share of the target's.

    The remainder of a single term is relative if that gives an ordinary row the narrower range.
    """
    values, sums = sample.known[target], sample.evaluate(terms)
    rests, ratios = given(values - sums), given(values / sums)
    if not len(rests):
        return None
    remainder, is_relative, deviation = _sound_range(rests), False, _deviation(rests)
    if len(terms) == 1 and len(ratios):
        factors, size = _sound_range(ratios), float(np.median(given(abs(sums))))
        if (factors[1] - factors[0]) * size < remainder[1] - remainder[0]:
            remainder, is_relative, deviation = factors, True, _deviation(ratios) * size
    formula = Formula(
        target=target,
        terms=terms,
        remainder=remainder,
        is_relative=is_relative,
        tolerance=sample.step(target) / 2,
    )
    return formula, deviation / (_deviation(given(values)) or np.nan)


def _deviation(ordered: np.ndarray) -> float:
    """The mean distance from the median, with the outer 4% drawn in."""
    low, median, high = quantiles(ordered, 0.02, 0.5, 0.98)
    return float(abs(np.clip(ordered, low, high) - median).mean())


def _sound_range(ordered: np.ndarray) -> tuple[float, float]:
    """Round ends that leave out faults, and leave room for fresh rows: the more, the fewer have been seen."""
    outer = min(allowed_breaks(len(ordered)) / len(ordered), 0.04)
    low, high = quantiles(ordered, outer, 1 - outer)
    width = high - low
    if width <= 1e-9 * max(abs(low), abs(high), 1):
        return (constant := simplest(low, 1e-9 * max(abs(low), 1))), constant
    least, most = -_sound_end(-ordered[::-1], -low, width), _sound_end(ordered, high, width)
    room, digits = width * max(8 / sqrt(len(ordered)), 0.1), 1 - floor(log10(width))
    start, end = (
        floor((least - room) * 10**digits) / 10**digits,
        ceil((most + room) * 10**digits) / 10**digits,
    )
    # A remainder that has never changed its sign is a surcharge or a rebate.
    slack = 1e-6 * width
    return max(start, 0.0) if least >= -slack else start, min(end, 0.0) if most <= slack else end


def _sound_end(ordered: np.ndarray, start: float, width: float) -> float:
    """The greatest value that is no fault. Faults are taken to be as dense within reach as just beyond it."""
    first, within, beyond = np.searchsorted(ordered, start + _REACH * width * np.arange(3), "right")
    return float(ordered[max(within - (beyond - within), first) - 1])
