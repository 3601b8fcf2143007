"""Decodes a table's encoded values into Arrow columns."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...api.frames import matrix_columns, python_to_arrow, text_array
from .arrow_arrays import is_number, is_text, pc
from .column import Column
from .column_set import ColumnSet
from .date_columns import to_datetime64
from .number_format import NumberFormat
from .rows import UnknownCells
from .to_python import as_int64, decode_cells, decode_numbers

_MAX_PADDED_DECIMALS = 6  # Arrow writes a smaller decimal with an exponent.


def decode_table(schema: ColumnSet, values: np.ndarray, unknown: UnknownCells, formatted: bool) -> pa.Table:
    """Decode (rows, width) values, with the `unknown` cells put back where they were given."""
    if schema.has_bare_numbers:
        return pa.Table.from_arrays(matrix_columns(values, nan_as_null=True), schema.names)
    arrays = [_decode_column(*each, formatted=formatted) for each in _by_column(schema, values, unknown)]
    return pa.Table.from_arrays(arrays, schema.names)


def decode_to_types(
    types: pa.Schema, schema: ColumnSet, values: np.ndarray, unknown: UnknownCells
) -> pa.Table:
    """Decode values into the `types` of the caller's own frame, wherever those can hold them."""
    given = dict(zip(types.names, types.types, strict=True))
    dtypes = [given.get(name, pa.null()) for name in schema.names]
    if schema.has_bare_numbers and all(map(pa.float64().equals, dtypes)):
        return decode_table(schema, values, {}, formatted=False)
    columns = zip(dtypes, _by_column(schema, values, unknown), strict=True)
    return pa.Table.from_arrays([_decode_to_type(dtype, *each) for dtype, each in columns], schema.names)


def _by_column(
    schema: ColumnSet, values: np.ndarray, unknown: UnknownCells
) -> Iterator[tuple[Column, np.ndarray, dict[int, Any]]]:
    """Each column, its (rows,) values, and its `unknown` cells by row."""
    given: list[dict[int, Any]] = [{} for _ in schema.columns]
    for (row, index), cell in unknown.items():
        given[index][row] = cell
    return zip(schema.columns, np.ascontiguousarray(values.T), given, strict=True)


def _decode_column(column: Column, values: np.ndarray, given: dict[int, Any], *, formatted: bool) -> pa.Array:
    array = _to_formatted(column, values) if formatted else _to_typed(column, values)
    return _restore_cells(array, given) if given else array


def _decode_to_type(
    dtype: pa.DataType, column: Column, values: np.ndarray, unknown: dict[int, Any]
) -> pa.Array:
    if column.kind == "boolean" and pa.types.is_boolean(dtype):
        return pa.array(values == 1)
    if column.kind in ("datetime", "duration"):
        if is_text(dtype):
            return _decode_column(column, values, unknown, formatted=True)
        if is_number(dtype) and not pa.types.is_duration(dtype):
            if column.is_text:  # It was sent as a spreadsheet's serial numbers.
                return _decode_column(column, values, unknown, formatted=False)
            column, values = Column(name=column.name, kind="number"), decode_numbers(column, values)
            with suppress(pa.ArrowException):
                return _to_typed(column, values).cast(dtype)
    elif column.is_text and is_text(dtype) and not unknown:
        return _take_choices(column.choices, values, dtype)
    typed = _decode_column(column, values, unknown, formatted=False)
    if dtype == typed.type or pa.types.is_null(dtype):
        return typed
    if pa.types.is_dictionary(dtype):
        return typed.dictionary_encode()
    if column.kind != "number" or pa.types.is_floating(dtype):
        with suppress(pa.ArrowException):
            return typed.cast(dtype)
    return typed


def _to_typed(column: Column, values: np.ndarray) -> pa.Array:
    """Decode a column in the Arrow type that suits its kind."""
    if column.kind == "datetime":
        stamps, offsets = to_datetime64(values, column.resolution, column.zone)
        stamps -= np.asarray(offsets, "timedelta64[s]")
        return pa.array(stamps, pa.timestamp("us", None if column.zone is None else "UTC"))
    if column.kind == "duration":
        return pa.array(np.rint(values.clip(-9e12, 9e12) * 1e6).astype("timedelta64[us]"))
    if not column.is_numeric:
        return _take_choices(column.choices, values)
    if column.kind == "integer" and (whole := as_int64(values)) is not None:
        return pa.array(whole)
    numbers = pa.array(values, from_pandas=True)
    try:
        return numbers.cast(pa.int64()) if column.kind == "integer" else numbers
    except pa.ArrowInvalid:  # A caller's own fraction, handed back untouched.
        return numbers


def _to_formatted(column: Column, values: np.ndarray) -> pa.Array:
    """Decode a column so that CSV shows its cells in the training file's format."""
    if column.kind in ("category", "boolean"):
        return _take_choices(column.formatted_values, values)
    if not column.is_numeric:
        return pa.array(decode_cells(column, values), pa.string())
    numbers = None if column.unit else _to_padded(column, values)
    if numbers is None:
        return pa.array(map(column.format_value, values.tolist()), pa.string())
    return numbers if column.decimal == "." else pc.replace_substring(numbers.cast(pa.string()), ".", ",")


def _to_padded(column: Column, values: np.ndarray) -> pa.Array | None:
    """The numbers in a type that Arrow writes as the column does, which is quicker than Python, or None."""
    if (style := column.number_format) is None:
        return _to_typed(column, values)
    if style != NumberFormat(decimals=style.decimals) or style.decimals > _MAX_PADDED_DECIMALS:
        return None
    if ((values.round(style.decimals) != values) & ~np.isnan(values) | (np.abs(values) > 1e9)).any():
        return None
    return pa.array(values, from_pandas=True).cast(pa.decimal128(18, style.decimals))


def _take_choices(choices: list[Any], values: np.ndarray, dtype: pa.DataType | None = None) -> pa.Array:
    """The choice at each of (rows,) indices, or null for a missing or an unknown one, as `dtype` if given."""
    return _with_leading_null(dtype, *choices).take(pa.array(np.fmax(values + 1, 0).astype(np.int32)))


@lru_cache(maxsize=1024, typed=True)
def _with_leading_null(dtype: pa.DataType | None, *choices: Any) -> pa.Array:
    return pa.array([None, *choices], dtype)


def _restore_cells(array: pa.Array, cells: dict[int, Any]) -> pa.Array:
    merged = [cells.get(row, cell) for row, cell in enumerate(array.to_pylist())]
    return text_array(merged) if pa.types.is_string(array.type) else python_to_arrow(merged)
