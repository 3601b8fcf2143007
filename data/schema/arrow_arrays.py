"""Operations on Arrow arrays that know nothing of a schema: type tests, normalising, and fast conversions."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...api.frames import arrow_to_python

# Its functions are generated on import, so a type checker cannot see them.
pc: Any = pyarrow.compute

NUMERIC_TYPE_IDS = frozenset(
    pa.type_for_alias(name).id for name in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
)
"""The integers and the 32- and 64-bit floats. Looking up a type's id is quicker than `pyarrow.types`."""
_MAX_LOOKUP_CODES = 2**18


def is_text(dtype: pa.DataType) -> bool:
    """Whether it is `string` or `large_string`."""
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype)


def is_number(dtype: pa.DataType) -> bool:
    """Whether `as_floats` takes it. A duration counts in seconds."""
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_duration
    return any(test(dtype) for test in tests)


def single_chunk(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The cells as one array, copied only if they are in several chunks."""
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def plain_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, with dictionaries, views and bytes turned into ordinary values."""
    cells = single_chunk(cells)
    if isinstance(cells, pa.UuidArray):
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    if isinstance(cells, pa.ExtensionArray):
        return plain_array(cells.storage)
    if isinstance(cells, pa.DictionaryArray):
        return plain_array(cells.dictionary).take(cells.indices)
    if isinstance(cells, pa.StringViewArray | pa.NullArray):
        return cells.cast(pa.string())
    return cells


def text_bytes(cells: pa.ChunkedArray) -> bytes:
    """The bytes behind a column of text, for a quick look. They may hold more than its cells."""
    return b"".join(chunk.buffers()[2] or b"" for chunk in cells.chunks)


def own_bytes(text: pa.Array) -> bytes:
    """The bytes of an array of text, without those of the array that it may be a slice of."""
    starts = _starts(text, len(text) + 1)
    return bytes(memoryview(text.buffers()[2] or b"")[starts[0] : starts[-1]])


def _starts(text: pa.Array, count: int) -> np.ndarray:
    offset_type = np.int64 if pa.types.is_large_string(text.type) else np.int32
    return np.frombuffer(text.buffers()[1] or b"", offset_type, text.offset + count)[text.offset :]


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether every cell but the nulls matches `pattern` whole. The first few usually show if not."""
    parts = (pc.match_substring_regex(part, f"^(?:{pattern})$") for part in (text[:50], text))
    return all(pc.all(matches, min_count=0).as_py() for matches in parts)


def bytes_at(text: pa.Array, position: int) -> np.ndarray:
    """(rows,) uint8: each cell's byte at `position`. A cell that is too short shows a later cell's."""
    content = np.frombuffer(text.buffers()[2] or b" ", np.uint8)
    return content.take(_starts(text, len(text)) + position, mode="clip")


def as_floats(numbers: pa.Array) -> np.ndarray:
    """(rows,) float64, with NaN for null."""
    if pa.types.is_duration(numbers.type):
        return numbers.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_decimal(numbers.type):
        numbers = numbers.cast(pa.string()).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)


def as_matrix(numbers: pa.Table) -> np.ndarray:
    """Columns of integers and of 32- or 64-bit floats as (rows, columns) float64, with NaN for null."""
    (batch,) = numbers.combine_chunks().to_batches()
    return np.asarray(batch.to_tensor(null_to_nan=True).to_numpy(), np.float64)


def distinct_cells(cells: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The distinct cells in order of appearance, null included, and each row's index among them."""
    if isinstance(cells, pa.DictionaryArray):
        used = cells.indices.dictionary_encode(null_encoding="encode")
        distinct, indices = distinct_cells(plain_array(cells.dictionary).take(used.dictionary))
        return distinct, indices[used.indices.to_numpy()]
    encoded = cells.dictionary_encode(null_encoding="encode")
    return arrow_to_python(encoded.dictionary), encoded.indices.to_numpy()


def compact_dictionary(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    """The same cells, with unused dictionary values dropped and 32-bit indices."""
    used = cells.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, plain_array(cells.dictionary).take(used.dictionary))


def cells_at(cells: pa.Array | pa.ChunkedArray, rows: Sequence[int] | np.ndarray) -> list[Any]:
    """These rows' cells as Python objects. Rows that share a dictionary's value share one object."""
    cells = single_chunk(cells)
    if isinstance(cells, pa.DictionaryArray) and not pa.types.is_nested(cells.type.value_type):
        distinct, indices = distinct_cells(cells.take(rows))
        return [distinct[at] for at in indices.tolist()]
    return arrow_to_python(plain_array(cells).take(rows))


def take_choices(choices: list[Any], codes: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
    """The choice at each of (rows,) indices, or null for a missing or an unknown one, as `dtype` if given."""
    return _with_leading_null(dtype, *choices).take(pa.array(np.fmax(codes + 1, 0).astype(np.int32)))


@lru_cache(maxsize=1024, typed=True)
def _with_leading_null(dtype: pa.DataType | None, *choices: Any) -> pa.Array:
    return pa.array([None, *choices], dtype)


class CategoryLookup:
    """Encodes all of a table's text categories at once, since an Arrow call costs as much as 2,000 cells."""

    def __init__(self, codes: Mapping[int, Mapping[Any, float]]) -> None:
        """`codes` has each category's code, and None's, by the position of the column."""
        if len(codes) * sum(map(len, codes.values())) > _MAX_LOOKUP_CODES:
            codes = {}
        texts = [None, *{text: None for column in codes.values() for text in column if type(text) is str}]
        self._vocabularies = [pa.array(texts, dtype) for dtype in (pa.string(), pa.large_string())]
        # Infinity marks another column's category and, at the end, text that no column has.
        self._codes = {
            at: np.array([*(column.get(text, np.inf) for text in texts), np.inf])
            for at, column in codes.items()
        }

    def encode(self, table: pa.Table, dtypes: Sequence[pa.DataType]) -> dict[int, np.ndarray]:
        """(rows,) codes, by position, for each column of text that has only known categories and nulls."""
        encoded = {}
        for vocabulary in self._vocabularies:
            dtype = vocabulary.type
            positions = [at for at in self._codes if dtypes[at] == dtype]
            if len(vocabulary) > len(positions) * table.num_rows:  # Each call hashes the whole vocabulary.
                continue
            cells = pa.chunked_array([chunk for at in positions for chunk in table.column(at).chunks])
            found = pc.index_in(cells, vocabulary)
            indices = (found.fill_null(len(vocabulary)) if found.null_count else found).to_numpy()
            for at, own in zip(positions, indices.reshape(len(positions), -1), strict=True):
                if not np.isinf(codes := self._codes[at].take(own)).any():
                    encoded[at] = codes
        return encoded
