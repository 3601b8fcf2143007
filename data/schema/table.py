"""The schema of a table."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from math import nan
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import orjson
from pydantic import Field

from ...api.errors import InvalidInput, NotAcceptable, quoted
from ...api.inputs import is_frame
from ...api.layout import MATRIX
from .column import Column, Kind
from .dates import beyond_steps
from .from_python import encode_array, encode_list
from .frozen import Frozen
from .rows import Place, RowForm, Rows, Unknown, check_magnitudes, place_by_row
from .to_python import decode_cells, decode_rows

if TYPE_CHECKING:
    import pyarrow as pa

    from .words import Words


class LeftOut(Frozen):
    """A column of the training file that the model does not take."""

    name: str
    reason: str


class TableSchema(Frozen):
    kind: Literal["table"] = "table"
    columns: list[Column]
    labels: list[str] = Field(default=[])
    left_out: list[LeftOut] = Field(default=[])

    dtype: ClassVar[np.dtype] = np.dtype(np.float64)

    @cached_property
    def width(self) -> int:
        return len(self.columns)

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
    def has_bare_numbers(self) -> bool:
        """Whether every column is written as any program writes a float."""
        return all(
            column.kind == "number" and column.decimal == "." and not column.unit for column in self.columns
        )

    @cached_property
    def percentages(self) -> list[int]:
        return [at for at, column in enumerate(self.columns) if column.unit == "%"]

    @cached_property
    def matrix_type(self) -> str | None:
        """The media type for these columns as one array, if they are plain numbers. It hashes their names."""
        if not self.plain or self.percentages:
            return None
        return f"{MATRIX}; columns={sha256(orjson.dumps(self.names)).hexdigest()[:16]}"

    @cached_property
    def has_decimal_comma(self) -> bool:
        return any(column.decimal == "," for column in self.columns)

    @cached_property
    def cell_readers(self) -> list[Callable[[Any], float]]:
        return [column.read for column in self.columns]

    @cached_property
    def words(self) -> "Words":
        from .words import Words

        return Words(self.columns)

    def encode(
        self, inputs: Any, *, keep: Sequence[str] = (), first_row: int = 0, max_pixels: int | None = None
    ) -> Rows:
        """Encode a list of rows, a numeric array, an Arrow table or a data frame.

        `keep` names columns to echo, and messages count rows from `first_row`. `max_pixels` is here only
        so that both kinds of schema are called alike.
        """
        place = place_by_row(first_row)
        if isinstance(inputs, list | tuple):
            return encode_list(self, inputs, keep, place)
        if isinstance(inputs, np.ndarray):
            return encode_array(self, inputs, keep, place)
        if is_frame(inputs):
            from ...api.frames import frame_to_arrow
            from .from_arrow import encode_table

            return encode_table(self, frame_to_arrow(inputs, {*self.names, *keep}), keep, place)
        raise InvalidInput(f"The inputs must be a list of rows, not {quoted(inputs)}; put each row in [ ].")

    def check(self, values: np.ndarray, first_row: int = 0, *, place: Place | None = None) -> bool:
        """Refuse infinite and overlarge cells of a (rows, width) matrix, and say whether it has gaps."""
        return check_magnitudes(values, place or place_by_row(first_row), self._name_column)

    def _name_column(self, index: int) -> str:
        return f"column {quoted(self.names[index])}"

    def percent_warnings(self, values: np.ndarray) -> Iterator[str]:
        """A workbook stores 45% as 0.45, where the same table saved as text is read as 45."""
        for at in self.percentages:
            if (column := self.columns[at]).typical > 2 and 0 < np.fmax.reduce(np.abs(values[:, at])) <= 1:
                yield (
                    f"Column {quoted(column.name)} was trained on percentages around {column.typical:g}, and "
                    "no cell here is over 1; if 0.45 stands for 45%, multiply the column by 100."
                )

    def to_json(self, values: np.ndarray, form: RowForm, unknown: Unknown | None = None) -> Any:
        """(rows, width) encoded values as objects or arrays, for orjson with `OPT_SERIALIZE_NUMPY`."""
        as_arrays = form in ("arrays", "flat")
        if as_arrays and self.kinds == {"number"}:
            return np.ascontiguousarray(values)
        return decode_rows(self, values, unknown or {}, named=not as_arrays)

    def to_arrow(
        self, values: np.ndarray, unknown: Unknown | None = None, *, spelled: bool = False
    ) -> "pa.Table":
        """Encoded values in their natural types or, with `spelled`, as the training file wrote them."""
        from .to_arrow import decode_table

        return decode_table(self, values, unknown or {}, spelled)

    def to_array(self, values: np.ndarray, unknown: Unknown | None = None) -> np.ndarray:
        """Encoded values as the user's own numbers, (rows, width). Booleans are 0 and 1."""
        if self.plain:
            return values
        numbers = values.copy()
        for index, column in enumerate(self.columns):
            if column.is_text:
                raise NotAcceptable(
                    f"Column {quoted(column.name)} is not numeric, so the rows do not fit in an array; "
                    "ask for JSON, CSV or Arrow."
                )
            if column.values and not isinstance(column.values[0], str):
                numbers[:, index] = decode_cells(column, values[:, index])
        for cell_at, cell in (unknown or {}).items():
            numbers[cell_at] = nan if isinstance(cell, str) else cell
        return numbers

    def finer_dates(self, values: np.ndarray) -> Unknown:
        """The dates among encoded rows that their column's own spelling would change, in ISO 8601."""
        return {
            (row, index): text
            for index, column in enumerate(self.columns)
            if column.kind == "datetime"
            for row, text in beyond_steps(values[:, index], column.resolution, column.utc_offset)
        }

    def example(self) -> dict[str, Any]:
        """A valid row for documentation, made of each column's typical value."""
        return {column.name: column.to_cells([column.typical])[0] for column in self.columns}
