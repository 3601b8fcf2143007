"""Tells a corrupted export from ordinary drift, by the old and the new rows alone.

A model fits corrupted rows as well as sound ones, so its loss cannot tell. Drift changes some rows, or all
of them a little. A fault in an export changes a whole column, and by a lot.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...api.errors import quoted
from ...data.schema import Schema

_MOST_ROWS = 1000
_MORE_BLANKS = 0.4  # of a column's cells
_UNSEEN = 0.7  # of a category's cells
_APART = 0.6  # the Kolmogorov-Smirnov distance; a shift of one deviation gives 0.38
_APART_BY_A_FACTOR = 0.25
_LEAST_FACTOR = 1.5  # between two units
_BETTER_SWAPPED = 0.7  # of the rows
_SURE = 3.5  # standard errors
_OFF_THE_SCALE = 100  # standard deviations
_MOST_PAIRED = 256  # columns


class _Measure(NamedTuple):
    """A column, or one number about each image, in the old rows and the new."""

    title: str
    kind: str
    old: np.ndarray
    new: np.ndarray

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        return self.old[~np.isnan(self.old)], self.new[~np.isnan(self.new)]


def sign_of_corruption(schema: Schema, old: np.ndarray, new: np.ndarray) -> str | None:
    """What is wrong with the `new` rows, if anything. Both are `(rows, columns)`, encoded by `schema`."""
    measures = list(_measures(schema, old[:_MOST_ROWS], new[:_MOST_ROWS]))
    changes = list(filter(None, map(_replaced, measures)))
    paired = [measure for measure in measures if measure.kind != "datetime"][:_MOST_PAIRED]
    return (
        next(filter(None, map(_blanked, measures)), None)
        or _swapped(paired, bool(changes))
        or next(iter(changes), None)
    )


def is_off_the_scale(schema: Schema, old: np.ndarray, new: np.ndarray) -> bool:
    """Whether a column of numbers is so far from its old values that their scaling is of no use."""
    measures = _measures(schema, old[:_MOST_ROWS], new[:_MOST_ROWS]) if schema.kind == "table" else ()
    moved = (each.given() for each in measures if each.kind != "category" and _replaced(each))
    return any(
        np.median(np.abs(after - before.mean())) > _OFF_THE_SCALE * before.std() > 0
        for before, after in moved
    )


def _measures(schema: Schema, old: np.ndarray, new: np.ndarray) -> Iterator[_Measure]:
    if schema.kind == "table":
        for column, before, after in zip(schema.columns, old.T, new.T, strict=True):
            yield _Measure(f"the column {quoted(column.name)}", column.kind, before, after)
    if schema.kind == "ratings":
        means = (schema.figures(rows)["mean rating"] for rows in (old, new))
        yield _Measure("the users' mean rating", "number", *means)
    if schema.kind != "image":
        return
    images = [np.ma.masked_invalid(rows.astype(np.float32)) for rows in (old, new)]
    # The share of missing pixels, as a column with that share of blanks.
    gaps = [
        np.where(np.arange(len(rows)) < np.isnan(rows).mean() * len(rows), np.nan, 0) for rows in (old, new)
    ]
    yield _Measure("the typical image", "datetime", *gaps)
    yield _Measure("the images' contrast", "number", *(rows.std(1).filled(np.nan) for rows in images))
    for at in range(schema.channels):
        means = (rows[:, at :: schema.channels].mean(1).filled(np.nan) for rows in images)
        yield _Measure(f"the brightness of channel {at}", "number", *means)


def _blanked(measure: _Measure) -> str | None:
    before, after = np.isnan(measure.old).mean(), np.isnan(measure.new).mean()
    noise = math.sqrt(before * (1 - before) / len(measure.old) + after * (1 - after) / len(measure.new))
    if after - before > max(_MORE_BLANKS, _SURE * noise) and len(measure.new) >= 5:
        return f"{measure.title} is {after:.0%} blank, and was {before:.0%}"
    return None


def _replaced(measure: _Measure) -> str | None:
    """Whether most of the new values are unlike the old. Dates are meant to be."""
    old, new = measure.given()
    if measure.kind == "datetime" or not len(old) or not len(new):
        return None
    if measure.kind == "category":
        unseen = np.isin(new, old, invert=True).mean()
        # Good and Turing: about as many cells are new by chance as there were values seen only once.
        by_chance = (np.unique(old, return_counts=True)[1] == 1).sum() / len(old)
        if unseen - by_chance > max(_UNSEEN, _least_distance(old, new)):
            return f"{unseen:.0%} of {measure.title} holds values that it did not before"
        return None
    # Zero is the same in any unit, and so is a sign. Either can hide what became of the sizes.
    sizes = np.abs(old[old != 0]), np.abs(new[new != 0])
    for (before, after), tests in (((old, new), [_is_far]), (sizes, [_is_far, _is_multiple])):
        if len(before) and len(after) and any(test(before, after) for test in tests):
            return (
                f"{measure.title} has moved from about {np.median(before):.4g} to about "
                f"{np.median(after):.4g}, as if it were in other units"
            )
    return None


def _is_far(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the two hardly overlap. Where most values are one and the same, a slight shift does that."""
    narrow, wide = sorted([old.std(), new.std()])
    is_slight = abs(new.mean() - old.mean()) <= wide and wide <= _LEAST_FACTOR * narrow
    return not is_slight and _distance(old, new) > max(_APART, _least_distance(old, new))


def _is_multiple(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether one factor explains the change. A skewed column overlaps its double, so `_is_far` misses it."""
    factor, distance = np.exp(np.log(new).mean() - np.log(old).mean()), _distance(old, new)
    return bool(
        max(factor, 1 / factor) > _LEAST_FACTOR
        and distance > max(_APART_BY_A_FACTOR, _least_distance(old, new), 2.5 * _distance(old, new / factor))
    )


def _distance(old: np.ndarray, new: np.ndarray) -> float:
    """The largest gap between the two samples' cumulative shares."""
    pooled = np.concatenate([old, new])
    before, after = (np.searchsorted(np.sort(cells), pooled, "right") / len(cells) for cells in (old, new))
    return float(np.abs(before - after).max())


def _least_distance(old: np.ndarray, new: np.ndarray) -> float:
    """What two samples of one source pass about once in two hundred times."""
    return _SURE / 2 * math.sqrt(1 / len(old) + 1 / len(new))


def _swapped(measures: list[_Measure], has_changed: bool) -> str | None:
    """The pair of columns, if any, whose exchange makes most new rows likelier under the old ones' Gaussian.

    Each row has its own vote, so a new mix of the old groups does not sway the count. A column that is
    far off sways every pair's, so where one `has_changed`, only a pair that explains a change is named.
    """
    measures = [measure for measure in measures if np.isfinite(measure.old).sum() > 1]
    if len(measures) < 2:
        return None
    old, new = np.stack([each.old for each in measures], 1), np.stack([each.new for each in measures], 1)
    mean, spread = np.nanmean(old, 0), np.nanstd(old, 0)
    spread = np.where(spread > 0, spread, 1)
    scaled = np.nan_to_num((old - mean) / spread)
    ridge = 0.01 + len(measures) / len(old)  # few rows cannot show many columns' correlations
    precision = np.linalg.inv(scaled.T @ scaled / len(old) + ridge * np.eye(len(measures)))
    precision /= np.outer(spread, spread)

    (before, _), (after, voters) = (_votes(rows, mean, precision) for rows in (old, new))
    sure = 1 + math.sqrt(2 * math.log(len(measures) ** 2))  # standard errors: the more pairs, the more
    # In a true swap, the old rows are as much against the exchange as the new ones are for it.
    is_swap = (after - before > 2 * _BETTER_SWAPPED - 1) & ((2 * after - 1) * np.sqrt(voters) > sure)
    suspects = np.argwhere(np.triu(is_swap & (after > _BETTER_SWAPPED)))
    for left, right in sorted(suspects, key=lambda pair: -after[pair[0], pair[1]]):
        if has_changed and not (_replaced(measures[left]) or _replaced(measures[right])):
            continue
        if _fits(measures[left], measures[right]) and _fits(measures[right], measures[left]):
            return f"{measures[left].title} and {measures[right].title} seem to have been swapped"
    return None


def _fits(measure: _Measure, other: _Measure) -> bool:
    """Whether `measure` now holds what `other` did. A column in other units is also likelier elsewhere."""
    is_same_sort = (measure.kind == "category") == (other.kind == "category")
    return is_same_sort and _replaced(other._replace(new=measure.new)) is None


def _votes(rows: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of columns, the share of rows that an exchange makes likelier, and of how many."""
    slopes = np.nan_to_num(rows - mean) @ precision  # (rows, columns)
    better, voters = np.zeros_like(precision), np.zeros_like(precision)
    for at in range(len(precision)):
        steps = rows - rows[:, at, None]  # an exchange adds this to column `at`, and takes it from the other
        curvature = precision[at, at] + precision.diagonal() - 2 * precision[at]
        changes = 2 * steps * (slopes[:, at, None] - slopes) + steps**2 * curvature
        better[at], voters[at] = (changes < 0).sum(0), (np.abs(steps) > 0).sum(0)
    return better / np.maximum(voters, 1), voters
