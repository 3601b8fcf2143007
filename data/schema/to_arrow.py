"""Decodes a table's encoded values into Arrow columns."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ...api.frames import matrix_columns, python_to_arrow, text_array
from .arrow_arrays import is_number, is_text, pc, take_choices
from .column import CHOICE_KINDS, Column
from .column_set import ColumnSet
from .date_columns import to_datetime64
from .exact_cells import exact_cells, exact_stamps, exact_texts
from .given import GivenCells, GivenColumn
from .number_columns import format_numbers
from .to_python import as_int64, by_column, decode_cells, decode_numbers


def decode_table(
    schema: ColumnSet, values: np.ndarray, given: GivenCells | None, formatted: bool
) -> pa.Table:
    """Decode (rows, width) values, with the untouched cells as they were `given`."""
    if schema.has_bare_numbers and not (given and given.cells):
        return pa.Table.from_arrays(matrix_columns(values, nan_as_null=True), schema.names)
    decode = decode_formatted if formatted else decode_typed
    return pa.Table.from_arrays([decode(*each) for each in by_column(schema, values, given)], schema.names)


def decode_to_types(
    types: pa.Schema, schema: ColumnSet, values: np.ndarray, given: GivenCells | None
) -> pa.Table:
    """Decode values into the `types` of the caller's own frame, wherever those can hold them."""
    by_name = dict(zip(types.names, types.types, strict=True))
    dtypes = [by_name.get(name, pa.null()) for name in schema.names]
    if schema.has_bare_numbers and all(map(pa.float64().equals, dtypes)):
        return decode_table(schema, values, None, formatted=False)
    columns = zip(dtypes, by_column(schema, values, given), strict=True)
    return pa.Table.from_arrays([decode_to_type(dtype, *each) for dtype, each in columns], schema.names)


def decode_to_type(
    dtype: pa.DataType, column: Column, values: np.ndarray, given: GivenColumn | None
) -> pa.Array:
    """Decode (rows,) values as `dtype` if that can hold them, and otherwise in the type of their kind."""
    if pa.types.is_dictionary(dtype):
        return decode_to_type(dtype.value_type, column, values, given).dictionary_encode()
    if given is None or given.origin != "arrow":
        return (
            decode_typed(column, values, given) if column.kind == "text" else _to_type(dtype, column, values)
        )
    is_made = ~given.handed_back(column.is_tick_box)
    if not is_made.any() or column.kind == "text":
        return given.cells
    if is_text(dtype):
        return decode_formatted(column, values, given).cast(dtype)
    made = _to_type(dtype, column, values[is_made])
    with suppress(pa.ArrowException):
        if pa.types.is_decimal(dtype) or pa.types.is_integer(dtype):
            made = made.cast(pa.string()).cast(dtype)  # which fails rather than round
        if made.type == given.cells.type:
            return _merge(given.cells, is_made, made)
    return decode_typed(column, values, given)


def _to_type(dtype: pa.DataType, column: Column, values: np.ndarray) -> pa.Array:
    if column.kind == "boolean" and pa.types.is_boolean(dtype):
        return pa.array(values == 1, mask=np.isnan(values))
    if column.kind in ("datetime", "duration") and is_text(dtype):
        return _to_formatted(column, values)
    if column.is_text and column.kind in CHOICE_KINDS and is_text(dtype):
        return take_choices(column.choices, values, dtype)
    if not column.is_numeric and is_number(dtype) and not pa.types.is_duration(dtype):
        if column.kind == "datetime" and column.is_text:  # It was sent as a spreadsheet's serial numbers.
            return _to_typed(column, values)
        is_blank_or_tick = column.is_tick_box and pa.types.is_floating(dtype)  # as pandas reads one
        if not column.is_text and not is_blank_or_tick:
            with suppress(pa.ArrowException):
                return pa.array(decode_numbers(column, values), from_pandas=True).cast(dtype)
    typed = _to_typed(column, values)
    may_cast = not pa.types.is_null(dtype) and (column.kind != "number" or pa.types.is_floating(dtype))
    with suppress(pa.ArrowException):
        return typed.cast(dtype) if may_cast and dtype != typed.type else typed
    return typed


def decode_typed(column: Column, values: np.ndarray, given: GivenColumn | None) -> pa.Array:
    """Decode a column in the type that suits its kind. Arrow's own text and booleans stay what they were."""
    if given is None:
        return _to_typed(column, values)
    if given.origin == "arrow" and (
        given.is_text or column.kind == "text" or (column.kind, given.cells.type) == ("boolean", pa.bool_())
    ):
        return decode_to_type(given.cells.type, column, values, given)
    if column.kind in CHOICE_KINDS and column.is_text:
        return decode_formatted(column, values, given)
    typed = _to_typed(column, values)
    if column.kind == "datetime":
        is_exact = given.handed_back(False)
        stamps = exact_stamps(values, given)
        dtype = pa.timestamp(np.datetime_data(stamps.dtype)[0], typed.type.tz)
        return pc.if_else(pa.array(is_exact), pa.array(stamps, dtype), typed.cast(dtype))
    if column.kind in ("number", "duration"):
        return typed
    return _with_cells(typed, exact_cells(column, values, given))


def decode_formatted(column: Column, values: np.ndarray, given: GivenColumn | None) -> pa.Array:
    """Decode a column for a text file. Given text stays as it is, and other cells take the column's form."""
    if given is None:
        return _to_formatted(column, values)
    cells = given.cells
    if type(cells) is list:
        cells = pa.array([cell if isinstance(cell, str) else None for cell in cells], pa.string())
    if not is_text(cells.type):
        return _with_cells(_to_formatted(column, values), exact_texts(column, values, given), as_text=True)
    cells = cells.cast(pa.string())
    is_made = ~given._replace(cells=cells).handed_back(False)
    if column.is_tick_box and given.origin != "arrow":  # A blank is written with no quotes.
        is_made |= pc.equal(cells, "").fill_null(False).to_numpy(zero_copy_only=False)
    if is_made.any():
        cells = _merge(cells, is_made, _to_formatted(column, values[is_made]).cast(pa.string()))
    if type(given.cells) is list and (not_text := is_made & given.untouched).any():
        return _with_cells(cells, exact_texts(column, values, given._replace(untouched=not_text)))
    return cells


def _merge(cells: pa.Array, is_made: np.ndarray, made: pa.Array) -> pa.Array:
    """`cells`, with those at (rows,) `is_made` replaced by the `made` ones."""
    indices = np.arange(len(cells))
    indices[is_made] = np.arange(len(cells), len(cells) + len(made))
    return pa.concat_arrays([cells, made]).take(indices)


def _with_cells(array: pa.Array, cells: dict[int, Any], *, as_text: bool = False) -> pa.Array:
    """`array` with these cells by row. It becomes text, if its type cannot hold them."""
    if not cells:
        return array
    array = array.cast(pa.string()) if as_text else array
    merged = [cells.get(row, cell) for row, cell in enumerate(array.to_pylist())]
    return text_array(merged) if pa.types.is_string(array.type) else python_to_arrow(merged)


def _to_typed(column: Column, values: np.ndarray) -> pa.Array:
    """Decode a column in the Arrow type that suits its kind."""
    if column.kind == "datetime":
        stamps, offsets = to_datetime64(values, column.resolution, column.zone)
        stamps -= np.asarray(offsets, "timedelta64[s]")
        return pa.array(stamps, pa.timestamp("us", None if column.zone is None else "UTC"))
    if column.kind == "duration":
        return pa.array(np.rint(values.clip(-9e12, 9e12) * 1e6).astype("timedelta64[us]"))
    if column.kind == "text":
        return pa.nulls(len(values), pa.string())
    if not column.is_numeric:
        return take_choices(column.choices, values)
    if column.kind == "integer" and (whole := as_int64(values)) is not None:
        return pa.array(whole)
    numbers = pa.array(values, from_pandas=True)
    try:
        return numbers.cast(pa.int64()) if column.kind == "integer" else numbers
    except pa.ArrowInvalid:  # A caller's own fraction, handed back untouched.
        return numbers


def _to_formatted(column: Column, values: np.ndarray) -> pa.Array:
    """Decode a column so that CSV shows its cells in its format."""
    if column.kind in CHOICE_KINDS:
        return take_choices(column.formatted_values, values, pa.string())
    if not column.is_numeric:
        return pa.array(decode_cells(column, values), pa.string())
    if column.number_format is None and not column.unit and column.decimal == ".":
        return _to_typed(column, values)
    return format_numbers(column, values)
