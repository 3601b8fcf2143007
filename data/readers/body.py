"""Request bodies: CSV, JSON Lines, Arrow, Parquet and image files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from ...api.errors import InvalidInput, TooLarge, UnsupportedMediaType, quoted
from ...api.layout import ARROW, ARROW_STREAM, RUN_OF_LINES, TextLayout
from ..files.limits import BLOCK_CELLS, OutOfMemoryGuard
from ..files.source import ZIP_SIGNATURES, Source, is_compressed
from ..schema import Column, ImageSchema, RatingsSchema, Rows, Schema, TableSchema
from ..schema.rows import FEW_ROWS, counting_from
from ..schema.unknown import MAX_WARNINGS
from .budget import MAX_CELLS, RequestBudget, expand
from .fast_text import FEW_CELLS, read_clean
from .options import DEFAULTS, ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from ..schema.rating_lines import Rated
    from .body_tables import Reading
    from .tables.blocks import TableStream

_SHORT_BYTES = 2**14
_LEAST_ROWS = 1000  # of a chunk, since each of its columns costs a few Arrow calls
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
    budget: RequestBudget | None = None,
    quick: bool = False,
) -> Rows:
    """Encode a body as the same bytes in a file would be. Its content decides among the table formats.

    The service passes the request's `budget`, which then stands for `max_cells` too.
    """
    if quick:
        if rows := read_short_body(body, content_type, schema, keep):
            return rows
        raise TooLarge("The body cannot be read quickly.")
    with OutOfMemoryGuard("the body"):
        return _read_body(body, content_type, schema, keep, budget or RequestBudget(max_cells), max_pixels)


def read_short_body(body: bytes, content_type: str, schema: Schema, keep: Sequence[str]) -> Rows | None:
    """A few rows of clean CSV or of Arrow, which take about a millisecond at most. Anything else is None."""
    if len(body) > _SHORT_BYTES or not isinstance(schema, TableSchema):
        return None
    if content_type == ARROW and body.startswith(ARROW_STREAM):
        with suppress(TooLarge):
            return read_body(body, ARROW, schema, keep=keep, budget=RequestBudget(FEW_CELLS, FEW_ROWS - 1))
    elif content_type.startswith("text/csv") and sum(map(body.count, b",;\t\r\n")) <= FEW_CELLS:
        return read_clean(body, _charset(content_type), schema, keep, "the body")
    return None


def _charset(content_type: str) -> str | None:
    return content_type.lower().partition("charset=")[2].partition(";")[0].strip('" ') or None


def _read_body(
    body: bytes,
    content_type: str,
    schema: Schema,
    keep: Sequence[str],
    budget: RequestBudget,
    max_pixels: int | None,
) -> Rows:
    media, charset = content_type.lower().partition(";")[0], _charset(content_type)
    if media.startswith("image/"):
        if not isinstance(schema, ImageSchema):
            raise InvalidInput("The model takes a table, not an image; send its rows as JSON, CSV or Arrow.")
        return schema.encode([body], keep=keep, max_pixels=max_pixels)
    if media == RUN_OF_LINES:
        return _read_run(body, _table_schema(schema), keep, budget)
    if not any(word in media for word in _TABLE_WORDS):
        raise UnsupportedMediaType(
            f"The Content-Type {quoted(content_type)} is not known; send application/json, text/csv, "
            "application/x-npy, application/vnd.apache.arrow.stream, application/vnd.apache.parquet "
            "or an image."
        )
    if ("csv" in media or "json" in media) and isinstance(schema, TableSchema):
        rows = read_clean(body, charset, schema, keep, "the body")
        if rows and rows.values.size <= budget.max_cells:
            budget.echo(rows)
            return rows

    source = expand(body, budget)
    is_zip = source.read_bytes().startswith(ZIP_SIGNATURES)  # Listing its files could take seconds.
    if is_zip or source.format not in ("text", "arrow", "parquet"):
        raise source.unreadable(f"is not {media}; send it with its own Content-Type")
    if source.format == "text":
        return _read_text(source, charset, schema, keep, budget)

    from .body_tables import read_binary_table

    if isinstance(schema, RatingsSchema):
        from ..schema.rating_lines import rated_in

        table = read_binary_table(source, budget, lines=True)
        return _all_users(rated_in(table, schema, counting_from(0)), schema, keep, budget)
    table = read_binary_table(source, budget, schema.names if schema.kind == "table" else (), keep)
    budget.check_table(table.num_rows, table.num_rows * schema.width)
    if schema.kind == "table" and table.num_rows * schema.width > BLOCK_CELLS and "category" in schema.kinds:
        step = max(BLOCK_CELLS // schema.width, _LEAST_ROWS)  # Unknown categories are counted as they come.
        starts = range(0, table.num_rows, step)
        return _joined(
            (schema.encode(table.slice(at, step), keep=keep, first_row=at) for at in starts), keep, budget
        )
    rows = schema.encode(table, keep=keep, max_pixels=max_pixels)
    budget.echo(rows)
    return rows


def _read_text(
    source: Source, charset: str | None, schema: Schema, keep: Sequence[str], budget: RequestBudget
) -> Rows:
    from .ratings import read_ratings

    if isinstance(schema, ImageSchema):
        raise InvalidInput("The model takes images, not a table; send JSON, npy or an image file.")
    with _open_text(source, charset, schema, budget) as stream:
        if isinstance(schema, RatingsSchema):
            return _all_users(read_ratings(stream, DEFAULTS, schema), schema, keep, budget)
        return _all_rows(stream, schema, keep, budget)


def infer_text_layout(sample: bytes, schema: Schema, version: int, max_cells: int = MAX_CELLS) -> TextLayout:
    """How to read the file whose first lines, and some of the others, are in `sample`, as UTF-8 or Arrow."""
    from .body_tables import Reading

    budget, schema = RequestBudget(max_cells), _table_schema(schema)
    with (
        OutOfMemoryGuard("the body"),
        _open_text(_part_of_file(sample, budget), "utf-8", schema, budget) as stream,
    ):
        reading = Reading.of_sample(stream, schema).model_dump_json()
    header_lines = stream.header.last_line if stream.header else 0
    return TextLayout(version=version, header_lines=header_lines, notes=stream.header_notes, reading=reading)


def _read_run(body: bytes, schema: TableSchema, keep: Sequence[str], budget: RequestBudget) -> Rows:
    from .body_tables import Reading

    reading, run = Reading.split_from(body)
    with _open_text(_part_of_file(run, budget, keep), "utf-8", schema, budget, reading) as stream:
        return _all_rows(stream, schema, keep, budget, reading.settled(schema))


def _table_schema(schema: Schema) -> TableSchema:
    if not isinstance(schema, TableSchema):
        raise InvalidInput(
            f"Only a table comes in runs of lines; send this model's {schema.kind} data whole."
        )
    return schema


def _part_of_file(body: bytes, budget: RequestBudget, keep: Sequence[str] = ()) -> "Source | pa.Table":
    from .body_tables import read_binary_table

    source = Source("the body", body)
    if is_compressed(body) or body.startswith(ZIP_SIGNATURES) or source.format not in ("text", "arrow"):
        raise source.unreadable("is not plain text; send lines of CSV or JSON, in UTF-8, or Arrow")
    return source if source.format == "text" else read_binary_table(source, budget, keep=keep)


@contextmanager
def _open_text(
    source: "Source | pa.Table",
    charset: str | None,
    schema: Schema,
    budget: RequestBudget,
    reading: "Reading | None" = None,
) -> Iterator["TableStream"]:
    from .tables.opening import open_table

    stream = open_table(source, ReadOptions(encoding=charset), schema if schema.kind == "table" else None)
    if reading:
        reading.impose(stream)
    stream.blocks = budget.limited(stream.blocks, held=schema.kind == "ratings")
    try:
        yield stream
    finally:
        stream.blocks = ()  # Unfinished, they refer back to the stream, and that cycle would keep the body.


def _all_rows(
    stream: "TableStream",
    schema: TableSchema,
    keep: Sequence[str],
    budget: RequestBudget,
    settled: Sequence[Column] = (),
) -> Rows:
    from .tables.encode import table_chunks

    rows = max(BLOCK_CELLS // schema.width, _LEAST_ROWS)
    return _joined(table_chunks(stream, schema, DEFAULTS, keep, rows, settled), keep, budget)


def _joined(chunks: Iterable[Rows], keep: Sequence[str], budget: RequestBudget) -> Rows:
    whole, parts, count = Rows(np.empty(0), "objects", kept={name: [] for name in keep}), [], 0
    for chunk in chunks:
        budget.echo(chunk)
        whole.form = chunk.form
        whole.warnings = (whole.warnings + chunk.warnings)[: 2 * MAX_WARNINGS]
        whole.unknown |= {(count + row, column): cell for (row, column), cell in chunk.unknown.items()}
        for name, cells in chunk.kept.items():
            whole.kept[name] += cells
        parts.append(chunk.values)
        count += len(chunk.values)
    whole.values = np.concatenate(parts)
    return whole


def _all_users(rated: "Rated", schema: RatingsSchema, keep: Sequence[str], budget: RequestBudget) -> Rows:
    """One short line makes a row with a cell for every item, so the users are counted first."""
    if len(rated) * schema.width > (max_cells := budget.max_cells):
        raise TooLarge(
            f"The body holds {len(rated):,} users, and with {schema.width:,} items the limit of "
            f"{max_cells:,} cells is {max_cells // schema.width:,} users; send fewer at a time."
        )
    rows = rated.rows(schema, keep)
    budget.echo(rows)
    return rows
