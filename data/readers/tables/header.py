"""Finding the header among the first lines of a text file or a sheet."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ....api.errors import InvalidOption, UnreadableFile
from ...schema.literals import parse_number
from ..options import ReadOptions
from .blocks import TableStream, distinct_names
from .lines import Line, Shape, count_filled, padded, shape_of, table_start, usual_length

Expected = Mapping[str, bool]
"""The columns that a model takes, if there is one, and whether each holds numbers or dates."""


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


def find_header(head: list[Line], stream: TableStream, options: ReadOptions, expected: Expected) -> Header:
    """Decide which lines name the columns. The lines above them are noted as set aside."""
    lines = [line for line in head if any(line.cells) and line.number >= (options.header_line or 0)]
    if not lines and options.header_line:
        raise InvalidOption(f"There is no line {options.header_line} in {stream.name}; fix --header-line.")
    if not lines:
        raise UnreadableFile(f"There are no rows in {stream.name}; give a table with a header and rows.")
    stream.check_width(max(len(line.cells) for line in lines))

    naming = (at for at, line in enumerate(lines) if expected and expected.keys() <= set(line.cells))
    certain = 0 if options.header_line else next(naming, None)
    start = table_start(lines) if certain is None else certain
    top, body = lines[start], _Body(lines[start:], options.na)
    if options.header_line == 0 or (certain is None and not body.is_header(top.cells)):
        first, end = start, start
    elif len(lines) > start + 2 and body.is_second_header(top.cells, lines[start + 1].cells):
        first, end = start, start + 2
    else:
        first, end = start - 1 if start and _groups(lines[start - 1], top) else start, start + 1
    for line in lines[:first]:
        stream.notes.set_aside(*line)

    rows = [padded(line.cells, body.width) for line in lines[first:end]]
    given = _names(lines[first:end], lines[end:], body.width, stream)
    if not rows and options.header_line is None:
        stream.notes.remarks.append(
            f"Line {top.number} looks like data, so the columns go by position; "
            f"if it is the header, pass --header-line {top.number}."
        )
    stream.named, names = bool(rows), distinct_names(given)
    return Header(
        names,
        [row[: len(names)] for row in rows],
        lines[end - 1].number if rows else top.number - 1,
        [at for at, name in enumerate(names) if expected.get(name, at in body.value_shapes)],
        max((at for at, name in enumerate(given if rows else top.cells) if name), default=0) + 1,
    )


def _names(header: list[Line], below: list[Line], width: int, stream: TableStream) -> list[str]:
    """A name or a blank for each position that a row may fill."""
    if not header:
        return [""] * width
    length, rows = max(len(line.cells) for line in header), [padded(line.cells, width) for line in header]
    names = _merge(*rows) if len(rows) == 2 else rows[0]
    for line, row in zip(header, rows, strict=True):
        if names in rows and row != names:
            stream.notes.set_aside(*line)
    if _lacks_index_name(length, below):
        return ["", *names[:length]]
    # A cell beyond the header's end makes its row ragged: it may be half of a number such as 1,5.
    return names[:length] if any(any(line.cells[length:]) for line in below) else names


class _Body:
    """What the columns hold, going by the lines after the first."""

    def __init__(self, lines: list[Line], gaps: list[str]) -> None:
        self.width = max(usual_length(lines), len(lines[0].cells))
        rows = [line.cells for line in lines[1:] if count_filled(line.cells) > min(1, self.width - 2)]
        self.rows = [padded(row, self.width) for row in rows if row != lines[0].cells]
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
        if not "".join(row).strip("-"):  # A rule, or the units of columns that have none.
            return True
        fitting = self._over_values(row)
        incomplete = len(set(top) - {""}) < count_filled(row)
        if incomplete and (not fitting or self._names_a_series(row, self.rows[1:])):
            return not self._recurring(row, beyond=1) and len(set(top) - {""}) < len(row) - 1
        return not any(fitting) and (len(fitting) > 1 or (len(fitting) == 1 and (incomplete or "" in row)))

    def _names_a_series(self, row: list[str], below: list[list[str]]) -> bool:
        """Whether its numbers are years or even steps, such as 400.5, 401, 401.5, unlike those below."""

        def series(cells: list[str]) -> str | None:
            given = [cells[at] for at in self.value_shapes if at < len(cells) and cells[at]]
            numbers = [
                number for cell in given if (number := parse_number(cell.replace(",", "."), ".")) is not None
            ]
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


def _lacks_index_name(length: int, below: list[Line]) -> bool:
    """Whether every row starts with its number and the header has no cell for that, as R writes them."""
    numbered = (
        len(line.cells) == length + 1 and line.cells[0] == str(at) for at, line in enumerate(below, 1)
    )
    return len(below) > 2 and all(numbered)
