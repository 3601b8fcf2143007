"""What follows from all of a table's columns together, and the checks on their encoded rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field

from ...api.errors import quoted, suggest
from .column import CHOICE_KINDS, UNKNOWN, Column, Kind
from .literals import category_text
from .ngrams import TEXT_FEATURES, hash_ngrams
from .number_format import NumberFormat
from .rows import FrozenModel, Place, Rows, check_magnitudes, place_by_row

if TYPE_CHECKING:
    from .arrow_arrays import CategoryLookup

MAX_UNKNOWN_WARNINGS = 10


class ColumnSet(FrozenModel):
    """A table's columns, and what follows from them. The converters take this; `TableSchema` extends it."""

    kind: Literal["table"] = "table"  # here, so that it comes first in the stored JSON
    columns: list[Column]
    withheld: dict[str, str] = Field(default={})
    """The identifiers among the columns, each with the reason. Callers send them, and get only their own."""

    @cached_property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def input_width(self) -> int:
        """The width of an encoded input, which has the n-grams of each text column after its cells."""
        return self.width + TEXT_FEATURES * len(self.text_at)

    @cached_property
    def text_at(self) -> list[int]:
        """The positions of the text columns."""
        return [at for at, column in enumerate(self.columns) if column.kind == "text"]

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def plain(self) -> bool:
        """Whether a matrix of the user's numbers is already the encoded matrix."""
        return all(column.is_plain for column in self.columns)

    @cached_property
    def kinds(self) -> set[Kind]:
        return {column.kind for column in self.columns}

    @cached_property
    def has_choices(self) -> bool:
        """Whether any column is a category or a boolean, and so may be sent a value that it does not know."""
        return not self.kinds.isdisjoint(CHOICE_KINDS)

    @cached_property
    def has_bare_numbers(self) -> bool:
        """Whether every column holds floats, written as JSON writes them."""
        return self.kinds <= {"number"} and all(column.is_bare for column in self.columns)

    @cached_property
    def has_unmarked_numbers(self) -> bool:
        """Whether every column holds numbers that are written with only digits, a minus sign and a point."""
        styles = (column.number_format for column in self.columns)
        has_marks = any(each and each != NumberFormat(decimals=each.decimals) for each in styles)
        return (
            self.plain
            and not has_marks
            and all(each.decimal == "." and not each.unit for each in self.columns)
        )

    @cached_property
    def percentages(self) -> list[int]:
        """The positions of the columns that were written with a percent sign."""
        return [at for at, column in enumerate(self.columns) if column.unit == "%"]

    @cached_property
    def withheld_at(self) -> list[int]:
        """The positions of the withheld columns."""
        return [at for at, name in enumerate(self.names) if name in self.withheld]

    @cached_property
    def private_at(self) -> list[int]:
        """The positions of the withheld and the text columns, where a reply has only the caller's cells."""
        return sorted({*self.withheld_at, *self.text_at})

    @cached_property
    def unlearned_at(self) -> list[int]:
        """The positions of the withheld columns that were blank in training, and so must be in any input."""
        return [at for at in self.withheld_at if self.columns[at].missing == 1]

    @cached_property
    def held(self) -> Sequence[int]:
        """The positions of the columns whose given cells are held for the reply. See `holding`."""
        return ()

    def holding(self, positions: Sequence[int]) -> Self:
        """A copy whose encoded `Rows` have the `given` cells of these columns, through any reader."""
        schema = self.model_copy()
        vars(schema).update(held=positions, holding_none=self.holding_none)  # not fields: never stored
        return schema

    @cached_property
    def holding_none(self) -> Self:
        """This schema as it was before `holding`, for a reader that holds the cells by itself."""
        return self.model_copy()

    @cached_property
    def holds_no_floats(self) -> bool:
        """Whether a float in a column of numbers is written back exactly, and so need not be held."""
        return not any(self.columns[at].is_abbreviated for at in self.held)

    @cached_property
    def cell_readers(self) -> list[Callable[[Any], float]]:
        return [column.read for column in self.columns]

    @cached_property
    def category_lookup(self) -> "CategoryLookup":
        """The encoder for all Arrow columns of text categories. Its first use loads pyarrow."""
        from .arrow_arrays import CategoryLookup

        columns = enumerate(self.columns)
        return CategoryLookup({at: each.codes for at, each in columns if str in map(type, each.values[:1])})

    def with_ngrams(self, values: np.ndarray, texts: Iterable[tuple[Sequence[Any], Any]]) -> np.ndarray:
        """(rows, width) values as (rows, input_width). A missing text's n-grams are NaN.

        `texts` has some cells for each text column, and the index of each row's among them.
        """
        if not self.text_at:
            return values
        inputs = np.empty((len(values), self.input_width))
        inputs[:, : self.width] = values
        starts = range(self.width, self.input_width, TEXT_FEATURES)
        for at, start, (cells, indices) in zip(self.text_at, starts, texts, strict=True):
            ngrams = inputs[:, start : start + TEXT_FEATURES]
            ngrams[:] = hash_ngrams(list(map(category_text, cells)))[indices]
            ngrams[np.isnan(values[:, at])] = np.nan
        return inputs

    def check(self, values: np.ndarray, first_row: int = 0, *, place: Place | None = None) -> bool:
        """Refuse infinite and overlarge cells of (rows, width) values, and return whether any is missing."""
        return check_magnitudes(values, place or place_by_row(first_row), self._name_column)

    def _name_column(self, index: int) -> str:
        return f"column {quoted(self.names[index])}"

    def percent_warnings(self, values: np.ndarray) -> Iterator[str]:
        """Warn of fractions in a column of percentages. A workbook stores 45% as 0.45, and text as 45."""
        for at in self.percentages:
            if (column := self.columns[at]).mean > 2 and 0 < np.fmax.reduce(np.abs(values[:, at])) <= 1:
                yield (
                    f"Column {quoted(column.name)} was trained on percentages around {column.mean:g}, and "
                    "no cell here is over 1; if 0.45 stands for 45%, multiply the column by 100."
                )

    def unknown_at(self, values: np.ndarray) -> dict[int, list[int]]:
        """The rows of (rows, width) values that hold an unknown category, by the position of its column."""
        if not self.has_choices or not (flagged := values[:, : self.width] == UNKNOWN).any():
            return {}
        columns = (at for at in np.flatnonzero(flagged.any(axis=0)).tolist() if self._is_choice(at))
        return {at: np.flatnonzero(flagged[:, at]).tolist() for at in columns}

    def _is_choice(self, at: int) -> bool:
        return self.columns[at].kind in CHOICE_KINDS

    def warn_of_unknown(self, rows: Rows, given: Callable[[int, list[int]], list[Any]], place: Place) -> None:
        """Count the unknown categories in `rows`, and warn. `given(column, rows)` fetches the raw cells."""
        first_rows: dict[tuple[int, Any], int] = {}
        for index, at in self.unknown_at(rows.values).items():
            if index not in self.withheld_at:  # The warning would suggest someone else's value.
                cells = given(index, at)
                rows.unknown = [*rows.unknown, (index, Counter(cells))]
                for row, cell in zip(at, cells, strict=True):
                    first_rows.setdefault((index, cell), row)
        if not first_rows:
            return

        for (index, cell), row in list(first_rows.items())[:MAX_UNKNOWN_WARNINGS]:
            column = self.columns[index]
            rows.warnings.append(
                f"{place(row)}, column {quoted(column.name)}: {quoted(cell)} is treated as an unknown "
                f"category; {suggest(str(cell), map(str, column.values))}"
            )
        if (more := len(first_rows) - MAX_UNKNOWN_WARNINGS) > 0:
            rows.warnings.append(f"There are {more} more unknown categories.")


def as_inputs(values: np.ndarray, input_width: int) -> np.ndarray:
    """Encoded rows as a graph takes them. A table's outputs have no n-grams, so their text is missing."""
    absent = input_width - values.shape[1]
    return np.pad(values, ((0, 0), (0, absent)), constant_values=np.nan) if absent else values


def with_blanks(values: np.ndarray, positions: list[int]) -> np.ndarray:
    """(rows, width) values with these columns missing. They are copied, unless there are no such columns."""
    if positions:
        values = values.copy()
        values[:, positions] = np.nan
    return values
