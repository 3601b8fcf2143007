"""Finding the rows of a JSON document: an array of them, or the one table that an object wraps.

A wrapped table is parsed twice: once to outline the document and choose, and once to stream its rows.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain, islice
from typing import Any, TextIO

from ...api.errors import InvalidOption, quoted, suggest
from ...api.names import column_key, normalise_text
from ...api.nested import lift_nested
from .json_scanner import HEAD_ITEMS, JsonScanner, LongList, Piece, Position
from .source import SeveralSheets, Source

HEADER_KEYS = {"columns", "column_names", "fields", "headers", "header", "cols"}
"""The keys of lists that name the cells of rows that are arrays. Each item is a name, or has one."""
NAME_KEYS = ("name", "id", "label", "title")
METADATA_KEYS = HEADER_KEYS | {"meta", "metadata", "_meta", "schema", "units", "facets", "aggregations"}
"""The keys under which a table describes the data, and is read only if there is no other."""
SIDE_KEYS = {"links", "_links", "pagination", "paging", "errors", "warnings"}
"""Those under which that is so if it is short. A graph's `links` are data."""
ROW_KEY = "key"
"""The column for the keys of rows that are kept in an object."""

_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{]|\[[ \t]*\n)')
_OPENING_CHARS = 1000
_SIDE_ROWS, _SIDE_SHARE = 20, 0.25  # A table within both, beside the longest, is not a rival to it.
_MAX_DEPTH = 12
_MAX_TABLES, _LISTED_TABLES = 100, 8

_Path = tuple[str, ...]


@dataclass
class _Table:
    """A part of a document that can be read as rows."""

    path: _Path
    rows: list[Any] | LongList
    header: list[str] | None = None  # for rows that are arrays

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_metadata(self) -> bool:
        keys = set(map(str.lower, self.path))
        return bool(keys & METADATA_KEYS or (keys & SIDE_KEYS and len(self.rows) <= _SIDE_ROWS))

    @property
    def first_rows(self) -> list[dict[str, Any]]:
        return (
            [dict.fromkeys(self.header)]
            if self.header
            else [row for row in _head(self.rows) if type(row) is dict]
        )


def read_document(
    source: Source,
    text: TextIO,
    start: Position,
    wanted: str | None,
    expected: Collection[str],
    notes: list[str],
) -> Iterator[Piece] | None:
    """The rows of the JSON at `start`, or None if the text has a row on each line or is not JSON.

    With no table `wanted`, the one with the `expected` columns or the rows is chosen, and named in `notes`.
    """
    scanner = JsonScanner(source, text, start)
    if not _OPENING.match(scanner.preview(_OPENING_CHARS)):
        return None
    is_array = scanner.take("[")
    document: Any = _outline_wrapping_array(scanner) if is_array else scanner.outline(HEADER_KEYS)
    is_one_line, is_whole = scanner.position.line == start.line, not scanner.peek()
    table = _choose_table(source, document, wanted, expected, notes) if document and is_whole else None
    if table:
        return _read_table(source, text, table)
    if is_array:
        return _read_array(JsonScanner(source, text, start))
    if is_whole and not expected and (not is_one_line or [] in document.values()):
        raise source.unreadable("is one JSON object with no records in it; give a list of rows")
    return None if is_one_line else _read_values(JsonScanner(source, text, start))


def _outline_wrapping_array(scanner: JsonScanner) -> list[Any] | None:
    """The outline of `[{...}]` or `[{...}, [...]]`, or None for any other array, which holds rows."""
    if scanner.peek() != "{":
        return None
    items = [scanner.outline(HEADER_KEYS)]
    if scanner.take(",") and scanner.peek() == "[":
        items.append(scanner.outline(HEADER_KEYS))
    return items if scanner.take("]") else None


def _read_array(scanner: JsonScanner) -> Iterator[Piece]:
    yield from scanner.items()
    scanner.expect("")


def _read_values(scanner: JsonScanner) -> Iterator[Piece]:
    """Objects one after another, over several lines each, as jq writes them."""
    while scanner.peek() == "{":
        yield scanner.value()
    scanner.expect("")


def _read_table(source: Source, text: TextIO, table: _Table) -> Iterator[Piece]:
    given, header = table.rows, table.header
    pieces = JsonScanner(source, text, given.start).items() if isinstance(given, LongList) else [(given, "")]
    for rows, part in pieces:
        if header and not all(type(row) is list and len(row) == len(header) for row in rows):
            raise source.unreadable(
                f"names {len(header)} columns, but not every row of {quoted(table.name)} has as many cells; "
                "even them out"
            )
        yield [dict(zip(header, row, strict=True)) for row in rows] if header else rows, part


def _choose_table(
    source: Source, document: Any, wanted: str | None, expected: Collection[str], notes: list[str]
) -> _Table | None:
    """The table that holds the rows, or None if the document is itself a row."""
    found = _find_tables(document)
    if wanted in found:
        return found[wanted]
    counts = {name: _count_present(expected, table.first_rows) for name, table in found.items()}
    best, row = max(counts.values(), default=0), document[0] if type(document) is list else document
    is_row = _count_present(expected, [row]) >= best if best else not row.keys().isdisjoint(expected)
    if is_row or not found:
        return None
    if wanted is not None:
        raise InvalidOption(f"There is no list {quoted(wanted)} in {source.name}; {suggest(wanted, found)}")
    tables = [table for name, table in found.items() if counts[name] == best]
    tables = [table for table in tables if not table.is_metadata] or tables
    if not best:
        few = min(_SIDE_ROWS, _SIDE_SHARE * max(len(table.rows) for table in tables))
        tables = [table for table in tables if len(table.rows) > max(few, 1)] or tables[:1]
    if len(tables) > 1:
        listed = ", ".join(
            f"{quoted(each.name)} ({len(each.rows):,} rows)" for each in tables[:_LISTED_TABLES]
        )
        more = " and others" if len(tables) > _LISTED_TABLES else ""
        problem = f"has records under {listed}{more}; pick one with --sheet, or give that list alone"
        raise SeveralSheets(f"{source.subject} {problem}.", [table.name for table in tables])
    if len(found) > 1 and not expected:
        notes.append(f"Read the records under {quoted(tables[0].name)}; --sheet picks another list.")
    return tables[0]


def _find_tables(document: Any) -> dict[str, _Table]:
    """The longest tables in a document, by name, from the longest down."""
    parts = list(_walk(document))
    headers = {len(names): names for path, part in parts if (names := _as_header(path, part))}
    tables = filter(None, (_as_table(path, part, headers) for path, part in parts))
    return {table.name: table for table in nlargest(_MAX_TABLES, tables, key=lambda table: len(table.rows))}


def _count_present(names: Collection[str], rows: list[dict[str, Any]]) -> int:
    """How many of these columns have a plain cell in some row."""
    cells = chain.from_iterable(row.items() for row in lift_nested(rows, names)) if names else ()
    present = {key for key, cell in cells if type(cell) not in (dict, list, LongList)}
    return len(set(map(column_key, names)).intersection(column_key(normalise_text(key)) for key in present))


def _walk(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Every object and list that may be a table or wrap one. The cells of a table's rows are not."""
    if type(value) not in (dict, list, LongList) or len(path) > _MAX_DEPTH:
        return
    is_wrapping_list = type(value) is list and (not path or (len(value) == 1 and type(value[0]) is dict))
    if path or not is_wrapping_list:
        yield path, value
    if is_wrapping_list or (type(value) is dict and not _is_keyed_table(value)):
        for key, inner in value.items() if type(value) is dict else enumerate(value):
            yield from _walk(inner, (*path, str(key)))


def _head(items: list[Any] | LongList) -> list[Any]:
    return items.head if isinstance(items, LongList) else items[:HEAD_ITEMS]


def _as_header(path: _Path, part: Any) -> list[str] | None:
    """The distinct names that a list such as `columns` gives."""
    if type(part) is not list or path[-1].lower() not in HEADER_KEYS:
        return None
    names = [
        next(filter(None, map(item.get, NAME_KEYS)), None) if type(item) is dict else item for item in part
    ]
    are_names = {str, int}.issuperset(map(type, names))
    return list(map(str, names)) if are_names and len(set(map(str, names))) == len(names) else None


def _as_table(path: _Path, part: Any, headers: dict[int, list[str]]) -> _Table | None:
    """`part` as a table, if it has the shape of one. `headers` are by their width."""
    if type(part) is dict:
        rows = _keyed_rows(part) if _is_keyed_table(part) else _zipped_rows(part)
        return _Table(path, rows) if rows else None
    types = set(map(type, head := _head(part))) - {type(None)}
    if types == {dict}:
        return _Table(path, part)
    if types == {list} and None not in head and len(set(map(len, head))) == 1 and head[0]:
        return _Table(path, part, headers.get(len(head[0])))
    return None


def _zipped_rows(part: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of `{"time": [...], "temp": [...]}`: lists of plain values, all of one length."""
    lists = {key: cells for key, cells in part.items() if type(cells) in (list, LongList)}
    is_plain = all(
        type(cells) is list and {dict, list}.isdisjoint(map(type, cells)) for cells in lists.values()
    )
    if len(lists) < 2 or not is_plain or len(set(map(len, lists.values()))) > 1:
        return []
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]


def _is_keyed_table(part: dict[str, Any]) -> bool:
    """Whether it is several objects with much the same keys, none of which wraps a table of its own."""
    if len(part) < 2 or not all(type(inner) is dict for inner in part.values()):
        return False
    head = list(islice(part.values(), HEAD_ITEMS))
    if len(part) <= _SIDE_ROWS and any(_holds_records(cell) for inner in head for cell in inner.values()):
        return False
    return 3 * sum(map(len, head)) > 2 * len(head) * len(set(chain.from_iterable(head)))


def _holds_records(cell: Any) -> bool:
    return type(cell) is LongList or (type(cell) is list and len(cell) > 1 and type(cell[0]) is dict)


def _keyed_rows(part: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows of `{row: {column: cell}}` or `{column: {row: cell}}`.

    Rows are the keys that start with a digit, as ids and dates do, or else the more numerous ones.
    """
    first = next(iter(part.values()))
    outer, inner = ((all(key[:1].isdigit() for key in keys), len(keys)) for keys in (part, first))
    if inner > outer:
        rows: dict[str, dict[str, Any]] = {}
        for column, cells in part.items():
            for key, cell in cells.items():
                rows.setdefault(key, {})[column] = cell
        part = rows
    return [{ROW_KEY: key} | row for key, row in part.items()]
