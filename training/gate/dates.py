"""The gate's checks of dates, which may move on but not break, and of what moves on with them."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np
import torch

from ...data.schema.dates import DAY, YEAR, gaps_between
from ...metrics.distributions import HIGH_PERSISTENCE, ks_distance, ks_noise, persistence
from ..features.calendar import Part, date_parts
from .columns import Feature, has_risen

_STRAY_RISE = 0.4  # of a column's dates
_FAR_BEFORE, _FAR_AFTER = 10 * YEAR, 30 * YEAR  # from any old date
_NEAR_1970 = 60 * DAY  # where seconds that were read as milliseconds land, and a spreadsheet's days
_MIN_DATES = 10
_EXCHANGED_ENTROPY, _MANY_DAYS_ENTROPY = 0.6, 1.3  # in nats; twelve equally common values have 2.5
_WEEKDAY_ENTROPY = 0.1  # five working days have 0.34 less than seven
_MAX_PAIRED_DATES = 12
_DISORDER, _GAP_RISE = 0.05, 0.1  # of the rows: those out of order by mistake, and how many more may be
_SAME_DISTANCE = 0.3  # a KS distance
_LONGER_FACTOR = 3  # times the longest ordinary gap
_MIN_PERSISTENCE = 0.2  # a correlation


def find_broken_dates(feature: Feature) -> str | None:
    """Describe how a column of local dates was misread, if it was."""
    old, new = feature.given()
    if not len(old) or not len(new):
        return None
    if has_risen(np.abs(old) < _NEAR_1970, np.abs(new) < _NEAR_1970, _STRAY_RISE):
        return f"the dates of {feature.title} have collapsed to 1970"
    # Each is compared with its nearest old date, so a placeholder that is now more common is not far.
    known = np.concatenate([[-np.inf], np.sort(old), [np.inf]])
    places = np.searchsorted(known, new)
    is_far = (known[places] - new > _FAR_BEFORE) & (new - known[places - 1] > _FAR_AFTER)
    if has_risen(np.zeros(len(old)), is_far, _STRAY_RISE):
        year = np.median(_parts(new[is_far])["year"])
        return f"{is_far.mean():.0%} of {feature.title} is dated around {year:.0f}, far from any date before"
    if _has_exchanged_day_and_month(old, new):
        return f"the days and months of {feature.title} seem to have been exchanged"
    return None


def find_broken_gaps(dates: list[Feature]) -> str | None:
    """Name two columns of dates, if any, that have changed order, or whose short gap is now long."""
    for early, late in permutations(dates[:_MAX_PAIRED_DATES], 2):
        both = gaps_between(early.old, late.old, np.nan), gaps_between(early.new, late.new, np.nan)
        old, new = (gaps[~np.isnan(gaps)] for gaps in both)
        if min(len(old), len(new)) < _MIN_DATES or (old < 0).mean() > 1 / 3:
            continue
        # Only dates that move together keep their gap. That from a birth grows, and a deadline is passed.
        is_tied = _spread(old) < min(_spread(early.given()[0]), _spread(late.given()[0])) / 2
        is_deadline = not is_tied and ks_distance(*late.given()) < _SAME_DISTANCE
        is_overtaken = (
            is_deadline and ks_distance(old, -new) > _SAME_DISTANCE and _has_moved_on(*early.given())
        )
        least = _GAP_RISE if (old < 0).mean() < _DISORDER else 0.5
        if has_risen(old < 0, new < 0, least) and not is_overtaken:
            if (new > 0).mean() < (old < 0).mean() + _DISORDER:
                return f"{early.title} and {late.title} seem to have been swapped"
            return f"{late.title} is before {early.title} in {(new < 0).mean():.0%} of the rows"
        limit = _LONGER_FACTOR * np.quantile(old, 0.9)
        if is_tied and limit > 0 and has_risen(old > limit, new > limit, 2 * _GAP_RISE):
            return f"{late.title} is far longer after {early.title} in {(new > limit).mean():.0%} of the rows"
    return None


def keeps_span(dates: Feature) -> bool:
    """Whether the new dates span about as long as the old. In a shorter time, two go together less."""
    old, new = dates.given()
    return bool(len(old) and len(new)) and _spread(new) > 0.7 * _spread(old)


class Clock(NamedTuple):
    """The old and the new rows' local dates, in a column that advances with the calendar."""

    old: np.ndarray
    new: np.ndarray

    def drives(self, feature: Feature) -> bool:
        """Whether `feature` advances with these dates: a year, a month, a running total, a period's name.

        Training cannot know it of a column that was constant, as the month is in a month's file.
        """
        old, new = self._in_order(feature)
        if min(len(old), len(new)) < _MIN_DATES:
            return False
        if feature.kind == "category":
            return _has_moved_on(*self) and _is_in_runs(old) and _is_in_runs(new)
        if old[0] < old[-1] and (np.diff(old) >= 0).mean() > 0.95 and persistence(old) > HIGH_PERSISTENCE:
            return True
        if np.ptp(old) > 12 or old[0] % 1:
            return False
        parts, cells = _parts(np.concatenate(self)), np.concatenate([feature.old, feature.new])
        return any((cells == parts[part]).mean() > 0.95 for part in ("year", "quarter", "month", "week"))

    def find_shuffle(self, feature: Feature) -> str | None:
        """Say so if `feature` advanced with these dates, and now varies with no regard to them."""
        old, new = self._in_order(feature)
        if (
            min(len(old), len(new)) < 2 * _MIN_DATES
            or not np.ptp(new)
            or np.nanstd(self.new) < np.nanstd(self.old) / 10
        ):
            return None
        if persistence(old) > HIGH_PERSISTENCE and persistence(new) < 0.3:
            return f"{feature.title} no longer goes with the dates, as if its rows had been shuffled"
        return None

    def sways(self, feature: Feature) -> bool:
        """Whether time has moved on, and `feature` wanders with it, as a temperature does."""
        old, new = self._in_order(feature)
        if min(len(old), len(new)) < _MIN_DATES or feature.is_choice or not _has_moved_on(*self):
            return False
        needed = max(_MIN_PERSISTENCE, ks_noise(old, new) / 2)  # one standard error
        before, after = persistence(old), persistence(new)
        return (before + after) / 2 > needed and after > _MIN_PERSISTENCE / 2

    def _in_order(self, feature: Feature) -> Iterator[np.ndarray]:
        for dates, cells in ((self.old, feature.old), (self.new, feature.new)):
            is_given = ~np.isnan(dates + cells)
            yield cells[is_given][dates[is_given].argsort(kind="stable")]


def _has_moved_on(old: np.ndarray, new: np.ndarray) -> bool:
    return bool(np.nanmedian(new) > np.nanquantile(old, 0.75))


def _is_in_runs(series: np.ndarray) -> bool:
    """Whether each value has one long run of rows, or two, as a month has in over a year."""
    return (np.diff(series) != 0).sum() + 1 <= min(2 * len(np.unique(series)), len(series) / 3)


def _has_exchanged_day_and_month(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the new dates would have the old ones' pattern with their days and months exchanged."""
    before, after = (_Exchangeable.of(dates) for dates in (old, new))
    if min(len(before.days), len(after.days)) < _MIN_DATES:
        return False
    # Daily dates of a few months have more days than months, and monthly ones have fewer.
    if before.months_over_days > _EXCHANGED_ENTROPY:
        return after.months_over_days < -_EXCHANGED_ENTROPY
    if after.months_over_days > _EXCHANGED_ENTROPY and _entropy(before.days) > _MANY_DAYS_ENTROPY:
        return True
    # Those of whole years show it only if they keep to some weekdays.
    needed = _WEEKDAY_ENTROPY + 6 / min(each.distinct for each in (before, after))
    return before.weekday_gain > needed and after.weekday_gain < -needed


class _Exchangeable(NamedTuple):
    """The dates whose day of the month could be a month."""

    years: np.ndarray
    months: np.ndarray
    days: np.ndarray

    @classmethod
    def of(cls, dates: np.ndarray) -> "_Exchangeable":
        parts = _parts(dates)
        is_kept = parts["day"] <= 12
        return cls(*(parts[part][is_kept].astype(int) for part in ("year", "month", "day")))

    @property
    def distinct(self) -> int:
        return np.unique(self, axis=1).shape[1]

    @property
    def months_over_days(self) -> float:
        return _entropy(self.months) - _entropy(self.days)

    @property
    def weekday_gain(self) -> float:
        """How much more varied the weekdays would be after an exchange."""
        return self._weekday_entropy(self.days, self.months) - self._weekday_entropy(self.months, self.days)

    def _weekday_entropy(self, months: np.ndarray, days: np.ndarray) -> float:
        firsts = (12 * (self.years - 1970) + months - 1).astype("datetime64[M]").astype("datetime64[D]")
        return _entropy(np.unique(firsts.astype(int) + days) % 7)


def _entropy(values: np.ndarray) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))


def _spread(values: np.ndarray) -> float:
    return float(np.ptp(np.quantile(values, [0.25, 0.75])))


def _parts(dates: np.ndarray) -> dict[Part, np.ndarray]:
    return {part: cells.numpy() for part, cells in date_parts(torch.from_numpy(dates)).items()}
