"""Inferring one column of a training table: whether to use it, its vocabulary and its statistics."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ....api.errors import InvalidInput, quoted
from ...schema import column_names as names
from ...schema.arrow_arrays import distinct_cells, is_number, is_text
from ...schema.column import UNKNOWN, Column
from ...schema.column_names import name_words, says
from ...schema.dates import DAY
from ...schema.identifiers import identifier_reason
from ...schema.literals import as_id, category_text, int_if_whole
from .infer_kind import as_numeric_category, infer_kind
from .locale_formats import ColumnSample, FileLocale

MAX_VALUES = 500
"""The most values that a category keeps. Rarer ones count as unknown."""
# In fewer rows than this, ordinary categories and counts are often all distinct.
_FEW_ROWS = 10
_SAMPLED_NUMBERS = 400
_DIGIT, _FRACTION = re.compile(r"\d"), re.compile(r"-?\d*[.,]\d\d?|-\d\d+")
_POSTAL_CODE = re.compile(r"\d{5}-\d{4}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d")
_UNREAD = {
    "dates or times in a format that is not known": re.compile(
        r".*\b\d\d?:\d\d\b.*|.*\b\d\d?,? (19|20)\d\d\b.*"
    ),
    "numbers with a unit that is not known": re.compile(r"-?\d[\d.,]*( [^\d\s]{1,8}|[a-z°µ][^\d\s]{0,4})"),
    "several numbers each": re.compile(r"\D*-?\d+\.\d+([,; ]+-?\d+\.\d+)+\D*"),
}
"""Text that seldom repeats, and yet is no identifier."""


def infer_input(name: str, locale: FileLocale, *, may_be_id: bool) -> tuple[Column, np.ndarray] | str:
    """An input column with its (rows,) encoded values, or the reason to leave it out.

    Unless it `may_be_id`, a column of numbers is never taken for an identifier.
    """
    if name in locale.options.ignore:
        return "ignored as asked"
    sample, asked = locale.samples[name], locale.options.kind.get(name)
    if pa.types.is_nested(sample.cells.type):
        return "made of lists or objects"
    words, is_judged = name_words(name), not asked and (may_be_id or not is_number(sample.cells.type))
    texts = _distinct_values(sample) if is_judged else []
    # Before the cells are parsed, since an identifier may pass for a number or a date, or fail as one.
    if reason := identifier_reason(name, texts, lambda: _repeats(sample.cells)):
        return reason
    is_postal = _is_postal(words, texts)
    is_place = says(words, names.PLACE) and not says(words, names.QUESTION) and _are_codes(texts)
    is_code = is_postal or (is_place and _repeats(sample.cells))
    column, values = infer_kind(name, locale, "category" if is_code else asked)
    sample.release()
    if np.isnan(values).all():
        return "empty"
    if is_judged and not is_code:
        if column.kind == "category" and (reason := _text_reason(column, values, words)):
            return reason
        if column.kind == "integer" and may_be_id:
            given = values[~np.isnan(values)]
            if reason := _integer_reason(words, given):
                return reason
            if says(words, names.ID) or _look_like_codes(words, given):
                column, values = as_numeric_category(column, values)
    column, values = _limit_vocabulary(column, values)
    return with_statistics(column, values), values


def read_label(name: str, locale: FileLocale) -> np.ndarray:
    """A label column's (rows,) own values: numbers where they are numbers, and otherwise objects."""
    asked = locale.options.kind.get(name)
    try:
        column, values = infer_kind(name, locale, asked)
    except InvalidInput:
        if asked:
            raise
        column, values = infer_kind(name, locale, "category")
    if column.kind in ("number", "duration"):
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


def withheld_column(column: Column, locale: FileLocale) -> tuple[Column, np.ndarray]:
    """A withheld column as a new version has it, and its (rows,) values, which are all missing.

    Its vocabulary becomes one of placeholders, since the earlier version's weights fix the size.
    """
    sample = locale.samples[column.name]
    values = np.full(len(sample.cells), np.nan)
    sample.release()
    placeholders = [f"#{at}" if column.is_text else at for at in range(len(column.values))]
    return column.model_copy(update={"values": placeholders, "missing": 1.0, "typical": 0.0}), values


def _distinct_values(sample: ColumnSample) -> list[str]:
    """Some of a column's distinct values as text, in order of appearance. Fractions and dates give none."""
    if is_text(sample.cells.type):
        return [as_id(text) if text.endswith(".0") else text for text in sample.counts]
    if not is_number(sample.cells.type) or pa.types.is_duration(sample.cells.type):
        return []
    given = sample.cells.drop_null()
    cells = [cell for cell in given[:: len(given) // _SAMPLED_NUMBERS + 1].to_pylist() if cell == cell]
    return [] if any(cell % 1 for cell in cells) else [str(int(cell)) for cell in dict.fromkeys(cells)]


def _repeats(cells: pa.Array) -> bool:
    """Whether a column's values fill one and a half rows each, on average."""
    counts = np.sort(cells.drop_null().value_counts().field("counts").to_numpy())[
        :-1
    ]  # the last may be blanks
    return bool(counts.sum() >= 1.5 * len(counts))


def _is_postal(words: str, texts: list[str]) -> bool:
    """Whether a column holds postal codes, by its name or by their shape."""
    if says(words, names.POSTAL):
        return _are_codes(texts)
    return sum(map(bool, map(_POSTAL_CODE.fullmatch, texts[:50]))) > len(texts[:50]) / 20 and all(
        _POSTAL_CODE.fullmatch(text) or len(text) == 5 or not _DIGIT.search(text) for text in texts[:50]
    )


def _are_codes(texts: list[str]) -> bool:
    """Whether these are codes with digits in them, and neither amounts nor two answers."""
    return len(texts) > 2 and any(map(_DIGIT.search, texts)) and not any(map(_FRACTION.fullmatch, texts))


def _look_like_codes(words: str, given: np.ndarray) -> bool:
    """Whether integers with no telling name are like ZIP codes: a few scattered ones, each in many rows."""
    if not says(words, names.MEANINGLESS) or given.min() < 10_000 or given.max() > 99_999:
        return False
    codes = np.unique(given)
    is_few = 3 <= len(codes) <= min(50, len(given) / 10)
    return bool(is_few and np.ptp(codes) > 100 * len(codes) and np.mean(codes % 10 == 0) < 0.5)


def _text_reason(column: Column, values: np.ndarray, words: str) -> str | None:
    """Why a category is of no use, given its (rows,) encoded values and its whole vocabulary."""
    given = values[~np.isnan(values)]
    filled, distinct = len(given), len(column.values)
    texts = list(map(str, column.values[:: distinct // 1000 + 1]))
    enough = filled >= _FEW_ROWS or (says(words, names.ID) and filled > 1)
    seldom_repeats = enough and distinct > filled * (0.5 if distinct > 100 else 0.9)
    counted = f"{distinct:,} values in {filled:,} cells"
    if enough and distinct > filled / 2 and np.mean([text.count(" ") + 1 for text in texts]) > 4:
        return "free text"
    # The model never outputs a missing value, so it would copy a few scattered remarks into every row.
    if filled < len(values) / 10 and distinct > filled / 2:
        return "nearly empty, and its few cells seldom repeat"
    if seldom_repeats and filled < len(values) / 2:
        return f"mostly blank ({1 - filled / len(values):.0%}), and the rest seldom repeats: {counted}"
    has_long_tail = distinct > MAX_VALUES and _top_count(given) < filled / 4
    if not seldom_repeats and not has_long_tail:
        return None
    for what, pattern in () if says(words, names.ID) else _UNREAD.items():
        if len(unread := list(filter(pattern.fullmatch, texts))) > 0.9 * len(texts):
            return f"made of {what}, such as {quoted(unread[0])}"
    if distinct > 0.9 * len(values):
        return "an identifier: nearly every row has its own value"
    return f"too varied for a category: {counted}"


def _top_count(indices: np.ndarray) -> int:
    """How many cells hold one of the values that a vocabulary has room for."""
    return int(np.sort(np.bincount(indices.astype(np.intp)))[-MAX_VALUES:].sum())


def _integer_reason(words: str, given: np.ndarray) -> str | None:
    """Why integers are an identifier. Distinct ones may be measurements, so the name or order must agree."""
    counts_up = len(given) >= _FEW_ROWS and bool((np.diff(given) == 1).all())
    if counts_up and given[0] in (0, 1):
        return "an identifier: it numbers the rows"
    is_named_as_id = says(words, names.ID)
    if len(given) < 2 or not (is_named_as_id or says(words, names.SERIAL)):
        return None
    distinct = len(np.unique(given))
    if is_named_as_id:
        is_identifier = distinct > min(MAX_VALUES, len(given) / 2)
    else:  # "price_index" and "atomic_number" are measurements; serial numbers rise, or have one length.
        alike = bool((np.diff(given) > 0).all()) or 10_000 <= given.max() < 10 * given.min()
        is_identifier = distinct == len(given) >= _FEW_ROWS and alike
    return "an identifier, by its name and its distinct values" if is_identifier else None
