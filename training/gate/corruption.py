"""Tells a corrupted export from ordinary change, by the old and the new rows alone.

A model fits corrupted rows as well as sound ones, so its loss cannot tell. Ordinary change moves some rows,
or all of them a little, or goes with the calendar. A fault in an export changes a whole column, and by a lot.
"""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np

from ...api.errors import quoted
from ...data.schema import Schema, TableSchema
from ...data.schema.dates import local_times
from .columns import ORDINARY_CHANGE, Feature, find_blanks, find_shift
from .dates import Clock, find_broken_dates, find_broken_gaps, keeps_span
from .relations import find_other_units, find_shuffle, find_swap, find_unexplained_shifts

_MAX_ROWS = 1000
_MAX_PAIRED_COLUMNS = 256
_OUT_OF_SCALE = 100  # standard deviations
# The kinds of feature that are checked for blanks and not for their values.
_ADVANCING, _MASK = "advancing", "mask"
_UNSTEADY = ("datetime", _ADVANCING, _MASK)


def detect_corruption(
    schema: Schema, old: np.ndarray, new: np.ndarray, advancing: Collection[str] = ()
) -> str | None:
    """Say what is wrong with the `new` rows, if anything. Both are `(rows, columns)`, in `schema`."""
    old, new = old[:_MAX_ROWS], new[:_MAX_ROWS]
    if schema.kind == "table":
        features, clock = _columns(schema, old, new, advancing)
    else:
        features, clock = list(_summaries(schema, old, new)), None
    dates, steady = [each for each in features if each.kind == "datetime"], _steady(features)
    shifts, paired = list(find_unexplained_shifts(steady)), steady[:_MAX_PAIRED_COLUMNS]

    def faults() -> Iterator[str | None]:
        """Each check in turn, with the more telling of two first."""
        yield from chain(map(find_blanks, features), map(find_broken_dates, dates))
        yield find_broken_gaps(dates)
        yield find_swap(paired, bool(shifts))
        yield from shifts
        if schema.kind == "table":
            yield find_other_units(paired)
            yield find_shuffle(paired)
            yield find_shuffle(list(filter(keeps_span, dates))[:_MAX_PAIRED_COLUMNS])
        if clock:
            yield from (clock.find_shuffle(each) for each in features if each.kind == _ADVANCING)

    return next(filter(None, faults()), None)


def is_out_of_scale(
    schema: Schema, old: np.ndarray, new: np.ndarray, advancing: Collection[str] = ()
) -> bool:
    """Whether a column of numbers is so far from its old values that their scaling is of no use."""
    if schema.kind != "table":
        return False
    features, _ = _columns(schema, old[:_MAX_ROWS], new[:_MAX_ROWS], advancing)
    moved = (each.given() for each in _steady(features) if each.kind != "category" and find_shift(each))
    return any(
        np.median(np.abs(after - before.mean())) > _OUT_OF_SCALE * before.std() > 0 for before, after in moved
    )


def _steady(features: list[Feature]) -> list[Feature]:
    """Those whose values should stay much as they were."""
    return [each for each in features if each.kind not in _UNSTEADY]


def _summaries(schema: Schema, old: np.ndarray, new: np.ndarray) -> Iterator[Feature]:
    """Statistics of each user or image, in which one cell says little."""
    if schema.kind == "ratings":
        means = (schema.summary_stats(rows)["mean rating"] for rows in (old, new))
        yield Feature("the users' mean rating", "number", next(means), next(means))
    if schema.kind != "image":
        return
    images = [np.ma.masked_invalid(rows.astype(np.float32)) for rows in (old, new)]
    # The share of missing pixels, as a column with that share of blanks.
    before, after = (np.where(np.arange(len(x)) < np.isnan(x).mean() * len(x), np.nan, 0) for x in (old, new))
    yield Feature("the typical image", _MASK, before, after)
    before, after = (rows.std(1).filled(np.nan) for rows in images)
    yield Feature("the images' contrast", "number", before, after)
    for at in range(schema.channels):
        before, after = (rows[:, at :: schema.channels].mean(1).filled(np.nan) for rows in images)
        yield Feature(f"the brightness of channel {at}", "number", before, after)


def _columns(
    schema: TableSchema, old: np.ndarray, new: np.ndarray, advancing: Collection[str]
) -> tuple[list[Feature], Clock | None]:
    """A table's columns, each marked with how it may change, and its first advancing date."""
    features, clocks = [], []
    for column, before, after in zip(schema.columns, old.T, new.T, strict=False):
        kind = column.kind
        if column.is_time_of_day or kind == "text":
            kind = _MASK
        elif kind == "datetime":
            before, after = (local_times(dates, column.clock_zone) for dates in (before, after))
            clocks += [Clock(before, after)] if column.name in advancing else []
        elif column.name in advancing:
            kind = _ADVANCING
        features.append(Feature(f"the column {quoted(column.name)}", kind, before, after, ORDINARY_CHANGE))
    clock = next((each for each in clocks if all(np.isfinite(dates).mean() > 0.5 for dates in each)), None)

    def marked(feature: Feature) -> Feature:
        if clock is None or feature.kind in _UNSTEADY:
            return feature
        if clock.drives(feature):
            return feature._replace(kind=_ADVANCING)
        return feature._replace(is_seasonal=clock.sways(feature))

    return list(map(marked, features)), clock
