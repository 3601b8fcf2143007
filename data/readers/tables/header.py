"""Finding the header among the first lines of a text file or a sheet."""

from collections.abc import Collection
from itertools import product

from ....api.errors import InvalidOption, UnreadableFile
from ...schema.column import CHOICE_KINDS
from .blocks import Header, TableStream, distinct_names
from .header_names import MAX_LEVELS, has_columns, name_columns
from .header_rows import ColumnProfile
from .line_types import ANSWER_LABELS, Line, padded, row_digest
from .table_start import table_start


def find_header(head: list[Line], stream: TableStream) -> Header:
    """Decide which of a file's first lines are its header. Those that give no name are noted as set aside."""
    options = stream.options
    holds_values = {c.name: c.kind not in CHOICE_KINDS for c in stream.model_columns}
    # Numbered by their index in `head`, so that a gap means a blank line, and not a cell of several lines.
    lines = [
        Line(at, cells)
        for at, (number, cells) in enumerate(head)
        if any(cells) and number >= (options.header_line or 0)
    ]
    if not lines and options.header_line:
        raise InvalidOption(f"There is no line {options.header_line} in {stream.name}; fix --header-line.")
    if not lines:
        raise UnreadableFile(f"There are no rows in {stream.name}; give a table with a header and rows.")
    stream.check_width(max(len(line.cells) for line in lines))

    start, depth, known_names = _locate_names(lines, holds_values.keys(), bool(options.header_line))
    top, profile = head[lines[start].number], ColumnProfile(lines[start:], stream, known_names)
    first = end = start  # The header is `lines[first:end]`.
    if options.header_line != 0 and (depth or profile.has_header()):
        end += profile.count_header_rows(max(depth, 1))
        if not depth and (guessed := start + profile.count_header_rows(end - start, guess=True)) > end:
            end = guessed
            stream.notes.messages.append(
                f"Line {head[lines[end - 1].number].number} looks like part of the header; "
                f"if it is data, pass --header-line {top.number}."
            )
        first -= bool(start) and _is_group_row(lines[start - 1], lines[start], lines[end:])

    rows = [padded(line.cells, profile.width) for line in lines[first:end]]
    given, naming_rows = [""] * profile.width, []
    if rows:
        given, naming_rows = name_columns(rows, holds_values.keys(), bool(options.header_line))
        given = _fit_to_rows(given, max(len(line.cells) for line in lines[first:end]), lines[end:])
    elif options.header_line is None:
        stream.notes.messages.append(
            f"Line {top.number} looks like data, so the columns go by position; "
            f"if it is the header, pass --header-line {top.number}."
        )
    named_by = {first + rows.index(row) for row in naming_rows}
    for at in sorted(set(range(end)) - named_by):
        stream.notes.set_aside(*head[lines[at].number])

    stream.header_digests = sorted({*stream.header_digests, *map(row_digest, rows[1:])})
    stream.named, names = bool(rows), distinct_names(given)
    # Joined files repeat a line of details above the names too.
    nearest = (line.cells for line in lines[max(first - 2, 0) : first] if rows and line.filled > 2)
    details = list(filter(profile.has_misfit, nearest))
    others = [row for row in rows + details if row not in naming_rows]
    above = lines[end - 1].number if rows else lines[start].number - 1
    return Header(
        names,
        [padded(row, len(names)) for row in (*naming_rows, *others)],
        head[above].number if above >= 0 else 0,
        [at for at, name in enumerate(names) if holds_values.get(name, at in profile.value_types)],
        Line(0, given if rows else top.cells).extent or 1,
    )


def _locate_names(lines: list[Line], wanted: Collection[str], is_given: bool) -> tuple[int, int, list[str]]:
    """Where the table starts, how many lines from there surely name its columns, and their names if so.

    Those are the lines that give all of a model's `wanted` columns, or else the first if it `is_given`.
    """
    for at, line in enumerate(lines[: 1 if is_given else None] if wanted else ()):
        if len(line.cells) >= len(wanted) and set(line.cells).issuperset(wanted):
            return at, 1, line.cells
    start = 0 if is_given else table_start(lines)
    # With few rows under it, a header's second line may look like its first.
    for depth, at in (
        product(range(1, MAX_LEVELS + 1), range(start, max(start - 2, -1), -1)) if wanted else ()
    ):
        rows = [line.cells for line in lines[at : at + depth]]
        names, _ = name_columns([padded(row, max(map(len, rows))) for row in rows], wanted, is_given)
        if has_columns(names, wanted):
            return at, len(rows), distinct_names(names)
    return start, int(is_given), []


def _is_group_row(upper: Line, lower: Line, rows: list[Line]) -> bool:
    """Whether the line above the header is needed to tell apart the columns that the `rows` fill."""
    names, width = [cell for cell in lower.cells if cell], max((row.extent for row in rows), default=0)
    unclear = len(set(names)) < len(names) or any(
        above and not name for above, name in zip(upper.cells[:width], lower.cells, strict=False)
    )
    unclear |= any(name in ANSWER_LABELS for name in names)
    return unclear and upper.number == lower.number - 1 and any(upper.cells[1:])


def _fit_to_rows(names: list[str], length: int, below: list[Line]) -> list[str]:
    """A name or a blank for each position that a row may fill, under a header of `length` cells."""
    if _lacks_index_name(length, below):
        return ["", *names[:length]]
    # A cell beyond the header's end makes its row ragged: it may be half of a number such as 1,5.
    return names[:length] if any(any(line.cells[length:]) for line in below) else names


def _lacks_index_name(length: int, below: list[Line]) -> bool:
    """Whether every row starts with its number and the header has no cell for that, as R writes them."""
    numbered = (
        len(line.cells) == length + 1 and line.cells[0] == str(at) for at, line in enumerate(below, 1)
    )
    return len(below) > 2 and all(numbered)
