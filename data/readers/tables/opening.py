"""Opening a table in any format, and finding a model's columns in it.

Spreadsheets: xlsx, and the xls and ods files that the same library reads.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from ....api.errors import InvalidInput
from ....api.frames import frame_to_arrow, python_to_arrow
from ....api.inputs import is_frame
from ....api.names import folded
from ...files.arrays import StoredArray, find_arrays, slices_of
from ...files.columnar import record_batches
from ...files.limits import BLOCK_CELLS
from ...files.source import Source
from ...files.text import HEAD_ROWS, open_text
from ...schema import TableSchema
from ...schema.arrow_arrays import pc
from ...schema.literals import GAPS
from ...schema.rows import absent_column
from ..options import ReadOptions
from .blocks import Block, TableStream, numbered
from .delimited import read_delimited
from .header import Expected, Line, find_header
from .json_lines import is_json, read_json
from .non_data_lines import Grid, keep_data


def open_table(data: Any, options: ReadOptions, schema: TableSchema | None = None) -> TableStream:
    """A `Source`, an array, a frame or a list of rows, as a stream of blocks that each have rows."""
    columns = schema.columns if schema else []
    if isinstance(data, Source):
        stream = TableStream(data.name, "Line" if data.format in ("text", "workbook") else "Row", source=data)
        expected = {column.name: column.is_numeric or column.kind == "datetime" for column in columns}
        blocks = _read_file(data, stream, options, expected)
    elif isinstance(data, np.ndarray):
        stream = TableStream("the array")
        blocks = _read_array(data, stream)
    elif is_frame(data):
        stream = TableStream("the table")
        blocks = numbered([frame_to_arrow(data)])
    else:
        raise InvalidInput(
            f"A {type(data).__name__} cannot be read as data; give a path, an array or a frame."
        )
    stream.categories = {folded(column.name): column.values for column in columns}
    stream.blocks = _with_rows(blocks, stream)
    return stream


def _with_rows(blocks: Iterator[Block], stream: TableStream) -> Iterator[Block]:
    empty = True
    for block in blocks:
        if block.table.num_rows:
            empty = False
            yield block
    if empty:
        raise InvalidInput(f"There are no rows of data in {stream.name}; give at least one below the header.")


def _read_file(
    source: Source, stream: TableStream, options: ReadOptions, expected: Expected
) -> Iterator[Block]:
    match source.format:
        case "text":
            with open_text(source, options.encoding, stream.notes.remarks) as text:
                start = text.read(1 << 16)
                text.seek(0)
                if stream.header is None and is_json(start):
                    yield from read_json(source, text, stream)
                else:
                    yield from read_delimited(source, text, stream, options, expected)
        case "workbook":
            yield from read_workbook(source, stream, options, expected)
        case "parquet" | "arrow":
            yield from numbered(record_batches(source, BLOCK_CELLS, stream.expect))
        case "npy" | "npz":
            yield from _read_array(find_arrays(source)[0], stream)
        case _:
            raise InvalidInput(f"The model takes a table, not images as in {source.name}; give a table.")


def _read_array(array: np.ndarray | StoredArray, stream: TableStream) -> Iterator[Block]:
    fields = array.dtype.names
    if len(array.shape) != (1 if fields else 2) or array.dtype.kind == "c":
        raise InvalidInput(
            f"The data in {stream.name} has shape {array.shape} and type {array.dtype}; "
            "give real numbers as (rows, columns), or images as (rows, height, width[, channels])."
        )
    stream.check_width(width := len(fields) if fields else array.shape[1])
    stream.named, stream.expected_cells = bool(fields), prod(array.shape)
    names, rows = list(fields or [""] * width), max(BLOCK_CELLS // max(width, 1), 500)
    if isinstance(array, StoredArray) and array.dtype.kind not in "biuf":  # A cell may be of any length.
        rows = min(rows, array.slice_rows)

    def to_table(part: np.ndarray) -> pa.Table:
        part = part.astype(
            np.float32 if part.dtype == np.float16 else part.dtype.newbyteorder("="), copy=False
        )
        columns = [part[name] for name in fields] if fields else part.T
        return pa.table(list(map(python_to_arrow, columns)), names=names)

    return numbered(map(to_table, slices_of(array, rows) if width else ()))


def match_names(stream: TableStream, given: Sequence[str], schema: TableSchema) -> list[str]:
    """`given`, with the model's columns under the model's names, whatever their case and word breaks."""
    if not stream.named:
        if len(given) == schema.width:
            return schema.names
        if not set(schema.names) <= set(given):
            raise InvalidInput(
                f"There are {len(given)} unnamed columns in {stream.name} but the model takes "
                f"{schema.width}; add a header, or give only the model's columns in its order."
            )
    names, present, wanted = list(given), set(given), set(schema.names)
    spare: dict[str, list[int]] = {}
    for at, name in enumerate(given):
        if name not in wanted:
            spare.setdefault(folded(name), []).append(at)
    for name in schema.names:
        if name not in present:
            alike = spare.pop(folded(name), [])
            if len(alike) != 1:
                raise absent_column(f"The header of {stream.name}", name, given, schema.names)
            names[alike[0]] = name
    return names


def read_workbook(
    source: Source, stream: TableStream, options: ReadOptions, expected: Expected
) -> Iterator[Block]:
    from ...files.sheets import read_sheet

    text, numbers = read_sheet(source, options.sheet, expected, stream.notes.remarks)
    head_rows = min(HEAD_ROWS + (options.header_line or 0), options.last_line or len(text[0]))
    head = zip(*(cells[:head_rows].to_pylist() for cells in text), strict=True)
    header = find_header(
        [Line(at + 1, list(cells)) for at, cells in enumerate(head)], stream, options, expected
    )
    grid = Grid([cells[header.last_line :] for cells in text], np.arange(header.last_line, len(text[0])) + 1)
    block = keep_data(grid, header, stream, options.last_line)
    columns = [
        _typed(cells.combine_chunks(), exact.take(block.lines - 1))
        for cells, exact in zip(block.table.columns, numbers, strict=True)
    ]
    yield Block(pa.table(columns, names=header.names), block.lines)


def _typed(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """A column that the sheet stores as numbers, which no decimal mark in its other text may alter."""
    others = pc.utf8_lower(text.filter(numbers.is_null())).unique().to_pylist()
    if numbers.null_count == len(numbers) or not GAPS.issuperset(others):
        return text
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers
