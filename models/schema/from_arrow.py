"""Encoding a table that is given as Arrow columns.

Arrow's own casts take the plain spellings. Anything else goes through the column's rule for a single
cell, once for each distinct value, so both paths agree by construction.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, quoted
from ...api.names import tidy
from .column import Column, Misfit
from .from_python import FEW_ROWS, encode_cells, read_distinct, read_numbers
from .kernels import as_floats, distinct_cells, is_number, is_text, pc, plain_array
from .rows import Place, Rows, absent_column, no_rows
from .unknown import record_unknown

if TYPE_CHECKING:
    from .table import TableSchema

COMMON_GAPS = ("", "?", "NA", "N/A", "n/a", "NULL", "null", "None", ".", "..", "-")


def encode_table(
    schema: "TableSchema",
    table: pa.Table,
    keep: Sequence[str],
    place: Place,
    columns: Sequence[Column] | None = None,
) -> Rows:
    """Encode the schema's columns, found by name. `columns` are the same as a file of its own spells them."""
    position = find_columns(table.column_names, [*schema.names, *keep])
    if not table.num_rows:
        raise no_rows()
    kept = {name: table.column(position[name]).to_pylist() for name in keep}
    if table.num_rows < FEW_ROWS and not columns:
        try:
            cells = [table.column(position[name]).to_pylist() for name in schema.names]
        except (ValueError, OverflowError):  # Python has no type for nanoseconds.
            pass
        else:
            rows = encode_cells(schema, list(zip(*cells, strict=True)), place)
            rows.kept = kept
            return rows

    given = {name: plain_array(table.column(position[name])) for name in schema.names}
    values = np.empty((table.num_rows, schema.width))
    for index, column in enumerate(columns or schema.columns):
        try:
            values[:, index] = read_array(column, given[column.name])
        except Misfit as misfit:
            raise misfit.at(place(misfit.index)) from None
    schema.check(values, place=place)
    rows = Rows(values, "objects", kept=kept)
    record_unknown(schema, rows, lambda index, at: given[schema.names[index]].take(at).to_pylist(), place)
    return rows


def find_columns(given: list[str], names: Sequence[str]) -> dict[str, int]:
    """Where each given column is. Each of `names` must be there once."""
    if not set(given).issuperset(names):
        given = list(map(tidy, given))
    positions = {name: index for index, name in enumerate(given)}
    for name in names:
        if name not in positions:
            raise absent_column("The table", name, given, names)
        if len(positions) < len(given) and given.count(name) > 1:
            raise InvalidInput(f"The table has two columns called {quoted(name)}; rename one.")
    return positions


def read_array(column: Column, cells: pa.Array) -> np.ndarray:
    """Encode a column of any Arrow type as (rows,) float64, or raise `Misfit`."""
    kind = cells.type
    if is_number(kind):
        if not column.is_text:
            return read_numbers(column, as_floats(cells))
    elif column.kind == "datetime" and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return _seconds(cells)
    elif is_text(kind) and (column.is_numeric or column.kind == "datetime"):
        with suppress(pa.ArrowInvalid):
            return _cast_text(column, cells)
    elif pa.types.is_nested(kind):
        raise Misfit(column, cells[0].as_py())
    distinct, indices = distinct_cells(cells)
    return read_distinct(column, distinct, lambda at: int(np.argmax(indices == at)))[indices]


def _cast_text(column: Column, cells: pa.Array) -> np.ndarray:
    """Encode plain numbers or ISO dates, or raise `ArrowInvalid`."""
    gaps = pc.is_in(cells, pa.array([*COMMON_GAPS, *column.gaps], cells.type))
    if gaps.true_count:
        cells = pc.if_else(gaps, pa.scalar(None, cells.type), cells)
    if column.kind == "datetime":
        return _seconds(_cast(cells, pa.timestamp("us", None if column.utc_offset is None else "UTC")))
    if column.decimal == ",":
        # A point is a thousands mark here, and must fail the cast.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    return read_numbers(column, as_floats(_cast(cells, pa.float64())))


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    # A failing cast words an error for every bad cell, which is slow, so the first few go ahead.
    if len(cells) > 1000:
        cells[:100].cast(kind)
    return cells.cast(kind)


def _seconds(moments: pa.Array) -> np.ndarray:
    stamps = moments.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "s")
