"""A table's dates taken apart into day, season, weekday and time of day, and put together again."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor, nn

from ...data.schema import TableSchema
from ...data.schema.dates import DAY, YEAR
from ..features.calendar import (
    MIN_CYCLE_SPANS,
    LocalTime,
    Part,
    civil_date,
    date_parts,
    days_from_civil,
    modulo,
    weekday,
)
from ..layers import FittedModule
from ..onnx_ops import clamp, look_up
from .tensors import constants, fill_nan, flags, gather, indices

PARTS: tuple[Part, ...] = get_args(Part)
_YEAR_DAYS = YEAR / DAY
_MIN_CLOCK_DAYS, _MIN_WEEK_DAYS, _MIN_SEASON_DAYS = (span / DAY for span in MIN_CYCLE_SPANS)
_MIN_SEASONALITY = 0.2  # a correlation with the season, or the mean resultant length of the dates
_NEARLY_ALL = 0.985
_MIN_ROWS = 40  # to tell that a weekday never occurs, or that every date has one day of the month


class DateFields(NamedTuple):
    """Each is `(dates, rows)`, and NaN for a cycle that the column does not show."""

    positions: Tensor  # the day; or the year, if the column has seasons
    seasons: Tensor  # the day of the year
    weekdays: Tensor
    times: Tensor  # seconds since the column's day began


class Dates(FittedModule):
    """Works on the date columns alone, `(dates, rows)`. A buffer has a value for each, unless it says."""

    day_starts: Tensor  # in seconds after midnight: at the quietest hour, so that a night shift stays whole
    first_days: Tensor  # about the ends of the training range
    last_days: Tensor
    cycles: Tensor  # (3, dates, 1): whether the column shows seasons, weekdays and times of day
    has_own_time: Tensor  # whether its time of day holds even where the day follows from another date
    skips: Tensor  # (dates * 7,): the days from each weekday to the next on which the column has dates
    fixed_days: Tensor  # the day of the month that all its dates have, 0 for the last; or NaN
    partners: Tensor  # the date that lies whole calendar months from it, or -1
    part_rows: Tensor  # (parts,): those of all `(PARTS, dates)` that rules read

    def __init__(self, schema: TableSchema) -> None:
        super().__init__()
        self.columns = [
            at for at, c in enumerate(schema.columns) if c.kind == "datetime" and not c.is_time_of_day
        ]
        self.at = nn.Buffer(indices(self.columns), persistent=False)
        self.clock = LocalTime([schema.columns[at] for at in self.columns])

    def __len__(self) -> int:
        return len(self.day_starts)

    def fit(
        self, numbers: Tensor, parts: Sequence[tuple[int, Part]], near: set[int], partners: dict[int, int]
    ) -> None:
        """Fit to all columns' `numbers`. Rules read `parts`. The dates `near` lie hours from another."""
        if not self.columns:
            return
        local = self._local(numbers.index_select(0, self.at)).numpy()
        given = [own[~np.isnan(own)] if (own == own).any() else np.zeros(1) for own in local]
        starts = list(map(_day_start, given))
        days = [np.floor((own - start) / DAY) for own, start in zip(given, starts, strict=True)]
        ends = np.array([np.quantile(own, [0.002, 0.998]).round() for own in days])
        fixed = list(map(_fixed_day, given))

        # Loans of half a year mature over many years, and yet only in some seasons.
        cycles, least_span = [], min((last - first for first, last in ends if last > first), default=0)
        for dates, own, own_days, (first, last), day in zip(local, given, days, ends, fixed, strict=True):
            span, distinct = last - first, len(np.unique(own_days))
            # A few scattered days, such as those of elections, are values of their own.
            is_dense = np.isnan(day) and distinct > min(span / 10, len(own) / 2)
            has_seasons = is_dense and least_span >= _MIN_SEASON_DAYS and _is_seasonal(dates, numbers.numpy())
            cycles.append([has_seasons, is_dense and span >= _MIN_WEEK_DAYS, usual_time(own) is None])

        self.day_starts, self.fixed_days = constants(starts), constants(fixed)
        self.first_days, self.last_days = constants(ends[:, 0]), constants(ends[:, 1])
        self.cycles = torch.tensor(np.array(cycles, bool)).T[:, :, None].contiguous()
        is_free = flags(at not in near for at in self.columns)
        self.has_own_time = self.cycles[2] & is_free
        self.skips = (torch.tensor(np.array(list(map(_skips, days)))) * (self.cycles[1] & is_free)).flatten()
        self.partners = indices(
            self.columns.index(partners[at]) if at in partners else -1 for at in self.columns
        )
        self.part_rows = indices(PARTS.index(part) * len(self) + self.columns.index(at) for at, part in parts)

    @property
    def shows_whole_days(self) -> list[bool]:
        """Whether training saw enough of each column to know which times of day are usual."""
        return (self.last_days - self.first_days >= _MIN_CLOCK_DAYS)[:, 0].tolist()

    @property
    def adjusts(self) -> bool:
        """Whether `adjust` can move any date."""
        return bool(len(self) and (self.has_own_time.any() or self.skips.any() or self._has_parts))

    @property
    def _has_parts(self) -> bool:
        return bool(len(self.part_rows) or not self.fixed_days.isnan().all())

    def parts(self, dates: Tensor) -> Tensor:
        """The parts that rules read, `(parts, rows)`."""
        return torch.cat(list(date_parts(self._local(dates)).values())).index_select(0, self.part_rows)

    def split(self, dates: Tensor) -> DateFields:
        """The fields of `dates`. One outside the training range has the position of its nearer end."""
        since = self._local(dates) - self.day_starts
        days = (since / DAY).floor()
        held = clamp(days, self.first_days, self.last_days)
        positions = torch.where(self.cycles[0], (held / _YEAR_DAYS).floor(), held)
        cycles = modulo(days, _YEAR_DAYS).floor(), weekday(days), since - days * DAY
        shown = (own.masked_fill(~has, torch.nan) for own, has in zip(cycles, self.cycles, strict=True))
        return DateFields(positions, *shown)

    def join(self, fields: DateFields) -> Tensor:
        """The dates within the training range that are nearest to having these fields."""
        in_season = self._fold(fields.positions * _YEAR_DAYS + fields.seasons + 0.5, _YEAR_DAYS)
        days = fill_nan(in_season, fields.positions).round()
        days = fill_nan(self._fold(days + modulo(fields.weekdays - weekday(days) + 3, 7) - 3, 7), days)
        return self._utc(days * DAY + self.day_starts + fields.times.masked_fill(fields.times.isnan(), 0))

    def lateness(self, dates: Tensor) -> Tensor:
        """`(dates, rows)`: by how many seconds, in whole weeks, each lies after the training range."""
        weeks = ((dates / DAY - self.last_days) / 7).ceil()
        return weeks.masked_fill(~(weeks > 0), 0) * (7 * DAY)

    def adjust(self, dates: Tensor, guesses: Tensor, parts: Tensor) -> Tensor:
        """Move `dates` to the times of day of `guesses`, to usual days, and to any known `parts`."""
        local = self._local(dates)
        if self.has_own_time.any():
            clock = self._local(guesses)
            local = torch.where(self.has_own_time, clock + ((local - clock) / DAY).round() * DAY, local)
        if self.skips.any():
            weekdays = weekday(((local - self.day_starts) / DAY).floor()).long().clamp(0, 6)
            local = local + DAY * look_up(self.skips, weekdays + 7 * torch.arange(len(self))[:, None])
        if self._has_parts:
            local = self._with_parts(local, parts)
        return self._utc(local)

    @property
    def counts_months(self) -> bool:
        return bool((self.partners >= 0).any())

    def to_whole_months(self, dates: Tensor, known: Tensor) -> Tensor:
        """`dates` moved to the nearest day of the month that their partners have, where those are `known`."""
        local, partners = self._local(dates), gather(self._local(known), self.partners, torch.nan)
        days, day = (local / DAY).floor(), civil_date((partners / DAY).floor())[2]
        year, month, _ = civil_date(days + 15 - day)
        same, last = days_from_civil(year, month, day), days_from_civil(year, month + 1, day * 0)
        return fill_nan(self._utc(local + (same.minimum(last) - days) * DAY), dates)

    def _with_parts(self, local: Tensor, parts: Tensor) -> Tensor:
        places = torch.full((len(PARTS) * len(self),), -1).index_copy(
            0, self.part_rows, torch.arange(len(self.part_rows))
        )
        given = {
            part: gather(parts, own, torch.nan) if (own >= 0).any() else local * torch.nan
            for part, own in zip(PARTS, places.view(len(PARTS), -1), strict=True)
        }
        days = (local / DAY).floor()
        time = local - days * DAY
        time = fill_nan(given["hour"] * 3600 + modulo(time, 3600), time)
        # To the nearest fixed day, and not to that of the same month.
        year, month, day = civil_date(fill_nan(days + 15 - self.fixed_days, days))
        month_given = fill_nan(given["month"], 3 * given["quarter"] - modulo(-month, 3))
        # Within the month that it is moved to, even after a further move to the weekday.
        turns = ~(given["weekday"].isnan() | (given["year"].isnan() & month_given.isnan()))
        day = torch.where(month_given.isnan(), day, day.clamp(max=28))
        day = fill_nan(self.fixed_days, torch.where(turns, day.clamp(4, 25), day))
        year, month = fill_nan(given["year"], year), fill_nan(month_given + (self.fixed_days == 0), month)
        days = days_from_civil(year, month, fill_nan(given["day"], day))
        if (places.view(len(PARTS), -1)[PARTS.index("week")] >= 0).any():
            days = fill_nan(
                days + 7 * (modulo(given["week"] - date_parts(days * DAY)["week"] + 26, 52) - 26), days
            )
        days = fill_nan(days + modulo(given["weekday"] - weekday(days) + 3, 7) - 3, days)
        return fill_nan(given["date"], days * DAY) + time

    def _fold(self, days: Tensor, period: float) -> Tensor:
        return days + period * ((days < self.first_days).double() - (days > self.last_days).double())

    def _local(self, dates: Tensor) -> Tensor:
        return dates if self.clock.is_utc else self.clock(dates.T).T

    def _utc(self, local: Tensor) -> Tensor:
        return local if self.clock.is_utc else self.clock.inverse(local.T).T


def usual_time(dates: np.ndarray) -> float | None:
    """The one time of day that nearly all `dates` have, if there is one."""
    time = float(np.median(times := dates % DAY))
    return time if np.mean(times == time) >= _NEARLY_ALL else None


def _day_start(local: np.ndarray) -> float:
    """The `usual_time`, or else the middle of the quietest five hours."""
    if (time := usual_time(local)) is not None:
        return time
    times = local % DAY
    counts = np.bincount((times // 3600).astype(int), minlength=24)
    return 3600.0 * int(np.argmin(sum(np.roll(counts, shift) * (3 - abs(shift)) for shift in range(-2, 3))))


def _fixed_day(local: np.ndarray) -> float:
    days = torch.from_numpy(np.floor(local / DAY))
    for shift in (0, 1):  # the last of a month is the day before a first
        day, _ = (of_month := civil_date(days + shift)[2]).mode()
        is_fixed = (of_month == day).double().mean() >= _NEARLY_ALL and len(days.unique()) > 2
        if is_fixed and (not shift or day == 1):
            return float(day) - shift
    return np.nan


def _skips(days: np.ndarray) -> np.ndarray:
    shares = np.bincount(((days + 3) % 7).astype(int), minlength=7) / len(days)
    usual = np.flatnonzero((shares > (1 - _NEARLY_ALL) / 2) | (len(days) < _MIN_ROWS))
    return ((usual - np.arange(7)[:, None]) % 7).min(1).astype(np.float64)


def _is_seasonal(local: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether the dates crowd into some season, or any of the `numbers` rises and falls with it."""
    is_given = ~np.isnan(local)
    phases, others = np.exp(2j * np.pi * local[is_given] / YEAR), numbers[:, is_given]
    others = np.ma.masked_invalid(others)
    scores = ((others - others.mean(1)[:, None]) / others.std(1)[:, None]).filled(0)
    strengths = np.abs([phases.mean(), *(scores @ (phases - phases.mean()) / len(phases))])
    return bool(strengths.max() > max(_MIN_SEASONALITY, 3.5 / np.sqrt(len(phases))))
