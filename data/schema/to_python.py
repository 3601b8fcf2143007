"""Decodes a table's encoded values into Python rows."""

from collections.abc import Iterator
from math import nan
from typing import Any

import numpy as np

from ...api.inputs import columns_to_dicts
from .column import UNKNOWN, Column
from .column_set import ColumnSet
from .date_columns import format_dates, join_digits, to_datetime64
from .duration_columns import format_durations
from .exact_cells import EXACT_INTEGERS, exact_cells
from .given import GivenCells, GivenColumn, as_list
from .rows import FEW_ROWS


def decode_rows(schema: ColumnSet, values: np.ndarray, given: GivenCells | None, named: bool) -> list[Any]:
    """(rows, width) values as dicts or as lists, with the untouched cells as they were `given`."""
    if len(values) < FEW_ROWS and not given:
        cells = list(map(Column.to_cells, schema.columns, values.T.tolist()))
    elif len(values) < FEW_ROWS and given and given.untouched is not None:
        columns = zip(values.T.tolist(), given.untouched.T.tolist(), strict=True)
        cells = [_decode_few(schema, given, at, *each) for at, each in enumerate(columns)]
    else:
        cells = [decode_column(*each) for each in by_column(schema, values, given)]
    if named and len(values) >= FEW_ROWS:
        return columns_to_dicts(schema.names, cells)
    rows = zip(*cells, strict=True)
    return [dict(zip(schema.names, row, strict=True)) for row in rows] if named else list(map(list, rows))


def _decode_few(
    schema: ColumnSet, given: GivenCells, at: int, values: list[float], untouched: list[bool]
) -> list[Any]:
    """`decode_column` for the column `at` of a few rows, with no numpy call in the usual cases."""
    column, cells = given.formats.get(at, schema.columns[at]), given.cells.get(at)
    if cells is None:
        return column.to_cells(values)
    if type(cells) is list and (given.origin == "json" or is_text_in_json(column)):
        if None not in cells and all(untouched):
            return cells
        choices = zip(cells, untouched, column.to_cells(values), strict=True)
        return [cell if is_kept and cell is not None else made for cell, is_kept, made in choices]
    if (
        type(cells) is list
        and UNKNOWN not in values
        and not any(abs(each) >= EXACT_INTEGERS for each in values)
    ):
        return column.to_cells(values)
    return decode_column(column, np.array(values), given.column(at))


def is_text_in_json(column: Column) -> bool:
    """Whether JSON has the column's cells as strings."""
    return column.kind in ("datetime", "duration", "text") or str in map(type, column.choices[-1:])


def are_floats(schema: ColumnSet, values: np.ndarray, given: GivenCells | None) -> bool:
    """Whether (rows, width) values are the very cells that JSON has."""
    if schema.kinds != {"number"}:
        return False
    if not given or not given.cells:
        return True
    return given.origin != "json" and not (np.abs(values) >= EXACT_INTEGERS).any()


def by_column(
    schema: ColumnSet, values: np.ndarray, given: GivenCells | None
) -> Iterator[tuple[Column, np.ndarray, GivenColumn | None]]:
    """Each column in the format to write it in, its (rows,) values, and its given cells if they are held."""
    for at, (column, own) in enumerate(zip(schema.columns, np.ascontiguousarray(values.T), strict=True)):
        yield (given.formats.get(at, column), own, given.column(at)) if given else (column, own, None)


def decode_column(column: Column, values: np.ndarray, given: GivenColumn | None) -> list[Any]:
    """(rows,) values as JSON cells. A file's numbers and booleans become those of JSON, and text stays."""
    if given is None:
        return decode_cells(column, values)
    if given.origin == "json" or (is_text_in_json(column) and given.is_text):
        cells, made = as_list(given.cells), np.flatnonzero(~given.handed_back(column.is_tick_box))
        replaced = zip(made.tolist(), decode_cells(column, values[made]) if len(made) else (), strict=True)
    else:
        cells, replaced = decode_cells(column, values), exact_cells(column, values, given).items()
    for row, cell in replaced:
        cells[row] = cell
    return cells


def decode_cells(column: Column, values: np.ndarray) -> list[Any]:
    """`column.to_cells` for (rows,) values, with no Python call for each."""
    if column.kind == "datetime":
        stamps, offsets = to_datetime64(values, column.resolution, column.zone)
        if (given := ~np.isnat(stamps)).all():
            return format_dates(stamps, column.date_format, offsets)
        cells = np.empty(len(values), object)
        offsets = np.broadcast_to(offsets, len(values))[given]
        cells[given] = format_dates(stamps[given], column.date_format, offsets)
        return cells.tolist()
    if column.kind == "duration":
        if len(values) < FEW_ROWS:
            return column.to_cells(values.tolist())
        return format_durations(column.duration_style, values)
    if not column.is_numeric:
        return np.array([*column.choices, None], object).take(np.fmax(values, -1).astype(np.intp)).tolist()
    missing = np.isnan(values)
    numbers = values if column.kind == "number" else as_int64(np.where(missing, 0, values))
    if numbers is None:
        return column.to_cells(values.tolist())
    cells = numbers.tolist()
    for row in missing.nonzero()[0].tolist():
        cells[row] = None
    return cells


def decode_matrix(schema: ColumnSet, values: np.ndarray, given: GivenCells | None) -> np.ndarray:
    """(rows, width) values of columns that are not text as the user's own numbers."""
    numbers = np.empty_like(values)
    for at, (column, own, sent) in enumerate(by_column(schema, values, given)):
        numbers[:, at] = decode_numbers(schema.columns[at], own)
        if sent and column.values and (own == UNKNOWN).any():
            for row, cell in exact_cells(column, own, sent).items():
                numbers[row, at] = nan if isinstance(cell, str) else cell
        if sent and sent.origin == "json" and (column.is_tick_box or column.kind == "datetime"):
            cells = as_list(sent.cells)  # A blank box or a serial date is not the number that it decodes to.
            if {int, float}.issuperset(map(type, cells)):
                numbers[:, at] = np.where(sent.untouched, cells, numbers[:, at])
    return numbers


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
