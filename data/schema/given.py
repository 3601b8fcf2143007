"""A caller's own cells, which wait beside the encoded rows so that a reply can hand them back untouched."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from sys import getsizeof
from typing import Any, Literal, NamedTuple

import numpy as np

Origin = Literal["json", "text", "arrow"]
"""Where cells came from: JSON or Python rows, a file in which all are text, or columns that have types."""

_FIXED_TYPES, _NESTED = {int, float, bool, type(None)}, (list, tuple, dict)
_NUMBER_BYTES = 32  # including a list's pointer


class GivenColumn(NamedTuple):
    """One column of `GivenCells`."""

    origin: Origin
    cells: Any
    untouched: np.ndarray

    @property
    def is_text(self) -> bool:
        """Whether every cell is text."""
        if type(self.cells) is list:
            return self.origin == "text"
        from .arrow_arrays import is_text

        return is_text(self.cells.type)

    def handed_back(self, with_nulls: bool) -> np.ndarray:
        """(rows,) booleans: the untouched cells that are held. A null is one only `with_nulls`."""
        if with_nulls:
            return self.untouched
        if type(self.cells) is list:
            held = [cell is not None for cell in self.cells] if None in self.cells else True
        else:
            held = self.cells.is_valid().to_numpy(zero_copy_only=False) if self.cells.null_count else True
        return self.untouched & held

    def take(self, rows: np.ndarray) -> "GivenColumn":
        """These rows of the column."""
        cells = self.cells_at(rows) if type(self.cells) is list else self.cells.take(rows)
        return GivenColumn(self.origin, cells, self.untouched[rows])

    def cells_at(self, rows: np.ndarray) -> list[Any]:
        """These rows' cells as Python objects."""
        if type(self.cells) is list:
            return list(map(self.cells.__getitem__, rows.tolist()))
        from .arrow_arrays import cells_at

        return cells_at(self.cells, rows)


@dataclass(slots=True)
class GivenCells:
    """The cells of a batch as they were given, by the position of their column.

    A column is left out, or has nulls, where decoding its values gives the same cells.
    """

    origin: Origin
    cells: dict[int, Any]
    """A list or an Arrow array for each column."""
    formats: dict[int, Any] = field(default_factory=dict)
    """The `Column` that writes the other cells, where the given ones are in another style than training's."""
    untouched: np.ndarray | None = None
    """(rows, width) booleans: the cells to hand back. See `holding.hand_back`."""
    read_by: Sequence[Any] = ()
    """The `Column`s that read the cells, if those may be in another style than training's."""
    lines: list[str] | None = None
    """In place of `cells`, each row of plain numbers as its own text, with commas between the cells."""

    def patched_lines(
        self, values: np.ndarray, write: Callable[[np.ndarray, np.ndarray], Iterable[str]]
    ) -> list[str]:
        """`lines`, with the cells that are not untouched as `write(columns, values)` gives them."""
        assert self.lines is not None and self.untouched is not None
        if self.untouched.all():
            return self.lines
        made, lines = ~self.untouched, self.lines.copy()
        rows = np.flatnonzero(made.any(axis=1)).tolist()
        cells, width = ",".join([lines[row] for row in rows]).split(","), values.shape[1]
        places = np.flatnonzero(made[rows])
        for place, text in zip(places.tolist(), write(places % width, values[made]), strict=True):
            cells[place] = text
        for row, start in zip(rows, range(0, len(cells), width), strict=True):
            lines[row] = ",".join(cells[start : start + width])
        return lines

    def column(self, at: int) -> GivenColumn | None:
        """The column at this position, if its cells are held."""
        if at not in self.cells or self.untouched is None:
            return None
        if type(cells := self.cells[at]) is not list:
            from .arrow_arrays import plain_array

            cells = plain_array(cells)
        return GivenColumn(self.origin, cells, self.untouched[:, at])

    def __getitem__(self, rows: slice) -> "GivenCells":
        cells = {at: column[rows] for at, column in self.cells.items()}
        untouched = None if self.untouched is None else self.untouched[rows]
        return replace(self, cells=cells, untouched=untouched, lines=self.lines and self.lines[rows])

    @property
    def nbytes(self) -> int:
        """About the memory that the cells take."""
        return sum(map(held_bytes, [*self.cells.values(), self.lines or []]))


def join_given(parts: Sequence[tuple[GivenCells | None, int]]) -> GivenCells | None:
    """Concatenate the given cells of consecutive chunks, each of which comes with its number of rows."""
    held = [given for given, _ in parts if given]
    if not held or len(parts) == 1:
        return parts[0][0]
    whole = GivenCells(held[0].origin, {}, read_by=held[-1].read_by)
    for given in reversed(held):
        whole.formats |= given.formats
    for at in {at for given in held for at in given.cells}:
        whole.cells[at] = _join_column([(given and given.cells.get(at), rows) for given, rows in parts])
    if (first := held[0].untouched) is not None:
        whole.untouched = np.zeros((sum(rows for _, rows in parts), first.shape[1]), bool)
        start = 0
        for given, rows in parts:
            if given and given.untouched is not None:
                columns = list(given.cells)
                whole.untouched[start : start + rows, columns] = given.untouched[:, columns]
            start += rows
    return whole


def _join_column(parts: list[tuple[Any, int]]) -> Any:
    dtypes = {getattr(cells, "type", list) for cells, _ in parts if cells is not None}
    if len(dtypes) == 1 and (dtype := dtypes.pop()) is not list:
        import pyarrow as pa

        return pa.chunked_array([pa.nulls(rows, dtype) if cells is None else cells for cells, rows in parts])
    return list(
        chain.from_iterable([None] * rows if cells is None else as_list(cells) for cells, rows in parts)
    )


def with_nulls_for_blanks(cells: Any) -> Any:
    """A list or an Arrow array, with a null for each empty text."""
    if type(cells) is list:
        return [None if cell == "" else cell for cell in cells]
    from .arrow_arrays import is_text, pc

    return pc.if_else(pc.equal(cells, ""), None, cells) if is_text(cells.type) else cells


def as_list(cells: Any) -> list[Any]:
    """A list or an Arrow array of text, numbers or booleans as a new list."""
    return cells.copy() if type(cells) is list else cells.to_pylist()


def held_bytes(cells: Any) -> int:
    """About the memory that a list or an Arrow array takes."""
    return _object_bytes(cells) if type(cells) is list else cells.nbytes


def _object_bytes(cells: Collection[Any]) -> int:
    """About the memory that these Python objects take, with a copy for each."""
    size = 0
    while cells:  # one level of nesting at a time
        kinds = set(map(type, cells))
        if kinds <= _FIXED_TYPES:
            return size + _NUMBER_BYTES * len(cells)
        size += sum(map(str.__sizeof__ if kinds == {str} else getsizeof, cells))
        nested = [] if kinds.isdisjoint(_NESTED) else [cell for cell in cells if isinstance(cell, _NESTED)]
        cells = [
            item for cell in nested for item in ((*cell, *cell.values()) if type(cell) is dict else cell)
        ]
    return size
