"""Decodes a table's encoded values into Python rows."""

from typing import Any

import numpy as np

from ...api.inputs import columns_to_dicts
from .column import Column
from .column_set import ColumnSet
from .dates import format_dates, to_datetime64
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
        stamps = to_datetime64(values, column.resolution, column.utc_offset)
        if (given := ~np.isnat(stamps)).all():
            return format_dates(stamps, column.date_format)
        cells = np.empty(len(values), object)
        cells[given] = format_dates(stamps[given], column.date_format)
        return cells.tolist()
    if not column.is_numeric:
        return np.array([*column.choices, None], object).take(np.fmax(values, -1).astype(np.intp)).tolist()
    if column.kind == "integer" and (whole := as_int64(values)) is not None:
        return whole.tolist()
    plain = column.kind == "number" and not np.isnan(values).any()
    return values.tolist() if plain else column.to_cells(values.tolist())


def as_int64(values: np.ndarray) -> np.ndarray | None:
    """The values as int64, or None if any is NaN, a fraction or too large."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if (whole == values).all() else None
