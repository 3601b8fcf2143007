"""Decoding a table's encoded values into Arrow columns."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...api.frames import matrix_columns
from .arrow_arrays import is_text, pc
from .column import Column
from .date_columns import to_stamps
from .rows import Unknown
from .to_python import as_whole, decode_cells

if TYPE_CHECKING:
    from .table import TableSchema


def decode_table(schema: "TableSchema", values: np.ndarray, unknown: Unknown, spelled: bool) -> pa.Table:
    """Decode (rows, width) values, with the `unknown` cells put back where they were given."""
    if schema.has_bare_numbers:
        return pa.Table.from_arrays(matrix_columns(values, gaps=True), schema.names)
    arrays = [decode_column(*each, spelled=spelled) for each in by_column(schema, values, unknown)]
    return pa.Table.from_arrays(arrays, schema.names)


def by_column(
    schema: "TableSchema", values: np.ndarray, unknown: Unknown
) -> Iterator[tuple[Column, np.ndarray, dict[int, Any]]]:
    """Each column, its (rows,) values, and its `unknown` cells by row."""
    given: list[dict[int, Any]] = [{} for _ in schema.columns]
    for (row, index), cell in unknown.items():
        given[index][row] = cell
    return zip(schema.columns, np.ascontiguousarray(values.T), given, strict=True)


def decode_column(column: Column, values: np.ndarray, given: dict[int, Any], *, spelled: bool) -> pa.Array:
    array = _spelled(column, values) if spelled else _natural(column, values)
    return _put_back(array, given) if given else array


def _natural(column: Column, values: np.ndarray) -> pa.Array:
    if column.kind == "datetime":
        offset = column.utc_offset
        stamps = to_stamps(values, column.resolution, offset) - np.timedelta64(offset or 0, "s")
        return pa.array(stamps, pa.timestamp("us", None if offset is None else "UTC"))
    if not column.is_numeric:
        return choose(column.choices, values)
    if column.kind == "integer" and (whole := as_whole(values)) is not None:
        return pa.array(whole)
    numbers = pa.array(values, from_pandas=True)
    try:
        return numbers.cast(pa.int64()) if column.kind == "integer" else numbers
    except pa.ArrowInvalid:  # A caller's own fraction, handed back untouched.
        return numbers


def _spelled(column: Column, values: np.ndarray) -> pa.Array:
    if column.kind in ("category", "boolean"):
        return choose(column.spellings, values)
    if column.kind == "datetime":
        return pa.array(decode_cells(column, values), pa.string())
    if column.unit:
        return pa.array(map(column.spell, values.tolist()), pa.string())
    numbers = _natural(column, values)
    return numbers if column.decimal == "." else pc.replace_substring(numbers.cast(pa.string()), ".", ",")


def choose(choices: list[Any], values: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
    """The choice at each of (rows,) indices, or null for a gap or an unknown one, as `kind` if given."""
    return _after_null(kind, *choices).take(pa.array(np.fmax(values + 1, 0).astype(np.int32)))


@lru_cache(maxsize=1024, typed=True)
def _after_null(kind: pa.DataType | None, *choices: Any) -> pa.Array:
    return pa.array([None, *choices], kind)


def _put_back(array: pa.Array, cells: dict[int, Any]) -> pa.Array:
    merged = [cells.get(row, cell) for row, cell in enumerate(array.to_pylist())]
    if not pa.types.is_string(array.type):
        try:
            return pa.array(merged, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if cell is None else str(cell) for cell in merged], pa.string())


def lines_like(types: pa.Schema | None, lines: pa.Table) -> pa.Table:
    """Predicted ratings whose ids have the given `types`, so that they can be joined to the caller's own."""
    for at, name in enumerate(lines.column_names[:-1]):
        if types is not None and types.names.count(name) == 1:
            with suppress(pa.ArrowException):
                lines = lines.set_column(at, name, lines[at].cast(types.field(name).type))
    return lines


def typed_like(types: pa.Schema, schema: "TableSchema", values: np.ndarray, unknown: Unknown) -> pa.Table:
    """Encoded rows as a table whose columns have the given `types`, wherever those can hold them."""
    given = dict(zip(types.names, types.types, strict=True))
    kinds = [given.get(name, pa.null()) for name in schema.names]
    if schema.has_bare_numbers and all(map(pa.float64().equals, kinds)):
        return schema.to_arrow(values)
    columns = zip(kinds, by_column(schema, values, unknown), strict=True)
    return pa.Table.from_arrays([_typed(kind, *each) for kind, each in columns], schema.names)


def _typed(kind: pa.DataType, column: Column, values: np.ndarray, unknown: dict[int, Any]) -> pa.Array:
    if column.kind == "boolean" and pa.types.is_boolean(kind):
        return pa.array(values == 1)
    if column.is_text and is_text(kind):
        if column.kind == "datetime":
            return decode_column(column, values, unknown, spelled=True)
        if not unknown:
            return choose(column.choices, values, kind)
    natural = decode_column(column, values, unknown, spelled=False)
    if kind == natural.type or pa.types.is_null(kind):
        return natural
    if pa.types.is_dictionary(kind):
        return natural.dictionary_encode()
    if column.kind != "number" or pa.types.is_floating(kind):
        with suppress(pa.ArrowException):
            return natural.cast(kind)
    return natural
