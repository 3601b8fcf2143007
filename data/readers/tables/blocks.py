"""What every table format is read into: a stream of Arrow tables whose rows know where they came from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from ....api.errors import TooLarge, quoted
from ....api.names import column_key, normalise_text
from ...files.limits import BLANK_CELLS, MAX_COLUMNS, MAX_EMPTY_LINES, MAX_OTHER_LINES, Limit
from ...files.source import Source
from ...schema import Column
from ...schema.rows import Place
from ..options import ReadOptions

_LISTED_LINES = 10


@dataclass
class Block:
    """Consecutive rows of a table."""

    table: pa.Table
    lines: np.ndarray  # each row's line in a file of lines, counted from 1, or else its index
    parsed: Sequence[list[Any]] = ()  # for JSON, each column's own cells, which may be of several types

    def slice(self, start: int, count: int) -> "Block":
        """Up to `count` rows, from the index `start`."""
        rows = slice(start, start + count)
        return Block(self.table.slice(start, count), self.lines[rows], [cells[rows] for cells in self.parsed])

    def take(self, rows: np.ndarray) -> "Block":
        """The rows at these indices."""
        parsed = [[cells[row] for row in rows.tolist()] for cells in self.parsed]
        return Block(self.table.take(rows), self.lines[rows], parsed)

    def with_columns(self, names: Sequence[str]) -> Self:
        """This block, with a column of missing values for each of `names` that it lacks."""
        absent = sorted(set(names).difference(self.table.column_names))
        columns = self.table.columns + [pa.nulls(len(self.table))] * len(absent)
        return replace(self, table=pa.table(columns, self.table.column_names + absent))


@dataclass
class Notes:
    """What the user should know about how a file was read."""

    messages: list[str] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list)
    _count: int = 0

    def set_aside(self, line: int, cells: Sequence[str]) -> None:
        """Record a line that is not data."""
        self._count += 1
        if self._count <= _LISTED_LINES:
            shown = quoted(" ".join(filter(None, cells)), 40) if any(cells) else "empty"
            self._lines.append(f"line {line} ({shown})")

    def take(self) -> list[str]:
        """Return and clear the notes so far."""
        notes = self.messages
        if self._count:
            more = f" and {self._count - _LISTED_LINES} more" if self._count > _LISTED_LINES else ""
            notes.append(f"Set aside as not data: {', '.join(self._lines)}{more}.")
        self.messages, self._lines, self._count = [], [], 0
        return notes


@dataclass
class Header:
    """The header of a text file or a sheet. It is part of a `ChunkFormat`, so its field names are fixed."""

    names: list[str]  # one for each position, whether or not the file names it
    rows: list[list[str]]  # its lines, with those that give the names first; none if the file has no header
    last_line: int
    value_columns: list[int]  # the positions that hold numbers or dates, where a word is out of place
    least_cells: int
    """A row of data has at least this many cells. Any further ones are unnamed."""

    @property
    def width(self) -> int:
        return len(self.names)


@dataclass
class TableStream:
    """A table that is being read: its blocks, and what is known about it.

    The fields after `blocks` are final once the first block has arrived.
    """

    name: str
    options: ReadOptions
    model_columns: Sequence[Column]  # the columns of the model that it is read for, if there is one
    source: Source | None = None
    unit: Literal["Line", "Row"] = "Row"
    takes_options: bool = True
    """Whether its sender can give reading options, so that messages may advise them."""
    notes_empty_rows: bool = False
    """Whether empty rows are noted, since they shift the output rows that follow."""
    header_digests: list[str] = field(default_factory=list)
    """The `row_digest` of each header row under the first: the model's, and then this file's too."""
    notes: Notes = field(default_factory=Notes)
    blocks: Iterable[Block] = ()
    separator: str = ""
    header: Header | None = None  # if it is given beforehand, with the separator, neither is looked for
    header_notes: list[str] = field(default_factory=list)
    named: bool = True  # false where columns have only their positions
    expected_cells: int = 0  # the size of the whole table, where it can be told before reading it
    reopen: Callable[[Sequence[str]], "TableStream"] = field(init=False, repr=False, compare=False)
    """Opens the table again from its start, given the columns to keep. `open_table` sets it."""
    _rows: int = 0
    _empty_lines: int = 0
    _other_lines: int = 0
    _blank_cells: int = 0

    @cached_property
    def _categories(self) -> dict[str, Sequence[object]]:
        return {column_key(column.name): column.values for column in self.model_columns}

    def categories_of(self, name: str) -> Sequence[object]:
        """The values that the model knows for a column, if any."""
        return self._categories.get(column_key(name), ())

    @cached_property
    def text_columns(self) -> set[str]:
        """The `column_key` of each column that is known to be of the kind text."""
        kinds = {column.name: column.kind for column in self.model_columns} | self.options.kind
        return {column_key(name) for name, kind in kinds.items() if kind == "text"}

    def place(self, line: int) -> str:
        """What messages call a line, such as "Line 5 of a.csv"."""
        return f"{self.unit} {line} of {self.name}"

    def place_of(self, lines: np.ndarray) -> Place:
        """A function that names rows by their index in `lines`."""
        return lambda index: self.place(int(lines[index]))

    def check(self, limit: Limit, amount: int) -> None:
        """Apply a limit that grows with a file's size. Data that is already in memory has none."""
        if self.source:
            self.source.check(limit, amount)

    def check_width(self, columns: int) -> None:
        """Refuse too many columns."""
        if columns > MAX_COLUMNS:
            raise TooLarge(f"There are over {MAX_COLUMNS:,} columns in {self.name}; leave some out.")

    def count_blank_cells(self, cells: int) -> None:
        """Add up cells that are split only to be dropped, which no limit on a table's size sees."""
        self._blank_cells += cells
        self.check(BLANK_CELLS, self._blank_cells)

    def count_lines(self, rows: int, *, empty: int, others: int) -> None:
        """Add up rows, empty lines and other lines, and refuse a file that is nearly all the last two."""
        self._rows += rows
        self._empty_lines += empty
        self._other_lines += others
        for count, limit, what in (
            (self._empty_lines, MAX_EMPTY_LINES, "empty lines"),
            (self._other_lines, MAX_OTHER_LINES, "lines that are not data"),
        ):
            if count > limit + 3 * self._rows:
                raise TooLarge(f"There are over {limit:,} {what} in {self.name}; remove them.")


def positional_name(index: int) -> str:
    """The name of a column that its file does not name."""
    return f"column_{index + 1}"


def distinct_names(names: Sequence[str]) -> list[str]:
    """Normalise column names. A blank one is called after its position, and a repeat gets a number."""
    given = [normalise_text(name) or positional_name(index) for index, name in enumerate(names)]
    reserved, distinct, counts = set(given), {}, {}
    for name in given:
        candidate, count = name, counts.get(name, 1)
        while candidate in distinct or (count > 1 and candidate in reserved):
            count += 1
            candidate = f"{name}_{count}"
        distinct[candidate], counts[name] = None, count
    return list(distinct)
