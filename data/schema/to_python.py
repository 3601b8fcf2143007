"""Decodes a table's encoded values into Python rows."""

from typing import Any

import numpy as np

from ...api.inputs import columns_to_dicts
from .column import Column
from .column_set import ColumnSet
from .date_columns import format_dates, join_digits, to_datetime64
from .rows import FEW_ROWS, UnknownCells


def decode_rows(schema: ColumnSet, values: np.ndarray, unknown: UnknownCells, named: bool) -> list[Any]:
    """(rows, width) values as dicts or as lists, with the `unknown` cells put back where they were given."""
    if len(values) < FEW_ROWS:
        cells = list(map(Column.to_cells, schema.columns, values.T.tolist()))
    else:
        cells = list(map(decode_cells, schema.columns, np.ascontiguousarray(values.T)))
    for (row, index), cell in unknown.items():
        cells[index][row] = cell
    if named and len(values) >= FEW_ROWS:
        return columns_to_dicts(schema.names, cells)
    rows = zip(*cells, strict=True)
    return [dict(zip(schema.names, row, strict=True)) for row in rows] if named else list(map(list, rows))


def decode_cells(column: Column, values: np.ndarray) -> list[Any]:
    """`column.to_cells` for (rows,) values, with no Python call for each unless some are missing."""
    if column.kind == "datetime":
        stamps, offsets = to_datetime64(values, column.resolution, column.zone)
        if (given := ~np.isnat(stamps)).all():
            return format_dates(stamps, column.date_format, offsets)
        cells = np.empty(len(values), object)
        offsets = np.broadcast_to(offsets, len(values))[given]
        cells[given] = format_dates(stamps[given], column.date_format, offsets)
        return cells.tolist()
    if column.kind == "duration":
        return column.to_cells(values.tolist())
    if not column.is_numeric:
        return np.array([*column.choices, None], object).take(np.fmax(values, -1).astype(np.intp)).tolist()
    if column.kind == "integer" and (whole := as_int64(values)) is not None:
        return whole.tolist()
    plain = column.kind == "number" and not np.isnan(values).any()
    return values.tolist() if plain else column.to_cells(values.tolist())


def decode_numbers(column: Column, values: np.ndarray) -> np.ndarray:
    """(rows,) values of a column that is not text as the user's own numbers. A duration is in seconds."""
    if column.kind == "datetime":
        stamps, _ = to_datetime64(np.nan_to_num(values), column.resolution, None)
        return np.where(np.isnan(values), np.nan, join_digits(stamps, column.date_format))
    if column.values and not isinstance(column.values[0], str):
        return np.array(decode_cells(column, values), np.float64)
    return values


def as_int64(values: np.ndarray) -> np.ndarray | None:
    """The values as int64, or None if any is NaN, a fraction or too large."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if (whole == values).all() else None
