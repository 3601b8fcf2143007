"""Dates and times that are written as digits alone, such as 20221130 and 0830, and so look like integers."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

import numpy as np

from .date_columns import epoch_seconds, from_fields, join_digits, split_digits, year_of
from .dates import DAY, EARLIEST

_COMPACT = re.compile(r"(%-?[YymdHKMS]){2,}")


@cache
def is_compact(pattern: str) -> bool:
    """Whether a date format has only digits."""
    return bool(_COMPACT.fullmatch(pattern))


def parse_compact_date(number: float, pattern: str) -> float | None:
    """The seconds since 1970 that a number stands for in a compact format, or None if it is no such date."""
    if not (0 <= number < 1e14 and number.is_integer()):
        return None
    fields = split_digits(int(number), pattern)
    field, year = fields.get, year_of(fields)
    minute, second = field("M", 0), field("S", 0)
    clock = field("H", field("K", 0)) * 3600 + minute * 60 + second
    if max(minute, second) < 60 and clock <= DAY and field("y", 0) < 100:
        with suppress(ValueError, OverflowError):
            seconds = datetime(year, field("m", 1), field("d", 1), tzinfo=UTC).timestamp() + clock
            return seconds if seconds >= EARLIEST else None
    return None


def parse_compact_dates(numbers: np.ndarray, pattern: str) -> np.ndarray:
    """Parse (rows,) float64 as seconds, with NaN for each number that is left to `parse_compact_date`."""
    whole = np.where((numbers >= 0) & (numbers < 1e14), numbers, 0).astype(np.int64)
    low, high = (whole.min(), whole.max()) if len(whole) else (0, 0)
    if high - low < len(whole) / 4:  # Days repeat, so it is quicker to parse each number of their range.
        seconds = _parse_integers(np.arange(low, high + 1), pattern).take(whole - low)
    else:
        seconds = _parse_integers(whole, pattern)
    return np.where(whole == numbers, seconds, np.nan)


def _parse_integers(numbers: np.ndarray, pattern: str) -> np.ndarray:
    stamps = from_fields(split_digits(numbers, pattern))
    return np.where(join_digits(stamps, pattern) == numbers, epoch_seconds(stamps), np.nan)
