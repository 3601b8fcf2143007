"""Parses and formats dates and times as people write them, to and from seconds since 1970 UTC.

`parse_date` and `format_date` define the rules for one cell. `parse_dates` and `format_dates` give the same
results for a whole column, faster. A time with no zone counts as UTC.
"""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache, lru_cache
from itertools import compress
from operator import ne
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
_UNAMBIGUOUS_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{mark}{month}{mark}{year}" for mark in " -/" for month in _MONTHS for year in _YEARS),
    *(f"{month} %d{comma} %Y" for month in _MONTHS for comma in (",", "")),
    *(f"{month}{mark}%Y" for month in _MONTHS for mark in " -"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%a, %d %b %Y", "%d. %B %Y", "%Y-%m", "%Y/%m", "%m/%Y"),
]
_FORMATS_BY_DAY_FIRST = {
    True: [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in _YEARS],
    False: [f"%m{mark}%d{mark}{year}" for mark in "/.-" for year in _YEARS],
    None: [],
}

# For whole columns.
_DIRECTIVE = re.compile(r"(%-?[36]?[A-Za-z])")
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
_HOUR = 3600 * 10**6  # microseconds
_FORMATS_TRIED = 4  # "12/31/2024 14:05" does not show that "1/2/2024 9:05" has no zeros


class ParsedDate(NamedTuple):
    """A date or a time, and the format that it was written in."""

    seconds: float  # since 1970 UTC
    format: str
    """The `strftime` format that writes it back; `%3f` stands for milliseconds."""
    utc_offset: int | None
    """In seconds, where the text names a zone."""


def parse_date(text: str, day_first: bool | None) -> ParsedDate | None:
    """Parse trimmed text as a date, a time or both, or return None. 03/04/2024 needs `day_first`."""
    if len(text) > 60:
        return None
    clock = _CLOCK.search(text)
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
    compact = len(text) == 8 and text.isdigit()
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
    if hour > (12 if half else 23):
        return None
    if half:
        hour = hour % 12 + 12 * ("p" in half.lower())
    seconds = hour * 3600 + int(clock["minute"]) * 60 + int(clock["second"] or 0) + float(f"0.{fraction[1:]}")

    offset = 0 if clock["zone"] else None
    if clock["sign"]:
        offset = int(f"{clock['sign']}1") * (int(clock["hours"]) * 3600 + int(clock["minutes"] or 0) * 60)
    pattern = [
        clock["joint"],
        "%-" if len(clock["hour"]) == 1 else "%",
        "I:%M" if half else "H:%M",
        ":%S" if clock["second"] else "",
        fraction and fraction[0] + ("%3f" if len(fraction) <= 4 else "%f"),
        half and half[:-2] + "%p",
        clock["zone"] or "",
    ]
    return ParsedDate(seconds - (offset or 0), "".join(pattern), offset)


def to_seconds(when: date | time) -> float:
    """Seconds since 1970 UTC. A time alone is on 1 January 1970."""
    if isinstance(when, time):
        when = datetime.combine(_EPOCH, when)
    elif not isinstance(when, datetime):
        when = datetime.combine(when, time())
    return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()


def to_datetime(seconds: float, resolution: float, utc_offset: int | None) -> datetime:
    """The nearest whole step of `resolution` seconds, on the clock of the given zone."""
    offset = utc_offset or 0
    local = round((min(max(seconds, EARLIEST), LATEST) + offset) / resolution) * round(resolution * 1e6)
    zone = None if utc_offset is None else timezone(timedelta(seconds=offset))
    return (_EPOCH + timedelta(microseconds=local)).replace(tzinfo=zone)


def find_rounded_dates(
    seconds: np.ndarray, resolution: float, utc_offset: int | None
) -> Iterator[tuple[int, str]]:
    """The index and the exact ISO 8601 text of each date that `to_datetime` would round or clip."""
    steps = (seconds + (utc_offset or 0)) / resolution
    changed = (np.abs(steps - steps.round()) * resolution > 1e-5) | (seconds < EARLIEST) | (seconds > LATEST)
    for at in np.flatnonzero(changed).tolist():
        text = np.datetime_as_string(np.datetime64(round(seconds[at] * 1e3), "ms"), "auto")
        yield at, f"{text}Z" if utc_offset is not None and "T" in text else str(text)


def format_date(when: datetime, pattern: str) -> str:
    """`strftime`, with `%3f` for milliseconds."""
    return when.strftime(pattern.replace("%3f", f"{when.microsecond // 1000:03}"))


# Whole columns. `strptime` and `strftime` cost microseconds a cell, so these use numpy.


def to_datetime64(seconds: np.ndarray, resolution: float, utc_offset: int | None) -> np.ndarray:
    """`to_datetime` for (rows,) seconds, as datetime64[us] with no zone. NaN becomes NaT."""
    steps = np.rint((seconds.clip(EARLIEST, LATEST) + (utc_offset or 0)) / resolution)
    return steps.astype("timedelta64[us]") * round(resolution * 1e6) + np.datetime64(0, "us")


def epoch_seconds(stamps: np.ndarray) -> np.ndarray:
    """datetime64 values as float seconds since 1970, with NaN for NaT."""
    return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def format_dates(stamps: np.ndarray, pattern: str) -> list[str]:
    """`format_date` for (rows,) datetime64[us], none of them NaT."""
    days, months = stamps.astype("datetime64[D]"), stamps.astype("datetime64[M]")
    micro = (stamps - days).view(np.int64)
    fields = {  # Each is worked out only if the format has it.
        **dict.fromkeys("mbB", lambda: months.view(np.int64) % 12 + 1),
        **dict.fromkeys("aA", lambda: (days.view(np.int64) + 3) % 7),
        "Y": lambda: months.view(np.int64) // 12 + 1970,
        "y": lambda: (months.view(np.int64) // 12 + 1970) % 100,
        "d": lambda: (days - months).view(np.int64) + 1,
        "H": lambda: micro // _HOUR,
        "I": lambda: (micro // _HOUR + 11) % 12 + 1,
        "p": lambda: micro // (12 * _HOUR),
        "M": lambda: micro // (60 * 10**6) % 60,
        "S": lambda: micro // 10**6 % 60,
        "3f": lambda: micro // 1000 % 1000,
        "6f": lambda: micro % 1000,
    }
    parts = [
        _directive_texts(part).take(fields[part.lstrip("%-")]()) if part[0] == "%" else np.bytes_(part)
        for part in filter(None, _DIRECTIVE.split(pattern.replace("%f", "%3f%6f") + "\n"))
    ]
    # A record for each row. Its parts are padded with zero bytes to their longest.
    records = np.empty(len(stamps), [("", part.dtype) for part in parts])
    for name, part in zip(records.dtype.names or (), parts, strict=True):
        records[name] = part
    return records.tobytes().replace(b"\0", b"").decode().split("\n")[:-1]


@cache
def _directive_texts(directive: str) -> np.ndarray:
    """What a directive writes, for each value of its field."""
    if directive in _NAMES:
        return np.array([name.encode() for name in _NAMES[directive]])
    digits = {"Y": 4, "f": 3}.get(directive[-1], 2)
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
    directives = [part for part in _DIRECTIVE.findall(example.format) if part not in ("%a", "%A")]
    text = "\n".join(["", *texts])
    if text.count("\n") > len(texts):
        text = "\n".join(["", *(cell.replace("\n", "") for cell in texts)])
    for directive in _NAMES.keys() & directives:
        for value, name in enumerate(_NAMES[directive]):
            text = text.replace(name, f" {value} ") if name else text
    digits = text.encode(errors="replace").translate(_DIGITS_ONLY).replace(b"\n", b" -1 ")
    numbers = np.fromstring(digits, np.int64, sep=" ")
    starts, numbers = np.flatnonzero(numbers == -1), numbers.clip(0, 999_999)
    field = {
        part.lstrip("%-"): numbers.take(starts + at, mode="clip") for at, part in enumerate(directives, 1)
    }.get

    year = (field("y", 0) + 31) % 100 + 1969 if "%y" in directives else field("Y", 1970)
    month = field("m", field("b", field("B", 1)))
    days = np.asarray(np.clip((year - 1970) * 12 + month - 1, -12000, 10**5), "datetime64[M]").astype("M8[D]")
    hour = field("H", field("I", 0) % 12 + 12 * field("p", 0))
    hours = (days.view(np.int64) + field("d", 1) - 1) * 24 + hour
    whole = hours * 3600 + field("M", 0) * 60 + field("S", 0)
    micro = np.clip(whole, EARLIEST, LATEST) * 10**6 + field("f", field("3f", 0) * 1000)
    return np.asarray(micro).view("datetime64[us]")
