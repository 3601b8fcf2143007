"""A long text file that comes as several bodies, each a run of its lines.

A run alone may not show its header, or whether 03/04/2024 is in March. So a sample of the whole file settles
those first, and each run brings that reading with it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ....api.errors import BadRequest
from ....api.json_body import refuse_unsplittable
from ...schema import Column, TableSchema
from ...schema.literals import Decimal
from ..limits import MAX_COLUMNS
from ..options import DEFAULTS
from ..tables.blocks import Block, TableStream
from ..tables.chunks import spelled_blocks
from ..tables.header import Header
from ..tables.locale_formats import FileStyle


class _Spelling(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    decimal: Decimal
    unit: str
    day_first: bool | None


class Reading(BaseModel):
    """How every run of one file is read."""

    names: list[str] = Field(max_length=MAX_COLUMNS)
    named: bool
    separator: str = Field(pattern=r"^[\x01-\x09\x0e-\x21\x23-\x7f]?$")  # ASCII, but no quote or line break
    header: Header | None  # None for JSON Lines
    spellings: dict[str, _Spelling]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (header := self.header) and not (
            self.separator
            and header.names == self.names
            and 0 < len(set(header.names)) == header.width
            and header.last_line == 0
            and [len(row) for row in header.rows] in ([], [header.width], [header.width] * 2)
            and set(header.value_columns) <= set(range(header.width))
        ):
            raise ValueError("its header does not fit its names")
        return self

    @classmethod
    def of_sample(cls, stream: TableStream, schema: TableSchema) -> Self:
        style, names, columns = FileStyle(stream, DEFAULTS), [], []
        for _, given, spelled in spelled_blocks(stream, schema, style):
            names, columns = given, spelled
        return cls(
            names=names,
            named=stream.named,
            separator=stream.separator,
            header=stream.header and replace(stream.header, last_line=0),
            spellings={c.name: _Spelling.model_validate(c) for c in columns if c.name in style.surveys},
        )

    @classmethod
    def split_from(cls, body: bytes) -> tuple[Self, bytes]:
        """The reading on a body's first line, and the run below it."""
        first, _, run = body.partition(b"\n")
        refuse_unsplittable(first)
        try:
            return cls.model_validate_json(first), run
        except ValidationError:
            raise BadRequest(
                "The body does not start with a reading; put the one from POST /layout on its first line."
            ) from None

    def impose(self, stream: TableStream) -> None:
        """For a stream whose first block has not been read."""
        stream.header, stream.separator, stream.named = self.header, self.separator, self.named
        stream.blocks = self._with_every_key(stream.blocks)

    def settled(self, schema: TableSchema) -> list[Column]:
        """The columns whose spelling the sample showed."""
        shown = (column for column in schema.columns if column.name in self.spellings)
        return [column.model_copy(update=dict(self.spellings[column.name])) for column in shown]

    def _with_every_key(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """A key that no row of this run has is a gap, as it is in the whole file."""
        for block in blocks:
            table = block.table
            absent = sorted(set(self.names).difference(table.column_names))
            gaps = [pa.nulls(len(table))] * len(absent)
            yield replace(block, table=pa.table(table.columns + gaps, table.column_names + absent))
