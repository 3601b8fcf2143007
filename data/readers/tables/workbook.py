"""Reading a workbook's sheet as one block."""

import numpy as np
import pyarrow as pa

from ...files.sheets import read_sheet
from ...files.source import Source
from ...files.text import HEAD_ROWS
from ...schema.arrow_arrays import pc
from ...schema.literals import MISSING_TOKENS
from ...schema.sheet_cells import sheet_cells
from .blocks import Block, TableStream
from .header import find_header
from .line_types import Line
from .non_data_lines import Grid, drop_non_data


def read_workbook(source: Source, stream: TableStream, *, is_ratings: bool) -> Block:
    """The rows of the sheet that holds the table. Ratings are read as stored, so that an id never changes."""
    options, model = stream.options, sheet_cells(stream.model_columns)
    sheet = read_sheet(source, options.sheet, model, stream.notes.messages)
    text = [column.text for column in sheet.columns]
    head_rows = min(HEAD_ROWS + (options.header_line or 0), options.last_line or len(text[0]))
    head = zip(*(cells[:head_rows].to_pylist() for cells in text), strict=True)
    header = find_header([Line(number, list(cells)) for number, cells in enumerate(head, 1)], stream)
    grid = Grid([cells[header.last_line :] for cells in text], np.arange(header.last_line, len(text[0])) + 1)
    lines = drop_non_data(grid, header, stream).lines
    shown = sheet.columns if is_ratings else sheet.show(header.names, model, stream.named)
    rows = lines - 1
    columns = [_prefer_typed(each.text.take(rows), each.typed.take(rows), not model) for each in shown]
    return Block(pa.table(columns, names=header.names), lines)


def _prefer_typed(text: pa.Array, typed: pa.Array, is_training: bool) -> pa.Array:
    """A column as the numbers that its sheet stores, which no decimal mark may alter, unless it has text.

    For training, durations are typed too: as text, those under 24 hours would be times of day.
    """
    others = pc.utf8_lower(text.filter(typed.is_null())).unique().to_pylist()
    if typed.null_count == len(typed) or not MISSING_TOKENS.issuperset(others):
        return text
    if pa.types.is_duration(typed.type):
        return typed if is_training else text
    try:
        return typed.cast(pa.int64())
    except pa.ArrowInvalid:
        return typed
