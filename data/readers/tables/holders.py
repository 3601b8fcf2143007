"""Identifiers among the columns that are left out, and which rows belong to one holder, such as a patient."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ....api.frames import arrow_to_python
from ...schema.arrow_arrays import is_text, pc
from ...schema.column_names import ID, plain_words, says
from ...schema.identifiers import holds_email
from ...schema.literals import MISSING_TOKENS, category_text
from ...schema.table import IGNORED, Content
from .column_sample import ColumnSample
from .infer_column import repeated_identifier_reason

_SAMPLED_CELLS = 1000
_MIN_UNIQUE = 10  # rows, from which a column that never repeats is taken for an identifier
_WORDS = re.compile(r"[^\W\d_]{2}.*\s|\s.*[^\W\d_]{2}|^[^\W\d_]{3,}$")
_CODE = re.compile(r"0\d+|(?!\d+(\.\d*)?[eE]|\d{4}-\d\d-)[\w-]*[^\W\d_][\w-]*")  # not a number or a date
_REASONS = ("an identifier", "too varied for a category")


def shows_identifier(reason: str) -> bool:
    """Whether the `reason` for leaving a column out is that its values tell rows or people apart."""
    return reason.startswith(_REASONS)


def is_identifier(name: str, cells: pa.Array, missing_tokens: list[str]) -> bool:
    """Whether a column that training does not read is an identifier, by its name or a sample of it."""
    if pa.types.is_nested(cells.type):
        return False
    if says(plain_words(name), ID):
        return True
    return bool(repeated_identifier_reason(name, ColumnSample(cells, missing_tokens, _SAMPLED_CELLS)))


def find_content(name: str, cells: pa.Array, reason: str, missing_tokens: list[str]) -> Content:
    """What a column holds that is left out for this `reason`."""
    if pa.types.is_nested(cells.type):
        return "other"
    sample = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLED_CELLS + 1))
    texts = [
        text for text in map(category_text, arrow_to_python(sample)) if text.lower() not in MISSING_TOKENS
    ]
    if not texts:
        return "other"

    def is_usual(test: Callable[[str], object]) -> bool:
        return sum(map(bool, map(test, texts))) > len(texts) / 2

    is_known = is_identifier(name, cells, missing_tokens)
    if not is_known and is_usual(_WORDS.search) and reason != IGNORED:
        return "words"
    is_unique = len(set(texts)) == len(sample) >= _MIN_UNIQUE
    is_key = reason == IGNORED and is_unique and (is_usual(_CODE.fullmatch) or _counts_up(texts))
    if not (is_known or is_key or reason.startswith("an identifier")):
        return "other"
    return "id numbers" if is_usual(str.isdigit) else "e-mail addresses" if is_usual(holds_email) else "ids"


def _counts_up(texts: list[str]) -> bool:
    return all(map(str.isdecimal, texts)) and texts == sorted(texts, key=lambda text: (len(text), text))


def number_holders(cells: pa.Array, missing_tokens: list[str]) -> np.ndarray | None:
    """`(rows,)`: a number for each value of an identifier. None if no value repeats, or there is only one.

    Letter case and padding make no other holder. A row with no value is a holder of its own.
    """
    encoded = cells if isinstance(cells, pa.DictionaryArray) else cells.dictionary_encode()
    values = encoded.dictionary
    if len(values) == len(cells):
        return None
    if is_text(values.type):
        values = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        blanks = pa.array(["", *MISSING_TOKENS, *map(str.lower, missing_tokens)], values.type)
        values = pc.if_else(pc.is_in(values, blanks), None, values)
    elif pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    distinct = values.dictionary_encode()
    numbers = distinct.indices.take(encoded.indices)
    if not 1 < len(distinct.dictionary) < len(numbers) - numbers.null_count:
        return None
    holders = numbers.fill_null(-1).to_numpy()
    return np.where(holders < 0, -1 - np.arange(len(holders), dtype=np.int32), holders)
