"""Inferring one column of a training table: its kind, its format, its vocabulary, and whether to use it."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, InvalidInput, quoted
from ...schema.arrow_arrays import distinct_cells, is_number, is_text
from ...schema.column import UNKNOWN, CellError, Column, Kind
from ...schema.dates import DAY
from ...schema.from_arrow import encode_arrow_column
from ...schema.from_python import encode_numbers
from ...schema.literals import BOOLEAN_PAIRS, category_text, int_if_whole
from .locale_formats import ColumnSample, FileLocale

MAX_VALUES = 500
"""The most values that a category keeps. Rarer ones count as unknown."""
_CODE = re.compile(r"0\d+|\d{17,}")
"""Digits that a number would not keep: a leading zero, or more of them than a float holds."""
_FEW_LEVELS = 12
_ISO_FORMATS = {DAY: "%Y-%m-%d", 1e-3: "%Y-%m-%dT%H:%M:%S.%3f", 1e-6: "%Y-%m-%dT%H:%M:%S.%f"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_ID_WORDS = {"id", "uuid", "guid"}
_SERIAL_WORDS = {"index", "idx", "key", "no", "nr", "number", "code", "row", "serial", "unnamed", "#"}
# In fewer rows than this, ordinary categories and counts are often all distinct.
_FEW_ROWS = 10


def infer_input(name: str, locale: FileLocale, *, may_be_id: bool) -> tuple[Column, np.ndarray] | str:
    """An input column with its (rows,) encoded values, or the reason to leave it out.

    Unless it `may_be_id`, a column of numbers is never taken for an identifier.
    """
    if name in locale.options.ignore:
        return "ignored as asked"
    sample, asked = locale.samples[name], locale.options.kind.get(name)
    if pa.types.is_nested(sample.cells.type):
        return "made of lists or objects"
    column, values = _infer_column(name, locale, asked)
    sample.release()
    if np.isnan(values).all():
        return "empty"
    if not asked and (may_be_id or column.kind == "category"):
        if reason := _reason_to_leave_out(column, values):
            return reason
        if column.kind == "integer" and _is_named_as_id(name):
            column, values = _as_numeric_category(column, values)
    column, values = _limit_vocabulary(column, values)
    return with_statistics(column, values), values


def read_label(name: str, locale: FileLocale) -> np.ndarray:
    """A label column's (rows,) own values: numbers where they are numbers, and otherwise objects."""
    asked = locale.options.kind.get(name)
    try:
        column, values = _infer_column(name, locale, asked)
    except InvalidInput:
        if asked:
            raise
        column, values = _infer_column(name, locale, "category")
    if column.kind == "number":
        return values
    if column.kind == "integer" or (column.kind == "boolean" and column.values == [0, 1]):
        return values.astype(np.int64) if np.isfinite(values).all() else values
    return np.array(column.to_cells(values.tolist()), object)


def with_statistics(column: Column, values: np.ndarray) -> Column:
    """The column with its share of missing values and its typical value, from (rows,) encoded `values`."""
    finite = np.isfinite(values)
    given = values if finite.all() else values[finite]
    if not len(given):
        typical = 0.0
    elif column.values:
        typical = float(np.bincount(given.astype(np.int16)[given >= 0]).argmax())
    elif column.kind == "datetime":
        step = DAY if np.ptp(given) > DAY else 3600
        typical = float(given.mean() // step * step)
    else:
        typical = float(f"{given.mean():.3g}")
        typical = float(round(typical)) if column.kind == "integer" else typical
    return column.model_copy(update={"missing": float(np.isnan(values).mean()), "typical": typical})


def _infer_column(name: str, locale: FileLocale, asked: Kind | None) -> tuple[Column, np.ndarray]:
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
        return _as_numeric_category(column, values)
    whole = bool((given == np.floor(given)).all()) and np.abs(given).max(initial=0) < 2**63
    if not asked and whole and len(given) and (given.min(), given.max()) == (0, 1):
        return column.model_copy(update={"kind": "boolean", "values": [0, 1]}), values
    return column.model_copy(update={"kind": asked or ("integer" if whole else "number")}), values


def _as_numeric_category(column: Column, numbers: np.ndarray) -> tuple[Column, np.ndarray]:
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


def _limit_vocabulary(column: Column, values: np.ndarray) -> tuple[Column, np.ndarray]:
    """Keep a category's commonest `MAX_VALUES` values."""
    if len(column.values) <= MAX_VALUES:
        return column, values
    given = ~np.isnan(values)
    indices = values[given].astype(np.intp)
    kept = np.sort(np.argsort(-np.bincount(indices), kind="stable")[:MAX_VALUES])
    renumbered = np.full(len(column.values), UNKNOWN)
    renumbered[kept] = np.arange(MAX_VALUES)
    values = values.copy()
    values[given] = renumbered[indices]
    return column.model_copy(update={"values": [column.values[at] for at in kept]}), values


def new_categories(column: Column, unknown: pa.Array) -> list[Any]:
    """The commonest of these unknown cells, as many as the vocabulary has room for."""
    distinct, indices = distinct_cells(unknown)
    ranked = [distinct[at] for at in np.argsort(-np.bincount(indices), kind="stable")[: 4 * MAX_VALUES]]
    if column.is_text:
        values: Iterable[Any] = map(category_text, ranked)
    else:
        numbers = map(column.as_number, ranked)
        values = (int_if_whole(float(number)) for number in numbers if number is not None)
    return sorted(list(dict.fromkeys(values))[: max(MAX_VALUES - len(column.values), 0)])


def _is_named_as_id(name: str) -> bool:
    words = _split_name(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] in _ID_WORDS)


def _split_name(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def _reason_to_leave_out(column: Column, values: np.ndarray) -> str | None:
    """Why the model should not take this column, given its (rows,) encoded values and whole vocabulary."""
    given = values[~np.isnan(values)]
    if column.kind == "integer":
        return _integer_reason(column.name, given)
    if column.kind != "category":
        return None
    distinct = len(column.values)
    enough = len(given) >= _FEW_ROWS or (_is_named_as_id(column.name) and len(given) > 1)
    words = np.mean([str(value).count(" ") + 1 for value in column.values[:: distinct // 1000 + 1]])
    if enough and words > 4 and distinct > len(given) / 2:
        return "free text"
    if enough and distinct > len(given) * (0.5 if distinct > 100 else 0.9):
        return "an identifier: nearly every row has its own value"
    if distinct > MAX_VALUES:
        commonest = np.sort(np.bincount(given.astype(np.intp)))[-MAX_VALUES:]
        if commonest.sum() < len(given) / 4:
            return f"an identifier: {distinct:,} values, none of them common"
    # A few scattered remarks. The model never outputs a missing value, so it would copy them into every row.
    if len(given) < len(values) / 10 and distinct > len(given) / 2:
        return "nearly empty, and its few cells seldom repeat"
    return None


def _integer_reason(name: str, given: np.ndarray) -> str | None:
    """Why integers are an identifier. Distinct ones may be measurements, so the name or order must agree."""
    counts_up = len(given) >= _FEW_ROWS and bool((np.diff(given) == 1).all())
    if counts_up and given[0] in (0, 1):
        return "an identifier: it numbers the rows"
    last_word = "".join(_split_name(name)[-1:])
    if len(given) < 2 or not (_is_named_as_id(name) or last_word in _SERIAL_WORDS):
        return None
    distinct = len(np.unique(given))
    if _is_named_as_id(name):
        is_identifier = distinct > min(MAX_VALUES, len(given) / 2)
    else:  # "price_index" and "atomic_number" are measurements; serial numbers rise, or have one length.
        alike = bool((np.diff(given) > 0).all()) or 10_000 <= given.max() < 10 * given.min()
        is_identifier = distinct == len(given) >= _FEW_ROWS and alike
    return "an identifier, by its name and its distinct values" if is_identifier else None
