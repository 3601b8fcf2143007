"""Reading a request body for a model. It may be any file that `file.read_chunks` reads."""

import re
from collections.abc import Sequence

from ...api.errors import InvalidInput, TooLarge, UnsupportedMediaType, quoted
from ...api.layout import ARROW, ARROW_MAGIC, FILE_CHUNK, TextLayout
from ..files.limits import OutOfMemoryGuard
from ..schema import Rows, Schema
from ..schema.rows import FEW_ROWS
from .body_images import read_image_archive, read_image_array, read_image_file
from .body_options import NO_OPTIONS, BodyOptions, errors_naming_options, flags_as_options
from .body_source import open_body
from .budget import RequestBudget
from .fast_text import FEW_CELLS, read_clean_text

_QUICK_BYTES = 2**14
UNTYPED = "application/octet-stream"
FILE_MEDIA = re.compile(
    "^image/|csv|tab-separated|text/plain|ndjson|geo.json|jsonl|json-lines|arrow|parquet|np[yz]$|"
    f"spreadsheet|excel|zip|xz$|{UNTYPED}|{re.escape(FILE_CHUNK)}"
)
"""The media types of files. Senders often get them wrong, so a file's content decides its format."""


def read_body(
    body: bytes,
    content_type: str,
    schema: Schema,
    options: BodyOptions = NO_OPTIONS,
    *,
    keep: Sequence[str] = (),
    max_pixels: int | None = None,
    budget: RequestBudget | None = None,
    quick: bool = False,
) -> Rows:
    """Encode a body as the same bytes in a file would be.

    With `quick`, a body that might take over a millisecond is refused with `TooLarge`. The service tries
    that on its event loop, where a few rows are read sooner than a thread could be handed them.
    """
    media, _, parameters = content_type.lower().partition(";")
    charset = parameters.partition("charset=")[2].partition(";")[0].strip('" ') or None
    if quick and len(body) <= _QUICK_BYTES and schema.kind == "table" and options.are_defaults:
        if content_type == ARROW and options is NO_OPTIONS and body.startswith(ARROW_MAGIC):
            return read_body(body, ARROW, schema, keep=keep, budget=RequestBudget(FEW_CELLS, FEW_ROWS - 1))
        has_few_cells = media in ("text/csv", UNTYPED) and sum(map(body.count, b",;\t\r\n")) <= FEW_CELLS
        if has_few_cells and (rows := read_clean_text(body, charset, schema, keep, options.name)):
            return rows
    if quick:
        raise TooLarge("The body cannot be read quickly.")

    if not FILE_MEDIA.search(media):
        raise unsupported_media_type(media)
    budget = budget or RequestBudget()
    with OutOfMemoryGuard(options.name):
        if media == FILE_CHUNK:
            from .body_chunks import read_file_chunk

            return read_file_chunk(body, schema, keep, budget)
        may_be_clean = "csv" in media or "json" in media or media == UNTYPED
        if may_be_clean and schema.kind == "table" and options.are_defaults:
            rows = read_clean_text(body, charset, schema, keep, options.name)
            if rows and rows.values.size <= budget.max_cells:
                return budget.echo(rows)
        if charset and not options.encoding:
            options = BodyOptions(**options.model_dump(exclude_unset=True), encoding=charset)
        with errors_naming_options():
            rows = _read_file(body, media, schema, options, keep, budget, max_pixels)
        rows.warnings = list(map(flags_as_options, rows.warnings))
        return rows


def unsupported_media_type(media: str) -> UnsupportedMediaType:
    """The error for a Content-Type that is not known."""
    return UnsupportedMediaType(
        f"A body of type {quoted(media)} cannot be read; send application/json, application/x-npy, "
        f"text/csv, multipart/form-data, or any file as {UNTYPED}."
    )


def _read_file(
    body: bytes,
    media: str,
    schema: Schema,
    options: BodyOptions,
    keep: Sequence[str],
    budget: RequestBudget,
    max_pixels: int | None,
) -> Rows:
    is_called_image = media.startswith("image/")
    if is_called_image and schema.kind != "image":
        raise InvalidInput("The model takes a table, not an image; send its rows as JSON, CSV or Arrow.")
    source = open_body(body, options.name, budget)
    if schema.kind == "image":
        # What has no known format counts as text, but may be a damaged image.
        is_unknown = source.format == "text" and (is_called_image or b"\0" in body[:100])
        if source.format == "image" or is_unknown:
            return read_image_file(source.read_bytes(), options.file_name, schema, keep, budget, max_pixels)
        if source.format == "folder":
            return read_image_archive(source, schema, keep, budget, max_pixels)
        if source.format in ("npy", "npz"):
            return read_image_array(source, schema, keep, budget)

    from .body_tables import read_table_body  # which loads pyarrow

    return read_table_body(source, media, schema, options, keep, budget, max_pixels)


def infer_text_layout(sample: bytes, schema: Schema, version: int, max_cells: int) -> TextLayout:
    """Work out how to read a long file that will come in chunks, from a `sample` of its lines."""
    from .body_chunks import infer_layout

    with OutOfMemoryGuard("the body"):
        return infer_layout(sample, schema, version, RequestBudget(max_cells))
