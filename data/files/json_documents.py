"""Finding the rows of JSON text: an array of them, the one table that an object wraps, or those of pages.

A wrapped table is parsed twice: once to outline the document and choose, and once to stream its rows.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any, TextIO

from ...api.errors import InvalidOption, quoted, suggest
from ...api.names import column_key, name_words, normalise_text
from ...api.nested import lift_nested
from .json_scanner import JsonScanner, LongList, Piece, Position
from .json_tables import HEADER_KEYS, SIDE_ROWS, JsonTable, Keys, TableFinder
from .source import SeveralSheets, Source

ROWS_KEYS = {"data", "results", "records", "rows", "items", "features"}
"""The keys under which even a short list is a rival to a long one."""
PAGE_WORDS = {
    "page",
    "pages",
    "paging",
    "pagination",
    "next",
    "prev",
    "previous",
    "cursor",
    "offset",
    "limit",
}
"""An object is a page if each key beside its records has one of these words."""
PAGE_WORDS |= {
    "count",
    "total",
    "more",
    "links",
    "meta",
    "metadata",
    "info",
    "ok",
    "success",
    "object",
    "kind",
}

_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{]|\[[ \t]*\n)')
_OPENING_CHARS = 1000
_SIDE_SHARE = 0.25  # A table within this and `SIDE_ROWS`, beside the longest, is not a rival to it.
_LISTED_TABLES = 8


@dataclass
class JsonDocument:
    """JSON text from `start` on. What is chosen or passed over in it is added to `notes`."""

    source: Source
    text: TextIO
    start: Position
    notes: list[str]
    expected: Collection[str] = ()
    """A model's columns, which tell where the rows are unless a table is `wanted`."""
    wanted: str | None = None
    header_line: int | None = None

    def read(self) -> Iterator[Piece] | None:
        """Its rows, or None if the text has a row on each line or is not JSON."""
        scanner = self._scan(self.start)
        if not _OPENING.match(scanner.preview(_OPENING_CHARS)):
            return None
        return self._read_array(scanner) if scanner.take("[") else self._read_objects(scanner)

    @property
    def _finder(self) -> TableFinder:
        return TableFinder(self.expected, self.header_line)

    def _scan(self, start: Position) -> JsonScanner:
        return JsonScanner(self.source, self.text, start)

    def _read_array(self, scanner: JsonScanner) -> Iterator[Piece]:
        if scanner.peek() != "{":
            head = [row for rows, _ in islice(self._items(), 2) for row in rows]
            table = self._finder.with_own_header((), head)
            return self._name_cells(self._items(), table) if table else self._items()
        outline = [scanner.outline(HEADER_KEYS)]
        if scanner.take(",") and scanner.peek() == "[":
            outline.append(scanner.outline(HEADER_KEYS))
        if not scanner.take("]") or scanner.peek():
            return self._read_pages(self._items(), outline[0]) or self._items()
        return self._read_table(outline, outline[0]) or self._items()  # `[{...}]` or `[{...}, [...]]`

    def _read_objects(self, scanner: JsonScanner) -> Iterator[Piece] | None:
        first = scanner.outline(HEADER_KEYS)
        is_one_line, is_whole = scanner.position.line == self.start.line, not scanner.peek()
        if rows := self._read_table(first, first) if is_whole else self._read_pages(self._objects(), first):
            return rows
        if is_whole and not self.expected and (not is_one_line or [] in first.values()):
            raise self.source.unreadable("is one JSON object with no records in it; give a list of rows")
        return None if is_one_line else self._objects()

    def _items(self) -> Iterator[Piece]:
        scanner = self._scan(self.start)
        yield from scanner.items()
        scanner.expect("")

    def _objects(self) -> Iterator[Piece]:
        """Objects one after another, maybe over several lines each, as jq writes them."""
        scanner = self._scan(self.start)
        while scanner.peek() == "{":
            yield scanner.value()
        scanner.expect("")

    def _read_table(self, outline: Any, top: dict[str, Any]) -> Iterator[Piece] | None:
        """The rows of the table in a document, or None if its `top` object is itself a row."""
        found = self._finder.find(outline)
        if not (table := self._choose(found, top)):
            return None
        others = [each for each in found.values() if each is not table and len(each.rows) > 1]
        if others and not self.expected and self.wanted is None:
            chosen = f"Read the records under {quoted(table.name)}, not {_listed(others)}"
            self.notes.append(f"{chosen}; --sheet picks another list.")
        rows = table.rows
        pieces = self._scan(rows.start).items() if isinstance(rows, LongList) else iter([(rows, "")])
        return self._name_cells(pieces, table) if table.header else pieces

    def _name_cells(self, pieces: Iterable[Piece], table: JsonTable) -> Iterator[Piece]:
        """Arrays as objects. Under a header of their own they may end early, as a spreadsheet's rows do."""
        header, skipped = table.header or [], table.skipped
        lengths = range(0 if skipped else len(header), len(header) + 1)
        for rows, text in pieces:
            rows, skipped = rows[skipped:], max(skipped - len(rows), 0)
            if not all(type(row) is list and len(row) in lengths for row in rows):
                where = f" of {quoted(table.name)}" if table.path else ""
                raise self.source.unreadable(
                    f"names {len(header)} columns, but not every row{where} has as many cells; even them out"
                )
            yield [dict(zip_longest(header, row)) for row in rows], text

    def _read_pages(self, pages: Iterable[Piece], first: dict[str, Any]) -> Iterator[Piece] | None:
        """The records inside each of several objects, or None if those, by the `first`, are the rows."""
        if self.expected and all(name in first for name in self.expected):
            return None
        found = {name: each for name, each in self._finder.find(first).items() if _is_list(first, each)}
        if self.wanted is not None or self.expected:
            table = self._choose(found, first)
            is_meant = table and (self.wanted is not None or _count_present(self.expected, table.first_rows))
        else:
            table = next((each for each in found.values() if not each.is_metadata), None)
            is_meant = table and _is_page(first, table.path)
            if table and not is_meant and len(table.rows) > 1:
                self.notes.append(
                    f"Each row has records of its own; --sheet {quoted(table.name)} reads those."
                )
        return self._join_pages(pages, table) if table and is_meant else None

    def _join_pages(self, pieces: Iterable[Piece], table: JsonTable) -> Iterator[Piece]:
        total = lacking = 0
        for pages, text in pieces:
            lists = [rows for page in pages if type(rows := _value_at(page, table.path)) is list]
            total, lacking = total + len(pages), lacking + len(pages) - len(lists)
            yield list(chain.from_iterable(lists)), text
        if lacking or not self.expected:
            note = f"Joined the records under {quoted(table.name)} in {total:,} objects"
            self.notes.append(f"{note}, of which {lacking:,} had no such list." if lacking else f"{note}.")

    def _choose(self, found: dict[str, JsonTable], top: dict[str, Any]) -> JsonTable | None:
        """The table that holds the rows, or None if `top`, which has them all inside it, is itself a row."""
        wanted, expected = self.wanted, self.expected
        if wanted in found:
            return found[wanted]
        counts = {name: _count_present(expected, table.first_rows) for name, table in found.items()}
        best = max(counts.values(), default=0)
        tables = [table for name, table in found.items() if counts[name] == best]
        if expected and not best:  # One user's ratings look like a series.
            tables = [table for table in tables if not table.is_series]
        is_row = _count_present(expected, [top]) >= best if best else not top.keys().isdisjoint(expected)
        if is_row or not tables:
            return None
        if wanted is not None:
            raise InvalidOption(
                f"There is no list {quoted(wanted)} in {self.source.name}; {suggest(wanted, found)}"
            )
        tables = [table for table in tables if not table.is_metadata] or tables
        tables = [table for table in tables if not table.is_series or len(table.rows) > SIDE_ROWS] or tables
        # Any list with the model's columns could be meant, but a small object keyed by them describes them.
        few = max(min(SIDE_ROWS, _SIDE_SHARE * len(tables[0].rows)), 1)
        tables = [each for each in tables if _is_rival(each, few) or (best and not each.is_keyed)] or tables[
            :1
        ]
        if len(tables) > 1:
            problem = f"has records under {_listed(tables)}; pick one with --sheet, or give that list alone"
            raise SeveralSheets(f"{self.source.subject} {problem}.", [table.name for table in tables])
        return tables[0]


def _is_rival(table: JsonTable, few: float) -> bool:
    """Whether a table could be meant as well as the longest, beside which `few` rows are negligible."""
    return len(table.rows) > (1 if ROWS_KEYS.intersection(table.path[-1:]) else few)


def _listed(tables: list[JsonTable]) -> str:
    listed = ", ".join(f"{quoted(each.name)} ({len(each.rows):,} rows)" for each in tables[:_LISTED_TABLES])
    return f"{listed} and others" if len(tables) > _LISTED_TABLES else listed


def _count_present(names: Collection[str], rows: list[dict[str, Any]]) -> int:
    """How many of these columns have a plain cell in some row."""
    cells = chain.from_iterable(row.items() for row in lift_nested(rows, names)) if names else ()
    present = {key for key, cell in cells if type(cell) not in (dict, list, LongList)}
    return len(set(map(column_key, names)).intersection(column_key(normalise_text(key)) for key in present))


def _is_list(page: dict[str, Any], table: JsonTable) -> bool:
    """Whether a table is a list of objects that keys alone lead to."""
    return _value_at(page, table.path) is table.rows and not table.header and bool(table.first_rows)


def _is_page(page: dict[str, Any], path: Keys) -> bool:
    """Whether an object has nothing but the records at `path`, and details of paging."""
    beside = (key for depth, step in enumerate(path) for key in _value_at(page, path[:depth]) if key != step)
    return all(PAGE_WORDS.intersection(name_words(key)) for key in beside)


def _value_at(value: Any, path: Keys) -> Any:
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value
