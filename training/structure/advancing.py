"""The columns that advance with the calendar: dates, their years and months, counters and running totals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.schema import Column, TableSchema
from ...data.schema import column_names as names
from ...data.schema.dates import YEAR
from ...metrics.distributions import HIGH_PERSISTENCE, persistence, ranks
from ..features.calendar import is_advancing
from .rules import DatePart, Lookup, Rule
from .statistics import top_share

_PAST, _FUTURE = 3 * YEAR, 30 * YEAR  # how far outside the training range a date is still plausible, at least
END_SHARE = 0.015  # of the rows at each end of a range, which may be faults
_MIN_CORRELATION = 0.98  # of a counter's ranks with a date's
_MIN_ROWS = 20
_MAX_TOTALS, _TOTAL_ROWS = 100, 1000  # the columns and rows in which a running total is sought
_MIN_MATCHES = 0.75
# Numbers that tell the time with no date beside them: a name, a range, and the seconds in one unit.
_CLOCKS = [
    (names.YEAR, 1950, 2100, YEAR),
    (f"{names.TIME}|{names.DATE}", 1e9, 4e9, 1.0),
    (f"{names.TIME}|{names.DATE}", 1e12, 4e12, 1e-3),
]


class Advancing(NamedTuple):
    """What was found. Columns are positions."""

    columns: list[int]
    counters: dict[int, tuple[int, float]]  # the date that each grows with, and by how much a second
    plausible: dict[int, tuple[float, float]]  # the range outside which a date or a counter is an anomaly


def find_advancing(
    schema: TableSchema, numbers: np.ndarray, dates: list[int], rules: Sequence[Rule]
) -> Advancing:
    """Judge `numbers`, `(columns, rows)` in the file's order."""
    moving = [at for at in dates if is_advancing(schema.columns[at], numbers[at])]
    rates, counters = dict.fromkeys(dates, 1.0), {}
    for at, column in enumerate(schema.columns):
        if not column.is_numeric and column.kind != "duration":
            continue
        if unit := _clock_unit(column, numbers[at]):
            rates[at] = 1 / unit
        for date in moving:
            if at not in counters and (slope := _slope(numbers[date], numbers[at])):
                counters[at], rates[at] = (date, slope), slope
    # The year of a date that does not advance still grows, as the newest rows' dates do.
    parts = [
        rule.target
        for rule in rules
        if isinstance(rule, DatePart | Lookup)
        and rule.part not in (None, "weekday", "hour")
        and (rule.columns[0] in moving or rule.part == "year")
    ]
    columns = sorted(
        {*moving, *parts, *_running_totals(schema, numbers), *(at for at in rates if at not in dates)}
    )
    plausible = {
        at: _plausible(numbers[at], rate, at in columns)
        for at, rate in rates.items()
        if (numbers[at] > -np.inf).any()
    }
    return Advancing(columns, {at: own for at, own in counters.items() if at not in parts}, plausible)


def _running_totals(schema: TableSchema, numbers: np.ndarray) -> list[int]:
    """The columns that change from each row to the next by another column's cell, as a balance does."""
    columns = [at for at, column in enumerate(schema.columns) if column.is_numeric][:_MAX_TOTALS]
    cells, found = numbers[columns, :_TOTAL_ROWS], []
    for at, own in zip(columns, cells, strict=True):
        steps = np.abs(np.diff(own))
        moves = steps > 0
        if moves.sum() < _MIN_ROWS or persistence(own[~np.isnan(own)]) < HIGH_PERSISTENCE:
            continue
        for amounts in (cells[:, 1:], cells[:, :-1]):  # the newest row may come first
            is_amount = np.isclose(np.abs(amounts[:, moves]), steps[moves], rtol=1e-6, atol=0).any(0)
            # Small counts would match by chance.
            if is_amount.mean() > _MIN_MATCHES and top_share(steps[moves].round(6)) < 0.2:
                found.append(at)
    return found


def _clock_unit(column: Column, values: np.ndarray) -> float | None:
    for name, least, most, unit in _CLOCKS:
        if least <= column.typical <= most and names.says(names.plain_words(column.name), name):
            # A year may describe its row, as a car's does, unless the file is in its order.
            advances = _is_in_order(values) if unit == YEAR else is_advancing(column, values * unit)
            return unit if advances else None
    return None


def _is_in_order(values: np.ndarray) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _slope(dates: np.ndarray, values: np.ndarray) -> float | None:
    """How fast `values` rise or fall with `dates`, if they do so nearly without fail."""
    is_given = ~np.isnan(dates + values)
    dates, values = dates[is_given], values[is_given]
    if len(dates) < _MIN_ROWS or not np.ptp(values) or not np.ptp(dates):
        return None
    early, low = ranks(dates), ranks(values)
    rising, falling = np.abs(early - low), np.abs(1 - early - low)
    errors, sign = (rising, 1) if rising.mean() < falling.mean() else (falling, -1)
    errors = np.minimum(errors, np.quantile(errors, 1 - END_SHARE))  # the greatest may be faults
    rise, run = (np.ptp(np.quantile(own, [0.1, 0.9])) for own in (values, dates))
    return sign * float(rise / run) if run and 1 - 6 * np.square(errors).mean() > _MIN_CORRELATION else None


def _plausible(values: np.ndarray, rate: float, advances: bool) -> tuple[float, float]:
    """The range for values that grow by `rate` a second."""
    low, high = np.nanquantile(values, [END_SHARE, 1 - END_SHARE])
    back = max((high - low) / 2, _PAST * abs(rate))
    ahead = max(back, _FUTURE * abs(rate) * advances)
    return (low - back, high + ahead) if rate > 0 else (low - ahead, high + back)
