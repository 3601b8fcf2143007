"""Calendar arithmetic on encoded dates, in ops that export, and which dates advance with the calendar.

A date is float64 seconds since 1970. A day is the whole number of days since then. NaN stays NaN.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ...data.schema import Column
from ...data.schema import column_names as names
from ...data.schema.dates import DAY, HISTORIC_SPAN, YEAR, offset_at
from ..onnx_ops import look_up, search_sorted

Part = Literal["year", "quarter", "month", "week", "day", "weekday", "hour", "date"]
WEEK = 7 * DAY
MIN_CYCLE_SPANS = (1.5 * DAY, 12 * DAY, 1.8 * YEAR)
"""How long dates must last to show their times of day, their weekdays and their seasons."""
_ZONE_YEARS = 110  # from 1970, for which a zone's changes of offset are listed


class LocalTime(nn.Module):
    """Turns some date columns, `(rows, columns)`, into the times that their clocks showed, and back."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.is_utc = not any(column.clock_zone for column in columns)
        zones = [_offset_changes(column.clock_zone) for column in columns]
        most = max((len(times) for times, _ in zones), default=0) + 1
        changes = [[*times, *[np.inf] * (most - len(times))] for times, _ in zones]
        offsets = [offset for _, own in zones for offset in (*own, *[0] * (most - len(own)))]
        self.changes = nn.Buffer(torch.tensor(changes, dtype=torch.float64), persistent=False)
        self.offsets = nn.Buffer(torch.tensor(offsets, dtype=torch.float64), persistent=False)
        self.firsts = nn.Buffer(torch.arange(len(columns)) * most, persistent=False)

    def forward(self, dates: Tensor) -> Tensor:
        """The local times of `dates`."""
        return dates if self.is_utc else dates + self._offsets_at(dates)

    def inverse(self, local: Tensor) -> Tensor:
        """The dates at which the clocks showed `local`."""
        return local if self.is_utc else local - self._offsets_at(local - self._offsets_at(local))

    def _offsets_at(self, dates: Tensor) -> Tensor:
        return look_up(self.offsets, self.firsts + search_sorted(self.changes, dates[:, :, None]))


@cache
def _offset_changes(zone: str | int | None) -> tuple[list[int], list[int]]:
    """When a zone's offset changes, and the offsets before the first change and after each."""
    offset = partial(offset_at, zone=zone)
    weeks = range(0, int(_ZONE_YEARS * YEAR) if isinstance(zone, str) else 0, WEEK)

    def change_between(start: int, end: int) -> int:
        return start + bisect_left(range(start, end + 1), True, key=lambda at: offset(at) == offset(end))

    times = [change_between(start, end) for start, end in pairwise(weeks) if offset(start) != offset(end)]
    return times, [offset(at) for at in (0, *times)]


def modulo(values: Tensor, period: float | Tensor) -> Tensor:
    """From 0 to under `period`, for negative `values` too."""
    return values - (values / period).floor() * period


def weekday(days: Tensor) -> Tensor:
    """0 for a Monday, to 6."""
    return modulo(days + 3, 7)


def civil_date(days: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The year, month and day of the month, by Fliegel and Van Flandern's (1968) divisions."""
    # Counted from a 1 March, so that a leap day is the last of its year.
    since = days + 719468
    centuries = ((4 * since + 3) / 146097).floor()
    in_century = since - (146097 * centuries / 4).floor()
    years = ((4 * in_century + 3) / 1461).floor()
    in_year = in_century - (1461 * years / 4).floor()
    months = ((5 * in_year + 2) / 153).floor()
    wraps = (months / 10).floor()
    return (
        100 * centuries + years + wraps,
        months + 3 - 12 * wraps,
        in_year - ((153 * months + 2) / 5).floor() + 1,
    )


def days_from_civil(year: Tensor, month: Tensor, day: Tensor) -> Tensor:
    """The inverse of `civil_date`. Month 13 is the next January, and day 0 the last of the month before."""
    years = year + ((month - 3) / 12).floor()
    leap_days = (years / 4).floor() - (years / 100).floor() + (years / 400).floor()
    return 365 * years + leap_days + ((153 * modulo(month - 3, 12) + 2) / 5).floor() + day - 719469


def date_parts(local: Tensor) -> dict[Part, Tensor]:
    """Each part of `local` times. A quarter, month, week or day counts from 1, and a date is its midnight."""
    days = (local / DAY).floor()
    year, month, day = civil_date(days)
    thursday = days + 3 - weekday(days)  # an ISO week belongs to the year of its Thursday
    new_year = days_from_civil(civil_date(thursday)[0], torch.ones_like(days), torch.ones_like(days))
    return {
        "year": year,
        "quarter": ((month + 2) / 3).floor(),
        "month": month,
        "week": ((thursday - new_year) / 7).floor() + 1,
        "day": day,
        "weekday": weekday(days),
        "hour": ((local - days * DAY) / 3600).floor(),
        "date": days * DAY,
    }


def is_advancing(column: Column, dates: np.ndarray) -> bool:
    """Whether later rows will have later `dates`, `(rows,)` in the file's order, with no placeholder.

    So it is with orders and logs. A date of birth, or any that is spread over many years, instead says
    something of its row, unless the rows are a series in its order.
    """
    given = dates[~np.isnan(dates)]
    if column.is_time_of_day or not len(given) or names.says(names.plain_words(column.name), names.BIRTH):
        return False
    low, high = np.quantile(given, [0.05, 0.95])
    steps = np.diff(given)
    return bool(high - low < HISTORIC_SPAN or max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95)
