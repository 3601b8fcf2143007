"""Nested objects as columns: the value at `{"place": {"city": ...}}` is the column `place.city`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from .names import normalise_text

MAX_DOTS = 32
"""How many of a name's dots may stand for a level of nesting."""


def names_by_parent(names: Iterable[str], key: Callable[[str], str] = str) -> dict[str, list[str]]:
    """The `names` under each object that may hold them, by its `key`. `a.b.c` is under `a` and `a.b`."""
    parents: dict[str, list[str]] = {}
    for name in names:
        steps = name.split(".", MAX_DOTS)
        for depth in range(1, len(steps)):
            parents.setdefault(key(".".join(steps[:depth])), []).append(name)
    return parents


def stands_for_nulls(cell: Any) -> bool:
    """Whether what this cell lacks is missing, and no error: it is null, empty, or a list of plain values."""
    if isinstance(cell, list | tuple):
        return not cell or not isinstance(cell[0], dict)
    return cell is None or (isinstance(cell, str | dict | bool) and not cell)


def with_nested(holder: Any, name: str, cell: Any) -> Any:
    """A copy of an object or a list with `cell` at the dotted `name`, or None if it has no such place."""
    is_list = isinstance(holder, list)
    for key, inner in enumerate(holder) if is_list else holder.items() if isinstance(holder, dict) else ():
        rest = name.removeprefix(step := normalise_text(str(key)))
        changed = with_nested(inner, rest[1:], cell) if name.startswith(f"{step}.") else None
        if name == step or changed is not None:
            copy = holder.copy()
            copy[key] = cell if name == step else changed
            return copy
    return None


def lift_nested(rows: Sequence[Any], names: Collection[str]) -> Sequence[Any]:
    """The rows, each with those of `names` that lie inside its objects and lists as keys of its own."""
    parents, wanted = names_by_parent(names), set(names)
    tidy: dict[Any, str] = {}

    def search(prefix: str, members: Iterable[tuple[Any, Any]], found: dict[str, Any]) -> dict[str, Any]:
        for key, cell in members:
            name = prefix + (tidy.get(key) or tidy.setdefault(key, normalise_text(str(key))))
            if name in wanted:
                found[name] = cell
            if name in parents:
                if stands_for_nulls(cell):
                    found |= {inner: None for inner in parents[name] if inner not in found}
                if isinstance(cell, dict):
                    search(f"{name}.", cell.items(), found)
                elif isinstance(cell, list | tuple):  # A line's points are not the coordinates of a point.
                    search(f"{name}.", (item for item in enumerate(cell) if type(item[1]) is not list), found)
        return found

    if not parents:
        return rows
    return [search("", row.items(), {}) | row if isinstance(row, dict) else row for row in rows]
