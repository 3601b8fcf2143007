"""Parses and formats a whole column of dates, with the results that `dates` gives for each cell.

`strptime` and `strftime` cost microseconds a cell, so these use numpy.
"""

import calendar
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import time
from functools import cache, lru_cache
from itertools import compress
from operator import ne
from typing import Any

import numpy as np

from .dates import DAY, EARLIEST, LATEST, MONTH, ParsedDate, format_offset, offset_at, parse_date

_DIRECTIVE = re.compile(r"(%[-:]?[36]?[A-Za-z])")
_ADJACENT = re.compile(r"(?:%-?[36]?[YymdHKIMSfq])+|%[bBp]")
_WIDTHS = {"Y": 4, "3f": 3, "6f": 3, "f": 6, "q": 1}  # in digits, where not 2
_NAMES = {
    "%b": calendar.month_abbr,
    "%B": calendar.month_name,
    "%a": calendar.day_abbr,
    "%A": calendar.day_name,
    "%p": [time(hour).strftime("%p") for hour in (0, 12)],
}
_DIGITS_ONLY = bytes(byte if byte in b"0123456789\n" else ord(" ") for byte in range(256))
_ZEROED = bytes.maketrans(b"123456789T", b"000000000 ")
_ISO_SKELETONS = (b"0000-00-00\n", b"0000-00-00 00:00:00\n")
_WEEK = 7 * DAY
_HOUR = 3600 * 10**6  # microseconds
_FORMATS_TRIED = 4  # "12/31/2024 14:05" does not show that "1/2/2024 9:05" has no zeros


def to_datetime64(
    seconds: np.ndarray, resolution: float, zone: str | int | None
) -> tuple[np.ndarray, np.ndarray | int]:
    """`to_datetime` for (rows,) seconds: datetime64[us] on the zone's clock or NaT, and their offsets."""
    offsets = _offsets_at(seconds, zone)
    steps = np.minimum(np.rint((seconds + offsets).clip(EARLIEST, LATEST) / resolution), LATEST // resolution)
    if resolution >= MONTH:
        months = (steps * round(resolution / MONTH)).astype("timedelta64[M]")
        stamps = (months + np.datetime64(0, "M")).astype("datetime64[us]")
    else:
        stamps = steps.astype("timedelta64[us]") * round(resolution * 1e6) + np.datetime64(0, "us")
    if isinstance(zone, str) and resolution > 1:
        offsets = _offsets_at(epoch_seconds(stamps) - offsets, zone)
    return stamps, offsets


def _offsets_at(seconds: np.ndarray, zone: str | int | None) -> np.ndarray | int:
    if not isinstance(zone, str):
        return zone or 0
    # Clocks seldom change, so the offset is looked up for each week, and for each time only near a change.
    seconds = np.nan_to_num(seconds).clip(EARLIEST, LATEST)
    weeks, indices = np.unique(seconds // _WEEK, return_inverse=True)
    starts, ends = (
        np.array([_offset_in_week(week + end, zone) for week in weeks.tolist()], np.int64) for end in (0, 1)
    )
    offsets, near = starts[indices], (starts != ends)[indices]
    offsets[near] = [offset_at(each, zone) for each in seconds[near].tolist()]
    return offsets


@lru_cache(maxsize=4096)
def _offset_in_week(week: float, zone: str) -> int:
    return offset_at(week * _WEEK, zone)


def epoch_seconds(stamps: np.ndarray) -> np.ndarray:
    """datetime64 values as float seconds since 1970, with NaN for NaT."""
    return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def format_dates(stamps: np.ndarray, pattern: str, offsets: np.ndarray | int = 0) -> list[str]:
    """`format_date` for (rows,) datetime64[us], none of them NaT."""
    fields = date_fields(stamps, pattern)

    def texts(directive: str) -> np.ndarray:
        if not directive.endswith("z"):
            return _directive_texts(directive).take(fields[directive.lstrip("%-")]())
        distinct, indices = np.unique(offsets, return_inverse=True)
        return np.array([format_offset(offset, directive).encode() for offset in distinct.tolist()])[indices]

    parts = [
        texts(part) if part[0] == "%" else np.bytes_(part)
        for part in filter(None, _DIRECTIVE.split(pattern.replace("%f", "%3f%6f") + "\n"))
    ]
    # A record for each row. Its parts are padded with zero bytes to their longest.
    records = np.empty(len(stamps), [("", part.dtype) for part in parts])
    for name, part in zip(records.dtype.names or (), parts, strict=True):
        records[name] = part
    return records.tobytes().replace(b"\0", b"").decode().split("\n")[:-1]


def date_fields(stamps: np.ndarray, pattern: str) -> dict[str, Callable[[], np.ndarray]]:
    """For each directive's letter, a function that gives that field of (rows,) datetime64[us]."""
    days = stamps.astype("datetime64[D]")
    if "K" in pattern:
        days -= ((stamps == days) & (days.view(np.int64) != 0)).astype("timedelta64[D]")
    months, micro = days.astype("datetime64[M]"), (stamps - days).view(np.int64)
    return {
        **dict.fromkeys("mbB", lambda: months.view(np.int64) % 12 + 1),
        **dict.fromkeys("aA", lambda: (days.view(np.int64) + 3) % 7),
        "q": lambda: months.view(np.int64) % 12 // 3 + 1,
        "Y": lambda: months.view(np.int64) // 12 + 1970,
        "y": lambda: (months.view(np.int64) // 12 + 1970) % 100,
        "d": lambda: (days - months).view(np.int64) + 1,
        **dict.fromkeys("HK", lambda: micro // _HOUR),
        "I": lambda: (micro // _HOUR + 11) % 12 + 1,
        "p": lambda: micro // (12 * _HOUR),
        "M": lambda: micro // (60 * 10**6) % 60,
        "S": lambda: micro // 10**6 % 60,
        "3f": lambda: micro // 1000 % 1000,
        "6f": lambda: micro % 1000,
    }


@cache
def _directive_texts(directive: str) -> np.ndarray:
    """What a directive writes, for each value of its field."""
    if directive in _NAMES:
        return np.array([name.encode() for name in _NAMES[directive]])
    digits = _WIDTHS.get(directive.lstrip("%-"), 2)
    return np.array([b"%0*d" % (1 if "-" in directive else digits, value) for value in range(10**digits)])


def parse_dates(texts: list[str], day_first: bool | None) -> np.ndarray:
    """Parse a column as (rows,) seconds, with NaN for each cell that is left to `parse_date`.

    One cell shows the format, and the others are read loosely by it. A result counts only if formatting it
    gives back exactly the cell's text.
    """
    if (seconds := _parse_iso(texts)) is not None:
        return seconds
    seconds, left = np.full(len(texts), np.nan), np.arange(len(texts))
    for _ in range(_FORMATS_TRIED):
        example = next(filter(None, (parse_date(text, day_first) for text in texts[:10])), None)
        if example is None:
            break
        stamps = _parse_loosely(texts, example)
        seconds[left] = stamps.view(np.int64) / 1e6 - (example.utc_offset or 0)
        if (formatted := format_dates(stamps, example.format)) == texts:
            break
        differ = list(map(ne, texts, formatted))
        left, texts = left[np.array(differ)], list(compress(texts, differ))
        seconds[left] = np.nan
        if all(differ):
            break
    return seconds


def _parse_iso(texts: list[str]) -> np.ndarray | None:
    """Parse a column of ISO dates with numpy. It also takes "today", so the skeleton is checked first."""
    lines = "\n".join([*texts, ""]).encode(errors="replace").translate(_ZEROED)
    if lines.count(b"\n") == len(texts):
        # If the matches account for every byte but the line breaks, each line matches or is empty.
        for skeleton in _ISO_SKELETONS:
            if lines.count(skeleton) * (len(skeleton) - 1) == len(lines) - len(texts):
                with suppress(ValueError):
                    seconds = epoch_seconds(np.array(texts, "datetime64[s]"))
                    return np.where(seconds < EARLIEST, np.nan, seconds)
    return None


def _parse_loosely(texts: list[str], example: ParsedDate) -> np.ndarray:
    """Take each cell's numbers as the fields of the example's format. Any cell gives some datetime64[us]."""
    groups = _ADJACENT.findall(example.format)  # one for each number in a cell
    text = "\n".join(["", *texts])
    if text.count("\n") > len(texts):
        text = "\n".join(["", *(cell.replace("\n", "") for cell in texts)])
    for directive in _NAMES.keys() & groups:
        for value, name in enumerate(_NAMES[directive]):
            text = text.replace(name, f" {value} ") if name else text
    digits = text.encode(errors="replace").translate(_DIGITS_ONLY).replace(b"\n", b" -1 ")
    numbers = np.fromstring(digits, np.int64, sep=" ")
    starts, fields = np.flatnonzero(numbers == -1), {}
    for at, group in enumerate(groups, 1):
        fields |= split_digits(numbers.take(starts + at, mode="clip"), group)
    return from_fields({letter: values.clip(0, 999_999) for letter, values in fields.items()})


def split_digits(numbers: Any, pattern: str) -> dict[str, Any]:
    """Split an integer, or an array of them, into the fields of a format with no marks, such as %Y%m%d."""
    first, *others = _letters(pattern)
    fields = {}
    for letter in reversed(others):
        numbers, fields[letter] = divmod(numbers, 10 ** _WIDTHS.get(letter, 2))
    return fields | {first: numbers}


def join_digits(stamps: np.ndarray, pattern: str) -> np.ndarray:
    """(rows,) datetime64[us] as the integers that a format with no marks writes."""
    fields, numbers = date_fields(stamps, pattern), np.zeros(len(stamps), np.int64)
    for letter in _letters(pattern):
        numbers = numbers * 10 ** _WIDTHS.get(letter, 2) + fields[letter]()
    return numbers


@cache
def _letters(pattern: str) -> list[str]:
    return [directive.lstrip("%-") for directive in _DIRECTIVE.findall(pattern)]


def year_of(fields: Mapping[str, Any]) -> Any:
    """The year that these fields give, by letter. One of two digits lies in 1969 to 2068."""
    return (fields["y"] + 31) % 100 + 1969 if "y" in fields else fields.get("Y", 1970)


def from_fields(fields: Mapping[str, Any]) -> np.ndarray:
    """The datetime64[us] that have these fields, by letter. One that is too large carries into the next."""
    field = fields.get
    month = field("m", field("b", field("B", 3 * field("q", 1) - 2)))
    days = np.asarray(
        np.clip((year_of(fields) - 1970) * 12 + month - 1, -12000, 10**5), "datetime64[M]"
    ).astype("M8[D]")
    hour = field("H", field("K", field("I", 0) % 12 + 12 * field("p", 0)))
    hours = (days.view(np.int64) + field("d", 1) - 1) * 24 + hour
    whole = hours * 3600 + field("M", 0) * 60 + field("S", 0)
    micro = np.clip(whole, EARLIEST, LATEST) * 10**6 + field("f", field("3f", 0) * 1000)
    return np.asarray(np.minimum(micro, LATEST * 10**6 + 999_999)).view("datetime64[us]")
