"""Request bodies: CSV, JSON Lines, Arrow, Parquet and image files."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ....api.errors import InvalidInput, TooLarge, UnsupportedMediaType, quoted
from ....api.files.source import Source, is_compressed
from ....api.layout import RUN_OF_LINES, TextLayout
from ...schema import Column, ImageSchema, RatingsSchema, Rows, Schema, TableSchema
from ...schema.rows import counting_from
from ...schema.unknown import MAX_WARNINGS
from ..clean_text import read_clean
from ..options import DEFAULTS, ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from ...schema.rating_lines import Rated
    from ..tables.blocks import Block, TableStream
    from .runs import Reading

MAX_CELLS = 50_000_000
BYTES_PER_CELL = 32
"""How far a compressed body may expand, for each cell that it is allowed."""
_TABLE_WORDS = (
    "csv",
    "tab-separated",
    "text/plain",
    "ndjson",
    "jsonl",
    "json-lines",
    "arrow",
    "parquet",
    "gzip",
)


def read_body(
    body: bytes,
    content_type: str,
    schema: Schema,
    *,
    keep: Sequence[str] = (),
    max_cells: int = MAX_CELLS,
    max_pixels: int | None = None,
) -> Rows:
    """Encode a body as the same bytes in a file would be. Its content decides among the table formats."""
    media, _, parameters = content_type.lower().partition(";")
    if media.startswith("image/"):
        if not isinstance(schema, ImageSchema):
            raise InvalidInput("The model takes a table, not an image; send its rows as JSON, CSV or Arrow.")
        return schema.encode([body], keep=keep, max_pixels=max_pixels)
    if media == RUN_OF_LINES:
        return _read_run(body, _table_schema(schema), keep, max_cells)
    if not any(word in media for word in _TABLE_WORDS):
        raise UnsupportedMediaType(
            f"The Content-Type {quoted(content_type)} is not known; send application/json, text/csv, "
            "application/x-npy, application/vnd.apache.arrow.stream, application/vnd.apache.parquet "
            "or an image."
        )
    charset = parameters.partition("charset=")[2].partition(";")[0].strip('" ') or None
    if ("csv" in media or "json" in media) and isinstance(schema, TableSchema):
        rows = read_clean(body, charset, schema, keep, "the body")
        if rows and rows.values.size <= max_cells:
            return rows

    from .bounded import expand, read_binary_table

    source = expand(Source("the body", body), max_cells * BYTES_PER_CELL)
    if source.format in ("arrow", "parquet"):
        table = read_binary_table(source, max_cells, max_cells * BYTES_PER_CELL)
        if isinstance(schema, RatingsSchema):
            from ...schema.rating_lines import rated_in

            return _all_users(rated_in(table, schema, counting_from(0)), schema, keep, max_cells)
        _check_cells(table.num_rows * schema.width, max_cells)
        return schema.encode(table, keep=keep, max_pixels=max_pixels)
    if source.format != "text":
        raise source.unreadable(f"is not {media}; send it with its own Content-Type")
    return _read_text(source, charset, schema, keep, max_cells)


def _read_text(
    source: Source,
    charset: str | None,
    schema: Schema,
    keep: Sequence[str],
    max_cells: int,
) -> Rows:
    from ..tables.ratings import read_ratings

    if isinstance(schema, ImageSchema):
        raise InvalidInput("The model takes images, not a table; send JSON, npy or an image file.")
    stream = _open_text(source, charset, schema, max_cells)
    if isinstance(schema, RatingsSchema):
        return _all_users(read_ratings(stream, DEFAULTS, schema), schema, keep, max_cells)
    return _all_rows(stream, schema, keep, max_cells)


def lay_out_text(sample: bytes, schema: Schema, version: int, max_cells: int = MAX_CELLS) -> TextLayout:
    """How to read the file whose first lines, and some of the others, are in `sample`, as UTF-8 or Arrow."""
    from .runs import Reading

    stream = _open_text(_part_of_file(sample, max_cells), "utf-8", schema := _table_schema(schema), max_cells)
    reading = Reading.of_sample(stream, schema).model_dump_json()
    header_lines = stream.header.last_line if stream.header else 0
    return TextLayout(version=version, header_lines=header_lines, notes=stream.header_notes, reading=reading)


def _read_run(body: bytes, schema: TableSchema, keep: Sequence[str], max_cells: int) -> Rows:
    from .runs import Reading

    reading, run = Reading.split_from(body)
    stream = _open_text(_part_of_file(run, max_cells), "utf-8", schema, max_cells, reading)
    return _all_rows(stream, schema, keep, max_cells, reading.settled(schema))


def _table_schema(schema: Schema) -> TableSchema:
    if not isinstance(schema, TableSchema):
        raise InvalidInput(
            f"Only a table comes in runs of lines; send this model's {schema.kind} data whole."
        )
    return schema


def _part_of_file(body: bytes, max_cells: int) -> "Source | pa.Table":
    from .bounded import read_binary_table

    source = Source("the body", body)
    if is_compressed(body) or source.format not in ("text", "arrow"):
        raise source.unreadable("is not plain text; send lines of CSV or JSON, in UTF-8, or Arrow")
    if source.format == "text":
        return source
    return read_binary_table(source, max_cells, max_cells * BYTES_PER_CELL)


def _open_text(
    source: "Source | pa.Table",
    charset: str | None,
    schema: Schema,
    max_cells: int,
    reading: "Reading | None" = None,
) -> "TableStream":
    from ..tables.opening import open_table

    stream = open_table(source, ReadOptions(encoding=charset), schema if schema.kind == "table" else None)
    if reading:
        reading.impose(stream)
    stream.blocks = _limited(stream.blocks, max_cells)
    return stream


def _all_rows(
    stream: "TableStream",
    schema: TableSchema,
    keep: Sequence[str],
    max_cells: int,
    settled: Sequence[Column] = (),
) -> Rows:
    from ..tables.chunks import table_chunks

    whole, parts, count = Rows(np.empty(0), "objects", kept={name: [] for name in keep}), [], 0
    for chunk in table_chunks(stream, schema, DEFAULTS, keep, max_cells, settled):
        whole.form = chunk.form
        whole.warnings = (whole.warnings + chunk.warnings)[: 2 * MAX_WARNINGS]
        whole.unknown |= {(count + row, column): cell for (row, column), cell in chunk.unknown.items()}
        for name, cells in chunk.kept.items():
            whole.kept[name] += cells
        parts.append(chunk.values)
        count += len(chunk.values)
    whole.values = np.concatenate(parts)
    return whole


def _all_users(rated: "Rated", schema: RatingsSchema, keep: Sequence[str], max_cells: int) -> Rows:
    """One short line makes a row with a cell for every item, so the users are counted first."""
    if len(rated) * schema.width > max_cells:
        raise TooLarge(
            f"The body holds {len(rated):,} users, and with {schema.width:,} items the limit of "
            f"{max_cells:,} cells is {max_cells // schema.width:,} users; send fewer at a time."
        )
    return rated.rows(schema, keep)


def _limited(blocks: Iterable["Block"], max_cells: int) -> Iterator["Block"]:
    cells = 0
    for block in blocks:
        cells += block.table.num_rows * block.table.num_columns
        _check_cells(cells, max_cells)
        yield block


def _check_cells(cells: int, max_cells: int) -> None:
    if cells > max_cells:
        raise TooLarge(f"The body holds over {max_cells:,} cells; send fewer rows at a time.")
