"""Dates and times as people write them, to and from seconds since 1970 UTC.

Text is split into a day and a clock. Days repeat, so a cache saves most calls of `strptime`. A time with
no zone counts as UTC.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

DAY = 86400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST, LATEST = -30610137600, 253402128000  # The years 1000 to 9999, with a day spare for any zone.

_CLOCK = re.compile(
    r"(?P<joint>^|T|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?P<fraction>[.,]\d+)?)?"
    r"(?P<half> ?[AaPp][Mm])?"
    r"(?P<zone> ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?))?$",
    re.ASCII,
)
_DIGITS, _LETTERS = re.compile(r"[0-9]+"), re.compile(r"[A-Za-z]+")
_YEARS, _MONTHS = ("%Y", "%y"), ("%b", "%B")
_UNMISTAKABLE = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{mark}{month}{mark}{year}" for mark in " -/" for month in _MONTHS for year in _YEARS),
    *(f"{month} %d{comma} %Y" for month in _MONTHS for comma in (",", "")),
    *(f"{month}{mark}%Y" for month in _MONTHS for mark in " -"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%a, %d %b %Y", "%d. %B %Y", "%Y-%m", "%Y/%m", "%m/%Y"),
]
_BY_ORDER = {
    True: [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in _YEARS],
    False: [f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in _YEARS],
    None: [],
}


class ParsedDate(NamedTuple):
    seconds: float
    format: str
    """The `strftime` format that writes it back; `%3f` stands for milliseconds."""
    utc_offset: int | None
    """In seconds, where the text names a zone."""


def parse_date(text: str, day_first: bool | None) -> ParsedDate | None:
    """The moment that trimmed text spells, or None. 03/04/2024 is read only if `day_first` is given."""
    if len(text) > 60:
        return None
    clock = _CLOCK.search(text)
    if clock is None:
        return _parse_day(text, day_first)
    day = _parse_day(text[: clock.start()], day_first) if clock.start() else ParsedDate(0, "", None)
    since_midnight = _read_clock(clock)
    if day is None or since_midnight is None:
        return None
    return ParsedDate(
        day.seconds + since_midnight.seconds, day.format + since_midnight.format, since_midnight.utc_offset
    )


@lru_cache(maxsize=65536)
def _parse_day(text: str, day_first: bool | None) -> ParsedDate | None:
    compact = len(text) == 8 and text.isdigit()
    for spelling in ["%Y%m%d"] if compact else _formats_by_outline(day_first).get(_outline(text), ()):
        if spelling.endswith(".%y") and len(text) < 8:  # More likely a version, such as 1.2.10.
            continue
        try:
            day = datetime.strptime(text, spelling)
        except ValueError:
            continue
        if day.strftime(spelling).lower() != text.lower():
            spelling = spelling.replace("%d", "%-d").replace("%m", "%-m")
        return ParsedDate(to_seconds(day), spelling, None)
    return None


def _outline(text: str) -> str:
    """ "31 Jan 2024" as "0 a 0". A failing `strptime` is slow, so only formats of that outline are tried."""
    return _LETTERS.sub("a", _DIGITS.sub("0", text))


@cache
def _formats_by_outline(day_first: bool | None) -> dict[str, list[str]]:
    formats: dict[str, list[str]] = {}
    for spelling in _BY_ORDER[day_first] + _UNMISTAKABLE:
        formats.setdefault(_outline(_EPOCH.strftime(spelling)), []).append(spelling)
    return formats


def _read_clock(clock: re.Match[str]) -> ParsedDate | None:
    hour, half, fraction = int(clock["hour"]), clock["half"] or "", clock["fraction"] or ""
    if hour > (12 if half else 23):
        return None
    if half:
        hour = hour % 12 + 12 * ("p" in half.lower())
    seconds = hour * 3600 + int(clock["minute"]) * 60 + int(clock["second"] or 0) + float(f"0.{fraction[1:]}")

    offset = 0 if clock["zone"] else None
    if clock["sign"]:
        offset = int(f"{clock['sign']}1") * (int(clock["hours"]) * 3600 + int(clock["minutes"] or 0) * 60)
    spelling = [
        clock["joint"],
        "%-" if len(clock["hour"]) == 1 else "%",
        "I:%M" if half else "H:%M",
        ":%S" if clock["second"] else "",
        fraction and fraction[0] + ("%3f" if len(fraction) <= 4 else "%f"),
        half and half[:-2] + "%p",
        clock["zone"] or "",
    ]
    return ParsedDate(seconds - (offset or 0), "".join(spelling), offset)


def to_seconds(moment: date | time) -> float:
    if isinstance(moment, time):
        moment = datetime.combine(_EPOCH, moment)
    elif not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_datetime(seconds: float, resolution: float, utc_offset: int | None) -> datetime:
    """The nearest whole step of `resolution` seconds, on the clock of the given zone."""
    offset = utc_offset or 0
    local = round((min(max(seconds, EARLIEST), LATEST) + offset) / resolution) * round(resolution * 1e6)
    zone = None if utc_offset is None else timezone(timedelta(seconds=offset))
    return (_EPOCH + timedelta(microseconds=local)).replace(tzinfo=zone)


def beyond_steps(seconds: np.ndarray, resolution: float, utc_offset: int | None) -> Iterator[tuple[int, str]]:
    """The place and the exact spelling of each moment that `to_datetime` would round or clip."""
    steps = (seconds + (utc_offset or 0)) / resolution
    changed = (np.abs(steps - steps.round()) * resolution > 1e-5) | (seconds < EARLIEST) | (seconds > LATEST)
    for at in np.flatnonzero(changed).tolist():
        text = np.datetime_as_string(np.datetime64(round(seconds[at] * 1e3), "ms"), "auto")
        yield at, f"{text}Z" if utc_offset is not None and "T" in text else str(text)


def format_date(moment: datetime, spelling: str) -> str:
    return moment.strftime(spelling.replace("%3f", f"{moment.microsecond // 1000:03}"))
