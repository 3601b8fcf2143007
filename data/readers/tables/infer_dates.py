"""Inferring the format of a column of dates or times, and telling compact ones from integers."""

import re
from collections import Counter
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from ...schema.arrow_arrays import as_floats, pc
from ...schema.column import CellError, Column
from ...schema.column_names import DATE, DURATION, NUMBERING, TIME, WEEK, plain_words, says
from ...schema.compact_dates import parse_compact_date, parse_compact_dates
from ...schema.date_columns import split_digits
from ...schema.dates import DAY, MONTH, ParsedDate, find_time_zone, parse_date, with_varying_offset
from ...schema.durations import HOUR, MINUTE
from ...schema.from_arrow import encode_arrow_column
from .column_sample import ColumnSample
from .locale_formats import FileLocale
from .questions import FormatQuestion

_ISO_FORMATS = {DAY: "%Y-%m-%d", 1e-3: "%Y-%m-%dT%H:%M:%S.%3f", 1e-6: "%Y-%m-%dT%H:%M:%S.%f"}
_STEPS = (DAY, HOUR, MINUTE, 1, 1e-3, 1e-6)
_MONTH_STEPS = (12, 3, 1)


class _CompactFormat(NamedTuple):
    """A format of digits alone, and the evidence that a column of integers is in it."""

    pattern: str
    digits: range
    names: str  # with a name that says this, a column needs `min_named` distinct values
    min_named: int
    min_unnamed: float  # so many that other integers would not all be dates by chance

    @property
    def is_clock(self) -> bool:
        return self.pattern.startswith("%H")


_DATE_OR_TIME = f"{DATE}|{TIME}"
_COMPACT_FORMATS = [
    _CompactFormat("%Y%m%d", range(8, 9), DATE, 1, 4),
    _CompactFormat("%Y%m%d%H", range(10, 11), _DATE_OR_TIME, 1, 4),
    _CompactFormat("%Y%m%d%H%M", range(12, 13), _DATE_OR_TIME, 1, 4),
    _CompactFormat("%Y%m%d%H%M%S", range(14, 15), _DATE_OR_TIME, 1, 4),
    _CompactFormat("%Y%m", range(6, 7), DATE, 2, 8),
    _CompactFormat("%y%m%d", range(6, 7), DATE, 8, np.inf),
    _CompactFormat("%d%m%y", range(5, 7), DATE, 8, np.inf),
    _CompactFormat("%m%d%y", range(5, 7), DATE, 8, np.inf),
    _CompactFormat("%d%m%Y", range(7, 9), DATE, 4, np.inf),
    _CompactFormat("%m%d%Y", range(7, 9), DATE, 4, np.inf),
    _CompactFormat("%H%M", range(1, 5), TIME, 20, np.inf),
    _CompactFormat("%H%M%S", range(1, 7), TIME, 20, np.inf),
]
_DATE_ORDER_OF = {"%d": "day-first", "%m": "month-first"}  # by a format's start
_LIKELY_SECONDS = (-2208988800, 4133980800)  # The years 1900 to 2100.
_PLACEHOLDER = re.compile(r"0+|-?9{4,}|-1")  # for no date, which cannot be left blank among integers
_WHOLE = re.compile(r"-?\d{1,14}(\.0)?", re.ASCII)
_SAMPLED_NUMBERS = 300
_MIN_DATE_DIGITS = 6
_MIN_HOURS = 3  # different ones, since 100 to 159 are all times
_MIN_DATE_SHARE = 0.95  # of the distinct numbers


def as_dates(blank: Column, sample: ColumnSample, locale: FileLocale) -> tuple[Column, np.ndarray]:
    """A column of dates, with the format, zone and step that write them back as they came."""
    column = locale.adapt(blank.model_copy(update={"kind": "datetime"}), sample, trained=False)
    seconds = encode_arrow_column(column, sample.cells)
    dates = list(sample.dates[column.day_first is not False].values())
    zoned = getattr(sample.cells.type, "tz", None)
    pattern, offset = _commonest_format(dates) if dates else ("", 0 if zoned else None)
    if time_zone := find_time_zone(dates):
        pattern = with_varying_offset(pattern)
    step = find_step(seconds + (offset or 0))
    if time_zone and step == HOUR:  # They may all be at midnight, in summer and in winter.
        step = find_step(np.array([date.seconds + (date.utc_offset or 0) for date in dates]))
    if pa.types.is_time(sample.cells.type):
        pattern = "%H:%M:%S"
    elif not pattern or (step < DAY and "%M" not in pattern):
        pattern = _ISO_FORMATS.get(min(step, DAY), column.date_format)
        pattern, offset = (pattern + "Z", 0) if zoned and step < DAY else (pattern, None)
    update = {"date_format": pattern, "resolution": step, "utc_offset": offset, "time_zone": time_zone}
    return column.model_copy(update=update | {"typed_zone": _parse_zone(zoned)}), seconds


def _parse_zone(name: str | None) -> str | int | None:
    """The zone of an Arrow timestamp type, unless it is UTC or unknown here."""
    if not name or name == "UTC":
        return None
    try:
        clock = parse_date(f"00:00{name}", None)
        return clock.utc_offset if clock else ZoneInfo(name).key
    except (ValueError, ZoneInfoNotFoundError):
        return None


def _commonest_format(dates: list[ParsedDate]) -> tuple[str, int | None]:
    formats = Counter((date.format.replace("K", "H"), date.utc_offset) for date in dates)
    # The longest format has the clock, and knows that 1/31 has no zero where 12/31 cannot tell.
    pattern, offset = max(formats, key=lambda pair: (len(pair[0]), formats[pair]))
    return pattern.replace("H", "K") if any("K" in date.format for date in dates) else pattern, offset


def find_step(seconds: np.ndarray) -> float:
    """The longest of the usual steps that all of these times lie on, from years to microseconds."""
    micros = np.round(seconds[~np.isnan(seconds)] * 1e6).astype(np.int64)
    likely = (step for step in _STEPS if not (micros[:100] % round(step * 1e6)).any())
    step = next(step for step in likely if not (micros % round(step * 1e6)).any())
    days = micros.view("datetime64[us]")
    if step < DAY or (days[:100] != days[:100].astype("datetime64[M]")).any():
        return float(step)
    months = days.astype("datetime64[M]")
    if (days != months).any() or len(np.unique(months)) < 4:
        return float(DAY)
    return float(MONTH * next(count for count in _MONTH_STEPS if not (months.view(np.int64) % count).any()))


def as_compact_dates(
    blank: Column, sample: ColumnSample, locale: FileLocale, *, is_asked: bool
) -> tuple[Column, np.ndarray] | None:
    """A column of integers as dates or times, if one compact format fits them too well for chance."""
    words = plain_words(blank.name)
    if not is_asked and says(words, NUMBERING) and not says(words, DATE):
        return None
    may_be_clock = is_asked or (says(words, TIME) and not says(words, DURATION))
    if not (digits := _sampled_digits(sample, 1 if may_be_clock else _MIN_DATE_DIGITS)):
        return None
    placeholders = set(filter(_PLACEHOLDER.fullmatch, digits))

    def fits(candidate: _CompactFormat) -> bool:
        if is_asked:
            needed = 1
        elif (candidate.is_clock and not may_be_clock) or (candidate.pattern == "%Y%m" and says(words, WEEK)):
            return False
        else:
            needed = candidate.min_named if says(words, candidate.names) else candidate.min_unnamed
        return _fits(candidate, digits if candidate.is_clock else digits - placeholders, needed)

    def column_in(candidate: _CompactFormat) -> Column:
        gaps = set() if candidate.is_clock else placeholders | {"0", "9" * candidate.digits[-1]}
        pattern = _as_written(candidate.pattern, digits - gaps)
        return blank.model_copy(
            update={"kind": "datetime", "date_format": pattern, "gaps": sorted(gaps.union(blank.gaps))}
        )

    if not (fitting := _closest_together(list(filter(fits, _COMPACT_FORMATS)), digits)):
        return None
    by_order = {_DATE_ORDER_OF.get(each.pattern[:2]): each for each in reversed(fitting)}
    chosen = by_order.get(locale.options.date_order, fitting[0])
    if by_order.keys() >= {*_DATE_ORDER_OF.values()} and not locale.options.date_order:
        cell = max(digits - placeholders)
        row = max(pc.index(sample.cells.cast(pa.string()), cell).as_py(), 0)
        raise FormatQuestion.about("date_order", column_in(chosen), cell, locale.place(row), takes_flags=True)
    try:
        seconds = encode_arrow_column(column := column_in(chosen), sample.cells)
    except CellError:
        if chosen.is_clock and not is_asked:  # Integers are times only if every one is.
            return None
        raise
    return column.model_copy(update={"resolution": find_step(seconds)}), seconds


def _closest_together(fitting: list[_CompactFormat], digits: set[str]) -> list[_CompactFormat]:
    """The formats in which these dates span about the least time. As yymmdd, a year of ddmmyy spans 30."""
    dates = [each for each in fitting if not each.is_clock]
    if len(dates) < 2:
        return dates or fitting
    numbers = np.array(list(map(float, digits)))
    seconds = [parse_compact_dates(numbers, each.pattern) for each in dates]
    spans = [np.fmax.reduce(own) - np.fmin.reduce(own) + 365 * DAY for own in seconds]
    return [each for each, span in zip(dates, spans, strict=True) if span < 3 * min(spans)]


def _as_written(pattern: str, digits: set[str]) -> str:
    """A compact format, with the hour 24 and with no leading zero if these dates are so."""
    if "%H" in pattern and any(split_digits(int(text), pattern)["H"] == 24 for text in digits):
        pattern = pattern.replace("H", "K")
    return f"%-{pattern[1:]}" if any(len(text) % 2 for text in digits) and pattern[:2] != "%Y" else pattern


def _sampled_digits(sample: ColumnSample, min_length: int) -> set[str]:
    """Some distinct cells, as digits, if they are all integers and one is this long. Otherwise none."""
    cells, texts = sample.cells, list(sample.counts)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        numbers = as_floats(cells)[:: len(cells) // _SAMPLED_NUMBERS + 1]
        numbers = numbers[np.isfinite(numbers)]
        texts = [] if (numbers % 1).any() else list(map("{:.0f}".format, np.unique(numbers).tolist()))
    if max(map(len, texts), default=0) < min_length or not all(map(_WHOLE.fullmatch, texts)):
        return set()
    return {text.removesuffix(".0") for text in texts}


def _fits(candidate: _CompactFormat, digits: set[str], needed: float) -> bool:
    """Whether these are dates or times in this format, and at least `needed` of them are evidence for it."""
    fits_length = [text for text in digits if len(text) in candidate.digits]
    if needed == np.inf or len(fits_length) < _MIN_DATE_SHARE * len(digits):
        return False
    parsed = {text: parse_compact_date(float(text), candidate.pattern) for text in fits_length}
    if candidate.is_clock:
        # Round and small numbers are all times by chance, but only a time has a leading zero.
        width = candidate.digits[-1]
        is_padded = any(text[0] == "0" and len(text) == width for text in digits)
        odd = sum(len(text) > width - 2 and int(text) % 50 > 0 for text in digits)
        is_valid = len(parsed) == len(digits) and None not in parsed.values()
        hours = {int(text) // 10 ** (width - 2) for text in digits}
        return is_valid and (is_padded or needed == 1 or (odd >= needed and len(hours) >= _MIN_HOURS))
    # A few may be typos, or far off, as 99991231 is for an open end.
    low, high = _LIKELY_SECONDS if needed > 1 else (-np.inf, np.inf)
    likely = sum(seconds is not None and low <= seconds < high for seconds in parsed.values())
    return likely >= max(needed, _MIN_DATE_SHARE * len(digits))
