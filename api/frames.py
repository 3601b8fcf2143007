"""Data frames as Arrow tables, and results as the kind of frame that the caller gave."""

import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import InvalidInput
from .names import tidy


def frame_to_arrow(frame: Any, wanted: Collection[str] | None = None) -> pa.Table:
    """An Arrow table, or a pandas or Polars frame, as an Arrow table. A pandas index is not a column."""
    if not hasattr(frame, "columns"):
        if hasattr(frame, "read_all"):
            return frame.read_all()
        raise InvalidInput(f"A {type(frame).__name__} is not a table; pass a data frame.")
    if not hasattr(frame, "iloc"):
        return frame if isinstance(frame, pa.Table) else pa.table(frame)
    named = [(str(name), cells) for name, cells in frame.items()]
    named = [pair for pair in named if wanted is None or tidy(pair[0]) in wanted] or named
    return pa.table([python_to_arrow(cells) for _, cells in named], names=[name for name, _ in named])


def python_to_arrow(cells: Any) -> pa.Array:
    """A sequence of cells as an Arrow array; as text, if they are of mixed types."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def frame_like(given: Any, columns: Any) -> Any:
    """`columns` as the same kind of frame as `given`, with its index where the rows correspond."""
    table, library = pa.table(columns), type(given).__module__.partition(".")[0]
    if library == "polars":
        return sys.modules[library].from_arrow(table)
    if library == "pandas":
        frame = table.to_pandas()
        return frame.set_axis(given.index) if len(frame) == len(given) else frame
    return table


def matrix_like(given: Any, matrix: np.ndarray, names: Sequence[str]) -> Any:
    """`frame_like` for `(rows, names)` numbers, which pandas can take as they are."""
    if hasattr(given, "iloc") and len(given) == len(matrix):
        return sys.modules["pandas"].DataFrame(matrix, given.index, list(names), copy=False)
    return frame_like(given, dict(zip(names, matrix.T, strict=True)))


def write_stream(table: pa.Table) -> memoryview:
    """`table` as an Arrow IPC stream."""

    def write(sink: Any) -> None:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)

    # A sink that grows copies its bytes again and again, and measuring them first copies none.
    write(measured := pa.MockOutputStream())
    write(pa.FixedSizeBufferWriter(stream := pa.allocate_buffer(measured.size())))
    return memoryview(stream).cast("B")


def without_views(table: pa.Table) -> pa.Table:
    """Polars' text as ordinary text. A slice of a view holds on to every row's bytes, and casts to little."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    if not plain.keys() & table.schema.types:
        return table
    return pa.table(
        [cells.cast(plain.get(cells.type, cells.type)) for cells in table.columns], table.column_names
    )


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Consecutive tables as one. Where a column's types differ, it gets one that holds them all."""
    columns = {}
    for name in tables[0].column_names:
        parts = [table.select([name]) for table in tables]
        try:
            columns[name] = pa.concat_tables(parts, promote_options="permissive")[name]
        except pa.ArrowException:
            columns[name] = pa.concat_tables(part.cast(pa.schema({name: pa.string()})) for part in parts)[
                name
            ]
    return pa.table(columns)
