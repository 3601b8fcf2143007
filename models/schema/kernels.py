"""The few shapes of Arrow array that the rest of the code has to know, and the way to them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

# Its functions are generated on import, so a type checker cannot see them.
pc: Any = pyarrow.compute


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_number(kind: pa.DataType) -> bool:
    """Whether `as_floats` takes it. A duration counts in seconds."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_duration)
    return any(test(kind) for test in tests)


def plain_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, with dictionaries, views and bytes turned into ordinary values."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if isinstance(cells, pa.ExtensionArray):
        return plain_array(cells.storage)
    if isinstance(cells, pa.DictionaryArray):
        return plain_array(cells.dictionary).take(cells.indices)
    if isinstance(cells, pa.StringViewArray | pa.NullArray):
        return cells.cast(pa.string())
    return cells


def as_floats(numbers: pa.Array) -> np.ndarray:
    """(rows,) float64, with NaN for null."""
    if pa.types.is_duration(numbers.type):
        return numbers.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_decimal(numbers.type):
        numbers = numbers.cast(pa.string()).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)


def distinct_cells(cells: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The distinct cells in order of appearance, null included, and each row's index among them."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
