"""What every kind of schema shares: the `Rows` that it encodes to, their checks, and its base class."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import inf
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from ...api.answers import free_name
from ...api.errors import InvalidInput, quoted, suggest
from ...api.kept_columns import check_density
from ...api.names import column_key
from .given import GivenCells

RowForm = Literal["objects", "arrays", "flat", "nested", "files", "lines"]
"""How rows were given. `flat`, `nested` and `files` are images, and `lines` are ratings in long format."""
Place = Callable[[int], str]
"""Names a row of a batch, by its index, at the start of a message: "Row 3" or "Line 5 of a.csv"."""
UnknownCells = Sequence[tuple[int, Counter[Any]]]
"""Columns' positions, each with the number of rows that have each of its unknown categories."""

FLOAT32_MAX = float(np.finfo(np.float32).max)
FEW_ROWS = 24
"""Below this many, a numpy call for each column costs more than a Python call for each cell."""
_ECHOED_TYPES = {str, int, bool, type(None)}
_MAX_KEPT_DEPTH = 100  # orjson reads 1,024 levels, but writes only 254


class FrozenModel(BaseModel):
    """The base of each stored part of a schema: immutable, so it may cache derived values."""

    model_config = ConfigDict(frozen=True)

    # `model_copy(update=...)` goes through here, and must not carry stale cached properties along.
    def __copy__(self) -> Self:
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields})


@dataclass(slots=True)
class Rows:
    """A batch encoded for the graphs, with what is needed to decode the reply as the caller gave the rows."""

    values: np.ndarray
    """(rows, width). A missing value is NaN, a category its index, and an unknown category -1."""
    form: RowForm
    """How the caller gave the rows."""
    warnings: list[str] = field(default_factory=list)
    given: GivenCells | None = None
    """The caller's own cells, where the reply may hand them back."""
    kept: dict[str, Any] = field(default_factory=dict)
    """The columns to echo, exactly as given: lists, or if `is_whole`, perhaps Arrow arrays."""
    is_whole: bool = False
    """Whether `kept` has all of a table's columns, for `keep=*`."""
    is_untyped: bool = False
    """Whether they are from a file such as CSV, in which every cell is text."""
    unknown: UnknownCells = ()
    """The cells behind the unknown categories in `values`, for drift. Withheld columns have none."""
    lines: np.ndarray | None = None
    """Each row's line, where the general reader found them in a text file or a sheet."""

    def keep_lines(self, taken: Iterable[str]) -> None:
        """Make any `lines` the first kept column, under a name that is not `taken`."""
        if self.lines is not None:
            self.kept = {free_name("line", "kept", {*self.kept, *taken}): self.lines.tolist(), **self.kept}


def kept_list(cells: Any) -> list[Any]:
    """A kept column as Python objects."""
    if type(cells) is list:
        return cells
    from ...api.frames import arrow_to_python

    return arrow_to_python(cells)


def align_kept(chunks: Sequence[Rows], names: Iterable[str] = ()) -> None:
    """Give all chunks the same kept columns: `names`, then any others. JSON rows may differ in their keys."""
    names = list(dict.fromkeys(chain(names, *(chunk.kept for chunk in chunks))))
    if any(list(chunk.kept) != names for chunk in chunks):
        sizes = [len(chunk.values) for chunk in chunks]
        check_density(
            sum(sizes) * len(names),
            sum(size * len(own.kept) for size, own in zip(sizes, chunks, strict=True)),
        )
        for chunk, size in zip(chunks, sizes, strict=True):
            chunk.kept = {name: chunk.kept.get(name, [None] * size) for name in names}


def place_by_row(first_row: int) -> Place:
    """A `Place` that says "Row N", counting from `first_row`."""
    return lambda index: f"Row {first_row + index}"


def place_by_file(names: Sequence[str]) -> Place:
    """A `Place` that names each row's file, or else says "Row N"."""
    return lambda index: f"The file {names[index]}" if names[index] else f"Row {index}"


def no_rows_error() -> InvalidInput:
    """The error for an empty input."""
    return InvalidInput("There are no rows in the input; send at least one.")


def missing_column_error(subject: str, name: str, given: Iterable[Any], known: Iterable[str]) -> InvalidInput:
    """The error for a column that `subject` lacks. A given name that is not `known` may misspell it."""
    present, known = {str(key) for key in given}, list(known)
    unused = sorted(present.difference(known))
    hint = suggest(name, unused)
    if hint.startswith("did you mean"):
        return InvalidInput(f"{subject} has no column {quoted(name)}; {hint} If so, rename it.")
    if present and set(map(column_key, present)).isdisjoint(map(column_key, known)):
        return InvalidInput(
            f"{subject} has no column {quoted(name)}, nor any other that the model takes; "
            "check that the data and the model belong together."
        )
    return InvalidInput(f"{subject} has no column {quoted(name)}; add it, with null or a blank for a gap.")


def missing_kept_error(subject: str, name: str, given: Iterable[Any]) -> InvalidInput:
    """The error for a column in `keep` that `subject` lacks."""
    return InvalidInput(f"{subject} has no column {quoted(name)} to keep; {suggest(name, map(str, given))}")


def validate_kept(kept: dict[str, list], place: Place, *, typed: bool = False) -> dict[str, list]:
    """Return `kept`, or refuse a cell that cannot be echoed exactly. `typed` cells did not come as JSON."""
    for name, cells in kept.items():
        for index, cell in enumerate(() if _ECHOED_TYPES.issuperset(map(type, cells)) else cells):
            # JSON parsers take a whole number past 64 bits for a float.
            if type(cell) is float and not typed and 2**63 <= abs(cell) < inf:
                problem = f"{cell:g} has too many digits"
            elif isinstance(cell, list | dict) and _is_deeper(cell, _MAX_KEPT_DEPTH):
                problem = "the cell is nested too deeply"
            else:
                continue
            raise InvalidInput(
                f"{place(index)}, column {quoted(name)}: {problem} to be kept; send it as text."
            )
    return kept


def _is_deeper(cell: Any, depth: int) -> bool:
    inner = cell.values() if isinstance(cell, dict) else cell if isinstance(cell, list) else ()
    return depth < 0 or any(_is_deeper(each, depth - 1) for each in inner)


def check_magnitudes(values: np.ndarray, place: Place, cell: Callable[[int], str]) -> bool:
    """Refuse (rows, width) values that float32 cannot hold, and return whether any is NaN.

    `cell` names a column by its index, for the message.
    """
    if not values.size:
        raise no_rows_error()
    # NaN spreads through both reductions and fails both comparisons, so a clean batch ends here.
    if np.maximum.reduce(values, None) <= FLOAT32_MAX and np.minimum.reduce(values, None) >= -FLOAT32_MAX:
        return False
    if np.fmax.reduce(values, None) > FLOAT32_MAX or np.fmin.reduce(values, None) < -FLOAT32_MAX:
        row, column = map(int, np.argwhere(np.abs(values) > FLOAT32_MAX)[0])
        raise InvalidInput(
            f"{place(row)}, {cell(column)}: {values[row, column]:g} is infinite or too large; "
            f"use a number within ±{FLOAT32_MAX:.1e}, or null for a gap."
        )
    return True
