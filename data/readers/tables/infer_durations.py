"""Inferring the format of a column of durations, and telling them from times of day and other units."""

import re
from string import ascii_letters

import numpy as np
import pyarrow as pa

from ...schema.arrow_arrays import pc
from ...schema.column import Column
from ...schema.column_names import DURATION, HOURS, INSTANT, LENGTH, TIME, TIMETABLE, plain_words, says
from ...schema.dates import parse_date
from ...schema.durations import HOUR, MAY_BE_THOUSANDS, MINUTE, DurationFormat, clock_format, parse_duration
from ...schema.from_arrow import encode_arrow_column
from ...schema.literals import DecimalMark
from .column_sample import ColumnSample
from .infer_dates import find_step
from .locale_formats import FileLocale

_OTHER_UNIT = re.compile(r"[\d.,]+ ?[mMwWDHS]|[\d'\" ]+|\d*0s")
"""10m may be metres, 17.4S a latitude, 5'11" a height, and 1990s a decade."""
_RACE_TIME = re.compile(r"(\d|00):\d\d[:.,].*")
"""2:09:17 has seconds, and no zero before its hours."""
_TWO_PARTS = re.compile(r"\d+:\d\d")
_MIN_RACE_TIMES = 13
_SAMPLE_SIZE = 1000


def durations_in(sample: ColumnSample) -> set[str]:
    """The sampled texts that can be read as durations."""
    return {text for text in sample.counts if parse_duration(text) is not None}


def holds_durations(name: str, texts: set[str], has_few_levels: bool) -> bool:
    """Whether texts that can be read as durations are meant as such. 14:05 may be a time of day."""
    words = plain_words(name)
    is_instant = says(words, INSTANT)
    if any(":" in text for text in texts):
        if not is_instant and (says(words, DURATION) or says(words, LENGTH)):
            return True
        are_race_times = len(texts) >= _MIN_RACE_TIMES and all(map(_RACE_TIME.fullmatch, texts))
        is_no_clock = any(parse_date(text, None) is None for text in texts)
        return not has_few_levels and (is_no_clock or (are_race_times and not is_instant))
    is_named = says(words, DURATION) or says(words, TIME)
    return not has_few_levels and (is_named or not all(map(_OTHER_UNIT.fullmatch, texts)))


def as_durations(blank: Column, sample: ColumnSample, locale: FileLocale) -> tuple[Column, np.ndarray]:
    """A column of durations, in the spelling that it has."""
    if not (texts := sorted(durations_in(sample))):  # They are time deltas, or bare numbers of seconds.
        column = Column(name=blank.name, kind="duration", gaps=blank.gaps)
        seconds = encode_arrow_column(column, sample.cells)
        decimals = {1e-3: 3, 1e-6: 6}.get(find_step(seconds.clip(-9e9, 9e9)), 0)
        return column.model_copy(update={"duration_format": clock_format(decimals)}), seconds
    decimal = _decimal_mark(blank, texts, sample.cells, locale)
    spelling = DurationFormat.of(texts, _clock_unit(plain_words(blank.name), texts), decimal)
    column = blank.model_copy(update={"kind": "duration", "duration_format": spelling, "decimal": decimal})
    return column, encode_arrow_column(column, sample.cells)


def _clock_unit(words: str, texts: list[str]) -> int:
    """What 25 counts in 25:10. It is hours too among times of day, of which a few run past midnight."""
    if says(words, HOURS) or says(words, TIMETABLE):
        return HOUR
    are_late = [parse_date(text, None) is None for text in texts if _TWO_PARTS.fullmatch(text)]
    is_named = says(words, DURATION) or says(words, LENGTH)
    return HOUR if not is_named and 0 < sum(are_late) <= len(are_late) / 10 else MINUTE


def _decimal_mark(blank: Column, texts: list[str], cells: pa.Array, locale: FileLocale) -> DecimalMark:
    """The mark of 1,500 ms or 2.974 h, which is settled as for a column of those numbers."""
    if not any(MAY_BE_THOUSANDS.match(text) for text in texts):
        return "," if any(re.search(r"\d,\d", text) for text in texts) else "."
    numbers = ColumnSample(pc.utf8_rtrim(cells, ascii_letters + " .µμ"), blank.gaps, _SAMPLE_SIZE)
    return locale.adapt(blank.model_copy(update={"kind": "number"}), numbers, trained=False).decimal
