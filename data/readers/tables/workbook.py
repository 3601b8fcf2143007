"""Spreadsheets: xlsx, and the xls and ods files that the same library reads."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ...files.sheets import read_sheet
from ...files.source import Source
from ...files.text import HEAD_ROWS
from ...schema.arrow_arrays import pc
from ...schema.literals import GAPS
from ..options import ReadOptions
from .blocks import Block, TableStream
from .header import Expected, find_header
from .lines import Line
from .non_data_lines import Grid, keep_data


def read_workbook(
    source: Source, stream: TableStream, options: ReadOptions, expected: Expected
) -> Iterator[Block]:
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
