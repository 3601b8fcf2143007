"""Spreading a table's objects and short lists into columns such as `place.city` and `point.0`.

A table is flattened a block of rows at a time. A column's cells are Python values or an Arrow array.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from typing import Any, Protocol

import pyarrow as pa

from .errors import quoted
from .names import column_key, normalise_text
from .nested import MAX_DOTS, names_by_parent, stands_for_nulls

Cells = Any  # a list, or an Arrow array that may be chunked
Columns = dict[str, Cells]

MAX_NESTED_COLUMNS = 1000
_LIST_LENGTHS = range(2, 5)  # of a list of numbers that is a point or a range, and not a series
_RARE_SHARE, _MAX_RARE_KEYS = 0.1, 20
_SAMPLE_CELLS = 100
_NUMBER_TYPES = {int, float, type(None)}
_ARROW_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


class Flattener(Protocol):
    """Flattens the consecutive blocks of one table."""

    def flatten(self, columns: Columns) -> Columns: ...


class ModelFlattener:
    """Adds the nested values that have the `wanted` names, and leaves every other column as it is."""

    def __init__(self, wanted: Collection[str]) -> None:
        dotted = [name for name in wanted if "." in name]
        self._wanted, self._parents = set(map(column_key, dotted)), names_by_parent(dotted, column_key)
        self._found: dict[str, None] = {}  # A later block has every column of the earlier ones.

    def flatten(self, columns: Columns) -> Columns:
        if not self._parents or not columns:
            return columns
        flat = dict(columns)
        for name, cells in chain.from_iterable(map(self._search, columns, columns.values())):
            self._found[name] = None
            if cells is not None:
                _add(flat, name, cells)
        given, nulls = set(map(column_key, flat)), [None] * len(next(iter(columns.values())))
        return flat | {name: nulls for name in self._found if column_key(name) not in given}

    def _search(self, name: str, cells: Cells) -> Iterator[tuple[str, Cells | None]]:
        """The wanted columns inside `cells`. Those that can only be null come as None."""
        if not (inner := self._parents.get(column_key(name))):
            return
        cells = _unpack_short_lists(cells)
        if all(map(stands_for_nulls, cells)) if isinstance(cells, list) else cells.null_count == len(cells):
            yield from zip(inner, repeat(None))
        for key in _count_keys(cells):
            child = _child_name(name, key)
            if (is_wanted := column_key(child) in self._wanted) or column_key(child) in self._parents:
                values = _values_at(cells, key)
                yield from [(child, values)] * is_wanted
                yield from self._search(child, values)


@dataclass
class _Parent:
    """What the blocks so far have shown of a column that is spread out."""

    is_list: bool
    keys: Counter[Any] = field(default_factory=Counter)  # how many cells have each
    filled: int = 0
    odd: int = 0  # how many lists are unlike the usual point
    ragged: int = 0  # how many of those are numbers too, which suggests a series
    is_map: bool = False
    """Whether it had many rare keys, as a map by id has. Only its common ones are columns."""


class TrainingFlattener:
    """Replaces each column of objects by its keys, and each of short lists of numbers by its items.

    The columns named in `whole` stay as they are. If a later block shows that a column was wrongly spread
    out, that block and those after it lack its parts. `note` is told of cells that are only partly read.
    """

    def __init__(self, whole: Collection[str], note: Callable[[str], None]) -> None:
        self._whole, self._parents, self._note = set(whole), dict[str, _Parent](), note
        self._room = MAX_NESTED_COLUMNS

    def flatten(self, columns: Columns) -> Columns:
        flat: Columns = {}
        for name, cells in chain.from_iterable(map(self._spread, columns, columns.values())):
            _add(flat, name, cells)
        return flat

    def _spread(self, name: str, given: Cells, depth: int = 0) -> Iterator[tuple[str, Cells]]:
        is_whole = name in self._whole or depth == MAX_DOTS
        cells = given if is_whole else _unpack_short_lists(given)
        if is_whole or not (parent := self._learn(name, cells)):
            yield name, given
            return
        for key in parent.keys:
            yield from self._spread(_child_name(name, key), _values_at(cells, key), depth + 1)
        if parent.is_map:  # A column of lists is left out, which tells the user of the other keys.
            yield name, [[]] * len(cells)

    def _learn(self, name: str, cells: Cells) -> _Parent | None:
        """Bring what is known of a column up to date. Return None if it is not to be spread out."""
        if name not in self._parents:
            if (kind := _usual_type(cells)) not in (dict, list):
                self._whole.update([name] if kind else [])
                return None
            self._parents[name] = _Parent(is_list=kind is list)
        parent = self._parents[name]
        if parent.is_map:
            return parent
        self._room += len(parent.keys)
        if parent.is_list:
            was_even = not parent.odd
            _add_points(parent, cells)
            if was_even and parent.odd and parent.keys:
                self._note(
                    f"Some cells of {quoted(name)} are not lists of {len(parent.keys)} numbers; "
                    "further items are left out, and absent ones and inner lists are gaps."
                )
        else:
            _add_keys(parent, cells)
        if not 0 < len(parent.keys) <= self._room:
            self._whole.add(name)
            del self._parents[name]
            return None
        self._room -= len(parent.keys)
        return parent


def _add_keys(parent: _Parent, cells: Cells) -> None:
    """Count the keys of these objects. If most of all the keys so far are rare, drop those."""
    parent.keys.update(_count_keys(cells, lists=False))
    parent.filled += sum(map(bool, cells)) if isinstance(cells, list) else len(cells) - cells.null_count
    common = {key: count for key, count in parent.keys.items() if count >= _RARE_SHARE * parent.filled}
    if len(parent.keys) - len(common) > max(_MAX_RARE_KEYS, len(common)):
        parent.keys, parent.is_map = Counter(common), True


def _add_points(parent: _Parent, cells: Cells) -> None:
    """Count these lists. Their positions are keys while most are points, nearly all of one length."""
    if not isinstance(cells, list):
        parent.keys = Counter()
        return
    lists = list(filter(None, cells))
    is_plain = {list}.issuperset(map(type, lists)) and _are_numbers(chain.from_iterable(lists))
    points = lists if is_plain else (cell for cell in lists if type(cell) is list and _are_numbers(cell))
    lengths = Counter(map(len, points))
    length = len(parent.keys) or max(lengths, key=lengths.__getitem__, default=0)
    parent.filled += len(lists)
    parent.odd += len(lists) - lengths[length]
    parent.ragged += lengths.total() - lengths[length]
    are_points = 2 * parent.odd < parent.filled and parent.ragged < _RARE_SHARE * parent.filled
    parent.keys = Counter(range(length if are_points and length in _LIST_LENGTHS else 0))


def _are_numbers(items: Iterable[Any]) -> bool:
    return _NUMBER_TYPES.issuperset(map(type, items))


def _usual_type(cells: Cells) -> type | None:
    """The commonest type of the first filled cells, or None if there are none."""
    if not isinstance(cells, list):
        return dict if pa.types.is_struct(cells.type) else object
    types = list(map(type, islice(filter(None, cells), _SAMPLE_CELLS)))
    return max(dict.fromkeys(types), key=types.count, default=None)


def _unpack_short_lists(cells: Cells) -> Cells:
    """Arrow lists of a few numbers as Python lists. Any other column is returned as it is."""
    if isinstance(cells, list) or not isinstance(dtype := cells.type, _ARROW_LISTS):
        return cells
    is_numeric = pa.types.is_integer(dtype.value_type) or pa.types.is_floating(dtype.value_type)
    items = sum(len(chunk.flatten()) for chunk in getattr(cells, "chunks", [cells]))
    return cells.to_pylist() if is_numeric and items <= max(_LIST_LENGTHS) * len(cells) else cells


def _count_keys(cells: Cells, *, lists: bool = True) -> Counter[Any]:
    """How many cells have each key. With `lists`, the first few positions in a list are keys too."""
    if not isinstance(cells, list):
        fields = zip(cells.type, cells.flatten(), strict=True) if pa.types.is_struct(cells.type) else ()
        return Counter({each.name: len(values) - values.null_count for each, values in fields})
    keys = Counter(chain.from_iterable(cell for cell in cells if type(cell) is dict))
    if lists and list in map(type, cells):
        keys.update(range(max(_LIST_LENGTHS)))
    return keys


def _values_at(cells: Cells, key: str | int) -> Cells:
    """Each cell's value at a key of an object or a position in a list, or null where it has none."""
    if not isinstance(cells, list):
        from pyarrow import compute  # slow to import, and only nested columns need it

        return compute.struct_field(cells, [cells.type.get_all_field_indices(key)[0]])  # pyright: ignore
    if isinstance(key, int):
        items = [cell[key] if type(cell) is list and key < len(cell) else None for cell in cells]
        return [None if type(item) is list else item for item in items]  # a line among points
    return [cell.get(key) if type(cell) is dict else None for cell in cells]


def _child_name(parent: str, key: str | int) -> str:
    return f"{parent}.{normalise_text(str(key))}"


def _add(columns: Columns, name: str, cells: Cells) -> None:
    """Add a column. JSON may give it as `a.b` in some rows, and inside `a` in others."""
    if isinstance(earlier := columns.setdefault(name, cells), list) and earlier is not cells:
        later = cells if isinstance(cells, list) else cells.to_pylist()
        columns[name] = [new if old is None else old for old, new in zip(earlier, later, strict=True)]
