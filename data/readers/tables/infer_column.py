"""Inferring one column of a training table: whether to use it, its vocabulary and its statistics."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ....api.errors import InvalidInput
from ...schema.arrow_arrays import distinct_cells
from ...schema.column import UNKNOWN, Column
from ...schema.dates import DAY
from ...schema.literals import category_text, int_if_whole
from .infer_kind import as_numeric_category, infer_kind
from .locale_formats import FileLocale

MAX_VALUES = 500
"""The most values that a category keeps. Rarer ones count as unknown."""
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
    column, values = infer_kind(name, locale, asked)
    sample.release()
    if np.isnan(values).all():
        return "empty"
    if not asked and (may_be_id or column.kind == "category"):
        if reason := _reason_to_leave_out(column, values):
            return reason
        if column.kind == "integer" and _is_named_as_id(name):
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
