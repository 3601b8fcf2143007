"""Media types, and the replies of `/layout`: what a client needs to split its rows into requests."""

from typing import Literal

from pydantic import BaseModel, Field

JSON = "application/json"
NPY = "application/x-npy"
ARROW = "application/vnd.apache.arrow.stream"
ARROW_MAGIC = b"\xff\xff\xff\xff"  # the first bytes of an Arrow IPC stream

FILE_CHUNK = "application/vnd.latentry.run"
"""A chunk of a long file: its `TextLayout.reading` on the first line, then whole rows as UTF-8 or Arrow."""

MATRIX = "application/vnd.latentry.matrix"
"""The prefix of every `Layout.matrix_type`."""

SheetCells = Literal["stored", "times", "codes", "percentages"]
"""How a column takes a workbook's cells: as stored; with times as shown; and also leading zeros, or 45%."""


class Layout(BaseModel):
    """`GET /layout`: a model's input columns or shape, and the service's limits on one request."""

    model: str
    version: int
    operations: list[str]
    data: str = Field(description="The kind of data, table, image or ratings.")
    columns: list[str] = Field(description="A table's columns, in the order of a row given as an array.")
    user: str | None = Field(default=None, description="For ratings, the column of the user's id.")
    shape: tuple[int, ...] = Field(description="The shape of one row, as an array.")
    matrix_type: str | None = Field(
        default=None,
        description="If all columns are plain numbers, the media type of an npy body in this column order.",
    )
    sheet_cells: dict[str, SheetCells] = Field(
        default={}, description="How each column takes a workbook's cells, where that is not `times`."
    )
    chunk_rows: int = Field(description="The batch size. Splitting at its multiples changes no result.")
    piece_rows: int = Field(description="How many rows of a long input are best sent in each request.")
    max_rows: int = Field(description="The most rows that one request may send or generate.")
    max_cells: int = Field(description="The most cells in a body, those of unused columns included.")
    max_body_bytes: int


class TextLayout(BaseModel):
    """`POST /layout`: how to send one long text file, inferred from a sample of its lines."""

    version: int
    header_lines: int = Field(description="How many lines come before the rows. No chunk includes them.")
    notes: list[str] = Field(description="What the user should know about those lines.")
    reading: str = Field(
        description="The file's header and its number and date formats. It starts each chunk."
    )
