"""Reading a request body for a model: CSV, JSON Lines, Arrow, Parquet or an image file."""

import re
from collections.abc import Sequence

from ...api.errors import InvalidInput, TooLarge, UnsupportedMediaType, quoted
from ...api.layout import ARROW, ARROW_MAGIC, FILE_CHUNK, TextLayout
from ..files.limits import OutOfMemoryGuard
from ..schema import Rows, Schema
from ..schema.rows import FEW_ROWS
from .budget import RequestBudget
from .fast_text import FEW_CELLS, read_clean_text

_QUICK_BYTES = 2**14
_TABLE_MEDIA = re.compile("csv|tab-separated|text/plain|ndjson|geo.json|jsonl|json-lines|arrow|parquet|gzip")


def read_body(
    body: bytes,
    content_type: str,
    schema: Schema,
    *,
    keep: Sequence[str] = (),
    max_pixels: int | None = None,
    budget: RequestBudget | None = None,
    quick: bool = False,
) -> Rows:
    """Encode a body as the same bytes in a file would be. Its content decides among the table formats.

    With `quick`, a body that might take over a millisecond is refused with `TooLarge`. The service tries
    that on its event loop, where a few rows are read sooner than a thread could be handed them.
    """
    media, _, parameters = content_type.lower().partition(";")
    charset = parameters.partition("charset=")[2].partition(";")[0].strip('" ') or None
    if quick and len(body) <= _QUICK_BYTES and schema.kind == "table":
        if content_type == ARROW and body.startswith(ARROW_MAGIC):
            return read_body(body, ARROW, schema, keep=keep, budget=RequestBudget(FEW_CELLS, FEW_ROWS - 1))
        has_few_cells = media == "text/csv" and sum(map(body.count, b",;\t\r\n")) <= FEW_CELLS
        if has_few_cells and (rows := read_clean_text(body, charset, schema, keep, "the body")):
            return rows
    if quick:
        raise TooLarge("The body cannot be read quickly.")

    budget = budget or RequestBudget()
    with OutOfMemoryGuard("the body"):
        if media.startswith("image/"):
            if schema.kind != "image":
                raise InvalidInput(
                    "The model takes a table, not an image; send its rows as JSON, CSV or Arrow."
                )
            return schema.encode([body], keep=keep, max_pixels=max_pixels)
        if media == FILE_CHUNK:
            from .body_chunks import read_file_chunk

            return read_file_chunk(body, schema, keep, budget)
        if not _TABLE_MEDIA.search(media):
            raise UnsupportedMediaType(
                f"The Content-Type {quoted(content_type)} is not known; send application/json, text/csv, "
                "application/x-npy, application/vnd.apache.arrow.stream, application/vnd.apache.parquet "
                "or an image."
            )
        if ("csv" in media or "json" in media) and schema.kind == "table":
            rows = read_clean_text(body, charset, schema, keep, "the body")
            if rows and rows.values.size <= budget.max_cells:
                return budget.echo(rows)

        from .body_tables import read_table_body  # which loads pyarrow

        return read_table_body(body, media, charset, schema, keep, budget, max_pixels)


def infer_text_layout(sample: bytes, schema: Schema, version: int, max_cells: int) -> TextLayout:
    """Work out how to read a long file that will come in chunks, from a `sample` of its lines."""
    from .body_chunks import infer_layout

    with OutOfMemoryGuard("the body"):
        return infer_layout(sample, schema, version, RequestBudget(max_cells))
