"""A long text file that comes as several request bodies, each a chunk of its lines.

A chunk alone may not show its header, or whether 03/04/2024 is in March. So `POST /layout` settles those from
a sample of the whole file, and the client puts the resulting `ChunkFormat` on the first line of each chunk.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError, model_validator

from ...api.errors import AmbiguousFile, BadRequest, InvalidInput
from ...api.layout import TextLayout
from ..files.limits import MAX_COLUMNS
from ..files.source import ZIP_SIGNATURES, Source, is_compressed
from ..files.text import HEAD_ROWS
from ..schema import Rows, Schema, TableSchema
from ..schema.literals import DecimalMark
from .body_options import BodyOptions
from .body_tables import chunk_rows, join_chunks, open_within_budget, read_columnar
from .budget import RequestBudget
from .json_body import check_value_count
from .tables.blocks import Header, TableStream
from .tables.encode import encode_blocks, match_blocks
from .tables.locale_formats import FileLocale
from .tables.non_data_lines import SecondTable

_OPTIONS = BodyOptions(encoding="utf-8")
_ADVICE_FOR_CHUNKS = {
    re.compile(r"pass --header-line \d+\.$"): "give it the model's column names.",
    re.compile(r"; --sheet picks another list\.$"): ".",
}
"""How a note on a file ends, and how it ends for a chunk, which takes no options."""


class _CellFormat(BaseModel, from_attributes=True):
    """The fields of a `Column` that say how a file writes its numbers and dates."""

    decimal: DecimalMark
    unit: str
    day_first: bool | None


class ChunkFormat(BaseModel):
    """How every chunk of one file is read. Clients send it back as JSON, so its field names are fixed."""

    names: list[str] = Field(max_length=MAX_COLUMNS)
    named: bool
    separator: str = Field(pattern=r"^[\x01-\x09\x0e-\x21\x23-\x7f]?$")  # ASCII, but no quote or line break
    header: Header | None  # None for JSON Lines
    spellings: dict[str, _CellFormat]

    @model_validator(mode="after")
    def _check_header(self) -> Self:
        if (header := self.header) and not (
            self.separator
            and header.names == self.names
            and 0 < len(set(header.names)) == header.width
            and header.last_line == 0
            and len(header.rows) <= 2 * HEAD_ROWS
            and all(len(row) == header.width for row in header.rows)
            and set(header.value_columns) <= set(range(header.width))
        ):
            raise ValueError("its header does not fit its names")
        return self


def infer_layout(sample: bytes, schema: Schema, version: int, budget: RequestBudget) -> TextLayout:
    """Read a `sample` of a file, its first lines and some others, and describe its format."""
    schema = _require_table(schema)
    with _open_stream(sample, schema, budget) as stream:
        locale, names, columns = FileLocale(stream), [], []
        for _, names_in_file, columns_in_file in match_blocks(stream, schema, locale):
            names, columns = names_in_file, columns_in_file
    chunk_format = ChunkFormat(
        names=names,
        named=stream.named,
        separator=stream.separator,
        header=stream.header and replace(stream.header, last_line=0),
        spellings={c.name: _CellFormat.model_validate(c) for c in columns if c.name in locale.samples},
    )
    return TextLayout(
        version=version,
        header_lines=stream.header.last_line if stream.header else 0,
        notes=list(dict.fromkeys(map(_without_flags, stream.header_notes + stream.notes.messages))),
        reading=chunk_format.model_dump_json(),
    )


def read_file_chunk(body: bytes, schema: Schema, keep: Sequence[str], budget: RequestBudget) -> Rows:
    """Encode a body that holds a `ChunkFormat` on its first line, and a chunk of the file below it."""
    schema = _require_table(schema)
    first_line, _, chunk = body.partition(b"\n")
    check_value_count(first_line)
    try:
        given = ChunkFormat.model_validate_json(first_line)
    except ValidationError:
        raise BadRequest(
            "The body does not start with a reading; put the one from POST /layout on its first line."
        ) from None
    formats = given.spellings
    settled = [c.model_copy(update=dict(formats[c.name])) for c in schema.columns if c.name in formats]
    with _open_stream(chunk, schema, budget, given.names, keep) as stream:
        stream.header, stream.separator, stream.named = given.header, given.separator, given.named
        rows = join_chunks(encode_blocks(stream, schema, keep, chunk_rows(schema), settled), budget)
    return replace(rows, warnings=list(map(_without_flags, rows.warnings)))


@contextmanager
def _open_stream(
    body: bytes, schema: Schema, budget: RequestBudget, names: Sequence[str] = (), keep: Sequence[str] = ()
) -> Iterator[TableStream]:
    with open_within_budget(_open_chunk(body, budget, keep), _OPTIONS, schema, budget, names, keep) as stream:
        stream.takes_options = False
        try:
            yield stream
        except SecondTable as error:  # Its advice names flags.
            problem = f"{stream.place(error.line)} looks like the header of a second table"
            raise AmbiguousFile(f"{problem}; send one table at a time.") from None


def _without_flags(note: str) -> str:
    for ending, advice in _ADVICE_FOR_CHUNKS.items():
        note = ending.sub(advice, note)
    return note


def _require_table(schema: Schema) -> TableSchema:
    if schema.kind != "table":
        raise InvalidInput(
            f"Only a table comes in runs of lines; send this model's {schema.kind} data whole."
        )
    return schema


def _open_chunk(body: bytes, budget: RequestBudget, keep: Sequence[str]) -> Source | pa.Table:
    source = Source("the body", body)
    if is_compressed(body) or body.startswith(ZIP_SIGNATURES) or source.format not in ("text", "arrow"):
        raise source.unreadable("is not plain text; send lines of CSV or JSON, in UTF-8, or Arrow")
    return source if source.format == "text" else read_columnar(source, budget, keep=keep)
