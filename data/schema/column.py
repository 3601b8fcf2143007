"""One column of a table: its kind, its format, and the rules that encode and decode a single cell."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from math import inf, isinf, nan
from numbers import Real
from typing import Any, Literal
from uuid import UUID

import numpy as np
from pydantic import Field

from ...api.errors import InvalidInput, quoted
from ...api.names import normalise_text
from .compact_dates import is_compact, parse_compact_date
from .dates import DAY, format_date, from_serial, parse_date, to_datetime, to_seconds
from .durations import HOUR, DurationFormat, clock_format, parse_duration
from .literals import (
    MISSING_TOKENS,
    TICK_MARKS,
    TRUTH,
    UNIT,
    DecimalMark,
    abbreviation_of,
    category_text,
    fold_text,
    int_if_whole,
    is_surely_abbreviated,
    parse_number,
)
from .number_format import PLAIN, NumberFormat, factor_of
from .rows import FrozenModel

Kind = Literal["number", "integer", "category", "boolean", "datetime", "duration", "text"]
CHOICE_KINDS = ("category", "boolean", "text")
"""The kinds whose cells are encoded as indices into `values`. Text has none, and so decodes to nothing."""
UNKNOWN = -1.0  # the code of a value that training never saw in a column of those kinds
MIN_ROWS = 5  # that must hold a value before a model may give it out
_NUMPY_SECOND = np.timedelta64(1, "s")


class CellError(Exception):
    """A cell that its column cannot encode. `index` is its row in the batch, where that is known."""

    def __init__(self, column: "Column", cell: Any, index: int = 0) -> None:
        self.column, self.cell, self.index = column, cell, index

    def at(self, place: str) -> InvalidInput:
        """The error to show to the user, for the row that `place` names."""
        return InvalidInput(f"{place}, {self.problem}, or leave it empty for a gap.")

    @property
    def problem(self) -> str:
        """The column, what is wrong with the cell, and how to write it."""
        column = self.column
        match column.kind:
            case "category":
                wanted = "a category; use text or a number"
            case "text":
                wanted = "text; use a string"
            case "boolean":
                no, yes = column.formatted_values
                wanted = f"a boolean; use {yes} or {no or 'a blank'}"
            case "duration":
                wanted = f"a duration; write it like {column.sample_text}"
            case "datetime":
                noun = "time" if column.is_time_of_day else "date"
                wanted = f"a {noun}; write it like {column.sample_text}"
            case _:
                wanted = f"a number; write it like {column.sample_text}"
        cell = int_if_whole(self.cell) if type(self.cell) is float else self.cell  # It may have been text.
        return f"column {quoted(column.name)}: {quoted(cell)} is not {wanted}"


class ColumnSummary(FrozenModel):
    """The least, the middle and the greatest of a column's cells, as the training file wrote them."""

    min: str
    median: str
    max: str


class Column(FrozenModel):
    """One input column: its kind, its vocabulary, and the format of its cells in the training file.

    A cell is encoded as one float: a number as itself, a category or a boolean as its index in `values`, a
    date as seconds since 1970, a duration as seconds, and a missing value as NaN. Any text is 0, and its
    n-grams follow the row's cells: see `ColumnSet.with_ngrams`.
    """

    name: str
    kind: Kind
    values: list[str] | list[int | float] = Field(default=[])
    """A category's vocabulary, or a boolean's text for false and for true. A tick box has "" for false."""
    missing: float = 0.0
    """The share of missing values in the training rows."""
    typical: float = 0.0
    """The encoded median cell, or the commonest category. Format 1 has the rounded mean here."""
    rounded_mean: float | None = None
    """Of numbers, dates and durations. See `mean`."""
    summary: ColumnSummary | None = None
    """Of the same kinds. Like `typical` it has real cells, so only the admin key may see it."""
    gaps: list[str] = Field(default=[])
    """Text that stands for a missing value, beside `MISSING_TOKENS`. The stored format fixes the name."""
    decimal: DecimalMark = "."
    unit: str = ""
    """A currency or percent sign that the numbers carry."""
    number_format: NumberFormat | None = None
    """None where numbers are written plainly."""
    digits: int = 0
    """The length that a category's numbers are padded to with zeros, as the postal code 02134 is."""
    duration_format: DurationFormat | None = None
    date_format: str = "%Y-%m-%dT%H:%M:%S"
    day_first: bool | None = None
    """Whether 03/04/2024 is in April. None where training saw no date of that sort."""
    resolution: float = 1.0
    """The step between dates, in seconds."""
    utc_offset: int | None = None
    """The zone that dates are written in, in seconds east of UTC."""
    time_zone: str | None = None
    """Its name, where the offset changes with summer time."""
    typed_zone: str | int | None = None
    """The name or the offset of the zone of a Parquet or pandas column, which is written in UTC."""

    @cached_property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "integer")

    @cached_property
    def is_ordered(self) -> bool:
        """Whether its cells have a median and a range."""
        return self.is_numeric or self.kind in ("datetime", "duration")

    @cached_property
    def mean(self) -> float:
        """An ordinary encoded value that is no one row's, for any caller to see and to judge sizes by."""
        return self.typical if self.rounded_mean is None else self.rounded_mean

    @cached_property
    def is_plain(self) -> bool:
        """Whether a number is encoded as itself."""
        return self.is_numeric and not self.missing_numbers

    @cached_property
    def is_text(self) -> bool:
        """Whether its cells cannot be given as numbers: text, categories of it, and dates with marks."""
        if self.kind == "datetime":
            return not is_compact(self.date_format)
        return self.kind == "text" or (self.kind == "category" and str in map(type, self.values[:1]))

    @cached_property
    def is_tick_box(self) -> bool:
        """Whether it is a boolean in which a blank means no."""
        return self.kind == "boolean" and self.values[0] == ""

    @cached_property
    def is_time_of_day(self) -> bool:
        """Whether it holds times with no date."""
        return self.kind == "datetime" and not re.search("%[Yy]", self.date_format)

    @cached_property
    def is_bare(self) -> bool:
        """Whether its numbers are written as JSON writes them."""
        as_json = (None, NumberFormat(decimals=1)) if self.kind == "number" else (None,)
        return self.decimal == "." and not self.unit and self.number_format in as_json

    @cached_property
    def is_abbreviated(self) -> bool:
        """Whether it writes numbers as 24.59K, which rounds them."""
        return bool(self.number_format and self.number_format.abbreviations)

    @cached_property
    def duration_style(self) -> DurationFormat:
        """Its `duration_format`, or else h:mm:ss."""
        return self.duration_format or clock_format()

    @cached_property
    def zone(self) -> str | int | None:
        """The name or the fixed offset of the zone that dates are written in."""
        return self.time_zone or self.utc_offset

    @cached_property
    def clock_zone(self) -> str | int | None:
        """The zone whose times of day and weekdays a model learns."""
        return self.typed_zone or self.zone

    @cached_property
    def codes(self) -> dict[Any, float]:
        """The cells that need no parsing, with their encoded values."""
        truths = [*enumerate((False, True)), *enumerate(self.choices)] if self.kind == "boolean" else []
        return {None: nan} | {cell: float(index) for index, cell in (*truths, *enumerate(self.values))}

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
    def sample_value(self) -> float:
        """A made-up encoded date, duration or number, whose text shows how the column is written."""
        if self.kind == "datetime":  # 2024-01-31, at 12:30 or at midnight
            return 1706704200.0 - 45000 * (self.resolution >= DAY)
        if self.kind == "duration":
            return float(f"{self.mean:.2g}")
        style = self.number_format or PLAIN
        if style.abbreviations:
            return 25.0 * factor_of(style.abbreviations[-1])
        number = 1234.5 if style.thousands else 12.5
        return number // 1 if self.kind == "integer" else number

    @property
    def sample_text(self) -> str | None:
        return self.format_value(self.sample_value)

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
        elif isinstance(cell, timedelta | np.timedelta64):
            seconds = float(cell / (timedelta(seconds=1) if isinstance(cell, timedelta) else _NUMPY_SECOND))
            is_date = self.kind == "datetime"
            value = seconds if self.is_time_of_day else None if is_date else self._parse_number(seconds)
        elif isinstance(cell, Real | Decimal):
            value = self._parse_number(cell)
        elif isinstance(cell, date | time) and self.kind == "datetime":
            value = to_seconds(cell) if cell == cell else nan
        elif isinstance(cell, date | time | bytes | UUID | np.bool_ | np.datetime64):
            value = self._parse_text(category_text(cell))
        else:
            value = None
        if value is None:
            raise CellError(self, cell)
        return value if value == value else self.codes[None]

    def _parse_text(self, text: str) -> float | None:
        if text in self.codes:
            return self.codes[text]
        if self.is_missing(text):
            return nan
        match self.kind:
            case "text":
                value = 0.0
            case "datetime":
                value = self._parse_date(text)
            case "duration":
                value = parse_duration(text, self.duration_style.clock_unit, self.decimal)
            case "boolean" if text.lower() in self._truth:
                value = self._truth[text.lower()]
            case "category" if self.is_text:
                value = None
            case _:
                number = parse_number(text, self.decimal, self.unit)
                is_own = self.is_abbreviated or not (number and abbreviation_of(text, self.unit))
                value = self._parse_number(number) if number is not None and is_own else None
        return self._parse_unexpected(text) if value is None else value

    def _parse_date(self, text: str) -> float | None:
        if not self.is_text and (number := parse_number(text, ".")) is not None:
            if number in self.missing_numbers:
                return nan
            if (seconds := parse_compact_date(number, self.date_format)) is not None:
                return seconds
        parsed = parse_date(text, self.day_first)
        return parsed and parsed.seconds

    def _parse_number(self, cell: Any) -> float | None:
        try:
            number = float(cell)
        except OverflowError:
            number = inf
        if number != number or number in self.missing_numbers:
            return nan
        if self.is_numeric or self.kind == "duration":
            return number
        if self.is_text or self.kind == "datetime":
            return self._parse_text(category_text(cell))
        return self.codes.get(number, None if isinf(number) else self._unknown)

    def _parse_unexpected(self, text: str) -> float | None:
        """Read a cell that is unlike the training file's in any way that it can be, so that it is scored."""
        if self.kind in CHOICE_KINDS:
            # A CSV file may guard a cell that starts like a formula with an apostrophe.
            bare = text.removeprefix("'")
            return self.codes.get(bare, self._folded_codes.get(fold_text(bare), UNKNOWN))
        sign = UNIT.search(text)
        # To a column with no unit, 45% may be 45 or 0.45.
        unit = self.unit or (sign[0] if sign and sign[0] != "%" and self.is_numeric else "")
        number = parse_number(text, self.decimal, unit)
        if number is not None and (is_surely_abbreviated(text, unit) or not abbreviation_of(text, unit)):
            if self.kind == "datetime":
                return from_serial(number, is_time_of_day=self.is_time_of_day)
            return self._parse_number(number)
        if self.is_time_of_day:
            return parse_duration(text, HOUR)
        if self.kind == "datetime" and self.day_first is None:
            readings = {date.seconds for order in (True, False) if (date := parse_date(text, order))}
            return readings.pop() if len(readings) == 1 else None
        return None

    @property
    def _unknown(self) -> float | None:
        """The code of a number that is not among `values`."""
        return UNKNOWN

    @cached_property
    def _truth(self) -> dict[str, float]:
        ticks = dict.fromkeys(TICK_MARKS if self.is_tick_box else (), 1.0)
        return TRUTH | ticks | {str(text).lower(): float(truth) for truth, text in enumerate(self.values)}

    @cached_property
    def _folded_codes(self) -> dict[str, float]:
        """The code of each value that no other matches, once letter case and width are set aside."""
        folded = [fold_text(str(value)) for value in self.values]
        counts = Counter(folded)
        return {text: float(index) for index, text in enumerate(folded) if counts[text] == 1}

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The numbers that stand for a missing value, such as -999."""
        return [number for gap in self.gaps if (number := parse_number(gap, self.decimal)) is not None]

    @cached_property
    def choices(self) -> list[Any]:
        """`values` as JSON has them, where the words true and false are booleans, and a blank is None."""
        if self.kind == "text":
            return [None]
        if self.kind != "boolean":
            return self.values
        is_true = (label := str(self.values[1])).lower() == "true"
        if self.is_tick_box:
            return [None, is_true or (int(label) if re.fullmatch("[1-9][0-9]?", label) else label)]
        return [False, True] if is_true else self.values

    @cached_property
    def formatted_values(self) -> list[str | None]:
        """`values` as the training file wrote them."""
        return [self.format_value(index) or None for index in range(len(self.choices))]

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
            case "datetime" | "duration":
                return [self.format_value(value) for value in values]
            case _:
                return list(map(self._choice_at.get, values))

    def format_value(self, value: float) -> str | None:
        """Format an encoded value as the training file would have written it."""
        if value != value:
            return None
        if self.kind == "datetime":
            return format_date(to_datetime(value, self.resolution, self.zone), self.date_format)
        if self.kind == "duration":
            return self.duration_style.write(value)
        if self.is_numeric:
            return (self.number_format or PLAIN).write(float(value), self.decimal, self.unit)
        if value < 0 or self.kind == "text":
            return None
        cell = self.values[round(value)]
        if isinstance(cell, str):
            return cell
        return PLAIN.write(float(cell), self.decimal, self.unit).zfill(self.digits)

    def summarise(self, least: float, median: float, greatest: float) -> ColumnSummary:
        """Format three encoded values as a `summary`."""
        low, middle, high = (self.format_value(float(value)) or "" for value in (least, median, greatest))
        return ColumnSummary(min=low, median=middle, max=high)


class StrictColumn(Column):
    """A column whose kind is being inferred. A cell of another kind raises, as it may overturn the guess."""

    def _parse_unexpected(self, text: str) -> None:
        return None

    @property
    def _unknown(self) -> None:
        return None
