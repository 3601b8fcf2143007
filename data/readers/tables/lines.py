"""Lines of text cells, and where a table starts among them."""

from collections import Counter
from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

from ...schema.dates import parse_moment
from ...schema.literals import GAPS, UNIT, parse_number

Shape = Literal["gap", "number", "date", "word"]
COMMENT_MARKS = ("# ", "//", "```")


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return count_filled(self.cells)

    @property
    def is_wordy(self) -> bool:
        return all(shape_of(cell) == "word" for cell in self.cells if cell)


@lru_cache(maxsize=4096)
def shape_of(cell: str) -> Shape:
    if cell.lower() in GAPS:
        return "gap"
    bare = UNIT.sub("", cell).strip()
    if parse_number(bare, ".") is not None or parse_number(bare, ",") is not None:
        return "number"
    return "date" if parse_moment(cell, True) or parse_moment(cell, False) else "word"


def is_value(cell: str) -> bool:
    return shape_of(cell) in ("number", "date")


def count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def usual_length(lines: list[Line]) -> int:
    """How many cells most lines have. The later lines win a tie."""
    return Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0][0]


def table_start(lines: list[Line]) -> int:
    """The index of the first line that is not a title, a note or a "key, value" pair. None is blank."""
    early, split = range(len(lines) - 1), sum(line.filled > 1 for line in lines)
    if split < 3 and split <= len(lines) / 4:  # One column, whose title ends with a blank line.
        return next((at for at in early[1:6] if _follows_blank(lines, at) and _rows_under(lines, at)), 0)

    length = usual_length([line for line in lines if line.filled > 1])
    widest = max(line.filled for line in lines if len(line.cells) == length)
    first = next((at for at, line in enumerate(lines) if line.filled > max(widest / 2, 1)), 0)
    openers = [at for at in early if lines[at].filled > 1 and lines[at].is_wordy and _rows_under(lines, at)]
    for at in openers:
        if lines[at].filled > 2 or _is_pair_table(lines, at, at < first, at == openers[-1]):
            return at if at <= first or _is_preamble(lines, at, length) else first
    # A header counts however many of its names are blank.
    above = lines[first - 1]
    return first - 1 if first and not above.cells[0] and _rows_under(lines, first - 1) else first


def _is_pair_table(lines: list[Line], at: int, above_wider: bool, last: bool) -> bool:
    """Whether two words head a table. Details such as "Source, WDI" over "Rows, 344" look much the same."""
    if lines[at].cells[0].endswith(":") or (above_wider and shape_of(lines[at + 1].cells[0]) == "word"):
        return False
    return _rows_under(lines, at) > 2 or (last and not above_wider)


def _rows_under(lines: list[Line], at: int) -> int:
    """How many lines in a row, up to three, have a number or a date under one of this line's words."""
    words = [index for index, cell in enumerate(lines[at].cells) if shape_of(cell) == "word"]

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
