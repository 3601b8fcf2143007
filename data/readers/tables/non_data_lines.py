"""Dropping the lines below a header that are not data: blanks, titles, footnotes, totals, more headers.

Arrow picks out the few suspects, and only those are looked at one by one.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, InvalidInput, quoted
from ....api.names import column_key
from ...schema.arrow_arrays import pc
from ...schema.literals import TOTAL_ROW_LABEL
from .blocks import Block, Header, TableStream
from .line_types import COMMENT_MARKS, Line, cell_type, count_filled, is_value

_FOOTNOTE = re.compile(r"[*†]|.*: ")
_FOOT_ROWS = 5
_EMPTY_LINE_DISCOUNT = 10  # Arrow splits a line of the header's width, far sooner than Python can.


class SecondTable(AmbiguousFile):
    """Another table has its header on `line`, and the first one ends by `last_line`.

    Unless it `is_set_apart` from the first, it may be a row of words.
    It is internal, for a retrain's search for its table. Callers see it as an `AmbiguousFile`.
    """

    def __init__(self, message: str, line: int = 0, last_line: int = 0, is_set_apart: bool = False) -> None:
        super().__init__(message)
        self.line, self.last_line, self.is_set_apart = line, last_line, is_set_apart


@dataclass
class Grid:
    """Lines of trimmed text, cut or padded to one width."""

    columns: list[pa.Array]
    lines: np.ndarray
    uneven: dict[int, list[str]] = field(default_factory=dict)
    """The cells of the rows that had fewer, or more that were filled, by index."""

    @classmethod
    def from_lines(cls, lines: list[Line], width: int) -> "Grid":
        """Transpose lines of any length into `width` columns."""
        rows = [cells for _, cells in lines]
        uneven = {at: cells for at, cells in enumerate(rows) if len(cells) < width or any(cells[width:])}
        for at, cells in uneven.items():
            rows[at] = cells + [""] * (width - len(cells))
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=False)][:width]
        return cls(columns, np.array([number for number, _ in lines]), uneven)


def drop_non_data(grid: Grid, header: Header, stream: TableStream) -> Block:
    """Return the rows of data. Other lines are noted, and a ragged row or a second table is refused."""
    filled = np.zeros(len(grid.lines), np.int32)
    for cells in grid.columns:
        filled += pc.binary_length(cells).to_numpy() > 0
    within = grid.lines <= (stream.options.last_line or np.inf)
    keep = (filled > 0) & within
    suspects = np.flatnonzero(keep & _find_suspects(grid, header, filled))
    non_data: list[tuple[int, Sequence[str]]] = []
    if len(suspects):
        classifier = _LineClassifier(grid, header, stream, filled)
        rows = zip(*(cells.take(suspects).to_pylist() for cells in grid.columns), strict=True)
        for at, cells in zip(suspects.tolist(), rows, strict=True):
            if classifier.is_non_data(at, list(cells)):
                non_data.append((at, cells))
                keep[at] = False
    empty = int((within & (filled == 0)).sum())
    stream.count_lines(int(keep.sum()), empty=empty, others=len(non_data))
    stream.count_blank_cells(empty * header.width // _EMPTY_LINE_DISCOUNT)
    if stream.notes_empty_rows and keep.any():
        non_data += [(at, ()) for at in np.flatnonzero(filled[: np.flatnonzero(keep)[-1]] == 0).tolist()]
    for at, cells in sorted(non_data):
        stream.notes.set_aside(int(grid.lines[at]), cells)
    table = pa.table(grid.columns, names=header.names)
    return Block(table, grid.lines) if keep.all() else Block(table.filter(keep), grid.lines[keep])


def _find_suspects(grid: Grid, header: Header, filled: np.ndarray) -> np.ndarray:
    """(lines,) bool: those that are sparse, uneven, under a blank line, or have a word out of place."""
    suspect = filled <= min(2, header.least_cells // 2)
    suspect[list(grid.uneven)] = True
    suspect[1:] |= filled[:-1] == 0
    starts: dict[int, list[str]] = {}  # the first filled cell of each header row, by its column
    for row in header.rows:
        at = int(np.argmax([bool(cell) for cell in row]))
        starts.setdefault(at, []).append(row[at])
    tests = [pc.match_substring_regex(grid.columns[min(starts, default=0)], TOTAL_ROW_LABEL)]
    for at, cells in starts.items():  # `equal` is several times faster, and one header row is the usual case.
        column = grid.columns[at]
        tests.append(pc.is_in(column, pa.array(cells)) if cells[1:] else pc.equal(column, cells[0]))
    # Any word, but not the "e" of 1e5, the "T" of an ISO time, or the commonest tokens for a missing value.
    for at in header.value_columns[:2]:
        word = pc.match_substring_regex(grid.columns[at], r"^\pL")
        tests.append(pc.and_not(word, pc.is_in(grid.columns[at], pa.array(["NA", "NaN", "nan", "null"]))))
    for test in tests:
        suspect |= test.to_numpy(zero_copy_only=False)
    return suspect


class _LineClassifier:
    """Decides what a suspect line of a grid is. `filled` counts each line's filled cells."""

    def __init__(self, grid: Grid, header: Header, stream: TableStream, filled: np.ndarray) -> None:
        self.grid, self.header, self.stream, self.filled = grid, header, stream, filled
        self.headers = {tuple(map(str.casefold, row)) for row in header.rows}
        self.name_sets = {frozenset(row) - {""} for row in header.rows}
        self.counts: dict[int, Counter[str]] = {}

    def is_non_data(self, at: int, cells: list[str]) -> bool:
        """Whether the line at index `at` is to be dropped. A ragged row or a second table raises."""
        header, given, line = self.header, self.grid.uneven.get(at, cells), int(self.grid.lines[at])
        ragged = len(given) < header.least_cells or len(given) > header.width
        first, text = next((index, cell) for index, cell in enumerate(cells) if cell)
        if self._repeats_header(cells) or (ragged and text.startswith(COMMENT_MARKS)):
            return True
        if re.match(TOTAL_ROW_LABEL, text) and self._is_total(at, cells, first):
            return True

        types = [cell_type(cells[index]) for index in header.value_columns]
        words = types.count("word")
        values = len(types) - words - types.count("missing")
        is_label = header.least_cells > 1 and not self._is_category(at, first, text)
        may_be_title = is_label and not values and (words or self.filled[at] == 1)
        if may_be_title and self._repeats_header(self._row(at + 1)):
            return True
        if types and (ragged or types[0] == "word") and self._is_above_header(at):
            return True
        if ragged and self._is_set_apart(at) and any(map(is_value, given)) and self._is_row_of_names(at + 1):
            raise self._second_table(at, at + 1)
        if self._starts_table(at, given, words, values):
            raise self._second_table(at, at)
        is_measurement = is_value(text) and first in header.value_columns
        # A row may have nothing but its text, as one does that is looked up by its name.
        is_own_text = not ragged and not text.startswith(("*", "†")) and self._is_text_column(first)
        if is_label and cell_type(text) != "missing" and not is_measurement and not is_own_text:
            half_empty = self.filled[at] * 2 <= header.least_cells
            # In a table of two columns, one filled cell is as likely a row with a missing value.
            alone = self.filled[at] == 1 and (header.least_cells > 2 or _FOOTNOTE.match(text))
            is_note = not values and (alone or ragged or (half_empty and words))
            if is_note or (half_empty and text.endswith(":")):
                return True
        if ragged:
            raise InvalidInput(
                f"{self.stream.place(line)} has {len(given)} cells but the table has {header.least_cells}; "
                "add or remove separators, and put quotes around a cell that holds one."
            )
        return False

    def _second_table(self, start: int, names: int) -> SecondTable:
        """The error for a table that starts at one index, and has its names at the same or the next."""
        first, line = int(self.grid.lines[start]), int(self.grid.lines[names])
        return SecondTable(
            f"{self.stream.place(line)} looks like the header of a second table "
            f"({quoted(', '.join(self._given(names)))}); pass --last-line {first - 1} for the first table, "
            f"or --header-line {line} for the second.",
            line,
            first - 1,
            self._is_set_apart(start),
        )

    def _given(self, at: int) -> list[str]:
        """The cells of the line at index `at`, however many it has."""
        return self.grid.uneven.get(at) or self._row(at)

    def _is_row_of_names(self, at: int) -> bool:
        names = [cell for cell in self._given(at) if cell]
        is_distinct = 1 < len(names) == len(set(names))
        return is_distinct and not any(map(is_value, names)) and count_filled(self._given(at + 1)) > 1

    def _row(self, at: int) -> list[str]:
        """The cells of the line at index `at`, or none past the grid's end."""
        return [cells[at].as_py() for cells in self.grid.columns] if at < len(self.filled) else []

    def _is_set_apart(self, at: int) -> bool:
        """Whether row `at` is under a blank line or a title, or it and the next have another width."""
        above = [cell for cell in self._row(at - 1) if cell] if at else None
        if above is not None and len(above) <= 1 and not any(map(is_value, above)):
            return True
        return all(row in self.grid.uneven for row in (at, at + 1))

    def _repeats_header(self, cells: list[str]) -> bool:
        return tuple(map(str.casefold, cells)) in self.headers

    def _is_above_header(self, at: int) -> bool:
        """Whether row `at` is a file's details, or their keys, as found above each copy of the names."""
        for below in (at + 1, at + 2):
            if not (row := self._row(below)) or is_value(row[self.header.value_columns[0]]):
                break
            if self.header.rows[:1] == [row]:
                return True
        return False

    def _starts_table(self, at: int, cells: list[str], words: int, values: int) -> bool:
        """Whether these are distinct names, with more lines under them."""
        names = [cell for cell in cells if cell]
        if len(names) < 2 or len(set(names)) < len(names) or not self.filled[at + 1 : at + 2].any():
            return False
        if set(names) in self.name_sets:
            return True
        within_width = enumerate(cells[: self.header.width])
        if values or any(self._is_category(at, index, cell) for index, cell in within_width):
            return False
        if at and self.filled[at - 1] <= 1 and all(cell_type(name) == "word" for name in names):
            below = self._row(at + 1)
            if count_filled(below) >= len(names) - 1 and any(map(is_value, below)):
                return bool(words) or len(names) != self.header.least_cells
        return words > 1 and len(names) * 2 > self.header.least_cells

    def _is_total(self, at: int, cells: list[str], first: int) -> bool:
        """Whether a row that starts with "Total" sums the others, rather than being one of them."""
        if cells[first] in self.stream.categories_of(self.header.names[first]):
            return False
        skipped = (first, *self.header.value_columns)
        others = [cell for index, cell in enumerate(cells) if index not in skipped]
        at_foot = np.count_nonzero(self.filled[at:]) <= _FOOT_ROWS and self._count(first, cells[first]) <= 1
        blank_labels = len(others) > self.header.width - self.header.least_cells and not any(others)
        return first in self.header.value_columns or bool(at_foot and at > 1) or blank_labels

    def _is_text_column(self, index: int) -> bool:
        return column_key(self.header.names[index]) in self.stream.text_columns

    def _is_category(self, at: int, index: int, text: str) -> bool:
        """Whether this word of row `at` is one of its column's categories, because another row has it."""
        if not text or index in self.header.value_columns:
            return False
        return self._count(index, text) > int(self.filled[at] > 1)

    def _count(self, index: int, text: str) -> int:
        """How often the text is in its column, among rows with at least two filled cells."""
        if index not in self.counts:
            self.counts[index] = Counter(self.grid.columns[index].filter(self.filled > 1).to_pylist())
        return self.counts[index][text]
