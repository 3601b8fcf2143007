"""A whole column of dates at a time, since `strptime` and `strftime` cost microseconds for each cell.

`dates.py` has the rules. Here one cell shows the format, the others are read loosely by it, and a reading
counts only if it writes back as the very text that was given.
"""

import calendar
import re
from contextlib import suppress
from datetime import time
from functools import cache
from itertools import compress
from operator import ne

import numpy as np

from .dates import EARLIEST, LATEST, ParsedDate, parse_date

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
_ISO_OUTLINES = (b"0000-00-00\n", b"0000-00-00 00:00:00\n")
_HOUR = 3600 * 10**6  # microseconds
_FORMATS_TRIED = 4  # "12/31/2024 14:05" does not show that "1/2/2024 9:05" has no zeros


def to_stamps(seconds: np.ndarray, resolution: float, utc_offset: int | None) -> np.ndarray:
    """`to_datetime` for (rows,) seconds, as datetime64[us] with no zone. A gap is NaT."""
    steps = np.rint((seconds.clip(EARLIEST, LATEST) + (utc_offset or 0)) / resolution)
    return steps.astype("timedelta64[us]") * round(resolution * 1e6) + np.datetime64(0, "us")


def format_dates(stamps: np.ndarray, spelling: str) -> list[str]:
    """`spell_moment` for (rows,) datetime64[us], none of them NaT."""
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
        _words(part).take(fields[part.lstrip("%-")]()) if part[0] == "%" else np.bytes_(part)
        for part in filter(None, _DIRECTIVE.split(spelling.replace("%f", "%3f%6f") + "\n"))
    ]
    # A record for each row. Its parts are padded with zero bytes to their longest.
    records = np.empty(len(stamps), [("", part.dtype) for part in parts])
    for name, part in zip(records.dtype.names or (), parts, strict=True):
        records[name] = part
    return records.tobytes().replace(b"\0", b"").decode().split("\n")[:-1]


@cache
def _words(directive: str) -> np.ndarray:
    """What a directive writes, for each value of its field."""
    if directive in _NAMES:
        return np.array([name.encode() for name in _NAMES[directive]])
    digits = {"Y": 4, "f": 3}.get(directive[-1], 2)
    return np.array([b"%0*d" % (1 if "-" in directive else digits, value) for value in range(10**digits)])


def parse_dates(texts: list[str], day_first: bool | None) -> np.ndarray:
    """(rows,) seconds, with NaN for each cell that is left to `parse_date`."""
    if (seconds := _read_iso(texts)) is not None:
        return seconds
    seconds, left = np.full(len(texts), np.nan), np.arange(len(texts))
    for _ in range(_FORMATS_TRIED):
        model = next(filter(None, (parse_date(text, day_first) for text in texts[:10])), None)
        if model is None:
            break
        stamps = _read_loosely(texts, model)
        seconds[left] = stamps.view(np.int64) / 1e6 - (model.utc_offset or 0)
        if (spelled := format_dates(stamps, model.format)) == texts:
            break
        differ = list(map(ne, texts, spelled))
        left, texts = left[np.array(differ)], list(compress(texts, differ))
        seconds[left] = np.nan
        if all(differ):
            break
    return seconds


def _read_iso(texts: list[str]) -> np.ndarray | None:
    """numpy reads the commonest spelling itself. It also takes "today", so the outline is checked first."""
    lines = "\n".join([*texts, ""]).encode(errors="replace").translate(_ZEROED)
    if lines.count(b"\n") == len(texts):
        # Every line is an outline or empty if the outlines hold all the other bytes.
        for outline in _ISO_OUTLINES:
            if lines.count(outline) * (len(outline) - 1) == len(lines) - len(texts):
                with suppress(ValueError):
                    seconds = (np.array(texts, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(
                        1, "s"
                    )
                    return np.where(seconds < EARLIEST, np.nan, seconds)
    return None


def _read_loosely(texts: list[str], model: ParsedDate) -> np.ndarray:
    """Take each cell's numbers for the fields of the model's format. Any cell gives some datetime64[us]."""
    directives = [part for part in _DIRECTIVE.findall(model.format) if part not in ("%a", "%A")]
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
    whole = (
        ((days.view(np.int64) + field("d", 1) - 1) * 24 + hour) * 3600 + field("M", 0) * 60 + field("S", 0)
    )
    micro = np.clip(whole, EARLIEST, LATEST) * 10**6 + field("f", field("3f", 0) * 1000)
    return np.asarray(micro).view("datetime64[us]")
