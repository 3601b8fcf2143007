"""Encoding a table that is given as Python rows or as a numpy array."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.errors import InvalidInput, quoted, suggest
from .column import UNKNOWN, Column, Misfit
from .rows import Place, Rows, absent_column, no_rows
from .unknown import record_unknown

if TYPE_CHECKING:
    from .table import TableSchema

# Below this many rows, a numpy call for each column costs more than a Python call for each cell.
FEW_ROWS = 24
_PLAIN_TYPES = {int, float, type(None)}


def encode_list(schema: "TableSchema", inputs: Sequence[Any], keep: Sequence[str], place: Place) -> Rows:
    """Encode rows that are all objects keyed by column name, or all arrays in column order."""
    if not inputs:
        raise no_rows()
    if isinstance(inputs[0], dict):
        cells = _cells_by_name(schema, inputs, schema.names, place)
        rows = encode_cells(schema, cells, place)
        if keep:
            echoed = zip(*_cells_by_name(schema, inputs, keep, place), strict=True)
            rows.kept = dict(zip(keep, map(list, echoed), strict=True))
        return rows
    for index, row in enumerate(inputs):
        if not isinstance(row, list | tuple | np.ndarray):
            raise _wrong_form(place(index), row, "an array like the first row" if index else None)
        if len(row) != schema.width:
            raise _wrong_width(schema, place(index), len(row))
    rows = encode_cells(schema, inputs, place)
    rows.form = "arrays"
    rows.kept = {name: [row[index] for row in inputs] for name, index in _positions(schema, keep).items()}
    return rows


def encode_cells(schema: "TableSchema", cells: Sequence[Sequence[Any]], place: Place) -> Rows:
    """Encode rows whose cells are in column order."""
    try:
        if len(cells) < FEW_ROWS:
            readers = schema.cell_readers
            encoded = [[read(cell) for read, cell in zip(readers, row, strict=True)] for row in cells]
            values = np.array(encoded, np.float64)
            maybe_unknown = any(UNKNOWN in row for row in encoded)
        else:
            values = np.empty((len(cells), schema.width))
            for index, part in enumerate(zip(*cells, strict=True)):
                values[:, index] = _read_column(schema.columns[index], part)
            maybe_unknown = True
    except Misfit as misfit:
        position = schema.names.index(misfit.column.name)
        index = next(at for at, row in enumerate(cells) if _is_same(row[position], misfit.cell))
        raise misfit.at(place(index)) from None
    schema.check(values, place=place)
    rows = Rows(values, "objects")
    if maybe_unknown:
        record_unknown(schema, rows, lambda index, at: [cells[row][index] for row in at], place)
    return rows


def encode_array(schema: "TableSchema", array: np.ndarray, keep: Sequence[str], place: Place) -> Rows:
    """Encode a (rows, width) array. A float64 array for a plain schema is not copied."""
    if array.ndim != 2:
        raise InvalidInput(f"The array has shape {array.shape}; send one of shape (rows, {schema.width}).")
    if array.dtype.kind not in "biuf":
        return encode_list(schema, array.tolist(), keep, place)
    if array.shape[1] != schema.width:
        raise _wrong_width(schema, place(0), array.shape[1])
    rows = Rows(np.ascontiguousarray(array, np.float64), "arrays")
    schema.check(rows.values, place=place)
    if not schema.plain:
        rows.values = _map_numbers(schema, rows.values, place)
        record_unknown(schema, rows, lambda index, at: array[at, index].tolist(), place)
    rows.kept = {name: array[:, index].tolist() for name, index in _positions(schema, keep).items()}
    return rows


def read_distinct(column: Column, distinct: Sequence[Any], first_index: Callable[[int], int]) -> np.ndarray:
    """Encode a column's distinct cells. `first_index` finds the first row that holds one of them."""
    encoded, read = [], column.read
    try:
        for cell in distinct:
            encoded.append(read(cell))
    except Misfit as misfit:
        misfit.index = first_index(len(encoded))
        raise
    return np.array(encoded, np.float64)


def read_numbers(column: Column, numbers: np.ndarray) -> np.ndarray:
    """Encode a column that is given as (rows,) float64."""
    if column.is_numeric:
        gaps = column.numeric_gaps
        return np.where(np.isin(numbers, gaps), np.nan, numbers) if gaps else numbers
    distinct, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    return read_distinct(column, distinct.tolist(), lambda at: int(first[at]))[inverse]


def _map_numbers(schema: "TableSchema", numbers: np.ndarray, place: Place) -> np.ndarray:
    values = np.empty_like(numbers)
    for index, column in enumerate(schema.columns):
        if column.is_text:
            raise InvalidInput(
                f"Column {quoted(column.name)} holds {'dates' if column.kind == 'datetime' else 'text'}, "
                "which a numeric array cannot carry; send the rows as JSON, CSV or Arrow."
            )
        try:
            values[:, index] = read_numbers(column, numbers[:, index])
        except Misfit as misfit:
            raise misfit.at(place(misfit.index)) from None
    return values


def _read_column(column: Column, cells: tuple[Any, ...]) -> np.ndarray:
    """Encode one column's cells, without a Python call for each where they need no parsing."""
    try:
        if not column.is_numeric:
            return np.fromiter(map(column.codes.__getitem__, cells), np.float64, len(cells))
        if _PLAIN_TYPES.issuperset(map(type, cells)):
            return read_numbers(column, np.fromiter(cells, np.float64, len(cells)))
    except (KeyError, TypeError, OverflowError):
        pass
    return np.fromiter(map(column.read, cells), np.float64, len(cells))


def _cells_by_name(
    schema: "TableSchema", inputs: Sequence[Any], names: Sequence[str], place: Place
) -> list[tuple[Any, ...]]:
    try:
        cells = map(itemgetter(*names), inputs)
        return list(cells if len(names) > 1 else zip(cells))
    except (KeyError, TypeError, IndexError):
        for index, row in enumerate(inputs):
            if not isinstance(row, dict):
                raise _wrong_form(place(index), row, "an object like the first row") from None
            for name in names:
                if name not in row:
                    raise absent_column(place(index), name, row, schema.names) from None
        raise


def _positions(schema: "TableSchema", keep: Sequence[str]) -> dict[str, int]:
    for name in keep:
        if name not in schema.names:
            raise InvalidInput(
                f"Rows given as arrays have no column {quoted(name)} to keep; send objects, or else "
                f"{suggest(name, schema.names)}"
            )
    return {name: schema.names.index(name) for name in keep}


def _is_same(cell: Any, other: Any) -> bool:
    # Indexing a row that is a numpy array makes a new object each time.
    return cell is other or (isinstance(cell, np.generic) and bool(cell == other))


def _wrong_form(place: str, row: Any, wanted: str | None) -> InvalidInput:
    wanted = wanted or "an object or an array of cells, inside a list of rows"
    return InvalidInput(f"{place} is {quoted(row)}; make it {wanted}.")


def _wrong_width(schema: "TableSchema", place: str, width: int) -> InvalidInput:
    names = ", ".join(schema.names[:8]) + (", ..." if schema.width > 8 else "")
    return InvalidInput(f"{place} has {width} cells but the model takes {schema.width}; send {names}.")
