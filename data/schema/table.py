"""The schema of a table."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import orjson
from pydantic import Field

from ...api.errors import InvalidInput, NotAcceptable, quoted
from ...api.inputs import is_frame
from ...api.kept_columns import ALL_COLUMNS
from ...api.layout import MATRIX
from .column import Column
from .column_set import ColumnSet
from .from_python import encode_array, encode_list
from .given import GivenCells
from .rows import FrozenModel, RowForm, Rows, place_by_row
from .to_python import are_floats, decode_matrix, decode_rows

if TYPE_CHECKING:
    import pyarrow as pa

EMPTY, IGNORED, NESTED = FINAL_REASONS = "empty", "ignored as asked", "made of lists or objects"
"""The reasons for leaving a column out that --kind does not overrule."""


Content = Literal["words", "id numbers", "e-mail addresses", "ids", "other"]
"""What a column that is left out holds: words that could be learned as text, an identifier, or neither."""


class LeftOut(FrozenModel):
    """A column of the training file that the model does not take."""

    name: str
    reason: str
    content: Content = "other"


class TableSchema(ColumnSet):
    """Encodes a table's rows as (rows, width) float64, and decodes them. `labels` are not inputs."""

    labels: list[str] = Field(default=[])
    label_columns: list[Column] = Field(default=[])
    """How the labels that `generate` draws are written. They have only the classes of several rows."""
    left_out: list[LeftOut] = Field(default=[])
    file_order: list[str] = Field(default=[])
    """All of the training file's columns, in its order. Format 1 has none."""
    header_digests: list[str] = Field(default=[])
    """A hash of each further row of the training file's header, which a request may have too."""

    dtype: ClassVar[np.dtype] = np.dtype(np.float64)

    @cached_property
    def matrix_type(self) -> str | None:
        """The media type for these columns as one array, if they are plain numbers. It hashes their names."""
        if not self.plain or self.percentages:
            return None
        return f"{MATRIX}; columns={sha256(orjson.dumps(self.names)).hexdigest()[:16]}"

    @cached_property
    def has_decimal_comma(self) -> bool:
        return any(column.decimal == "," for column in self.columns)

    def encode(
        self, inputs: Any, *, keep: Sequence[str] = (), first_row: int = 0, max_pixels: int | None = None
    ) -> Rows:
        """Encode a list of rows, a numeric array, an Arrow table or a data frame.

        `keep` names columns to echo, and messages count rows from `first_row`. `max_pixels` is here only
        so that all kinds of schema are called alike.
        """
        place = place_by_row(first_row)
        if isinstance(inputs, list | tuple):
            return encode_list(self, inputs, keep, place)
        if isinstance(inputs, np.ndarray):
            return encode_array(self, inputs, keep, place)
        if is_frame(inputs):
            from ...api.frames import frame_to_arrow
            from .from_arrow import encode_table

            return encode_table(
                self,
                frame_to_arrow(inputs, None if ALL_COLUMNS in keep else {*self.names, *keep}),
                keep,
                place,
            )
        raise InvalidInput(f"The inputs must be a list of rows, not {quoted(inputs)}; put each row in [ ].")

    def to_json(self, values: np.ndarray, form: RowForm, given: GivenCells | None = None) -> Any:
        """Decode (rows, width) values as objects or arrays, for `dumps`, with untouched cells as `given`."""
        as_arrays = form in ("arrays", "flat")
        if as_arrays and are_floats(self, values, given):
            return np.ascontiguousarray(values)
        return decode_rows(self, values, given, named=not as_arrays)

    def to_arrow(
        self, values: np.ndarray, given: GivenCells | None = None, *, formatted: bool = False
    ) -> "pa.Table":
        """Decode values as typed columns or, with `formatted`, as a text file has them."""
        from .to_arrow import decode_table

        return decode_table(self, values, given, formatted)

    def to_array(self, values: np.ndarray, given: GivenCells | None = None) -> np.ndarray:
        """Decode values as the user's own numbers, (rows, width). Booleans are 0 and 1."""
        if self.plain:
            return values
        if text := next((column for column in self.columns if column.is_text), None):
            raise NotAcceptable(
                f"Column {quoted(text.name)} is not numeric, so the rows do not fit in an array; "
                "ask for JSON, CSV or Arrow."
            )
        return decode_matrix(self, values, given)

    def without_real_cells(self) -> "TableSchema":
        """A copy for an export, whose columns have their means in place of their medians and ranges."""
        columns = [
            column.model_copy(update={"typical": column.mean, "rounded_mean": None, "summary": None})
            for column in self.columns
        ]
        return self.model_copy(update={"columns": columns})

    def example(self) -> dict[str, Any]:
        """A valid row for documentation that any caller may see, so made of means and not of real cells."""
        means = {column.name: column.to_cells([column.mean])[0] for column in self.columns}
        return means | dict.fromkeys(self.names[at] for at in self.private_at)
