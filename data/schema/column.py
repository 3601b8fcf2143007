"""One column of a table: its kind, its format, and the rules that encode and decode a single cell."""

from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from math import inf, nan
from numbers import Real
from typing import Any, Literal
from uuid import UUID

import numpy as np
from pydantic import Field

from ...api.errors import InvalidInput, quoted
from ...api.names import normalise_text
from .dates import DAY, format_date, parse_date, to_datetime, to_seconds
from .literals import (
    MISSING_TOKENS,
    TRUTH,
    DecimalMark,
    category_text,
    format_number,
    int_if_whole,
    parse_number,
)
from .rows import FrozenModel

Kind = Literal["number", "integer", "category", "boolean", "datetime"]
CHOICE_KINDS = ("category", "boolean")
"""The kinds whose cells are encoded as indices into `values`."""
UNKNOWN = -1.0  # the code of a category that training never saw


class CellError(Exception):
    """A cell that its column cannot encode. `index` is its row in the batch, where that is known."""

    def __init__(self, column: "Column", cell: Any, index: int = 0) -> None:
        self.column, self.cell, self.index = column, cell, index

    def at(self, place: str) -> InvalidInput:
        """The error to show to the user, for the row that `place` names."""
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


class Column(FrozenModel):
    """One input column: its kind, its vocabulary, and the format of its cells in the training file.

    A cell is encoded as one float: a number as itself, a category or a boolean as its index in `values`, a
    date as seconds since 1970, and a missing value as NaN.
    """

    name: str
    kind: Kind
    values: list[str] | list[int | float] = Field(default=[])
    """A category's vocabulary, or a boolean's text for false and for true."""
    missing: float = 0.0
    """The share of missing values in the training rows."""
    typical: float = 0.0
    """An ordinary encoded value, rounded so that it tells nothing about any one row."""
    gaps: list[str] = Field(default=[])
    """Text that stands for a missing value, beside `MISSING_TOKENS`. The stored format fixes the name."""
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
        return self.is_numeric and not self.missing_numbers

    @cached_property
    def is_text(self) -> bool:
        """Whether its cells cannot be given as numbers: dates, and categories of text."""
        has_text = self.kind == "category" and any(isinstance(value, str) for value in self.values[:1])
        return has_text or self.kind == "datetime"

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The cells that need no parsing, with their encoded values."""
        cells = [*enumerate((False, True) if self.kind == "boolean" else ()), *enumerate(self.values)]
        return {None: nan} | {cell: float(index) for index, cell in cells}

    @cached_property
    def read(self) -> Callable[[Any], float]:
        """A function that encodes one cell, or raises `CellError`."""
        # A closure, because looking up attributes of a pydantic model costs more than reading a cell.
        codes, parse = self.codes, self._parse
        python_syntax = self.decimal == "." and not self.unit

        def read_number(cell: Any) -> float:
            kind = type(cell)
            if kind is float or kind is int or (kind is str and python_syntax and "_" not in cell):
                try:
                    return float(cell)
                except (ValueError, OverflowError):
                    pass
            return parse(cell)

        def look_up(cell: Any) -> float:
            try:
                return codes[cell]
            except (KeyError, TypeError):
                return parse(cell)

        if not self.is_numeric:
            return look_up
        return parse if self.missing_numbers else read_number

    @property
    def sample_text(self) -> str | None:
        """A made-up date or number that shows how the column is written."""
        seconds = 1706704200.0 - 45000 * (self.resolution >= DAY)  # 2024-01-31, at 12:30 or at midnight
        return self.format_value(seconds if self.kind == "datetime" else 12.5)

    def as_number(self, cell: Any) -> float | None:
        """Parse a cell as a number in this column's format, or return None."""
        if isinstance(cell, str):
            return parse_number(normalise_text(cell), self.decimal, self.unit)
        return float(cell)

    def is_missing(self, text: str) -> bool:
        """Whether this trimmed text stands for a missing value."""
        return text in self.gaps or text.lower() in MISSING_TOKENS

    def _parse(self, cell: Any) -> float:
        if isinstance(cell, str):
            value = self._parse_text(normalise_text(cell))
        elif cell is None:
            value = nan
        elif isinstance(cell, bool):
            value = self._parse_text(category_text(cell))
        elif isinstance(cell, Real | Decimal):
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
        if self.is_missing(text):
            return nan
        if self.kind == "datetime":
            parsed = parse_date(text, self.day_first)
            return parsed and parsed.seconds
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
        if number != number or number in self.missing_numbers:
            return nan
        if self.is_numeric:
            return number
        if self.is_text:
            return self._parse_text(category_text(cell))
        return self.codes.get(number, UNKNOWN if self.kind == "category" and abs(number) != inf else None)

    @cached_property
    def _truth(self) -> dict[str, float]:
        return TRUTH | {str(text).lower(): float(truth) for truth, text in enumerate(self.values)}

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The numbers that stand for a missing value, such as -999."""
        return [number for gap in self.gaps if (number := parse_number(gap, self.decimal)) is not None]

    @cached_property
    def choices(self) -> list[Any]:
        """`values` as JSON has them, where the words true and false are booleans."""
        is_true_false = self.kind == "boolean" and str(self.values[1]).lower() == "true"
        return [False, True] if is_true_false else self.values

    @cached_property
    def formatted_values(self) -> list[str | None]:
        """`values` as the training file wrote them."""
        return [self.format_value(index) for index in range(len(self.values))]

    @cached_property
    def _choice_at(self) -> dict[float, Any]:
        return {float(index): choice for index, choice in enumerate(self.choices)}

    def to_cells(self, values: list[float]) -> list[Any]:
        """Decode values as JSON cells. A missing value and an unknown category are None."""
        match self.kind:
            case "number":
                return [value if value == value else None for value in values]
            case "integer":
                return [int_if_whole(value) if value == value else None for value in values]
            case "datetime":
                return [self.format_value(value) for value in values]
            case _:
                return list(map(self._choice_at.get, values))

    def format_value(self, value: float) -> str | None:
        """Format an encoded value as the training file would have written it."""
        if value != value:
            return None
        if self.kind == "datetime":
            return format_date(to_datetime(value, self.resolution, self.utc_offset), self.date_format)
        if not self.is_numeric and value < 0:
            return None
        cell = value if self.is_numeric else self.values[round(value)]
        return cell if isinstance(cell, str) else format_number(float(cell), self.decimal, self.unit)
