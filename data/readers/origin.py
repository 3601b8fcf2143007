"""Where a data set's rows came from: their lines and names, and their cells as the file has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..schema.literals import category_text

MAX_CELL_LENGTH = 2000  # characters, past which a cell is cut

Cells = dict[str, list[str]]
"""Each column's cells as text. A blank one is the empty text."""


@dataclass(frozen=True)
class RowOrigin:
    """What finds a data set's rows in their file. Each array has an entry for each row."""

    lines: np.ndarray | None = None  # in a text file or a sheet, counted from 1
    positions: np.ndarray | None = None  # among the file's rows, if some of those were dropped
    id_name: str | None = None  # what `ids` are called
    ids: np.ndarray | None = None  # of rows that are no table's: the names of image files, or users
    read_cells: Callable[[np.ndarray, Sequence[str]], Cells] = field(default=lambda *_: {}, repr=False)
    """Takes positions and names to those of a table's cells. A column that cannot be read is left out."""


def as_cell_text(cell: Any) -> str:
    """Text as it is, and any other cell with all its digits."""
    text = cell if type(cell) is str else category_text(cell) if cell == cell else ""
    return text if len(text) <= MAX_CELL_LENGTH else f"{text[: MAX_CELL_LENGTH - 1]}…"
