"""The columns that there is nothing to learn from: identifiers, free text and empty ones."""

import re

import numpy as np

from ...schema import Column
from .vocabulary import MAX_VALUES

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
