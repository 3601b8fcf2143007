"""Decoding a table's encoded values into Arrow columns."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...api.frames import matrix_columns
from .column import Column
from .date_columns import to_stamps
from .kernels import pc
from .rows import Unknown
from .to_python import as_whole, column_cells

if TYPE_CHECKING:
    from .table import TableSchema


def decode_table(schema: "TableSchema", values: np.ndarray, unknown: Unknown, spelled: bool) -> pa.Table:
    """Decode (rows, width) values, with the `unknown` cells put back where they were given."""
    if schema.has_bare_numbers:
        return pa.Table.from_arrays(matrix_columns(values, gaps=True), schema.names)
    given: dict[int, dict[int, Any]] = {}
    for (row, index), cell in unknown.items():
        given.setdefault(index, {})[row] = cell
    decode = _spelled if spelled else _natural
    arrays = list(map(decode, schema.columns, np.ascontiguousarray(values.T)))
    for index, cells in given.items():
        arrays[index] = _put_back(arrays[index], cells)
    return pa.Table.from_arrays(arrays, schema.names)


def _natural(column: Column, values: np.ndarray) -> pa.Array:
    if column.kind == "datetime":
        offset = column.utc_offset
        stamps = to_stamps(values, column.resolution, offset) - np.timedelta64(offset or 0, "s")
        return pa.array(stamps, pa.timestamp("us", None if offset is None else "UTC"))
    if not column.is_numeric:
        return _choose(column.choices, values)
    if column.kind == "integer" and (whole := as_whole(values)) is not None:
        return pa.array(whole)
    numbers = pa.array(values, from_pandas=True)
    try:
        return numbers.cast(pa.int64()) if column.kind == "integer" else numbers
    except pa.ArrowInvalid:  # A caller's own fraction, handed back untouched.
        return numbers


def _spelled(column: Column, values: np.ndarray) -> pa.Array:
    if column.kind in ("category", "boolean"):
        return _choose(column.spellings, values)
    if column.kind == "datetime":
        return pa.array(column_cells(column, values), pa.string())
    if column.unit:
        return pa.array(map(column.spell, values.tolist()), pa.string())
    numbers = _natural(column, values)
    return numbers if column.decimal == "." else pc.replace_substring(numbers.cast(pa.string()), ".", ",")


def _choose(choices: list[Any], values: np.ndarray) -> pa.Array:
    indices = np.where(values >= 0, values, len(choices)).astype(np.int32)
    return _with_null(*choices).take(pa.array(indices))


@lru_cache(maxsize=1024, typed=True)
def _with_null(*choices: Any) -> pa.Array:
    return pa.array([*choices, None])


def _put_back(array: pa.Array, cells: dict[int, Any]) -> pa.Array:
    merged = [cells.get(row, cell) for row, cell in enumerate(array.to_pylist())]
    if not pa.types.is_string(array.type):
        try:
            return pa.array(merged, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if cell is None else str(cell) for cell in merged], pa.string())
