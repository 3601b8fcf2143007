"""Inferring what one column of a training table holds: its kind, and the format of its cells."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, InvalidInput, quoted
from ...schema.arrow_arrays import distinct_cells, is_number, is_text
from ...schema.column import CellError, Column, Kind, StrictColumn
from ...schema.column_names import LARGE, TEMPERATURE, plain_words, says
from ...schema.exact_cells import EXACT_INTEGERS
from ...schema.from_arrow import encode_arrow_column
from ...schema.literals import (
    BOOLEAN_PAIRS,
    TICK_MARKS,
    abbreviation_of,
    category_text,
    fold_text,
    int_if_whole,
    is_surely_abbreviated,
)
from ...schema.number_format import PLAIN, NumberFormat
from .column_sample import ColumnSample
from .infer_dates import as_compact_dates, as_dates
from .infer_durations import as_durations, durations_in, holds_durations
from .locale_formats import FileLocale
from .questions import format_flag

_CODE = re.compile(r"0\d+|\d{17,}")
"""Digits that a number would not keep: a leading zero, or more of them than a float holds."""
_FEW_LEVELS = 12
_MIN_ROWS, _MIN_UNTICKED = 10, 0.15  # from which one value among blanks is a tick box

Encoded = tuple[Column, np.ndarray]
"""A column and its (rows,) encoded values."""


def infer_kind(name: str, locale: FileLocale, asked: Kind | None) -> Encoded:
    """Describe and encode a column. A category has every value that it holds.

    Raises `CellError` for a cell that is unlike the others.
    """
    sample = locale.samples[name]
    try:
        column, values = _read_as(name, sample, locale, asked)
    except (CellError, AmbiguousFile):  # The sample may have missed something, so infer from every cell.
        column, values = _read_as(name, ColumnSample(sample.cells, locale.options.na), locale, asked)
    if asked in (None, "boolean") and name not in locale.options.label:
        column, values = _as_tick_box(column, values, locale, is_asked=bool(asked))
    if asked == "boolean" and column.kind != "boolean":
        if len(column.values) != 2:
            raise InvalidInput(
                f"Column {quoted(name)} has {len(column.values)} distinct values, so it is not a boolean; "
                f"pass {format_flag('kind', name + '=category')}."
            )
        column = column.model_copy(update={"kind": "boolean"})
    return Column.model_construct(**{field: getattr(column, field) for field in Column.model_fields}), values


def _read_as(name: str, sample: ColumnSample, locale: FileLocale, asked: Kind | None) -> Encoded:
    """Encode a column as the kind `asked` for, or else as the kind that its `sample` suggests."""
    blank, cells = StrictColumn(name=name, kind="category", gaps=locale.options.na), sample.cells
    if asked == "text" and name not in locale.options.label:
        column = blank.model_copy(update={"kind": "text"})
        return column, encode_arrow_column(column, cells)
    numbers = _numbers_in(name, sample, is_asked=asked in ("number", "integer"))
    found = _guess_kind(name, sample, numbers)
    may_be_compact = asked == "datetime" if asked else name not in locale.options.label
    if may_be_compact and (dates := as_compact_dates(blank, sample, locale, is_asked=bool(asked))):
        return dates
    match asked or found:
        case "datetime":
            return as_dates(blank, sample, locale)
        case "duration":
            return as_durations(blank, sample, locale)
        case "number" | "integer":
            return _as_numbers(blank, sample, numbers, locale, asked)
        case "boolean" if found == "boolean":
            column = blank.model_copy(update={"kind": "boolean", "values": _boolean_words(sample)})
            return column, encode_arrow_column(column, cells)
    # A column that is asked to be a category or a boolean has numeric values only if every cell is a number.
    if found == "number" and numbers == sample.counts.keys() and not _suffixed(numbers, sample):
        with suppress(CellError, AmbiguousFile):
            column, values = _as_numbers(blank, sample, numbers, locale, "number")
            if not (np.abs(values) >= EXACT_INTEGERS).any():
                return as_numeric_category(column, values)
    return _as_text_category(blank, cells)


def _guess_kind(name: str, sample: ColumnSample, numbers: set[str]) -> Kind:
    dtype = sample.cells.type
    if pa.types.is_boolean(dtype):
        return "boolean"
    if pa.types.is_duration(dtype):
        return "duration"
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) or pa.types.is_time(dtype):
        return "datetime"
    if not is_text(dtype):
        return "number" if is_number(dtype) else "category"
    if not sample.counts:
        return "category"
    if _boolean_pair(sample):
        return "boolean"
    if _are_dominant(numbers, sample):
        return "category" if any(map(_CODE.fullmatch, numbers)) else "number"
    durations = durations_in(sample)
    if _are_dominant(durations, sample) and holds_durations(name, durations, _has_few_levels(sample)):
        return "duration"
    dates = sample.dates[True].keys() | sample.dates[False].keys()
    return "datetime" if _are_dominant(dates, sample) else "category"


def _are_dominant(values: set[str], sample: ColumnSample) -> bool:
    """Whether the column's other texts are so few that they are typos, and not a sign of categories."""
    rest = [count for text, count in sample.counts.items() if text not in values]
    if not rest:
        return True
    if len(values) <= _FEW_LEVELS and min(rest) > 1:  # Levels such as 0, 1, 2, "3+".
        return False
    return sample.share(values) >= (0.5 if len(rest) <= 2 else 0.9)


def _has_few_levels(sample: ColumnSample) -> bool:
    """Whether a few texts repeat, as 4K and 8K do, or 30 days and 60 days."""
    return len(sample.counts) <= min(_FEW_LEVELS, sample.counts.total() / 2)


# Numbers


def _numbers_in(name: str, sample: ColumnSample, *, is_asked: bool) -> set[str]:
    """The texts that are numbers. Those with a suffix count only if the column shows what it means."""
    numbers = sample.numbers["."].keys() | sample.numbers[","].keys()
    suffixed = _suffixed(numbers, sample)
    if is_asked or not suffixed:
        return numbers
    is_sure = len(suffixed) > 1 and any(is_surely_abbreviated(text, sample.unit) for text in suffixed)
    # The same letter in every cell may be a unit, as in 34.6T. `_as_numbers` tells kelvin from thousands.
    suffixes = {abbreviation_of(text, sample.unit) for text in numbers}
    is_no_unit = len(suffixes) > 1 or suffixes <= {*"kK"} or sample.unit or says(plain_words(name), LARGE)
    return numbers if is_sure and is_no_unit and not _has_few_levels(sample) else numbers - suffixed


def _suffixed(numbers: set[str], sample: ColumnSample) -> set[str]:
    if not re.search("[A-Za-z]", "".join(numbers)):
        return set()
    return {text for text in numbers if abbreviation_of(text, sample.unit)}


def _as_numbers(
    blank: Column, sample: ColumnSample, numbers: set[str], locale: FileLocale, asked: Kind | None
) -> Encoded:
    """A column of fractions, integers or, unless a kind is `asked` for, booleans that are 0 and 1."""
    column = locale.adapt(blank.model_copy(update={"kind": "number"}), sample, trained=False)
    suffixed = _suffixed(numbers, sample)
    all_end_in_k = suffixed and all(text.endswith("K") for text in numbers)
    is_kelvin = all_end_in_k and (says(plain_words(column.name), TEMPERATURE) or min(numbers).endswith(" K"))
    unit = "K" if is_kelvin else column.unit
    if pa.types.is_decimal(dtype := sample.cells.type):
        style = NumberFormat(decimals=max(dtype.scale, 0))
    else:
        style = NumberFormat.of(numbers, column.decimal, unit, abbreviated=bool(suffixed) and not is_kelvin)
    column = column.model_copy(update={"unit": unit, "number_format": None if style == PLAIN else style})

    values = encode_arrow_column(column, sample.cells)
    given = values[np.isfinite(values)]
    whole = bool((given == np.floor(given)).all()) and np.abs(given).max(initial=0) < 2**63
    if not asked and whole and len(given) and (given.min(), given.max()) == (0, 1):
        return column.model_copy(update={"kind": "boolean", "values": [0, 1], "number_format": None}), values
    return column.model_copy(update={"kind": asked or ("integer" if whole else "number")}), values


# Booleans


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


def _as_tick_box(column: Column, values: np.ndarray, locale: FileLocale, *, is_asked: bool) -> Encoded:
    """The column as a tick box, if each cell is blank or has the same label, and otherwise as it is."""
    if len(column.values) > 2 or column.kind not in ("category", "boolean", "integer") or column.unit:
        return column, values
    ticked = ~np.isnan(values)
    if ticked.all() or not ticked.any():
        return column, values
    given = values[ticked]
    if given.min() != given.max() and (
        not column.values or len({fold_text(str(each)) for each in column.values}) > 1
    ):
        return column, values
    usual = column.values[round(given.mean())] if column.values else given[0].item()  # of x and X
    label = category_text(usual)
    is_tick = is_asked or _is_tick_label(label, column.name, len(given), len(values))
    if not is_tick and not (len(given) > len(values) / 2 and _is_beside_tick_box(column.name, locale)):
        return column, values
    return Column(name=column.name, kind="boolean", values=["", label], gaps=column.gaps), ticked * 1.0


def _is_beside_tick_box(name: str, locale: FileLocale) -> bool:
    """Whether a neighbour has one label too, and far more blanks, as a question's less popular choices do."""
    most = (1 - _MIN_UNTICKED) * locale.samples[name].counts.total()
    return any(len(other.counts) == 1 and other.counts.total() < most for other in locale.neighbours[name])


def _is_tick_label(label: str, name: str, ticked: int, rows: int) -> bool:
    """Whether a column's one value is a tick, and not a constant with missing values or a lone remark."""
    unticked = 1 - ticked / rows
    if re.fullmatch(r"[-\d.]+", label):
        # A survey writes 1, or the number of the choice. In an array, NaN is only ever a missing value.
        is_choice = re.fullmatch(r"[1-9]\d?", label) and not re.fullmatch(r"column_\d+", name)
        return bool(is_choice) and rows >= _MIN_ROWS and unticked >= (_MIN_UNTICKED if label == "1" else 0.5)
    if label.lower() in TICK_MARKS or (len(label) > 2 and label.casefold() in name.casefold()):
        return True
    return label.lower() != "false" and rows >= _MIN_ROWS and ticked > 1 and unticked >= _MIN_UNTICKED


# Categories


def as_numeric_category(column: Column, numbers: np.ndarray) -> Encoded:
    """A column of (rows,) numbers as a category of those numbers, and its (rows,) indices."""
    levels = np.unique(numbers[finite := np.isfinite(numbers)])
    update = {"kind": "category", "values": list(map(int_if_whole, levels.tolist())), "number_format": None}
    return column.model_copy(update=update), np.where(finite, np.searchsorted(levels, numbers), numbers)


def _as_text_category(column: Column, cells: pa.Array) -> Encoded:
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
