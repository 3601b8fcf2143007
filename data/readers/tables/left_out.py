"""The reasons to leave out a column whose values seldom repeat. Each completes "The column is ...".

An identifier that does repeat is found by `schema/identifiers.py`.
"""

import re

import numpy as np

from ....api.errors import quoted
from ...schema import column_names as names
from ...schema.column import Column
from ...schema.column_names import says

MAX_VALUES = 500
"""The most values that a category keeps. Rarer ones count as unknown."""
# In fewer rows than this, ordinary categories and counts are often all distinct.
_FEW_ROWS = 10
_DATES, _NUMBERS = "dates or times that could not be read", "numbers that could not be read"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNREAD = {
    _DATES: re.compile(
        r".*(\b|\dT)\d\d?:\d\d\b.*|.*\b\d\d?,? (19|20)\d\d\b.*|(19|20)\d\d(-\d\d|[- ]?[QW]\d\d?)"
        r"|((19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](19|20)\d\d)([T _].*)?"
        r"|(19|20)\d\d[01]\d[0-3]\d[-T _][0-2]\d([0-5]\d){0,2}Z?|[0-3]\d[0-3]\d(19|20)\d\d"
        rf"|(?i:\d{{0,4}}\W?{_MONTH}\W?\d{{2,4}}(\W.*)?)"
    ),
    "amounts of money that could not be read": re.compile(
        r"[-(]?([A-Z]{0,3}[$¢-¥₠-₿] ?|(?i:rs|kr|rp|rm|fr|zł|kč|ft|lei|ksh)(\. ?| ))-?\d[\d.,' ]*[-/=)]*"
    ),
    "numbers with a unit that could not be read": re.compile(
        r"-?\d[\d.,]*( [^\d\s]{1,8}|[a-z°µ][^\d\s]{0,4})"
    ),
    _NUMBERS: re.compile(r"[^\d\s]{0,4} ?-?\d[\d,]*\.\d\d?\D{0,4}|[<>~≈≤≥]=? ?-?\d[\d.,]*"),
    "several numbers each": re.compile(r"\D*-?\d+\.\d+([,; ]+-?\d+\.\d+)+\D*|\d{1,3}/\d{1,3}"),
}
"""Text that seldom repeats, and yet is no identifier."""
_HAS_DIGIT = re.compile(r"\D*\d.*")


def text_reason(column: Column, values: np.ndarray, words: str) -> str | None:
    """Why a category is of no use, given its (rows,) encoded values and its whole vocabulary."""
    given = values[~np.isnan(values)]
    filled, distinct = len(given), len(column.values)
    texts = [str(value)[:200] for value in column.values[:: distinct // 1000 + 1]]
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
    if not says(words, names.ID) and (unread := _unread_reason(texts, words)):
        return unread
    if distinct > 0.9 * len(values):
        return "an identifier: nearly every row has its own value"
    return f"too varied for a category: {counted}"


def _unread_reason(texts: list[str], words: str) -> str | None:
    """What the texts are, if their shape or else the column's name shows them to be no identifiers."""
    named = [(names.DATE, _DATES), (names.TIME, _DATES), (names.QUANTITY, _NUMBERS)]
    by_name = [(what, _HAS_DIGIT) for name, what in named if says(words, name)]
    for what, pattern in [*_UNREAD.items(), *([] if says(words, names.SERIAL) else by_name)]:
        if len(unread := list(filter(pattern.fullmatch, texts))) > 0.9 * len(texts):
            return f"made of {what}, such as {quoted(unread[0])}"
    return None


def _top_count(indices: np.ndarray) -> int:
    """How many cells hold one of the values that a vocabulary has room for."""
    return int(np.sort(np.bincount(indices.astype(np.intp)))[-MAX_VALUES:].sum())


def integer_reason(words: str, given: np.ndarray) -> str | None:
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
