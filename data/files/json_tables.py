"""The parts of an outlined JSON document that have the shape of a table."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import chain, count, islice
from typing import Any

from ...api.names import column_key, normalise_text
from .json_scanner import HEAD_ITEMS, LongList

HEADER_KEYS = {"columns", "cols", "column_names", "columnnames", "columnheaders", "fields"}
HEADER_KEYS |= {"header", "headers"}
"""The keys of lists that name the cells of rows that are arrays. Each item is a name, or has one."""
NAME_KEYS = ("name", "id", "label", "title")
METADATA_KEYS = HEADER_KEYS | {"meta", "metadata", "_meta", "schema", "units", "facets", "aggregations"}
"""The keys under which a table describes the data, and is read only if there is no other."""
METADATA_KEYS |= {"included", "includes"}  # what the rows refer to, as in JSON:API
SIDE_KEYS = {"links", "_links", "pagination", "paging", "errors", "warnings"}
"""Those under which that is so if it is short. A graph's `links` are data."""
SIDE_ROWS = 20

_MAX_DEPTH, _MAX_TABLES = 12, 100
_YEAR = re.compile(r"(1[89]|2[01])\d\d")
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[-+\d.,/: TZQMeE%]*")
_GAP = re.compile(r"\W*|n/?an?|null|none", re.IGNORECASE)
_BITS_AS_SPACE = str.maketrans("01", " \t")  # which stays short however often a name repeats

Keys = tuple[str, ...]


@dataclass
class JsonTable:
    """A part of a document that can be read as rows."""

    path: Keys
    rows: list[Any] | LongList
    header: list[str] | None = None  # for rows that are arrays
    skipped: int = 0  # how many of those, up to the header, are not data
    is_keyed: bool = False  # whether its rows are the members of an object
    is_series: bool = False  # whether it is one object of plain cells, which could as well be one row
    absorbed: set[Keys] = field(default_factory=set)  # the objects inside it whose lists it has as columns

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def is_metadata(self) -> bool:
        keys = set(map(str.lower, self.path))
        return bool(keys & METADATA_KEYS or (keys & SIDE_KEYS and len(self.rows) <= SIDE_ROWS))

    @property
    def first_rows(self) -> list[dict[str, Any]]:
        if self.header:
            return [dict.fromkeys(self.header)]
        return [row for row in _head(self.rows) if type(row) is dict]


class TableFinder:
    """Finds tables. A model's `expected` columns and a `header_line` settle what their shape leaves open."""

    def __init__(self, expected: Collection[str], header_line: int | None) -> None:
        self._expected, self._header_line = expected, header_line

    def find(self, document: Any) -> dict[str, JsonTable]:
        """The longest tables in a document, by name, from the longest down."""
        parts = list(_walk(document))
        headers = {len(names): names for path, part in parts if (names := _as_header(path, part))}
        tables = list(filter(None, (self._as_table(path, part, headers) for path, part in parts)))
        absorbed = set(chain.from_iterable(table.absorbed for table in tables))
        tables = [table for table in tables if table.path not in absorbed]
        return {each.name: each for each in nlargest(_MAX_TABLES, tables, key=lambda table: len(table.rows))}

    def with_own_header(self, path: Keys, rows: list[Any] | LongList) -> JsonTable | None:
        """Rows that are arrays as a table, if one of them names the columns."""
        head, line = _head(rows), 1 if self._header_line is None else self._header_line
        if not 0 < line <= len(head) or not {list}.issuperset(map(type, head)):
            return None
        names = head[line - 1]
        if self._header_line or (names and {str}.issuperset(map(type, names)) and self._is_header(head)):
            return JsonTable(
                path, rows, _keep_apart("" if name is None else str(name) for name in names), line
            )
        return None

    def _is_header(self, head: list[list[Any]]) -> bool:
        if self._expected:
            return self._has_expected(head[0])
        columns = ([row[at] for row in head[1:] if at < len(row)] for at in count())
        return any(map(_names_values, head[0], columns))

    def _has_expected(self, names: Iterable[str]) -> bool:
        given = {column_key(normalise_text(name)) for name in names} - {""}
        return not given.isdisjoint(map(column_key, self._expected))

    def _as_table(self, path: Keys, part: Any, headers: dict[int, list[str]]) -> JsonTable | None:
        """`part` as a table, if it has the shape of one. `headers` are by their width."""
        if type(part) is dict:
            if _is_keyed_table(part):
                return JsonTable(path, self._keyed_rows(part), is_keyed=True)
            return _zip_lists(path, part) or _as_series(path, part)
        head = _head(part)
        if set(map(type, head)) - {type(None)} == {dict}:
            return JsonTable(path, part)
        if set(map(type, head)) != {list} or not head[0]:
            return None
        header, is_even = headers.get(len(head[0])), len(set(map(len, head))) == 1
        named = None if header and is_even else self.with_own_header(path, part)
        return named or (JsonTable(path, part, header) if is_even else None)

    def _keyed_rows(self, part: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
        """The rows of `{row: {column: cell}}` or `{column: {row: cell}}`."""
        if self._claim_to_rows(next(iter(part.values()))) > self._claim_to_rows(part):
            rows: dict[str, dict[str, Any]] = {}
            for column, cells in part.items():
                for key, cell in cells.items():
                    rows.setdefault(key, {})[column] = cell
            part = rows
        return _with_keys(part)

    def _claim_to_rows(self, keys: Collection[str]) -> tuple[bool, bool, int]:
        """Rows have the keys that start with a digit, as ids and dates do, or else the more numerous ones.

        Years often name columns too, so they only count double.
        """
        are_years = all(map(_YEAR.fullmatch, keys))
        are_ids = not are_years and all(key[:1].isdigit() for key in keys)
        return not (self._expected and self._has_expected(keys)), are_ids, len(keys) * (1 + are_years)


def _walk(value: Any, path: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Every object and list that may be a table or wrap one. The cells of a table's rows are not."""
    if type(value) not in (dict, list, LongList) or len(path) > _MAX_DEPTH:
        return
    is_wrapping_list = _wraps_object(value) or (type(value) is list and not path)
    if path or not is_wrapping_list:
        yield path, value
    if is_wrapping_list or (type(value) is dict and not _is_keyed_table(value)):
        for key, inner in _members(value):
            yield from _walk(inner, (*path, key))


def _wraps_object(value: Any) -> bool:
    return type(value) is list and len(value) == 1 and type(value[0]) is dict


def _members(value: Any) -> Iterable[tuple[str, Any]]:
    return value.items() if type(value) is dict else zip(map(str, count()), value, strict=False)


def _head(items: list[Any] | LongList) -> list[Any]:
    return items.head if isinstance(items, LongList) else items[:HEAD_ITEMS]


def _as_header(path: Keys, part: Any) -> list[str] | None:
    """The distinct names that a list such as `columns` gives."""
    if type(part) is not list or path[-1].lower() not in HEADER_KEYS:
        return None
    names = [
        next(filter(None, map(item.get, NAME_KEYS)), None) if type(item) is dict else item for item in part
    ]
    are_names = {str, int}.issuperset(map(type, names))
    return list(map(str, names)) if are_names and len(set(map(str, names))) == len(names) else None


def _names_values(name: str, cells: list[Any]) -> bool:
    """Whether `name` stands out from the `cells` below it: they are not text, or only they are numbers."""
    filled = [cell for cell in cells if cell is not None and not _GAP.fullmatch(str(cell))]
    texts = [cell for cell in filled if type(cell) is str]
    if not filled or _GAP.fullmatch(name):
        return False
    return not texts or (not _NUMBER_OR_DATE.fullmatch(name) and all(map(_NUMBER_OR_DATE.fullmatch, texts)))


def _keep_apart(names: Iterable[str]) -> list[str]:
    """Names as distinct keys. The reader trims the white space that this adds, and numbers the repeats."""
    repeats, keys = Counter[str](), []
    for name in map(str.strip, names):
        keys.append(name + f"{repeats[name]:b}".lstrip("0").translate(_BITS_AS_SPACE))
        repeats[name] += 1
    return keys


def _zip_lists(path: Keys, part: dict[str, Any]) -> JsonTable | None:
    """`{"time": [...], "temp": [...]}`: plain lists of one length, with any such further in."""
    own = [cells for cells in part.values() if type(cells) in (list, LongList) and not _wraps_object(cells)]
    if not all(map(_is_plain_list, own)) or len(set(map(len, own))) != 1 or not own[0]:
        return None
    lists = {keys: cells for keys, cells in _plain_lists(part) if len(cells) == len(own[0])}
    if len(lists) < 2:
        return None
    uses = Counter(keys[-1] for keys in lists)
    names = [keys[-1] if uses[keys[-1]] == 1 else ".".join(keys) for keys in lists]
    rows = [dict(zip(names, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    return JsonTable(path, rows, absorbed={(*path, *keys[:-1]) for keys in lists} - {path})


def _is_plain_list(value: Any) -> bool:
    return type(value) is list and {dict, list}.isdisjoint(map(type, value))


def _plain_lists(value: Any, path: Keys = ()) -> Iterator[tuple[Keys, list[Any]]]:
    """The lists of plain values in an object at any depth, except those inside its metadata."""
    for key, inner in _members(value) if len(path) <= _MAX_DEPTH else ():
        if _is_plain_list(inner):
            yield (*path, key), inner
        elif (type(inner) is dict or _wraps_object(inner)) and key.lower() not in METADATA_KEYS:
            yield from _plain_lists(inner, (*path, key))


def _as_series(path: Keys, part: dict[str, Any]) -> JsonTable | None:
    """`{"2024-01-01": 5.1, ...}`: a plain cell for each date or number."""
    are_plain = {dict, list, LongList}.isdisjoint(map(type, part.values()))
    if len(part) < 2 or not are_plain or not all(map(_NUMBER_OR_DATE.fullmatch, part)):
        return None
    name = path[-1] if path else "value"
    return JsonTable(path, _with_keys({key: {name: cell} for key, cell in part.items()}), is_series=True)


def _is_keyed_table(part: dict[str, Any]) -> bool:
    """Whether it is several objects with much the same keys, none of which wraps a table of its own."""
    if len(part) < 2 or not all(type(inner) is dict for inner in part.values()):
        return False
    head = list(islice(part.values(), HEAD_ITEMS))
    if len(part) <= SIDE_ROWS and any(_holds_records(cell) for inner in head for cell in inner.values()):
        return False
    return 3 * sum(map(len, head)) > 2 * len(head) * len(set(chain.from_iterable(head)))


def _holds_records(cell: Any) -> bool:
    return type(cell) is LongList or (type(cell) is list and len(cell) > 1 and type(cell[0]) is dict)


def _with_keys(rows: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Each row with its key, in a column that none of them has: `key`, or else `row_key`."""
    taken, name = set(map(column_key, set(chain.from_iterable(rows.values())))), "key"
    while column_key(name) in taken:
        name = f"row_{name}"
    return [{name: key} | row for key, row in rows.items()]
