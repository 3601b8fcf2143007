"""Splitting CSV and other delimited text into cells of text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ....api.errors import TooLarge, UnreadableFile
from ...files.limits import BLOCK_CELLS, MAX_COLUMNS, MAX_LINE_CHARS
from ...files.source import UNKNOWN_FORMAT, Source
from ...files.text import HEAD_ROWS, bounded_lines, complete_quoted_cell
from ...schema.arrow_arrays import pc, single_chunk, text_bytes
from ..json_body import MAX_ROW_VALUES
from .blocks import Block, TableStream
from .header import find_header
from .line_types import Line, cell_type
from .non_data_lines import Grid, drop_non_data

_SEPARATORS = "\t;|,"
"""In order of preference: a comma also turns up inside numbers and text, where the others do not."""
_PIECE_CHARS = 4 << 20
_PIECE_LINES, _ARROW_CELLS, _PYTHON_CELLS = 1 << 18, 1 << 24, 1 << 21
_HEAD_CHARS, _MIN_HEAD_ROWS = 1 << 17, 40
_QUOTED_LINES, _QUOTED_CHARS = 2000, 1 << 20
_LINE = re.compile(r".*\n|.+")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


def read_delimited(source: Source, text: TextIO, stream: TableStream) -> Iterator[Block]:
    """Find the separator and the header, and then yield the rows of data, a few megabytes at a time."""
    options = stream.options
    lines = bounded_lines(source, text)
    head = list(islice(_read_head(lines, options.header_line or 0), options.last_line))
    start = "".join(head)
    if len(_CONTROL.findall(start[:2000])) > len(start[:2000]) / 50:
        raise source.unreadable(UNKNOWN_FORMAT)
    if stream.header is None:
        below = head[max((options.header_line or 0) - 1, 0) :]
        stream.separator = _separator_of_names(below, stream) or _find_separator(below)
        stream.header = find_header(_split_head(head, stream.separator), stream)
        stream.header_notes = deepcopy(stream.notes).take()
    header = stream.header
    if isinstance(source.content, Path) and not options.last_line:
        stream.expected_cells = source.size * len(head) // len(start.encode()) * header.width

    # Each column of each piece costs a few Arrow calls, so a wide table gets larger pieces.
    line, size = header.last_line + 1, max(_PIECE_CHARS, 8000 * min(header.width, 4000))
    pending = "".join(head[header.last_line :])
    while whole := pending + text.read(size) + next(lines, ""):  # `lines` reads from `text` too
        whole, pending = complete_quoted_cell(whole, lines), ""
        breaks = whole.count("\n")
        if breaks * header.width > 10 * len(whole) + BLOCK_CELLS:  # Each line is padded to that.
            raise source.unreadable(f"has {header.width:,} columns but mostly short lines; remove those")
        for grid in _split_piece(whole, line, breaks, stream):
            yield drop_non_data(grid, header, stream)
            if options.last_line and grid.lines[-1] >= options.last_line:
                return
        line += breaks


def _split_piece(whole: str, line: int, breaks: int, stream: TableStream) -> Iterator[Grid]:
    """Split lines into cells: with Arrow if they are regular, and else with `csv`, fewer at a time."""
    assert stream.header is not None
    separator, width = stream.separator, stream.header.width
    for piece, count in _halve(whole, breaks, min(_PIECE_LINES, _ARROW_CELLS // width)):
        numbers = range(line, line + count + (piece[-1] != "\n"))
        if grid := _split_with_arrow(piece, numbers, separator, width):
            yield grid
            line += count
            continue
        for part, part_count in _halve(piece, count, _PYTHON_CELLS // width):
            rows = _split_with_csv(part, line, separator, stream)
            stream.count_blank_cells(sum(len(cells) - width for _, cells in rows if len(cells) > width))
            yield Grid.from_lines(rows, width)
            line += part_count


def _read_head(lines: Iterator[str], above: int) -> Iterator[str]:
    """Yield `above` lines, and then the rows that decide the header and separator: fewer if they are long."""
    length = total = rows = quotes = 0
    for count, line in enumerate(lines, 1 - above):
        yield line
        total += len(line)
        if count > 0:
            length, quotes = length + len(line), quotes + line.count('"')
            # A survey's questions may take hundreds of lines, all in one row.
            rows += quotes % 2 == 0 or count > _QUOTED_LINES or length > _QUOTED_CHARS
        if total > MAX_LINE_CHARS or rows >= (HEAD_ROWS if length <= _HEAD_CHARS else _MIN_HEAD_ROWS):
            return


def _separator_of_names(head: list[str], stream: TableStream) -> str | None:
    """The separator that splits a line into a model's columns. Notes may outnumber a short file's rows."""
    names = [column.name for column in stream.model_columns]
    for line in (line for line in head if len(names) > 1 and names[0] in line and names[-1] in line):
        for separator in filter(line.__contains__, _SEPARATORS):
            if any(set(cells).issuperset(names) for _, cells in _split_head([line], separator)):
                return separator
    return None


def _find_separator(head: list[str]) -> str:
    """The separator that splits the most lines into the same number of cells."""
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0])):
        return declared[1]

    def regularity(separator: str) -> float:
        rows = [cells for _, cells in _split_head(head, separator) if any(cells)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths:
            return 0
        # A lone column of decimal commas splits evenly too, but for its header.
        if len(rows[0]) == 1 and max(widths) == 2 and separator == ",":
            pairs = [",".join(cells) for cells in rows[1:]]
            if all(cell_type(pair) in ("number", "missing") for pair in pairs):
                return 0
        width, count = widths.most_common(1)[0]
        # Notes above a table do not count against it, once it has a few lines.
        above = list(map(len, rows)).index(width) if count > 2 else 0
        return count / (len(rows) - above + min(above, 1))

    scores = {separator: regularity(separator) for separator in _SEPARATORS if separator in "".join(head)}
    best = max(scores.values(), default=0)
    if best > 0.3:
        # Lines that only the comma splits, as a header above cells like "a|b", count against the others.
        close = [separator for separator, score in scores.items() if score >= 0.8 * best]
        first = next((line for line in head if any(separator in line for separator in close)), "")
        return next((mark for mark in close if mark in first or scores[mark] == best), close[0])
    # Spaces separate cells only in rows of equal length with several numbers. Else there is one column.
    numbers = [
        line.split(maxsplit=MAX_COLUMNS) for line in head[max(_count_titles(head), 1) :] if line.strip()
    ]
    if numbers and all(len(row) > 1 and cell_type(" ".join(row)) == "word" for row in numbers):
        with_numbers = sum(cell_type(cell) == "number" for cell in numbers[-1])
        if with_numbers > 1 and len(set(map(len, numbers))) == 1:
            return " "
    return "\t"


def _count_titles(head: list[str]) -> int:
    """How many lines are above a table whose cells are split by spaces: all its lines have as many words."""
    lengths = {at: len(line.split(maxsplit=MAX_COLUMNS)) for at, line in enumerate(head) if line.strip()}
    last = next(reversed(lengths.values()), 0)
    rows = list(
        takewhile(lambda at: lengths[at] == last and not head[at].startswith("# "), reversed(lengths))
    )
    others = sum(not head[at].startswith("#") for at in lengths) - len(rows)
    return rows[-1] if len(rows) > max(2 * others, 2) else 0


def _join_titles(rows: list[Line], head: list[str]) -> list[Line]:
    """The rows of a table split by spaces, with each line above it as one cell, but for its names."""
    titles = _count_titles(head)
    if len(rows) != len(head) or not titles:
        return rows
    width, joined = len(rows[titles].cells), [Line(at, [line.strip()]) for at, line in enumerate(head, 1)]
    # The names may be in a comment, or above a shorter row of units. R writes none for its row numbers.
    for number, cells in reversed(rows[max(titles - 2, 0) : titles]):
        names = cells[1:] if cells[:1] == ["#"] else cells
        if len(names) == width or (number == 1 == titles and len(names) == width - 1):
            joined[number - 1] = Line(number, names)
            break
    return joined[:titles] + rows[titles:]


def _halve(piece: str, breaks: int, max_lines: int) -> Iterator[tuple[str, int]]:
    """Halve text between rows, down to about `max_lines`. Each part comes with its number of line breaks."""
    if breaks > max_lines:
        middle = piece.rfind("\n", 0, len(piece) // 2) + 1 or piece.find("\n") + 1
        first = complete_quoted_cell(piece[:middle], (line[0] for line in _LINE.finditer(piece, middle)))
        if len(first) < len(piece):
            count = first.count("\n")
            yield from _halve(first, count, max_lines)
            yield from _halve(piece[len(first) :], breaks - count, max_lines)
            return
    yield piece, breaks


def _check_cell_counts(lines: list[str], separator: str) -> None:
    """A line is split into Python objects all at once, so its separators are counted first."""
    if any(len(line) > MAX_ROW_VALUES and line.count(separator) > MAX_ROW_VALUES for line in lines):
        raise TooLarge(f"A line has over {MAX_ROW_VALUES:,} cells; put each row on a line of its own.")


def _split_with_arrow(piece: str, lines: range, separator: str, width: int) -> Grid | None:
    """Split with Arrow, if each line is one row of `width` cells."""
    if separator == " " or (" " in piece and '"' in piece and f'{separator} "' in piece):
        return None
    names, encoded = list(map(str, range(width))), piece.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(encoded),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != len(lines):
        return None
    return Grid(list(map(_trim, table.columns)), np.arange(lines.start, lines.stop))


def _trim(cells: pa.ChunkedArray) -> pa.Array:
    text = text_bytes(cells)  # Not trimming where there is no need saves a tenth of a file's time.
    bare = text.isascii() and b" " not in text and b"\t" not in text
    return single_chunk(cells) if bare else pc.utf8_trim_whitespace(single_chunk(cells))


def _split_with_csv(piece: str, first_line: int, separator: str, stream: TableStream) -> list[Line]:
    """Split lines of any length. A quote that is never closed would swallow rows, so it is refused."""
    if separator == " ":
        piece = re.sub(r"(?m)(?<! ) +$", "", piece)
    else:
        piece = re.sub(rf'(?m)" +(?={re.escape(separator)}|$)', '"', piece)
    _check_cell_counts(lines := _LINE.findall(piece), separator)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], first_line
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS and any(cells[MAX_COLUMNS:]):
                stream.check_width(len(cells))
            rows.append(Line(line, list(map(str.strip, cells))))
            line = first_line + reader.line_num
    except csv.Error:
        raise UnreadableFile(
            f'{stream.place(line)} has a quote (") that does not close at the end of its cell; '
            "close it, and double any quote inside a cell."
        ) from None
    return rows


def _split_head(head: list[str], separator: str) -> list[Line]:
    """Split the first lines, whose last cell may be cut short. Each row has the line that it ends on."""
    _check_cell_counts(head, separator)
    lines = [line.strip() for line in head] if separator == " " else head
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for cells in reader:
            rows.append(Line(reader.line_num, list(map(str.strip, cells))))
            if len(cells) > MAX_COLUMNS:  # With this separator, the table is refused.
                break
    return _join_titles(rows, head) if separator == " " else rows
