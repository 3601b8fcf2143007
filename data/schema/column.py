"""One column of a table: what it holds, how its cells are spelled, and the rules for a single cell.

Telling the caller about categories that training never saw.
"""

from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal as Exact
from functools import cached_property
from math import inf, nan
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal
from uuid import UUID

import numpy as np
from pydantic import Field

from ...api.errors import InvalidInput, quoted, suggest
from ...api.names import normalise_text
from .dates import DAY, format_date, parse_date, to_datetime, to_seconds
from .frozen import Frozen
from .literals import (
    MISSING_TOKENS,
    TRUTH,
    DecimalMark,
    category_text,
    format_number,
    int_if_whole,
    parse_number,
)
from .rows import Place, Rows

if TYPE_CHECKING:
    from .table import TableSchema

Kind = Literal["number", "integer", "category", "boolean", "datetime"]
UNKNOWN = -1.0


class CellError(Exception):
    """A cell that its column cannot read. The caller knows the row, and words the error."""

    def __init__(self, column: "Column", cell: Any, index: int = 0) -> None:
        self.column, self.cell, self.index = column, cell, index

    def at(self, place: str) -> InvalidInput:
        column = self.column
        match column.kind:
            case "category":
                wanted = "a category; use text or a number"
            case "boolean":
                wanted = f"a boolean; use {column.values[1]} or {column.values[0]}"
            case "datetime":
                wanted = f"a date; write it like {column.sample_text}"
            case _:
                wanted = f"a number; write it like {column.sample_text}"
        return InvalidInput(
            f"{place}, column {quoted(column.name)}: {quoted(self.cell)} is not {wanted}, "
            "or leave it empty for a gap."
        )


class Column(Frozen):
    name: str
    kind: Kind
    values: list[str] | list[int | float] = Field(default=[])
    """A category's vocabulary, or a boolean's spellings of false and true."""
    missing: float = 0.0
    """The share of gaps in the training rows."""
    typical: float = 0.0
    """An ordinary encoded value, rounded so that it tells nothing about any one row."""
    gaps: list[str] = Field(default=[])
    """Text that stands for a gap, beside the usual markers."""
    decimal: DecimalMark = "."
    unit: str = ""
    """A currency or percent sign that the numbers carry."""
    date_format: str = "%Y-%m-%dT%H:%M:%S"
    day_first: bool | None = None
    """Whether 03/04/2024 is in April. None where training saw no date of that sort."""
    resolution: float = 1.0
    """The step between dates, in seconds."""
    utc_offset: int | None = None
    """The zone that dates are written in, in seconds east of UTC."""

    @cached_property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "integer")

    @cached_property
    def is_plain(self) -> bool:
        """Whether a number is encoded as itself."""
        return self.is_numeric and not self.numeric_gaps

    @cached_property
    def is_text(self) -> bool:
        """Whether its cells have no spelling as numbers."""
        words = self.kind == "category" and any(isinstance(value, str) for value in self.values[:1])
        return words or self.kind == "datetime"

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The cells that need no parsing, with their encoded values."""
        cells = [*enumerate((False, True) if self.kind == "boolean" else ()), *enumerate(self.values)]
        return {None: nan} | {cell: float(index) for index, cell in cells}

    @cached_property
    def read(self) -> Callable[[Any], float]:
        """Encodes one cell, or raises `CellError`."""
        # A closure, because looking up attributes of a pydantic model costs more than reading a cell.
        codes, parse = self.codes, self._parse
        pythonic = self.decimal == "." and not self.unit

        def number(cell: Any) -> float:
            kind = type(cell)
            if kind is float or kind is int or (kind is str and pythonic and "_" not in cell):
                try:
                    return float(cell)
                except (ValueError, OverflowError):
                    pass
            return parse(cell)

        def word(cell: Any) -> float:
            try:
                return codes[cell]
            except (KeyError, TypeError):
                return parse(cell)

        return word if not self.is_numeric else parse if self.numeric_gaps else number

    @property
    def sample_text(self) -> str | None:
        """A made-up date or number that shows how the column is written."""
        return self.spell(
            1706704200.0 - 45000 * (self.resolution >= DAY) if self.kind == "datetime" else 12.5
        )

    def as_number(self, cell: Any) -> float | None:
        return (
            parse_number(normalise_text(cell), self.decimal, self.unit)
            if isinstance(cell, str)
            else float(cell)
        )

    def is_gap(self, text: str) -> bool:
        return text in self.gaps or text.lower() in MISSING_TOKENS

    def _parse(self, cell: Any) -> float:
        if isinstance(cell, str):
            value = self._parse_text(normalise_text(cell))
        elif cell is None:
            value = nan
        elif isinstance(cell, bool):
            value = self._parse_text(category_text(cell))
        elif isinstance(cell, Real | Exact):
            value = self._parse_number(cell)
        elif isinstance(cell, timedelta):
            value = self._parse_number(cell.total_seconds())
        elif isinstance(cell, date | time) and self.kind == "datetime":
            value = to_seconds(cell) if cell == cell else nan
        elif isinstance(cell, date | time | bytes | UUID | np.bool_ | np.datetime64):
            value = self._parse_text(category_text(cell))
        else:
            value = None
        if value is None:
            raise CellError(self, cell)
        return value

    def _parse_text(self, text: str) -> float | None:
        if text in self.codes:
            return self.codes[text]
        if self.is_gap(text):
            return nan
        if self.kind == "datetime":
            moment = parse_date(text, self.day_first)
            return moment and moment.seconds
        if self.kind == "boolean" and text.lower() in self._truth:
            return self._truth[text.lower()]
        if self.is_text:  # A CSV file may guard a cell that starts like a formula with an apostrophe.
            return self.codes.get(text.removeprefix("'"), UNKNOWN)
        number = parse_number(text, self.decimal, self.unit)
        if number is None:
            return UNKNOWN if self.kind == "category" else None
        return self._parse_number(number)

    def _parse_number(self, cell: Any) -> float | None:
        try:
            number = float(cell)
        except OverflowError:
            number = inf
        if number != number or number in self.numeric_gaps:
            return nan
        if self.is_numeric:
            return number
        if self.is_text:
            return self._parse_text(category_text(cell))
        return self.codes.get(number, UNKNOWN if self.kind == "category" and abs(number) != inf else None)

    @cached_property
    def _truth(self) -> dict[str, float]:
        return TRUTH | {str(word).lower(): float(truth) for truth, word in enumerate(self.values)}

    @cached_property
    def numeric_gaps(self) -> list[float]:
        """The gap markers that are numbers, such as -999."""
        return [number for gap in self.gaps if (number := parse_number(gap, self.decimal)) is not None]

    @cached_property
    def choices(self) -> list[Any]:
        """`values` as JSON has them, where the words true and false are booleans."""
        words = self.kind == "boolean" and str(self.values[1]).lower() == "true"
        return [False, True] if words else self.values

    @cached_property
    def spellings(self) -> list[str | None]:
        """`values` as the training file wrote them."""
        return [self.spell(index) for index in range(len(self.values))]

    @cached_property
    def _choice_at(self) -> dict[float, Any]:
        return {float(index): choice for index, choice in enumerate(self.choices)}

    def to_cells(self, values: list[float]) -> list[Any]:
        """Encoded values as JSON cells. A gap and an unknown category are None."""
        match self.kind:
            case "number":
                return [value if value == value else None for value in values]
            case "integer":
                return [int_if_whole(value) if value == value else None for value in values]
            case "datetime":
                return [self.spell(value) for value in values]
            case _:
                return list(map(self._choice_at.get, values))

    def spell(self, value: float) -> str | None:
        """An encoded value as the training file would have written it."""
        if value != value:
            return None
        if self.kind == "datetime":
            return format_date(to_datetime(value, self.resolution, self.utc_offset), self.date_format)
        if not self.is_numeric and value < 0:
            return None
        cell = value if self.is_numeric else self.values[round(value)]
        return cell if isinstance(cell, str) else format_number(float(cell), self.decimal, self.unit)


MAX_UNKNOWN_WARNINGS = 10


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

    for (index, cell), row in list(first_rows.items())[:MAX_UNKNOWN_WARNINGS]:
        column = schema.columns[index]
        rows.warnings.append(
            f"{place(row)}, column {quoted(column.name)}: {quoted(cell)} is treated as an unknown category; "
            f"{suggest(str(cell), map(str, column.values))}"
        )
    if len(first_rows) > MAX_UNKNOWN_WARNINGS:
        rows.warnings.append(f"There are {len(first_rows) - MAX_UNKNOWN_WARNINGS} more unknown categories.")
