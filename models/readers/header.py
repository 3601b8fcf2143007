"""Finding the header among the first lines of a text file or a sheet."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from ...api.errors import InvalidOption, TooLarge, UnreadableFile
from ..schema.dates import parse_moment
from ..schema.markers import GAPS
from ..schema.numerals import UNIT, parse_number
from .blocks import TableStream, distinct_names
from .options import ReadOptions

HEAD_ROWS = 100
MAX_COLUMNS = 20_000

Shape = Literal["gap", "number", "date", "word"]
Expected = Mapping[str, bool]
"""The columns that a model takes, if there is one, and whether each holds numbers or dates."""


class Line(NamedTuple):
    number: int
    cells: list[str]


@dataclass
class Header:
    names: list[str]
    """One for each position, whether or not the file names it."""
    rows: list[list[str]]
    """The one or two lines that give the names; none if the file has no header."""
    last_line: int
    value_columns: list[int]
    """The positions that hold numbers or dates, where a word is out of place."""
    least_cells: int
    """A row of data has at least this many cells. Any further ones are unnamed."""

    @property
    def width(self) -> int:
        return len(self.names)


@lru_cache(maxsize=4096)
def shape_of(cell: str) -> Shape:
    if cell.lower() in GAPS:
        return "gap"
    bare = UNIT.sub("", cell).strip()
    if parse_number(bare, ".") is not None or parse_number(bare, ",") is not None:
        return "number"
    return "date" if parse_moment(cell, True) or parse_moment(cell, False) else "word"


def count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def find_header(head: list[Line], stream: TableStream, options: ReadOptions, expected: Expected) -> Header:
    """Decide which lines name the columns. The lines above them are noted as set aside."""
    lines = [line for line in head if any(line.cells) and line.number >= (options.header_line or 0)]
    if not lines:
        if options.header_line:
            raise InvalidOption(
                f"There is no line {options.header_line} in {stream.name}; fix --header-line."
            )
        raise UnreadableFile(f"There are no rows in {stream.name}; give a table with a header and rows.")
    if max(len(line.cells) for line in lines) > MAX_COLUMNS:
        raise TooLarge(f"There are over {MAX_COLUMNS:,} columns in {stream.name}; leave some out.")

    naming = (at for at, line in enumerate(lines) if expected and expected.keys() <= set(line.cells))
    known = 0 if options.header_line else next(naming, None)
    start = _first_table_line(lines) if known is None else known
    body = _Body(lines[start:], options.na)
    top, below = lines[start].cells, [line.cells for line in lines[start + 1 : start + 2]]

    if options.header_line == 0 or (known is None and not body.is_header(top)):
        rows, above, stream.named = [], lines[:start], False
        if options.header_line is None:
            stream.notes.remarks.append(
                f"Line {lines[start].number} looks like data, so the columns go by position; "
                f"if it is the header, pass --header-line {lines[start].number}."
            )
    elif below and len(lines) > start + 2 and body.is_second_header(top, below[0]):
        rows, above = [top, below[0]], lines[:start]
    elif start and _groups(lines[start - 1], lines[start]):
        rows, above = [lines[start - 1].cells, top], lines[: start - 1]
    else:
        rows, above = [top], lines[:start]
    for line in above:
        stream.notes.set_aside(*line)

    rows = [_padded(row, body.width) for row in rows]
    given = _merge(*rows) if len(rows) == 2 else rows[0] if rows else [""] * body.width
    for line, row in zip(lines[len(above) :], rows, strict=False):
        if given in rows and row != given:
            stream.notes.set_aside(*line)
    if _lacks_index_name(top, lines[start + 1 :]) and len(rows) == 1:
        given = ["", *given[:-1]]
    names = distinct_names(given)
    named = [at for at, name in enumerate(given if rows else top) if name]
    return Header(
        names,
        rows,
        lines[len(above) + len(rows) - 1].number if rows else lines[start].number - 1,
        [at for at, name in enumerate(names) if expected.get(name, at in body.value_shapes)],
        max(named, default=0) + 1,
    )


def _first_table_line(lines: list[Line]) -> int:
    """The first line that is not a title, a note or a "key, value" pair above the table."""
    counts = [count_filled(line.cells) for line in lines]
    widest = max(counts)
    if sum(count > 1 for count in counts) <= len(counts) / 4:  # One column, whose title ends with a blank.
        blanks = [at for at in range(1, min(len(lines) - 1, 6)) if _follows_blank(lines, at)]
        return next((at for at in blanks if _opens_values(lines, at)), 0)
    wide = [
        at
        for at, line in enumerate(lines)
        if counts[at] > max(widest / 2, 1) and not (line.cells[0].startswith("# ") and counts[at] < widest)
    ]
    if not wide:
        return 0
    # A header of the usual length counts however many of its names are blank.
    if wide[0] and counts[wide[0] - 1] and not lines[wide[0] - 1].cells[0] and not _is_wordy(lines[wide[0]]):
        return wide[0] - 1
    for at in wide[:12]:
        if at > wide[0] and _is_wordy(lines[at]) and lines[at].cells != lines[wide[0]].cells:
            pairs = all(count <= 2 for count in counts[:at])
            labelled = all(line.cells[0].endswith(":") for line in lines[wide[0] : at])
            apart = _follows_blank(lines, at) and _opens_values(lines, at) and at <= 4
            if pairs and (labelled or apart or (counts[at] > 2 and _opens_values(lines, at))):
                return at
    return wide[0]


def _is_wordy(line: Line) -> bool:
    return all(shape_of(cell) == "word" for cell in line.cells if cell)


def _opens_values(lines: list[Line], at: int) -> bool:
    """Whether a word on this line has a number or a date right under it."""
    under = lines[at + 1].cells if at + 1 < len(lines) else []
    pairs = zip(lines[at].cells, under, strict=False)
    return any(shape_of(name) == "word" and shape_of(cell) in ("number", "date") for name, cell in pairs)


def _follows_blank(lines: list[Line], at: int) -> bool:
    return lines[at].number > lines[at - 1].number + 1


class _Body:
    """What the columns hold, going by the lines after the first."""

    def __init__(self, lines: list[Line], gaps: list[str]) -> None:
        usual = Counter(len(line.cells) for line in lines[1:] or lines).most_common(1)[0][0]
        self.width = max(usual, len(lines[0].cells))
        rows = [line.cells for line in lines[1:] if count_filled(line.cells) > min(1, self.width - 2)]
        self.rows = [_padded(row, self.width) for row in rows if row != lines[0].cells]
        self.gaps = gaps
        self.columns = [Counter(cells) for cells in zip(*self.rows, strict=True)]
        self.value_shapes: dict[int, Shape] = {}
        for at, cells in enumerate(zip(*self.rows[:30], strict=True)):
            shapes = Counter(shape for cell in cells if (shape := self._shape(cell)) != "gap")
            if shapes and shapes["word"] * 2 <= shapes.total():
                self.value_shapes[at] = "number" if shapes["number"] >= shapes["date"] else "date"

    def _shape(self, cell: str) -> Shape:
        return "gap" if cell in self.gaps else shape_of(cell)

    def _over_values(self, row: list[str]) -> list[bool]:
        """For each filled cell above a column of values, whether it is one of them."""
        shapes = ((self._shape(row[at]), usual) for at, usual in self.value_shapes.items() if at < len(row))
        return [shape == usual for shape, usual in shapes if shape != "gap"]

    def _recurring(self, row: list[str], beyond: int = 0) -> int:
        """How many of the row's words turn up in their own column, more than `beyond` times."""
        cells = zip(row, self.columns, strict=False)
        return sum(self._shape(cell) == "word" and column[cell] > beyond for cell, column in cells)

    def is_header(self, row: list[str]) -> bool:
        fitting = self._over_values(row)
        if not fitting:
            return self._recurring(row) * 2 <= count_filled(row)
        return not all(fitting) or self._names_a_series(row, self.rows)

    def is_second_header(self, top: list[str], row: list[str]) -> bool:
        if row == top or count_filled(row) < 2 or self._recurring(row, beyond=1) * 2 > count_filled(row):
            return False
        fitting = self._over_values(row)
        incomplete = len(set(top) - {""}) < len(set(row) - {""})
        if incomplete and (not fitting or self._names_a_series(row, self.rows[1:])):
            return not self._recurring(row, beyond=1) and len(set(top) - {""}) < len(row) - 1
        return not any(fitting) and (len(fitting) > 1 or (len(fitting) == 1 and (incomplete or "" in row)))

    def _names_a_series(self, row: list[str], below: list[list[str]]) -> bool:
        """Whether its numbers are years or even steps, as in 2021, 2022 or 0, 1, 2, unlike those below."""

        def is_series(cells: list[str]) -> bool:
            numbers = [
                parse_number(cells[at], ".") for at in self.value_shapes if at < len(cells) and cells[at]
            ]
            whole = [number for number in numbers if number is not None and number.is_integer()]
            if not whole or len(set(whole)) < len(numbers):
                return False
            steps = {after - before for before, after in pairwise(whole)}
            even = len(steps) == 1 and (len(whole) > 3 or whole in ([0, 1], [0, 1, 2]))
            return even or all(1800 <= year <= 2100 for year in whole)

        return is_series(row) and sum(map(is_series, below)) * 5 < len(below)


def _groups(upper: Line, lower: Line) -> bool:
    """Whether the line above the header is needed to tell its columns apart."""
    names = [cell for cell in lower.cells if cell]
    unclear = len(set(names)) < len(names) or any(
        above and not name for above, name in zip(upper.cells, lower.cells, strict=False)
    )
    return unclear and upper.number == lower.number - 1 and any(upper.cells[1:])


def _merge(upper: list[str], lower: list[str]) -> list[str]:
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


def _lacks_index_name(top: list[str], below: list[Line]) -> bool:
    """Whether every row starts with its number and the header has no cell for that, as R writes them."""
    longer = all(len(line.cells) == len(top) + 1 and line.cells[-1] for line in below)
    return len(below) > 1 and longer and all(line.cells[0] == str(at + 1) for at, line in enumerate(below))


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))
