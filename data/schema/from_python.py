"""Encodes a table that is given as Python rows or as a numpy array."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from math import nan
from operator import iadd, itemgetter
from typing import Any

import numpy as np

from ...api.errors import InvalidInput, quoted, suggest
from ...api.kept_columns import ALL_COLUMNS, columns_of_rows, kept_names
from ...api.nested import lift_nested
from .column import UNKNOWN, CellError, Column
from .column_set import ColumnSet
from .compact_dates import parse_compact_dates
from .date_columns import parse_dates
from .holding import hold_cells, hold_numbers
from .rows import (
    FEW_ROWS,
    Place,
    Rows,
    missing_column_error,
    missing_kept_error,
    no_rows_error,
    validate_kept,
)

_PLAIN_TYPES = {int, float, type(None)}
_TEXT_TYPES = {str, type(None)}


def encode_list(schema: ColumnSet, inputs: Sequence[Any], keep: Sequence[str], place: Place) -> Rows:
    """Encode rows that are all objects keyed by column name, or all arrays in column order."""
    if not inputs:
        raise no_rows_error()
    if isinstance(inputs[0], dict):
        cells = _cells_by_name(schema, inputs, schema.names, place)
        rows = encode_cells(schema, cells, place)
        if ALL_COLUMNS in keep:
            rows.kept = columns_of_rows(inputs)
        elif keep:
            echoed = _cells_by_name(schema, inputs, keep, place)
            rows.kept = {name: echoed[at :: len(keep)] for at, name in enumerate(keep)}
    else:
        cells = _cells_in_order(schema, inputs, place)
        rows = encode_cells(schema, cells, place)
        rows.form = "arrays"
        rows.kept = {name: cells[at :: schema.width] for name, at in _kept_positions(schema, keep).items()}
    rows.is_whole = ALL_COLUMNS in keep
    validate_kept(rows.kept, place)
    if schema.held:
        rows.given = hold_cells(schema, cells)
    return rows


def encode_cells(schema: ColumnSet, cells: list[Any], place: Place) -> Rows:
    """Encode a flat list of cells, in row-major order."""
    width, count = schema.width, len(cells) // schema.width
    try:
        if count < FEW_ROWS:
            encoded = [read(cell) for read, cell in zip(schema.cell_readers * count, cells, strict=True)]
            values, maybe_unknown = np.array(encoded, np.float64).reshape(count, width), UNKNOWN in encoded
        elif schema.plain and (numbers := _as_floats(cells)) is not None:
            values, maybe_unknown = numbers.reshape(count, width), False
        else:
            values, maybe_unknown = np.empty((count, width)), True
            for index, column in enumerate(schema.columns):
                values[:, index] = encode_column(column, cells[index::width])
    except CellError as error:
        given = cells[schema.names.index(error.column.name) :: width]
        raise error.at(place(next(at for at, cell in enumerate(given) if cell is error.cell))) from None
    schema.check(values, place=place)
    rows = Rows(schema.with_ngrams(values, ((cells[at::width], ...) for at in schema.text_at)), "objects")
    if maybe_unknown:
        schema.warn_of_unknown(rows, lambda index, at: [cells[row * width + index] for row in at], place)
    return rows


def encode_array(schema: ColumnSet, array: np.ndarray, keep: Sequence[str], place: Place) -> Rows:
    """Encode a (rows, width) array. A float64 array for a plain schema is not copied."""
    if array.ndim != 2:
        raise InvalidInput(f"The array has shape {array.shape}; send one of shape (rows, {schema.width}).")
    if array.dtype.kind not in "biuf":
        return encode_list(schema, array.tolist(), keep, place)
    if array.shape[1] != schema.width:
        raise _row_width_error(schema, place(0), array.shape[1])
    rows = Rows(np.ascontiguousarray(array, np.float64), "arrays")
    schema.check(rows.values, place=place)
    if not schema.plain:
        rows.values = _encode_numeric_columns(schema, rows.values, place)
        schema.warn_of_unknown(rows, lambda index, at: array[at, index].tolist(), place)
    if schema.held:
        rows.given = hold_numbers(schema, array)
    rows.kept = {name: array[:, index].tolist() for name, index in _kept_positions(schema, keep).items()}
    rows.is_whole = ALL_COLUMNS in keep
    return rows


def encode_distinct(column: Column, distinct: list[Any], first_index: Callable[[int], int]) -> np.ndarray:
    """Encode a column's distinct cells. `first_index` finds the first row that holds one of them."""
    try:
        return encode_column(column, distinct)
    except CellError as error:
        error.index = first_index(next(at for at, cell in enumerate(distinct) if cell is error.cell))
        raise


def encode_column(column: Column, cells: list[Any]) -> np.ndarray:
    """Encode one column's cells, without a Python call for each where they need no parsing."""
    if column.values:
        with suppress(KeyError, TypeError):
            # None is an extra first key, since `itemgetter` gives no tuple for one key alone.
            return _pack_floats(itemgetter(None, *cells)(column.codes))[1:]
    elif column.kind not in ("datetime", "category", "text") and (numbers := _as_floats(cells)) is not None:
        return encode_numbers(column, numbers)
    if column.kind == "datetime" and len(cells) >= FEW_ROWS:
        seconds = _parse_usual_dates(column, cells)
        left = np.flatnonzero(np.isnan(seconds))
        seconds[left] = [column.read(cells[at]) for at in left.tolist()]
        return seconds
    return np.fromiter(map(column.read, cells), np.float64, len(cells))


def _parse_usual_dates(column: Column, cells: list[Any]) -> np.ndarray:
    """The seconds of those cells that can be parsed all at once, and NaN for the others."""
    if _TEXT_TYPES.issuperset(map(type, cells)):
        missing = {None, *column.gaps}
        texts = ["" if cell in missing else cell for cell in cells]
        if column.is_text:
            return parse_dates(texts, column.day_first)
        cells = [
            int(text) if len(text) < 15 and text.isascii() and text.isdigit() else None for text in texts
        ]
    if column.is_text or (numbers := _as_floats(cells)) is None:
        return np.full(len(cells), np.nan)
    return parse_compact_dates(_without_missing(column, numbers), column.date_format)


def _as_floats(cells: list[Any]) -> np.ndarray | None:
    """The cells as float64, if each is a number or None."""
    if not cells or type(cells[0]) not in _PLAIN_TYPES:
        return None
    try:
        try:
            numbers = _pack_floats(cells)
        except struct.error:
            numbers = _pack_floats([nan if cell is None else cell for cell in cells])
    except (struct.error, OverflowError):
        return None
    # `struct` refuses text, but takes a boolean for 0 or 1.
    (zero_or_one,) = ((numbers == 0) | (numbers == 1)).nonzero()
    suspects = cells if 3 * len(zero_or_one) > len(cells) else map(cells.__getitem__, zero_or_one.tolist())
    return numbers if _PLAIN_TYPES.issuperset(map(type, suspects)) else None


def _pack_floats(numbers: Sequence[Any]) -> np.ndarray:
    """Numbers as a float64 array. `struct` is faster than numpy, which would also parse text."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))


def encode_numbers(column: Column, numbers: np.ndarray) -> np.ndarray:
    """Encode a column that is given as (rows,) float64."""
    if column.is_numeric or column.kind == "duration":
        return _without_missing(column, numbers)
    if column.kind == "datetime":
        numbers = _without_missing(column, numbers)
        seconds = parse_compact_dates(numbers, column.date_format)
        if np.array_equal(np.isnan(seconds), np.isnan(numbers)):
            return seconds
    distinct, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return encode_distinct(column, distinct.tolist(), lambda at: int(first[at]))[inverse]


def _without_missing(column: Column, numbers: np.ndarray) -> np.ndarray:
    missing = column.missing_numbers
    return np.where(np.isin(numbers, missing), np.nan, numbers) if missing else numbers


def _encode_numeric_columns(schema: ColumnSet, numbers: np.ndarray, place: Place) -> np.ndarray:
    values = np.empty_like(numbers)
    for index, column in enumerate(schema.columns):
        if column.is_text:
            raise InvalidInput(
                f"Column {quoted(column.name)} holds {'dates' if column.kind == 'datetime' else 'text'}, "
                "which a numeric array cannot carry; send the rows as JSON, CSV or Arrow."
            )
        try:
            values[:, index] = encode_numbers(column, numbers[:, index])
        except CellError as error:
            raise error.at(place(error.index)) from None
    return values


def _cells_in_order(schema: ColumnSet, inputs: Sequence[Any], place: Place) -> list[Any]:
    """The cells of rows that are arrays, in row-major order."""
    if {list, tuple}.issuperset(map(type, inputs)) and set(map(len, inputs)) == {schema.width}:
        return reduce(iadd, inputs, [])
    for index, row in enumerate(inputs):
        if not isinstance(row, list | tuple | np.ndarray):
            raise _row_form_error(place(index), row, "an array like the first row" if index else None)
        if len(row) != schema.width:
            raise _row_width_error(schema, place(index), len(row))
    return [cell for row in inputs for cell in row]


def _cells_by_name(schema: ColumnSet, inputs: Sequence[Any], names: Sequence[str], place: Place) -> list[Any]:
    """The cells under `names` of rows that are objects, in row-major order. They may be nested."""
    with suppress(KeyError, TypeError, IndexError):
        return _pick_cells(inputs, names)
    inputs = lift_nested(inputs, names)
    for index, row in enumerate(inputs):
        if not isinstance(row, dict):
            raise _row_form_error(place(index), row, "an object like the first row")
        for name in names:
            if name not in row and name not in schema.names:
                raise missing_kept_error(place(index), name, row)
            if name not in row:
                raise missing_column_error(place(index), name, row, schema.names)
    return _pick_cells(inputs, names)


def _pick_cells(inputs: Sequence[Any], names: Sequence[str]) -> list[Any]:
    keys = names
    if len(inputs) >= FEW_ROWS:  # Parsed rows share their keys, which are found twice as fast by identity.
        own = {key: key for key in inputs[0]}
        keys = [own.get(name, name) for name in names]
    cells = map(itemgetter(*keys), inputs)
    return reduce(iadd, cells, []) if len(names) > 1 else list(cells)


def _kept_positions(schema: ColumnSet, keep: Sequence[str]) -> dict[str, int]:
    for name in (keep := kept_names(keep, schema.names)):
        if name not in schema.names:
            raise InvalidInput(
                f"Rows given as arrays have no column {quoted(name)} to keep; send objects, or else "
                f"{suggest(name, schema.names)}"
            )
    return {name: schema.names.index(name) for name in keep}


def _row_form_error(place: str, row: Any, wanted: str | None) -> InvalidInput:
    wanted = wanted or "an object or an array of cells, inside a list of rows"
    return InvalidInput(f"{place} is {quoted(row)}; make it {wanted}.")


def _row_width_error(schema: ColumnSet, place: str, width: int) -> InvalidInput:
    names = ", ".join(schema.names[:8]) + (", ..." if schema.width > 8 else "")
    return InvalidInput(f"{place} has {width} cells but the model takes {schema.width}; send {names}.")
