"""Decoding a table's encoded values into Arrow columns."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from .column import Column
from .kernels import pc
from .rows import Unknown

if TYPE_CHECKING:
    from .table import TableSchema


def decode_table(schema: "TableSchema", values: np.ndarray, unknown: Unknown, spelled: bool) -> pa.Table:
    """Decode (rows, width) values, with the `unknown` cells put back where they were given."""
    decode = _spelled if spelled else _natural
    arrays = [decode(column, values[:, index]) for index, column in enumerate(schema.columns)]
    given: dict[int, dict[int, Any]] = {}
    for (row, index), cell in unknown.items():
        given.setdefault(index, {})[row] = cell
    for index, cells in given.items():
        arrays[index] = _put_back(arrays[index], cells)
    return pa.table(arrays, names=schema.names)


def _natural(column: Column, values: np.ndarray) -> pa.Array:
    if column.kind == "datetime":
        moments = [column.to_datetime(value) if value == value else None for value in values.tolist()]
        return pa.array(moments, pa.timestamp("us", None if column.utc_offset is None else "UTC"))
    if not column.is_numeric:
        return _choose(column.choices, values)
    numbers = pa.array(values, from_pandas=True)
    try:
        return numbers.cast(pa.int64()) if column.kind == "integer" else numbers
    except pa.ArrowInvalid:  # A caller's own fraction, handed back untouched.
        return numbers


def _spelled(column: Column, values: np.ndarray) -> pa.Array:
    if column.kind in ("category", "boolean"):
        return _choose([column.spell(index) for index in range(len(column.values))], values)
    if column.kind == "datetime" or column.unit:
        return pa.array(map(column.spell, values.tolist()), pa.string())
    numbers = _natural(column, values)
    return numbers if column.decimal == "." else pc.replace_substring(numbers.cast(pa.string()), ".", ",")


def _choose(choices: list[Any], indices: np.ndarray) -> pa.Array:
    known = indices >= 0
    return pa.array(choices).take(pa.array(np.where(known, indices, 0).round().astype(np.int32), mask=~known))


def _put_back(array: pa.Array, cells: dict[int, Any]) -> pa.Array:
    merged = [cells.get(row, cell) for row, cell in enumerate(array.to_pylist())]
    if not pa.types.is_string(array.type):
        try:
            return pa.array(merged, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if cell is None else str(cell) for cell in merged], pa.string())
