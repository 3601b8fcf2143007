"""A category's vocabulary: gathering it, bounding it, and growing it."""

from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from ....api.errors import quoted
from ...schema.arrow_arrays import distinct_cells
from ...schema.column import UNKNOWN, Column
from ...schema.literals import as_word, narrowed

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
