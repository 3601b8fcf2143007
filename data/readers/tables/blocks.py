"""What every table format is read into: a stream of Arrow tables whose rows know where they came from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ....api.errors import TooLarge, quoted
from ....api.names import tidy
from ...files.limits import (
    BLANK_CELLS,
    MAX_COLUMNS,
    MAX_EMPTY_LINES,
    MAX_OTHER_LINES,
    MAX_TABLE_CELLS,
    check_size,
)
from ...files.source import Source

_LISTED_LINES = 10


@dataclass
class Block:
    table: pa.Table
    lines: np.ndarray
    """Each row's line in a file of lines, counted from 1, or else its index."""
    parsed: Sequence[list[Any]] = ()
    """For JSON, each column's own cells, which may be of several types."""

    def slice(self, start: int, count: int) -> "Block":
        rows = slice(start, start + count)
        return Block(self.table.slice(start, count), self.lines[rows], [cells[rows] for cells in self.parsed])


@dataclass
class Notes:
    """What the user should know about how a file was read."""

    remarks: list[str] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list)
    _count: int = 0

    def set_aside(self, line: int, cells: Sequence[str]) -> None:
        self._count += 1
        if self._count <= _LISTED_LINES:
            shown = quoted(" ".join(filter(None, cells)), 40) if any(cells) else "empty"
            self._lines.append(f"line {line} ({shown})")

    def take(self) -> list[str]:
        """The notes since the last call."""
        notes = self.remarks
        if self._count:
            more = f" and {self._count - _LISTED_LINES} more" if self._count > _LISTED_LINES else ""
            notes.append(f"Set aside as not data: {', '.join(self._lines)}{more}.")
        self.remarks, self._lines, self._count = [], [], 0
        return notes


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


@dataclass
class TableStream:
    """A table on its way in. The fields after `blocks` are final once the first block has arrived."""

    name: str
    unit: Literal["Line", "Row"] = "Row"
    blocks: Iterable[Block] = ()
    notes: Notes = field(default_factory=Notes)
    separator: str = ""
    """Between the cells of a text file, where it hints at the decimal mark."""
    header: Header | None = None
    """A delimited file's. If it is given beforehand, with the separator, neither is looked for."""
    header_notes: list[str] = field(default_factory=list)
    """Those of the notes that finding the header gave rise to."""
    named: bool = True
    """False where columns have only their positions."""
    is_answered: bool = False
    """Whether each row gets a row of output, so that a caller must hear of an empty one."""
    categories: dict[str, Sequence[object]] = field(default_factory=dict)
    """What a model knows each column to hold, by folded name. Its "Average" is no row of totals."""
    expected_cells: int = 0
    """The size of the whole table, where it can be told before reading it."""
    source: Source | None = None
    """The file or body that it comes from, whose size sets limits on it."""
    _rows: int = 0
    _empty_lines: int = 0
    _other_lines: int = 0
    _blank_cells: int = 0

    def place(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def expect(self, cells: int) -> None:
        self.expected_cells = cells

    def check_width(self, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise TooLarge(f"There are over {MAX_COLUMNS:,} columns in {self.name}; leave some out.")

    def check_cells(self, cells: int) -> None:
        check_size(self.name, cells, MAX_TABLE_CELLS, "train on a sample of the rows")

    def count_blank_cells(self, cells: int) -> None:
        """Add up cells that are split only to be dropped, which no limit on a table's size sees."""
        self._blank_cells += cells
        if self.source:
            self.source.check(BLANK_CELLS, self._blank_cells)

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


def numbered(tables: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[Block]:
    """Blocks of a format that has rows but no lines."""
    start = 0
    for table in tables:
        whole = table if isinstance(table, pa.Table) else pa.Table.from_batches([table])
        named = whole.rename_columns(distinct_names(table.schema.names))
        yield Block(named, np.arange(start, start + table.num_rows))
        start += table.num_rows


def positional_name(index: int) -> str:
    return f"column_{index + 1}"


def distinct_names(names: Sequence[str]) -> list[str]:
    """Tidy names. A blank one is called after its position, and a repeat gets a number."""
    given = [tidy(name) or positional_name(index) for index, name in enumerate(names)]
    reserved, distinct, counts = set(given), {}, {}
    for name in given:
        candidate, count = name, counts.get(name, 1)
        while candidate in distinct or (count > 1 and candidate in reserved):
            count += 1
            candidate = f"{name}_{count}"
        distinct[candidate], counts[name] = None, count
    return list(distinct)
