"""Encoded rows as the user knows them: by their columns' names, in their own units."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...data.schema import Column
from ..page.blocks import Cell, Table
from ..page.wording import clipped
from ..study import Study

_MOST_COLUMNS = 16
_SHORT = 10  # characters, up to which a number is shown as it is


class Line(NamedTuple):
    lead: Sequence[Cell]  # before the row's own cells
    row: np.ndarray  # (columns,)
    marks: Collection[int] = ()  # columns


def columns_of(study: Study) -> list[Column]:
    return study.schema.columns if study.schema.kind == "table" else []


def spelled(study: Study, at: int, value: float, *, exact: bool = False) -> str:
    """One cell. A model's number keeps the digits in which its column varies, so 1.7e9 ± 100 keeps ten."""
    column, value = columns_of(study)[at], float(value)
    text = column.spell(value)
    if column.is_numeric and text and not (exact and len(text) <= _SHORT):
        spread = study.space.spread[at]
        # A skewed column's usual values are far smaller than its spread.
        size = min(spread, max(abs(value), spread / 100))
        text = column.spell(round(value, max(0, 1 - math.floor(math.log10(size)))) + 0.0)
    return clipped(text, 60) if text is not None else "blank" if math.isnan(value) else "unknown"


def row_table(
    study: Study,
    leads: Sequence[str],
    groups: Sequence[Sequence[Line]],
    title: str,
    caption: str = "",
    first: Collection[int] = (),
) -> Table:
    """`leads` head the lines' leading cells. A wide table shows the `first` columns before any others."""
    columns = columns_of(study)
    marked = [at for group in groups for line in group for at in line.marks]
    shown = sorted(list(dict.fromkeys([*first, *marked, *range(len(columns))]))[:_MOST_COLUMNS])
    if len(shown) < len(columns):
        caption = f"{caption} {len(shown)} of the {len(columns):,} columns are shown.".strip()

    def cell(line: Line, at: int) -> Cell:
        style = "number" if columns[at].is_numeric else "faint" if np.isnan(line.row[at]) else ""
        text = spelled(study, at, line.row[at], exact=True)
        return Cell(text, style=style, marked=at in line.marks)

    rows = [[*line.lead, *(cell(line, at) for at in shown)] for group in groups for line in group]
    joined = np.flatnonzero([place > 0 for group in groups for place in range(len(group))]).tolist()
    return Table([*leads, *(columns[at].name for at in shown)], rows, joined, title=title, caption=caption)


def line(name: str, row: np.ndarray, marked: np.ndarray | None = None) -> Line:
    """A row under a name. `marked` is a mask of its columns."""
    marks = () if marked is None else np.flatnonzero(marked).tolist()
    return Line([Cell(name, style="faint")], row, marks)
