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
from ...metrics.distributions import ks_distance, ks_noise

_MAX_ROWS = 1000
_MAX_SWAP_COLUMNS = 256
_MIN_Z_SCORE = 3.5
# What counts as corruption:
_BLANK_RISE = 0.4  # of a column's cells
_UNSEEN_SHARE = 0.7  # of a category's cells
_FAR_DISTANCE = 0.6  # a KS distance; a shift of one standard deviation gives 0.38
_RESCALED_DISTANCE = 0.25  # the same, where one factor explains the change
_UNIT_FACTOR = 1.5  # the smallest between two units
_SWAP_SHARE = 0.7  # of the rows, which an exchange of two columns makes likelier
_OUT_OF_SCALE = 100  # standard deviations


class _Feature(NamedTuple):
    """A column, or a summary statistic of each image or user, in the old rows and the new."""

    title: str
    kind: str
    old: np.ndarray
    new: np.ndarray

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the old and the new values that are not missing."""
        return self.old[~np.isnan(self.old)], self.new[~np.isnan(self.new)]


def detect_corruption(schema: Schema, old: np.ndarray, new: np.ndarray) -> str | None:
    """Say what is wrong with the `new` rows, if anything. Both are `(rows, columns)`, in `schema`."""
    features = list(_features(schema, old[:_MAX_ROWS], new[:_MAX_ROWS]))
    changes = list(filter(None, map(_find_shift, features)))
    paired = [feature for feature in features if feature.kind != "datetime"][:_MAX_SWAP_COLUMNS]
    blanks = next(filter(None, map(_find_blanks, features)), None)
    return blanks or _find_swap(paired, bool(changes)) or next(iter(changes), None)


def is_out_of_scale(schema: Schema, old: np.ndarray, new: np.ndarray) -> bool:
    """Whether a column of numbers is so far from its old values that their scaling is of no use."""
    features = _features(schema, old[:_MAX_ROWS], new[:_MAX_ROWS]) if schema.kind == "table" else ()
    moved = (each.given() for each in features if each.kind != "category" and _find_shift(each))
    return any(
        np.median(np.abs(after - before.mean())) > _OUT_OF_SCALE * before.std() > 0 for before, after in moved
    )


def _features(schema: Schema, old: np.ndarray, new: np.ndarray) -> Iterator[_Feature]:
    if schema.kind == "table":
        for column, before, after in zip(schema.columns, old.T, new.T, strict=True):
            yield _Feature(f"the column {quoted(column.name)}", column.kind, before, after)
    if schema.kind == "ratings":
        means = (schema.summary_stats(rows)["mean rating"] for rows in (old, new))
        yield _Feature("the users' mean rating", "number", *means)
    if schema.kind != "image":
        return
    images = [np.ma.masked_invalid(rows.astype(np.float32)) for rows in (old, new)]
    # The share of missing pixels, as a column with that share of blanks. Dates get no other check.
    blanks = (np.where(np.arange(len(x)) < np.isnan(x).mean() * len(x), np.nan, 0) for x in (old, new))
    yield _Feature("the typical image", "datetime", *blanks)
    yield _Feature("the images' contrast", "number", *(rows.std(1).filled(np.nan) for rows in images))
    for at in range(schema.channels):
        means = (rows[:, at :: schema.channels].mean(1).filled(np.nan) for rows in images)
        yield _Feature(f"the brightness of channel {at}", "number", *means)


def _find_blanks(feature: _Feature) -> str | None:
    """Describe a large rise in the share of missing values, if there is one."""
    before, after = np.isnan(feature.old).mean(), np.isnan(feature.new).mean()
    noise = math.sqrt(before * (1 - before) / len(feature.old) + after * (1 - after) / len(feature.new))
    if after - before > max(_BLANK_RISE, _MIN_Z_SCORE * noise) and len(feature.new) >= 5:
        return f"{feature.title} is {after:.0%} blank, and was {before:.0%}"
    return None


def _find_shift(feature: _Feature) -> str | None:
    """Describe how most of the new values are unlike the old, if they are. Dates are expected to change."""
    old, new = feature.given()
    if feature.kind == "datetime" or not len(old) or not len(new):
        return None
    if feature.kind == "category":
        unseen = np.isin(new, old, invert=True).mean()
        # Good and Turing: about as many cells are new by chance as there were values seen only once.
        by_chance = (np.unique(old, return_counts=True)[1] == 1).sum() / len(old)
        if unseen - by_chance > max(_UNSEEN_SHARE, _critical_distance(old, new)):
            return f"{unseen:.0%} of {feature.title} holds values that it did not before"
        return None
    # Zeros and signs are the same in any unit and can mask a change of it, so magnitudes are tested too.
    magnitudes = np.abs(old[old != 0]), np.abs(new[new != 0])
    for (before, after), tests in (((old, new), [_is_far]), (magnitudes, [_is_far, _is_rescaled])):
        if len(before) and len(after) and any(test(before, after) for test in tests):
            return (
                f"{feature.title} has moved from about {np.median(before):.4g} to about "
                f"{np.median(after):.4g}, as if it were in other units"
            )
    return None


def _is_far(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the two hardly overlap. A slight shift of a nearly constant column does not count."""
    narrow, wide = sorted([old.std(), new.std()])
    is_slight = abs(new.mean() - old.mean()) <= wide and wide <= _UNIT_FACTOR * narrow
    return not is_slight and ks_distance(old, new) > max(_FAR_DISTANCE, _critical_distance(old, new))


def _is_rescaled(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether one factor explains the change. A skewed column overlaps its double, so `_is_far` misses it."""
    factor, distance = np.exp(np.log(new).mean() - np.log(old).mean()), ks_distance(old, new)
    needed = max(_RESCALED_DISTANCE, _critical_distance(old, new), 2.5 * ks_distance(old, new / factor))
    return bool(max(factor, 1 / factor) > _UNIT_FACTOR and distance > needed)


def _critical_distance(old: np.ndarray, new: np.ndarray) -> float:
    """The KS distance that two samples of one source exceed about once in two hundred times."""
    return _MIN_Z_SCORE / 2 * ks_noise(old, new)


def _find_swap(features: list[_Feature], has_changed: bool) -> str | None:
    """Name two columns, if any, whose exchange makes most new rows likelier under the old rows' Gaussian.

    Each row has its own vote, so a new mix of the old groups does not sway the count. A column that is
    far off sways every pair's, so where one `has_changed`, only a pair that explains a change is named.
    """
    features = [feature for feature in features if np.isfinite(feature.old).sum() > 1]
    if len(features) < 2:
        return None
    old, new = np.stack([each.old for each in features], 1), np.stack([each.new for each in features], 1)
    mean, spread = np.nanmean(old, 0), np.nanstd(old, 0)
    spread = np.where(spread > 0, spread, 1)
    scaled = np.nan_to_num((old - mean) / spread)
    ridge = 0.01 + len(features) / len(old)  # few rows cannot show many columns' correlations
    precision = np.linalg.inv(scaled.T @ scaled / len(old) + ridge * np.eye(len(features)))
    precision /= np.outer(spread, spread)

    (before, _), (after, voters) = (_swap_votes(rows, mean, precision) for rows in (old, new))
    min_z = 1 + math.sqrt(2 * math.log(len(features) ** 2))  # corrected for testing every pair
    # In a true swap, the old rows are as much against the exchange as the new ones are for it.
    is_swap = (after - before > 2 * _SWAP_SHARE - 1) & ((2 * after - 1) * np.sqrt(voters) > min_z)
    suspects = np.argwhere(np.triu(is_swap & (after > _SWAP_SHARE)))
    for left, right in sorted(suspects, key=lambda pair: -after[pair[0], pair[1]]):
        one, other = features[left], features[right]
        if has_changed and not (_find_shift(one) or _find_shift(other)):
            continue
        if _holds_values_of(one, other) and _holds_values_of(other, one):
            return f"{one.title} and {other.title} seem to have been swapped"
    return None


def _holds_values_of(feature: _Feature, other: _Feature) -> bool:
    """Whether `feature` now holds what `other` did. A column in other units is also likelier elsewhere."""
    is_same_kind = (feature.kind == "category") == (other.kind == "category")
    return is_same_kind and _find_shift(other._replace(new=feature.new)) is None


def _swap_votes(rows: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of columns, the share of rows that an exchange makes likelier, and of how many."""
    gradients = np.nan_to_num(rows - mean) @ precision  # (rows, columns)
    better, voters = np.zeros_like(precision), np.zeros_like(precision)
    for at in range(len(precision)):
        steps = rows - rows[:, at, None]  # an exchange adds this to column `at`, and takes it from the other
        curvature = precision[at, at] + precision.diagonal() - 2 * precision[at]
        changes = 2 * steps * (gradients[:, at, None] - gradients) + steps**2 * curvature
        better[at], voters[at] = (changes < 0).sum(0), (np.abs(steps) > 0).sum(0)
    return better / np.maximum(voters, 1), voters
