"""Finding the header among the first lines of a text file or a sheet."""

from collections import Counter
from functools import lru_cache
from itertools import accumulate, pairwise, takewhile
from typing import Literal, NamedTuple

from ....api.errors import InvalidOption, UnreadableFile
from ...schema.dates import parse_date
from ...schema.literals import MISSING_TOKENS, UNIT, parse_number
from .blocks import Header, TableStream, distinct_names

CellType = Literal["missing", "number", "date", "word"]
COMMENT_MARKS = ("# ", "//", "```")


class Line(NamedTuple):
    """A line's number, counted from 1, and its trimmed cells."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return count_filled(self.cells)

    @property
    def is_all_words(self) -> bool:
        return all(cell_type(cell) == "word" for cell in self.cells if cell)


@lru_cache(maxsize=4096)
def cell_type(cell: str) -> CellType:
    """What a cell looks like, in any locale."""
    if cell.lower() in MISSING_TOKENS:
        return "missing"
    bare = UNIT.sub("", cell).strip()
    if parse_number(bare, ".") is not None or parse_number(bare, ",") is not None:
        return "number"
    return "date" if parse_date(cell, True) or parse_date(cell, False) else "word"


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date."""
    return cell_type(cell) in ("number", "date")


def count_filled(cells: list[str]) -> int:
    """How many cells are not empty."""
    return len(cells) - cells.count("")


def find_header(head: list[Line], stream: TableStream) -> Header:
    """Decide which of a file's first lines name the columns. The lines above them are noted as set aside."""
    options = stream.options
    holds_values = {c.name: c.is_numeric or c.kind == "datetime" for c in stream.model_columns}
    lines = [line for line in head if any(line.cells) and line.number >= (options.header_line or 0)]
    if not lines and options.header_line:
        raise InvalidOption(f"There is no line {options.header_line} in {stream.name}; fix --header-line.")
    if not lines:
        raise UnreadableFile(f"There are no rows in {stream.name}; give a table with a header and rows.")
    stream.check_width(max(len(line.cells) for line in lines))

    # A line that has all of the model's columns is the header for certain.
    naming = (at for at, line in enumerate(lines) if holds_values and holds_values.keys() <= set(line.cells))
    certain = 0 if options.header_line else next(naming, None)
    start = _table_start(lines) if certain is None else certain
    top, profile = lines[start], _ColumnProfile(lines[start:], options.na)
    # The header is `lines[first:end]`: no line, one line, or two.
    if options.header_line == 0 or (certain is None and not profile.is_header(top.cells)):
        first, end = start, start
    elif len(lines) > start + 2 and profile.is_second_header(top.cells, lines[start + 1].cells):
        first, end = start, start + 2
    else:
        first, end = start - 1 if start and _is_group_row(lines[start - 1], top) else start, start + 1
    for line in lines[:first]:
        stream.notes.set_aside(*line)

    rows = [_padded(line.cells, profile.width) for line in lines[first:end]]
    given = _column_names(lines[first:end], lines[end:], profile.width, stream)
    if not rows and options.header_line is None:
        stream.notes.messages.append(
            f"Line {top.number} looks like data, so the columns go by position; "
            f"if it is the header, pass --header-line {top.number}."
        )
    stream.named, names = bool(rows), distinct_names(given)
    return Header(
        names,
        [row[: len(names)] for row in rows],
        lines[end - 1].number if rows else top.number - 1,
        [at for at, name in enumerate(names) if holds_values.get(name, at in profile.value_types)],
        max((at for at, name in enumerate(given if rows else top.cells) if name), default=0) + 1,
    )


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _usual_length(lines: list[Line]) -> int:
    """How many cells most lines have. The later lines win a tie."""
    return Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0][0]


def _table_start(lines: list[Line]) -> int:
    """The index of the first line that is not a title, a note or a "key, value" pair. No line is blank."""
    early, split = range(len(lines) - 1), sum(line.filled > 1 for line in lines)
    if split < 3 and split <= len(lines) / 4:  # One column, whose title ends with a blank line.
        return next((at for at in early[1:6] if _follows_blank(lines, at) and _rows_under(lines, at)), 0)

    length = _usual_length([line for line in lines if line.filled > 1])
    widest = max(line.filled for line in lines if len(line.cells) == length)
    first = next((at for at, line in enumerate(lines) if line.filled > max(widest / 2, 1)), 0)
    candidates = [
        at for at in early if lines[at].filled > 1 and lines[at].is_all_words and _rows_under(lines, at)
    ]
    for at in candidates:
        if lines[at].filled > 2 or _is_pair_table(lines, at, at < first, at == candidates[-1]):
            return at if at <= first or _is_preamble(lines, at, length) else first
    # A header counts however many of its names are blank.
    above = lines[first - 1]
    return first - 1 if first and not above.cells[0] and _rows_under(lines, first - 1) else first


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
    return _follows_blank(lines, at) or all(
        line.cells[0].startswith(COMMENT_MARKS)
        or line.cells[0].endswith(":")
        or len(line.cells) != length == len(lines[at].cells)
        or line.filled <= min(2, lines[at].filled - 1)
        for line in lines[:at]
    )


def _follows_blank(lines: list[Line], at: int) -> bool:
    return lines[at].number > lines[at - 1].number + 1


def _column_names(header: list[Line], below: list[Line], width: int, stream: TableStream) -> list[str]:
    """A name or a blank for each position that a row may fill."""
    if not header:
        return [""] * width
    length, rows = max(len(line.cells) for line in header), [_padded(line.cells, width) for line in header]
    names = _merge_names(*rows) if len(rows) == 2 else rows[0]
    for line, row in zip(header, rows, strict=True):
        if names in rows and row != names:
            stream.notes.set_aside(*line)
    if _lacks_index_name(length, below):
        return ["", *names[:length]]
    # A cell beyond the header's end makes its row ragged: it may be half of a number such as 1,5.
    return names[:length] if any(any(line.cells[length:]) for line in below) else names


class _ColumnProfile:
    """What the columns hold, going by the lines after the first. A header is a line that does not fit it."""

    def __init__(self, lines: list[Line], missing_tokens: list[str]) -> None:
        self.width = max(_usual_length(lines), len(lines[0].cells))
        rows = [line.cells for line in lines[1:] if count_filled(line.cells) > min(1, self.width - 2)]
        self.rows = [_padded(row, self.width) for row in rows if row != lines[0].cells]
        self.missing_tokens = missing_tokens
        self.columns = [Counter(cells) for cells in zip(*self.rows, strict=True)]
        self.value_types: dict[int, CellType] = {}
        for at, cells in enumerate(zip(*self.rows[:30], strict=True)):
            types = Counter(kind for cell in cells if (kind := self._cell_type(cell)) != "missing")
            if types and types["word"] * 2 <= types.total():
                self.value_types[at] = "number" if types["number"] >= types["date"] else "date"

    def _cell_type(self, cell: str) -> CellType:
        return "missing" if cell in self.missing_tokens else cell_type(cell)

    def _matches_below(self, row: list[str]) -> list[bool]:
        """For each filled cell above a column of numbers or dates, whether it has that column's type."""
        types = ((self._cell_type(row[at]), usual) for at, usual in self.value_types.items() if at < len(row))
        return [kind == usual for kind, usual in types if kind != "missing"]

    def _recurring(self, row: list[str], beyond: int = 0) -> int:
        """How many of the row's words turn up in their own column, more than `beyond` times."""
        cells = zip(row, self.columns, strict=False)
        return sum(self._cell_type(cell) == "word" and column[cell] > beyond for cell, column in cells)

    def is_header(self, row: list[str]) -> bool:
        """Whether the first line names the columns, and is not a row of data."""
        fitting = self._matches_below(row)
        if not fitting:
            return self._recurring(row) * 2 <= count_filled(row)
        return not all(fitting) or self._is_series_header(row, self.rows)

    def is_second_header(self, top: list[str], row: list[str]) -> bool:
        """Whether the `row` under the header `top` belongs to it, as more names or as units."""
        if row == top or count_filled(row) < 2 or self._recurring(row, beyond=1) * 2 > count_filled(row):
            return False
        if not "".join(row).strip("-"):  # A rule, or the units of columns that have none.
            return True
        fitting = self._matches_below(row)
        incomplete = len(set(top) - {""}) < count_filled(row)
        if incomplete and (not fitting or self._is_series_header(row, self.rows[1:])):
            return not self._recurring(row, beyond=1) and len(set(top) - {""}) < len(row) - 1
        return not any(fitting) and (len(fitting) > 1 or (len(fitting) == 1 and (incomplete or "" in row)))

    def _is_series_header(self, row: list[str], below: list[list[str]]) -> bool:
        """Whether its numbers are years or even steps, such as 400.5, 401, 401.5, unlike those below."""

        def series(cells: list[str]) -> str | None:
            given = [cells[at] for at in self.value_types if at < len(cells) and cells[at]]
            parsed = (parse_number(cell.replace(",", "."), ".") for cell in given)
            numbers = [number for number in parsed if number is not None]
            if not given or len(numbers) < len(given):
                return None
            if all(1800 <= year <= 2100 and year.is_integer() for year in numbers):
                return "years"
            steps = [after - before for before, after in pairwise(numbers)]
            if len(numbers) <= 3:
                return "steps" if given in (["0", "1"], ["0", "1", "2"]) else None
            # A spectrometer's wavelengths are rounded, so many steps need only be nearly even.
            slack = 0.2 if len(numbers) > 10 else 1e-9
            even = steps[0] and all(abs(step - steps[0]) <= slack * abs(steps[0]) for step in steps)
            return "steps" if even else None

        kind = series(row)
        return kind is not None and list(map(series, below)).count(kind) * 5 < len(below)


def _is_group_row(upper: Line, lower: Line) -> bool:
    """Whether the line above the header is needed to tell its columns apart."""
    names = [cell for cell in lower.cells if cell]
    unclear = len(set(names)) < len(names) or any(
        above and not name for above, name in zip(upper.cells, lower.cells, strict=False)
    )
    return unclear and upper.number == lower.number - 1 and any(upper.cells[1:])


def _merge_names(upper: list[str], lower: list[str]) -> list[str]:
    """Names from two rows: names over units, group names over names, or both where neither is enough."""
    used = sum(bool(above or below) for above, below in zip(upper, lower, strict=True))
    for row in (upper, lower):
        if len(set(row) - {""}) == used:
            return row
    repeats = Counter(lower)
    groups = accumulate(upper, lambda group, cell: cell or group)
    return [
        f"{group} {below}".strip() if below and repeats[below] > 1 else below or above
        for group, above, below in zip(groups, upper, lower, strict=True)
    ]


def _lacks_index_name(length: int, below: list[Line]) -> bool:
    """Whether every row starts with its number and the header has no cell for that, as R writes them."""
    numbered = (
        len(line.cells) == length + 1 and line.cells[0] == str(at) for at, line in enumerate(below, 1)
    )
    return len(below) > 2 and all(numbered)
