"""Telling the caller about categories that training never saw."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.errors import quoted, suggest
from .column import UNKNOWN
from .rows import Place, Rows

if TYPE_CHECKING:
    from .table import TableSchema

MAX_WARNINGS = 10


def record_unknown(
    schema: "TableSchema", rows: Rows, given: Callable[[int, list[int]], list[Any]], place: Place
) -> None:
    """Fill in `rows.unknown` and `rows.warnings`. `given(column, rows)` fetches the caller's own cells."""
    if "category" not in schema.kinds or not (flagged := rows.values == UNKNOWN).any():
        return
    first_rows: dict[tuple[int, Any], int] = {}
    for index in np.flatnonzero(flagged.any(axis=0)).tolist():
        if schema.columns[index].kind == "category":
            at = np.flatnonzero(flagged[:, index]).tolist()
            for row, cell in zip(at, given(index, at), strict=True):
                rows.unknown[row, index] = cell
                first_rows.setdefault((index, cell), row)

    for (index, cell), row in list(first_rows.items())[:MAX_WARNINGS]:
        column = schema.columns[index]
        rows.warnings.append(
            f"{place(row)}, column {quoted(column.name)}: {quoted(cell)} is treated as an unknown category; "
            f"{suggest(str(cell), map(str, column.values))}"
        )
    if len(first_rows) > MAX_WARNINGS:
        rows.warnings.append(f"There are {len(first_rows) - MAX_WARNINGS} more unknown categories.")
