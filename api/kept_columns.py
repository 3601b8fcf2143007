"""`keep=*`: which columns an input has, and where a reply's `outputs` stand among them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from .errors import TooLarge
from .inputs import columns_to_dicts
from .names import column_key, normalise_text
from .nested import with_nested

T = TypeVar("T")

ALL_COLUMNS = "*"
_SPARSE_CELLS, _MIN_DENSITY = 1_000_000, 0.05  # more cells are refused if the rows fill less of them


def kept_names(keep: Sequence[str], given: Iterable[str]) -> list[str]:
    """The columns to echo, of an input that has the `given` ones."""
    return list(given if ALL_COLUMNS in keep else keep)


def columns_of_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Every key of the rows, in order of appearance, with None where a row lacks it."""
    names = dict.fromkeys(chain.from_iterable(rows))
    check_density(len(rows) * len(names), sum(map(len, rows)))
    return {str(name): [row.get(name) for row in rows] for name in names}


def check_density(cells: int, filled: int) -> None:
    """Refuse to pad rows that have few keys in common."""
    if cells > _SPARSE_CELLS and filled < _MIN_DENSITY * cells:
        raise TooLarge("The rows have too many different keys for keep=*; name the columns to keep.")


def own_names(given: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """For each of a model's `names`, the input's own spelling of it. A nested column has none."""
    given = dict.fromkeys(given)
    loose = {column_key(normalise_text(name)): name for name in given}
    found = {name: name if name in given else loose.get(column_key(name)) for name in names}
    return {name: own for name, own in found.items() if own is not None}


def in_place(kept: Mapping[str, T], outputs: Mapping[str, T]) -> dict[str, T]:
    """An input's columns, in its order and under its names, with the `outputs` in place of their own."""
    own = own_names(kept, outputs)
    return dict(kept) | {own.get(name, name): cells for name, cells in outputs.items()}


def rows_in_place(kept: Mapping[str, Sequence[Any]], rows: list[Any]) -> list[Any]:
    """`in_place` for `outputs` that are a dict for each row. A nested cell goes into its object."""
    columns = in_place(kept, {name: [row[name] for row in rows] for name in rows[0]})
    nested = {name: columns.pop(name) for name in list(columns)[len(kept) :]}
    rows = columns_to_dicts(list(columns), list(columns.values()))
    for name, cells in nested.items():
        rows = [
            with_nested(row, name, cell) or row | {name: cell} for row, cell in zip(rows, cells, strict=True)
        ]
    return rows
