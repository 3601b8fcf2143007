"""Which rows belong to one holder of an identifier, such as one patient. It is never stored."""

import numpy as np
import pyarrow as pa

from ...schema.arrow_arrays import is_text, pc
from ...schema.column_names import ID, plain_words, says
from ...schema.literals import MISSING_TOKENS
from .column_sample import ColumnSample
from .infer_column import repeated_identifier_reason

_SAMPLED_CELLS = 1000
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
