"""Finding where a table starts, below the titles, notes and export details of a text file or a sheet."""

from itertools import takewhile

from .line_types import (
    COMMENT_MARKS,
    METADATA_LABEL,
    Line,
    cell_type,
    is_annotation,
    is_value,
    usual_length,
)

_DETAIL_LINES = 20
"""The most lines of details, such as a station's place, that may be mistaken for the top of a table."""


def table_start(lines: list[Line]) -> int:
    """The index of the table's first line, which is its header if it has one. No line is blank."""
    start = _below_titles(lines)
    rest = lines[start:]
    return start + (_below_record(rest) or _below_pairs(rest) or _below_uneven_lines(rest))


def _below_titles(lines: list[Line]) -> int:
    """The index of the first line that is not a title, a note or a "key, value" pair."""
    early, split = range(len(lines) - 1), sum(line.filled > 1 for line in lines)
    if split < 3 and split <= len(lines) / 4:  # One column, whose title ends with a blank line.
        return next((at for at in early[1:6] if _follows_blank(lines, at) and _rows_under(lines, at)), 0)

    length = usual_length([line for line in lines if line.filled > 1])
    widest = max(line.filled for line in lines if len(line.cells) == length)
    wide = (at for at, line in enumerate(lines) if line.filled > max(widest / 2, 1))
    first = next((at for at in wide if widest == 2 or not _is_detail(lines[at])), 0)
    candidates = [
        at for at in early if lines[at].filled > 1 and lines[at].is_all_words and _rows_under(lines, at)
    ]
    for at in candidates:
        if lines[at].filled > 2 or _is_pair_table(lines, at, at < first, at == candidates[-1]):
            if at <= first or _is_preamble(lines, at, length):
                return at
            break
    # A header counts however many of its names are blank.
    if METADATA_LABEL.fullmatch(lines[first].cells[0]):
        unlabelled = takewhile(lambda at: not lines[at].cells[0], range(first - 1, -1, -1))
        return min(unlabelled, default=first)
    return first - 1 if first and not lines[first - 1].cells[0] and _rows_under(lines, first - 1) else first


def _is_detail(line: Line) -> bool:
    """Whether a line is a key and its value, such as "Exported:, 2024-06-01"."""
    return line.extent == 2 and line.cells[0].endswith(":")


def _below_record(lines: list[Line]) -> int:
    """The index of the names under a record of words and numbers, such as a logger's model and serial number.

    The record may have a line of keys above it. Where there is no such record, this is 0.
    """
    for at in range(1, min(3, len(lines) - 1)):
        record, names = lines[at - 1], lines[at]
        types = [cell_type(cell) for cell in record.cells[1:]]
        is_mixed = "word" in types and ("number" in types or "date" in types)
        below = lines[at + 1 : at + _DETAIL_LINES]
        is_uneven = len(record.cells) != len(names.cells) == usual_length(below)
        if at == 1:
            is_record = (is_mixed or (is_uneven and record.extent > names.extent)) and not _fits(
                record, below
            )
        else:
            is_record = is_mixed and (record.extent != names.extent or _follows_blank(lines, at))
        if is_record and _names_every_column(names, below):
            return at
    return 0


def _below_pairs(lines: list[Line]) -> int:
    """The index of the names right under a short list of pairs, if a longer and wider table follows, or 0."""
    at = sum(1 for _ in takewhile(lambda line: line.extent <= 2, lines[:_DETAIL_LINES]))
    below = lines[at + 1 :]
    if not 0 < at < len(below) or lines[at].extent <= 2 or _follows_blank(lines, at):
        return 0
    return at if _names_every_column(lines[at], below) and _rows_under(lines, at) > 2 else 0


def _below_uneven_lines(lines: list[Line]) -> int:
    """The index of the first line of the usual length, if those above it have three other lengths, or 0."""
    length = usual_length(lines)
    above = list(takewhile(lambda line: len(line.cells) != length, lines))
    are_details = len({len(line.cells) for line in above}) > 2 and any(map(is_value, lines[0].cells))
    return len(above) if are_details and len(above) <= _DETAIL_LINES else 0


def _names_every_column(line: Line, below: list[Line]) -> bool:
    """Whether a line has a distinct name for each column of the lines `below`, some of which hold values."""
    names = [cell for cell in line.cells if cell]
    if len(set(names)) < len(names) or any(map(is_value, names)) or is_annotation(names):
        return False
    used = {at for row in below[:_DETAIL_LINES] for at, cell in enumerate(row.cells) if cell}
    return used <= {at for at, cell in enumerate(line.cells) if cell} and not _fits(line, below)


def _fits(line: Line, below: list[Line]) -> bool:
    """Whether a line has no word above a column that is mostly values in the last of the lines `below`."""
    rows = [row.cells for row in below[len(below) // 2 :][:_DETAIL_LINES]]
    columns = zip(line.cells, *(row for row in rows if len(row) > 1), strict=False)
    return not any(
        cell_type(cell) == "word" and sum(map(is_value, column)) * 2 > len(column)
        for cell, *column in columns
    )


def _is_pair_table(lines: list[Line], at: int, above_wider: bool, last: bool) -> bool:
    """Whether two words head a table. Details such as "Source, WDI" over "Rows, 344" look much the same.

    `above_wider` says that a wider table starts below, and `last` that no later line could be a header.
    """
    if lines[at].cells[0].endswith(":") or (above_wider and cell_type(lines[at + 1].cells[0]) == "word"):
        return False
    return _rows_under(lines, at) > 2 or (last and not above_wider)


def _rows_under(lines: list[Line], at: int) -> int:
    """How many consecutive lines, up to three, have a number or a date under one of this line's words."""
    words = [index for index, cell in enumerate(lines[at].cells) if cell_type(cell) == "word"]

    def has_value(line: Line) -> bool:
        return any(is_value(line.cells[index]) for index in words if index < len(line.cells))

    return len(list(takewhile(has_value, lines[at + 1 : at + 4])))


def _is_preamble(lines: list[Line], at: int, length: int) -> bool:
    """Whether the lines above `at` are set apart from it, unlike a header above its row of units."""
    rows_above = sum(line.filled > 2 and any(map(is_value, line.cells)) for line in lines[:at])
    if rows_above > 2 or any(line.cells == lines[at].cells for line in lines[:at]):
        return False
    if is_annotation(lines[at].cells) and any(
        line.filled >= lines[at].filled and line.is_all_words for line in lines[:at]
    ):
        return False
    return _follows_blank(lines, at) or all(
        line.cells[0].startswith(COMMENT_MARKS)
        or line.cells[0].endswith(":")
        or len(line.cells) != length == len(lines[at].cells)
        or line.filled <= min(2, lines[at].filled - 1)
        for line in lines[:at]
    )


def _follows_blank(lines: list[Line], at: int) -> bool:
    return lines[at].number > lines[at - 1].number + 1
