"""Arrow and Parquet request bodies, read within a request's budget.

A long text file that comes as several bodies, each a run of its lines.

A run alone may not show its header, or whether 03/04/2024 is in March. So a sample of the whole file settles
those first, and each run brings that reading with it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ...api.errors import BadRequest
from ...api.json_body import refuse_unsplittable
from ..files.arrow_sizes import declared_sizes, spelled_size
from ..files.columnar import ARROW_ERRORS, open_arrow
from ..files.limits import MAX_COLUMNS
from ..files.source import Source
from ..schema import Column, TableSchema
from ..schema.literals import Decimal
from .budget import LINE_BYTES, RequestBudget
from .options import DEFAULTS
from .tables.blocks import Block, Header, TableStream
from .tables.encode import spelled_blocks
from .tables.locale_formats import FileStyle

_SHORT_BYTES = 2**23
_OBJECT_BYTES = 48  # what Python takes for a cell, apart from its text
# Arrow numbers its types, and looking a number up is quicker than asking `pyarrow.types`.
_NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)]
_PRIMITIVE = {
    pa.type_for_alias(name).id for name in (*_NUMBERS, "int8", "uint8", "bool", "date32", "timestamp[s]")
}
_PRIMITIVE_OR_TEXT = {*_PRIMITIVE, pa.string().id, pa.large_string().id}


def read_binary_table(
    source: Source,
    budget: RequestBudget,
    inputs: Sequence[str] = (),
    keep: Sequence[str] = (),
    *,
    lines: bool = False,
) -> pa.Table:
    """An Arrow or Parquet body, whose declared size is checked before anything is decompressed.

    If it has every column of `inputs` and `keep`, the others are left out. With `lines`, as in a table of
    ratings, its rows are not the request's.
    """

    def wanted(names: list[str]) -> list[str] | None:
        if len(names) <= len(inputs):
            return None
        asked = {*inputs, *keep}
        found = [name for name in names if name in asked]
        return found if inputs and len(found) == len(set(found)) == len(asked) < len(names) else None

    def check(rows: int, cells: int) -> None:
        budget.check_table(0 if lines else rows, cells)

    with source.blamed(*ARROW_ERRORS):
        read = _read_parquet if source.format == "parquet" else _read_arrow
        table = read(source, budget, wanted, check)
        # Plain text is at most the body's size in each column, and measuring takes longer than reading it.
        is_short = (budget.unpacked + source.size) * table.num_columns <= _SHORT_BYTES
        plain = _PRIMITIVE_OR_TEXT if is_short else _PRIMITIVE
        if varying := [at for at, kind in enumerate(table.schema.types) if kind.id not in plain]:
            spelled = sum(spelled_size(table.column(at)) for at in varying)
            budget.unpack(max(spelled - budget.unpacked - source.size, 0))
        if lines:
            budget.hold(LINE_BYTES * table.num_rows)
        if keep and not lines:
            kept = (table.column(at) for at, name in enumerate(table.column_names) if name in keep)
            budget.check_echo(sum(spelled_size(cells, _OBJECT_BYTES) for cells in kept))
        table.validate(full=True)  # Offsets that point outside their buffer would otherwise be followed.
    return table


_Wanted = Callable[[list[str]], list[str] | None]


def _read_parquet(
    source: Source, budget: RequestBudget, wanted: _Wanted, check: Callable[[int, int], None]
) -> pa.Table:
    from ..files.columnar import ParquetReader

    parquet = ParquetReader(source, pa.BufferReader(source.read_bytes()))
    names = wanted(parquet.schema.names)
    chunks = [chunk for _, _, chunk in parquet.chunks(names)]
    check(parquet.metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    counted = sum(chunk.total_uncompressed_size for chunk in chunks)
    budget.count_arrays(len(chunks))
    budget.unpack(counted)
    batches, rows, size = [], 0, 0
    for batch in parquet.batches(budget.max_cells, names, dictionaries=True):
        check(rows := rows + len(batch), rows * batch.num_columns)
        size += batch.get_total_buffer_size()
        if size > counted:  # Encoded values are smaller than Arrow's.
            budget.unpack(size - counted)
            counted = size
        batches.append(batch)
    return pa.Table.from_batches(batches) if batches else parquet.schema.empty_table()


def _read_arrow(
    source: Source, budget: RequestBudget, wanted: _Wanted, check: Callable[[int, int], None]
) -> pa.Table:
    file, rows, cells = pa.BufferReader(source.read_bytes()), 0, 0
    for batch in declared_sizes(file):
        check(rows := rows + batch.rows, cells := cells + batch.cells)
        budget.count_arrays(max(batch.arrays, 1))
        budget.unpack(batch.unpacked)
    schema, batches = open_arrow(file)
    table = pa.Table.from_batches(batches, schema)
    return table.select(names) if (names := wanted(schema.names)) else table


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
