"""Parses and formats one date or time as people write it, to and from seconds since 1970 UTC.

A time with no zone counts as UTC. A format is `strftime`'s, with these directives besides:

    %3f            milliseconds
    %q             the quarter, from 1
    %K             the hour, with midnight as 24 of the day before
    %z, %:z, %-z   the offset, as +0100, +01:00 and +01
"""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

DAY = 86400
MONTH = 2629746
"""The seconds in an average month. A step of so many stands for the first day of each."""
YEAR = 12.0 * MONTH
HISTORIC_SPAN = 15 * YEAR
"""Dates that span more, such as births, say something of their rows, and not when those were recorded."""
_REAL_DATES = (-68 * YEAR, 128 * YEAR)  # 1902 to 2098; placeholders such as 1900 and 9999 lie outside
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST, LATEST = -30610137600, 253402300799  # The years 1000 to 9999.
_SERIAL_1970 = 25569  # A spreadsheet counts days from 30 December 1899.
_SERIALS = (3000, 100_000)  # from 1908 to 2173, which leaves out years and most placeholders
# One zone for each usual pair of offsets and rule for summer time.
_SUMMER_TIME_ZONES = [
    *(f"Europe/{city}" for city in ("London", "Berlin", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage", "Halifax")),
    *(f"America/{city}" for city in ("St_Johns", "Mexico_City", "Santiago", "Sao_Paulo")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo"),
]

_ZONE = r"(?P<zone> ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?))?"
_CLOCK = re.compile(
    r"(?P<joint>^|T|:|,? +)(?P<hour>\d\d?)(?P<colon>:)(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?P<fraction>[.,]\d+)?)?(?P<half> ?[AaPp][Mm])?"
    rf"{_ZONE}$",
    re.ASCII,
)
# 20240501:0100, 20240501T010000Z, 2024050101:00 and 2024-05-01 0100, but not the order number 20240501-0001.
_COMPACT_CLOCK = re.compile(
    r"(?:(?<=^\d{8})|(?<=^[\d/.-]{10})(?=[T_ ]))(?P<joint>[T:_ ]|-(?=\d{6})|(?=\d\d:))"
    r"(?P<hour>\d\d)(?P<colon>:?)(?P<minute>[0-5]\d)"
    rf"(?:(?P=colon)(?P<second>[0-5]\d)(?P<fraction>[.,]\d+)?)?(?P<half>){_ZONE}$",
    re.ASCII,
)
_OFFSET = re.compile(r"[+-]\d\d(:?)(\d\d)?$")
_QUARTER = re.compile(r"(?:([12]\d{3})[ -]?)?Q([1-4])(?(1)|[ /-]([12]\d{3}))", re.ASCII)  # 2024Q1, Q1 2024
_DIGITS, _LETTERS = re.compile(r"[0-9]+"), re.compile(r"[A-Za-z]+")
_YEARS, _MONTHS = ("%Y", "%y"), ("%b", "%B")
_UNAMBIGUOUS_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{mark}{month}{mark}{year}" for mark in " -/" for month in _MONTHS for year in _YEARS),
    *(f"{month} %d{comma} %Y" for month in _MONTHS for comma in (",", "")),
    *(f"{month}{mark}%Y" for month in _MONTHS for mark in " -"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%a, %d %b %Y", "%d. %B %Y", "%Y-%m", "%Y/%m", "%m/%Y"),
    *("%YM%m", "%Y %b", "%Y%b", "%Y-%b", "%d%b%Y", "%d%b%y"),
]
_FORMATS_BY_DAY_FIRST = {
    True: [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in _YEARS],
    False: [f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in _YEARS],
    None: [],
}


class ParsedDate(NamedTuple):
    """A date or a time, and the format that it was written in."""

    seconds: float  # since 1970 UTC
    format: str
    """The format that writes it back. An offset is in it as text."""
    utc_offset: int | None
    """In seconds, where the text names a zone."""


def parse_date(text: str, day_first: bool | None) -> ParsedDate | None:
    """Parse trimmed text as a date, a time or both, or return None. 03/04/2024 needs `day_first`."""
    if len(text) > 60:
        return None
    clock = _COMPACT_CLOCK.search(text, 8) or _CLOCK.search(text)
    if clock is None:
        return _parse_day(text, day_first)
    day = _parse_day(text[: clock.start()], day_first) if clock.start() else ParsedDate(0, "", None)
    since_midnight = _parse_clock(clock)
    if day is None or since_midnight is None:
        return None
    return ParsedDate(
        day.seconds + since_midnight.seconds, day.format + since_midnight.format, since_midnight.utc_offset
    )


@lru_cache(maxsize=65536)  # days repeat, so this saves most calls of `strptime`
def _parse_day(text: str, day_first: bool | None) -> ParsedDate | None:
    if quarter := _QUARTER.fullmatch(text):
        year = quarter[1] or quarter[3]
        pattern = text.replace(year, "%Y").replace(f"Q{quarter[2]}", "Q%q")
        return ParsedDate(to_seconds(date(int(year), 3 * int(quarter[2]) - 2, 1)), pattern, None)
    compact = len(text) == 8 and text.isdigit() and text[0] != "0"
    for pattern in ["%Y%m%d"] if compact else _formats_by_skeleton(day_first).get(_skeleton(text), ()):
        if pattern.endswith(".%y") and len(text) < 8:  # More likely a version, such as 1.2.10.
            continue
        try:
            day = datetime.strptime(text, pattern)
        except ValueError:
            continue
        if day.strftime(pattern).lower() != text.lower():
            pattern = pattern.replace("%d", "%-d").replace("%m", "%-m")
        return ParsedDate(to_seconds(day), pattern, None)
    return None


def _skeleton(text: str) -> str:
    """Reduce "31 Jan 2024" to "0 a 0". A failing `strptime` is slow, so only formats that match are tried."""
    return _LETTERS.sub("a", _DIGITS.sub("0", text))


@cache
def _formats_by_skeleton(day_first: bool | None) -> dict[str, list[str]]:
    formats: dict[str, list[str]] = {}
    for pattern in _FORMATS_BY_DAY_FIRST[day_first] + _UNAMBIGUOUS_FORMATS:
        formats.setdefault(_skeleton(_EPOCH.strftime(pattern)), []).append(pattern)
    return formats


def _parse_clock(clock: re.Match[str]) -> ParsedDate | None:
    hour, half, fraction = int(clock["hour"]), clock["half"] or "", clock["fraction"] or ""
    if half and hour > 12:
        return None
    if half:
        hour = hour % 12 + 12 * ("p" in half.lower())
    seconds = hour * 3600 + int(clock["minute"]) * 60 + int(clock["second"] or 0) + float(f"0.{fraction[1:]}")
    if seconds > DAY:
        return None

    offset = 0 if clock["zone"] else None
    if clock["sign"]:
        offset = int(f"{clock['sign']}1") * (int(clock["hours"]) * 3600 + int(clock["minutes"] or 0) * 60)
    pattern = [
        clock["joint"],
        "%-" if len(clock["hour"]) == 1 else "%",
        "I" if half else "K" if hour == 24 else "H",
        f"{clock['colon']}%M",
        f"{clock['colon']}%S" if clock["second"] else "",
        fraction and fraction[0] + ("%3f" if len(fraction) <= 4 else "%f"),
        half and half[:-2] + "%p",
        clock["zone"] or "",
    ]
    return ParsedDate(seconds - (offset or 0), "".join(pattern), offset)


def from_serial(number: float, *, is_time_of_day: bool) -> float | None:
    """The seconds that a spreadsheet's serial number stands for, or None if it is no likely one."""
    low, high = (0, 1) if is_time_of_day else _SERIALS
    if not low <= number <= high:
        return None
    seconds = (number if is_time_of_day else number - _SERIAL_1970) * DAY
    # Saved with five decimals, a serial number is up to half a second out.
    return float(round(seconds)) if round(number, 10) == number else round(seconds, 3)


def to_seconds(when: date | time) -> float:
    """Seconds since 1970 UTC. A time alone is on 1 January 1970."""
    if isinstance(when, time):
        when = datetime.combine(_EPOCH, when)
    elif not isinstance(when, datetime):
        when = datetime.combine(when, time())
    return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()


def find_time_zone(dates: list[ParsedDate]) -> str | None:
    """The zone whose summer time explains why these dates have several offsets, if one does."""
    zoned = [date for date in dates if date.utc_offset is not None]
    if len({date.utc_offset for date in zoned}) < 2:
        return None

    def fits(zone: str) -> bool:
        return all(offset_at(date.seconds, zone) == date.utc_offset for date in zoned)

    return next(filter(fits, _SUMMER_TIME_ZONES), None)


def with_varying_offset(pattern: str) -> str:
    """A format that ends in an offset as text, with the directive for any offset in its place."""
    return _OFFSET.sub(lambda offset: "%:z" if offset[1] else "%z" if offset[2] else "%-z", pattern)


def offset_at(seconds: float, zone: str | int | None) -> int:
    """The seconds east of UTC that a zone has at this time. A zone is a name, a fixed offset or None."""
    if not isinstance(zone, str):
        return zone or 0
    when = _EPOCH + timedelta(seconds=min(max(seconds, EARLIEST), LATEST - DAY))
    return int((when.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds()) // 60 * 60


def local_times(dates: np.ndarray, zone: str | int | None) -> np.ndarray:
    """The times that a zone's clocks showed at `dates`, `(rows,)`."""
    return dates + np.array([offset_at(seconds, zone) for seconds in np.nan_to_num(dates).tolist()])


def is_real_date(dates: np.ndarray) -> np.ndarray:
    """Whether each is a place in the calendar, and not a blank or a usual placeholder, such as 1970-01-01."""
    return (dates > _REAL_DATES[0]) & (dates < _REAL_DATES[1]) & (np.abs(dates) > DAY)


def gaps_between(early: np.ndarray, late: np.ndarray, to_placeholder: float) -> np.ndarray:
    """The seconds from `early` to `late`. A gap to or from a placeholder has the length `to_placeholder`."""
    gaps = late - early
    is_open = (is_real_date(early) != is_real_date(late)) | (np.abs(gaps) > np.ptp(_REAL_DATES))
    return np.where(is_open, np.sign(gaps) * to_placeholder, gaps)


def to_datetime(seconds: float, resolution: float, zone: str | int | None) -> datetime:
    """The nearest whole step of `resolution` seconds, on the clock of the given zone."""
    offset = offset_at(seconds, zone)
    steps = min(round(min(max(seconds + offset, EARLIEST), LATEST) / resolution), int(LATEST // resolution))
    if resolution >= MONTH:
        years, month = divmod(steps * round(resolution / MONTH), 12)
        when = datetime(1970 + years, month + 1, 1, tzinfo=UTC)
    else:
        when = _EPOCH + timedelta(microseconds=steps * round(resolution * 1e6))
    if isinstance(zone, str):  # Rounding may have crossed a change of the clocks.
        offset = offset_at(when.timestamp() - offset, zone)
    return when.replace(tzinfo=None if zone is None else timezone(timedelta(seconds=offset)))


def format_date(when: datetime, pattern: str) -> str:
    """`strftime`, with this module's directives."""
    if "K" in pattern:
        is_end_of_day = when.time() == time() and when.date() != _EPOCH.date()  # A time alone may be 00:00.
        when -= timedelta(days=is_end_of_day)
        pattern = re.sub("%(-?)K", "24" if is_end_of_day else r"%\1H", pattern)
    if pattern.endswith("z"):
        start, _, style = pattern.rpartition("%")
        pattern = start + format_offset(int((when.utcoffset() or timedelta()).total_seconds()), f"%{style}")
    pattern = pattern.replace("%q", str((when.month + 2) // 3))
    return when.strftime(pattern.replace("%3f", f"{when.microsecond // 1000:03}"))


def format_offset(offset: int, directive: str) -> str:
    """Seconds east of UTC, as one of the three directives for an offset writes them."""
    hours, minutes = divmod(abs(offset) // 60, 60)
    end = "" if directive == "%-z" and not minutes else f"{':' * (directive == '%:z')}{minutes:02}"
    return f"{'-' if offset < 0 else '+'}{hours:02}{end}"
