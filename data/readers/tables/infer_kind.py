"""Inferring what one column of a training table holds: its kind, and the format of its cells."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, InvalidInput, quoted
from ...schema.arrow_arrays import distinct_cells, is_number, is_text
from ...schema.column import CellError, Column, Kind
from ...schema.dates import DAY
from ...schema.from_arrow import encode_arrow_column
from ...schema.from_python import encode_numbers
from ...schema.literals import BOOLEAN_PAIRS, category_text, int_if_whole
from .locale_formats import ColumnSample, FileLocale

_CODE = re.compile(r"0\d+|\d{17,}")
"""Digits that a number would not keep: a leading zero, or more of them than a float holds."""
_FEW_LEVELS = 12
_ISO_FORMATS = {DAY: "%Y-%m-%d", 1e-3: "%Y-%m-%dT%H:%M:%S.%3f", 1e-6: "%Y-%m-%dT%H:%M:%S.%f"}


def infer_kind(name: str, locale: FileLocale, asked: Kind | None) -> tuple[Column, np.ndarray]:
    """A column's description and its (rows,) encoded values. A category has every value that it holds."""
    sample = locale.samples[name]
    with suppress(CellError, AmbiguousFile):
        return _read_as(name, sample, locale, asked)
    try:  # The sample missed something, so infer from every cell.
        return _read_as(name, ColumnSample(sample.cells, locale.options.na), locale, asked)
    except CellError as error:
        wanted = {"datetime": "a date", "boolean": "one of two values"}.get(error.column.kind, "a number")
        raise InvalidInput(
            f"{locale.place(error.index)}, column {quoted(name)}: {quoted(error.cell)} is not {wanted} "
            f"like the others; correct it, or pass --na {quoted(error.cell)} if it marks a gap, "
            f"or --kind {quoted(name + '=category')}."
        ) from None


def _read_as(
    name: str, sample: ColumnSample, locale: FileLocale, asked: Kind | None
) -> tuple[Column, np.ndarray]:
    """Encode a column as the kind `asked` for, or else as the kind that its `sample` suggests."""
    found, cells = _guess_kind(sample), sample.cells
    blank = Column(name=name, kind="category", gaps=locale.options.na)
    if asked == "datetime" or (found == "datetime" and not asked):
        column = locale.adapt(blank.model_copy(update={"kind": "datetime"}), sample, trained=False)
        values = encode_arrow_column(column, cells)
        return _with_date_format(column, sample, values), values

    all_numbers = found == "number" and _numbers_in(sample) == sample.counts.keys()
    # A column that is asked to be a category or a boolean has numeric values only if every cell is a number.
    if asked in ("number", "integer") or (all_numbers if asked else found == "number"):
        column = locale.adapt(blank.model_copy(update={"kind": "number"}), sample, trained=False)
        column, values = _refine_numeric_kind(column, encode_arrow_column(column, cells), asked)
    elif found == "boolean" and asked != "category":
        column = blank.model_copy(update={"kind": "boolean", "values": _boolean_words(sample)})
        values = encode_arrow_column(column, cells)
    else:
        column, values = _as_text_category(blank, cells)
    if asked == "boolean" and column.kind != "boolean":
        if len(column.values) != 2:
            raise InvalidInput(
                f"Column {quoted(name)} has {len(column.values)} distinct values, so it is not a boolean; "
                f"pass --kind {quoted(name + '=category')}."
            )
        column = column.model_copy(update={"kind": "boolean"})
    return column, values


def _guess_kind(sample: ColumnSample) -> Kind:
    dtype = sample.cells.type
    if pa.types.is_boolean(dtype):
        return "boolean"
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) or pa.types.is_time(dtype):
        return "datetime"
    if not is_text(dtype):
        return "number" if is_number(dtype) else "category"
    if not sample.counts:
        return "category"
    if _boolean_pair(sample):
        return "boolean"
    numbers = _numbers_in(sample)
    if _are_dominant(numbers, sample):
        return "category" if any(map(_CODE.fullmatch, numbers)) else "number"
    dates = sample.dates[True].keys() | sample.dates[False].keys()
    return "datetime" if _are_dominant(dates, sample) else "category"


def _numbers_in(sample: ColumnSample) -> set[str]:
    return sample.numbers["."].keys() | sample.numbers[","].keys()


def _are_dominant(values: set[str], sample: ColumnSample) -> bool:
    """Whether the column's other texts are so few that they are typos, and not a sign of categories."""
    rest = [count for text, count in sample.counts.items() if text not in values]
    if not rest:
        return True
    if len(values) <= _FEW_LEVELS and min(rest) > 1:  # Levels such as 0, 1, 2, "3+".
        return False
    return sample.share(values) >= (0.5 if len(rest) <= 2 else 0.9)


def _boolean_pair(sample: ColumnSample) -> tuple[str, str] | None:
    words = {text.lower() for text in sample.counts}
    for pair in BOOLEAN_PAIRS[:-1]:  # 0 and 1 are read as numbers first
        # A lone "F" or "N" is more likely female or north.
        if words <= set(pair) and (len(words) == 2 or len(pair[0]) > 1):
            return pair
    return ("no", "yes") if len(words) > 2 and words <= {"yes", "no", "y", "n"} else None


def _boolean_words(sample: ColumnSample) -> list[str]:
    """False and true, each in the letter case that the file uses most."""
    pair = _boolean_pair(sample) or BOOLEAN_PAIRS[0]
    seen = [text for text, _ in sample.counts.most_common()]
    like = str.upper if seen and seen[0].isupper() else str.title if seen and seen[0].istitle() else str.lower
    return [next((text for text in seen if text.lower() == word), like(word)) for word in pair]


def _refine_numeric_kind(column: Column, values: np.ndarray, asked: Kind | None) -> tuple[Column, np.ndarray]:
    """Decide whether a column of numbers holds fractions, integers, booleans or the codes of a category."""
    given = values[np.isfinite(values)]
    if asked in ("category", "boolean"):
        return as_numeric_category(column, values)
    whole = bool((given == np.floor(given)).all()) and np.abs(given).max(initial=0) < 2**63
    if not asked and whole and len(given) and (given.min(), given.max()) == (0, 1):
        return column.model_copy(update={"kind": "boolean", "values": [0, 1]}), values
    return column.model_copy(update={"kind": asked or ("integer" if whole else "number")}), values


def as_numeric_category(column: Column, numbers: np.ndarray) -> tuple[Column, np.ndarray]:
    """A column of (rows,) numbers as a category of those numbers, and its (rows,) indices."""
    levels = list(map(int_if_whole, np.unique(numbers[np.isfinite(numbers)]).tolist()))
    column = column.model_copy(update={"kind": "category", "values": levels})
    return column, encode_numbers(column, numbers)


def _with_date_format(column: Column, sample: ColumnSample, seconds: np.ndarray) -> Column:
    """The column with the format, zone and step that write its dates back as they came."""
    dates = sample.dates[column.day_first is not False]
    formats = Counter((date.format, date.utc_offset) for date in dates.values())
    zoned = getattr(sample.cells.type, "tz", None)
    # The longest format has the clock, and knows that 1/31 has no zero where 12/31 cannot tell.
    default = ("", 0 if zoned else None)
    date_format, offset = max(formats, key=lambda pair: (len(pair[0]), formats[pair]), default=default)
    micros = np.round((seconds[~np.isnan(seconds)] + (offset or 0)) * 1e6).astype(np.int64)
    step = next(step for step in (DAY, 3600, 60, 1, 1e-3, 1e-6) if not (micros % round(step * 1e6)).any())
    if pa.types.is_time(sample.cells.type):
        date_format = "%H:%M:%S"
    elif not date_format or (step < DAY and "%M" not in date_format):
        date_format = _ISO_FORMATS.get(step, column.date_format)
        date_format, offset = (date_format + "Z", 0) if zoned and step < DAY else (date_format, None)
    update = {"date_format": date_format, "resolution": float(step), "utc_offset": offset}
    return column.model_copy(update=update)


def _as_text_category(column: Column, cells: pa.Array) -> tuple[Column, np.ndarray]:
    """The column as a category of every word in it, in sorted order, and its (rows,) indices."""
    distinct, indices = distinct_cells(cells)
    words = [category_text(cell) for cell in distinct]
    literal = _literal_tokens(set(words)).difference(column.gaps)
    values = sorted({word for word in words if word in literal or not column.is_missing(word)})
    codes = {word: at for at, word in enumerate(values)}
    encoded = np.array([codes.get(word, np.nan) for word in words], np.float64)
    return column.model_copy(update={"kind": "category", "values": values}), encoded[indices]


def _literal_tokens(words: set[str]) -> set[str]:
    """The tokens for a missing value that are real values here: "None", "NA" for Namibia, "-" beside "+"."""
    literal = {"None", "none", "NONE", "Nil", "nil", "Nan", "Nat", "Na"}
    codes = words - {""}
    are_two_capitals = all(len(word) == 2 and word.isupper() for word in codes)
    if len(codes) > 5 and are_two_capitals and codes & {"ZA", "EU", "GB"}:
        literal.add("NA")
    return literal | {"-", "--"} if "+" in words else literal
