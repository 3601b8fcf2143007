"""Deciding what a column holds, and encoding it.

A category's vocabulary: gathering it, bounding it, and growing it.

The columns that there is nothing to learn from: identifiers, free text and empty ones.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, InvalidInput, quoted
from ...schema.arrow_arrays import distinct_cells, is_number, is_text
from ...schema.column import UNKNOWN, Column, Kind, Misfit
from ...schema.dates import DAY
from ...schema.from_arrow import read_array
from ...schema.from_python import read_numbers
from ...schema.literals import BOOLEAN_PAIRS, as_word, narrowed
from .locale_formats import FileStyle, Survey

_CODE = re.compile(r"0\d+|\d{17,}")
"""Digits that a number would not keep: a leading zero, or more of them than a float holds."""
_FEW_LEVELS = 12
_ISO_FORMATS = {DAY: "%Y-%m-%d", 1e-3: "%Y-%m-%dT%H:%M:%S.%3f", 1e-6: "%Y-%m-%dT%H:%M:%S.%f"}


def infer_column(name: str, style: FileStyle, asked: Kind | None) -> tuple[Column, np.ndarray]:
    """A column's description and its (rows,) encoded values. A category has every value that it holds."""
    survey = style.surveys[name]
    try:
        return _read_as(name, survey, style, asked)
    except (Misfit, AmbiguousFile):
        pass
    try:  # The sample missed something, so every cell has its say.
        return _read_as(name, Survey(survey.cells, style.options.na), style, asked)
    except Misfit as misfit:
        wanted = {"datetime": "a date", "boolean": "one of two values"}.get(misfit.column.kind, "a number")
        raise InvalidInput(
            f"{style.place(misfit.index)}, column {quoted(name)}: {quoted(misfit.cell)} is not {wanted} "
            f"like the others; correct it, or pass --na {quoted(misfit.cell)} if it marks a gap, "
            f"or --kind {quoted(name + '=category')}."
        ) from None


def _read_as(name: str, survey: Survey, style: FileStyle, asked: Kind | None) -> tuple[Column, np.ndarray]:
    found, cells = _guess(survey), survey.cells
    blank = Column(name=name, kind="category", gaps=style.options.na)
    if asked == "datetime" or (found == "datetime" and not asked):
        column = style.adapt(blank.model_copy(update={"kind": "datetime"}), survey, trained=False)
        values = read_array(column, cells)
        return _with_date_format(column, survey, values), values

    all_numbers = found == "number" and _numbers_in(survey) == survey.counts.keys()
    if asked in ("number", "integer") or (all_numbers if asked else found == "number"):
        column = style.adapt(blank.model_copy(update={"kind": "number"}), survey, trained=False)
        column, values = _settle_numbers(column, read_array(column, cells), asked)
    elif found == "boolean" and asked != "category":
        column = blank.model_copy(update={"kind": "boolean", "values": _boolean_words(survey)})
        values = read_array(column, cells)
    else:
        column, values = count_words(blank, cells)
    if asked == "boolean" and column.kind != "boolean":
        if len(column.values) != 2:
            raise InvalidInput(
                f"Column {quoted(name)} has {len(column.values)} distinct values, so it is not a boolean; "
                f"pass --kind {quoted(name + '=category')}."
            )
        column = column.model_copy(update={"kind": "boolean"})
    return column, values


def _guess(survey: Survey) -> Kind:
    kind = survey.cells.type
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return "datetime"
    if not is_text(kind):
        return "number" if is_number(kind) else "category"
    if not survey.counts:
        return "category"
    if _boolean_pair(survey):
        return "boolean"
    numbers = _numbers_in(survey)
    if _dominate(numbers, survey):
        return "category" if any(map(_CODE.fullmatch, numbers)) else "number"
    return (
        "datetime"
        if _dominate(survey.dates[True].keys() | survey.dates[False].keys(), survey)
        else "category"
    )


def _numbers_in(survey: Survey) -> set[str]:
    return survey.numbers["."].keys() | survey.numbers[","].keys()


def _dominate(values: set[str], survey: Survey) -> bool:
    """Whether the rest of the column is a slip among these values, rather than a sign of categories."""
    rest = [count for text, count in survey.counts.items() if text not in values]
    if not rest:
        return True
    if len(values) <= _FEW_LEVELS and min(rest) > 1:  # Levels such as 0, 1, 2, "3+".
        return False
    return survey.share(values) >= (0.5 if len(rest) <= 2 else 0.9)


def _boolean_pair(survey: Survey) -> tuple[str, str] | None:
    words = {text.lower() for text in survey.counts}
    for pair in BOOLEAN_PAIRS[:-1]:
        # A lone "F" or "N" is more likely female or north.
        if words <= set(pair) and (len(words) == 2 or len(pair[0]) > 1):
            return pair
    return ("no", "yes") if len(words) > 2 and words <= {"yes", "no", "y", "n"} else None


def _boolean_words(survey: Survey) -> list[str]:
    """False and true, each in the letter case that the file uses most."""
    pair = _boolean_pair(survey) or BOOLEAN_PAIRS[0]
    seen = [text for text, _ in survey.counts.most_common()]
    like = str.upper if seen and seen[0].isupper() else str.title if seen and seen[0].istitle() else str.lower
    return [next((text for text in seen if text.lower() == word), like(word)) for word in pair]


def _settle_numbers(column: Column, values: np.ndarray, asked: Kind | None) -> tuple[Column, np.ndarray]:
    """Whether numbers are fractions, whole, 0 and 1, or the codes of a category."""
    given = values[np.isfinite(values)]
    if asked in ("category", "boolean"):
        return as_category(column, values)
    whole = bool((given == np.floor(given)).all()) and np.abs(given).max(initial=0) < 2**63
    if not asked and whole and len(given) and (given.min(), given.max()) == (0, 1):
        column = column.model_copy(update={"kind": "boolean", "values": [0, 1]})
        return column, values
    return column.model_copy(update={"kind": asked or ("integer" if whole else "number")}), values


def as_category(column: Column, numbers: np.ndarray) -> tuple[Column, np.ndarray]:
    levels = list(map(narrowed, np.unique(numbers[np.isfinite(numbers)]).tolist()))
    column = column.model_copy(update={"kind": "category", "values": levels})
    return column, read_numbers(column, numbers)


def _with_date_format(column: Column, survey: Survey, seconds: np.ndarray) -> Column:
    """The column with the format, zone and step that write its dates back as they came."""
    moments = survey.dates[column.day_first is not False]
    spellings = Counter((moment.format, moment.utc_offset) for moment in moments.values())
    zoned = getattr(survey.cells.type, "tz", None)
    # The longest format has the clock, and knows that 1/31 has no zero where 12/31 cannot tell.
    spelling, offset = max(
        spellings, key=lambda s: (len(s[0]), spellings[s]), default=("", 0 if zoned else None)
    )
    micros = np.round((seconds[~np.isnan(seconds)] + (offset or 0)) * 1e6).astype(np.int64)
    step = next(step for step in (DAY, 3600, 60, 1, 1e-3, 1e-6) if not (micros % round(step * 1e6)).any())
    if pa.types.is_time(survey.cells.type):
        spelling = "%H:%M:%S"
    elif not spelling or (step < DAY and "%M" not in spelling):
        spelling = _ISO_FORMATS.get(step, column.date_format)
        spelling, offset = (spelling + "Z", 0) if zoned and step < DAY else (spelling, None)
    return column.model_copy(
        update={"date_format": spelling, "resolution": float(step), "utc_offset": offset}
    )


MAX_VALUES = 500
"""The most values that a category keeps. Rarer ones count as unknown."""


def count_words(column: Column, cells: pa.Array) -> tuple[Column, np.ndarray]:
    """The column as a category of every word in it, in sorted order, and its (rows,) indices."""
    distinct, indices = distinct_cells(cells)
    words = [as_word(cell) for cell in distinct]
    meant = _meant_literally(set(words)).difference(column.gaps)
    values = sorted({word for word in words if word in meant or not column.is_gap(word)})
    codes = {word: at for at, word in enumerate(values)}
    encoded = np.array([codes.get(word, np.nan) for word in words], np.float64)
    return column.model_copy(update={"kind": "category", "values": values}), encoded[indices]


def _meant_literally(words: set[str]) -> set[str]:
    """The gap markers that are answers among these words: no garage, Namibia, sodium, a minus."""
    meant = {"None", "none", "NONE", "Nil", "nil", "Nan", "Nat", "Na"}
    codes = words - {""}
    if (
        len(codes) > 5
        and all(len(word) == 2 and word.isupper() for word in codes)
        and codes & {"ZA", "EU", "GB"}
    ):
        meant.add("NA")
    return meant | {"-", "--"} if "+" in words else meant


def bound(column: Column, values: np.ndarray) -> tuple[Column, np.ndarray]:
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


def new_values(column: Column, unknown: pa.Array) -> list[Any]:
    """The commonest of these unknown cells, as many as the vocabulary has room for."""
    distinct, indices = distinct_cells(unknown)
    ranked = [distinct[at] for at in np.argsort(-np.bincount(indices), kind="stable")[: 4 * MAX_VALUES]]
    if column.is_text:
        values: Iterable[Any] = map(as_word, ranked)
    else:
        values = (narrowed(float(number)) for number in map(column.as_number, ranked) if number is not None)
    return sorted(list(dict.fromkeys(values))[: max(MAX_VALUES - len(column.values), 0)])


def near_duplicates(column: Column) -> str | None:
    """A note on the first two values that differ only in letter case, letter width or a final full stop."""
    seen: dict[str, str] = {}
    for word in column.values:
        if isinstance(word, str) and len(word) > 2:
            other = seen.setdefault(normalize("NFKC", word).casefold().rstrip("."), word)
            if other != word:
                return (
                    f"Column {quoted(column.name)} has both {quoted(other)} and {quoted(word)}, "
                    "which count as two categories."
                )
    return None


_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_ID_WORDS = {"id", "uuid", "guid"}
_SERIAL_WORDS = {"index", "idx", "key", "no", "nr", "number", "code", "row", "serial", "unnamed", "#"}
# In fewer rows than this, ordinary categories and counts are often all distinct.
_FEW_ROWS = 10


def is_named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] in _ID_WORDS)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def reason_to_leave_out(column: Column, values: np.ndarray) -> str | None:
    """Why the model should not take this column, given its (rows,) encoded values and whole vocabulary."""
    given = values[~np.isnan(values)]
    if column.kind == "integer":
        return _integer_reason(column.name, given)
    if column.kind != "category":
        return None
    distinct = len(column.values)
    enough = len(given) >= _FEW_ROWS or (is_named_as_id(column.name) and len(given) > 1)
    words = np.mean([str(value).count(" ") + 1 for value in column.values[:: distinct // 1000 + 1]])
    if enough and words > 4 and distinct > len(given) / 2:
        return "free text"
    if enough and distinct > len(given) * (0.5 if distinct > 100 else 0.9):
        return "an identifier: nearly every row has its own value"
    if (
        distinct > MAX_VALUES
        and np.sort(np.bincount(given.astype(np.intp)))[-MAX_VALUES:].sum() < len(given) / 4
    ):
        return f"an identifier: {distinct:,} values, none of them common"
    # A few scattered remarks. The model never answers with a gap, so it would copy them into every row.
    if len(given) < len(values) / 10 and distinct > len(given) / 2:
        return "nearly empty, and its few cells seldom repeat"
    return None


def _integer_reason(name: str, given: np.ndarray) -> str | None:
    """Distinct whole numbers may well be measurements, so the name or the order must agree."""
    counts_up = len(given) >= _FEW_ROWS and bool((np.diff(given) == 1).all())
    if counts_up and given[0] in (0, 1):
        return "an identifier: it numbers the rows"
    last_word = "".join(_words(name)[-1:])
    if len(given) < 2 or not (is_named_as_id(name) or last_word in _SERIAL_WORDS):
        return None
    distinct = len(np.unique(given))
    if is_named_as_id(name):
        is_identifier = distinct > min(MAX_VALUES, len(given) / 2)
    else:  # "price_index" and "atomic_number" are measurements; serial numbers rise, or have one length.
        alike = bool((np.diff(given) > 0).all()) or 10_000 <= given.max() < 10 * given.min()
        is_identifier = distinct == len(given) >= _FEW_ROWS and alike
    return "an identifier, by its name and its distinct values" if is_identifier else None
