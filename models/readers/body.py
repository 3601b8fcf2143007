"""Request bodies: CSV, JSON Lines, Arrow, Parquet and image files."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from typing import TYPE_CHECKING

import numpy as np

from ...api.errors import InvalidInput, TooLarge, UnsupportedMediaType, quoted
from ..schema import ImageSchema, Rows, TableSchema
from ..schema.from_python import encode_cells
from ..schema.unknown import MAX_WARNINGS
from .options import DEFAULTS
from .source import Source

if TYPE_CHECKING:
    from .blocks import Block

MAX_CELLS = 50_000_000
BYTES_PER_CELL = 32
"""How far a compressed body may expand, for each cell that it is allowed."""
_SMALL_BODY = 256 << 10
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
    schema: TableSchema | ImageSchema,
    *,
    keep: Sequence[str] = (),
    max_cells: int = MAX_CELLS,
    max_pixels: int | None = None,
) -> Rows:
    """Encode a body as the same bytes in a file would be. Its content decides among the table formats."""
    media, _, parameters = content_type.lower().partition(";")
    if media.startswith("image/"):
        if isinstance(schema, TableSchema):
            raise InvalidInput("The model takes a table, not an image; send its rows as JSON, CSV or Arrow.")
        return schema.encode([body], keep=keep, max_pixels=max_pixels)
    if not any(word in media for word in _TABLE_WORDS):
        raise UnsupportedMediaType(
            f"The Content-Type {quoted(content_type)} is not known; send application/json, text/csv, "
            "application/x-npy, application/vnd.apache.arrow.stream, application/vnd.apache.parquet "
            "or an image."
        )
    charset = parameters.partition("charset=")[2].partition(";")[0].strip('" ') or None
    if "csv" in media and len(body) <= _SMALL_BODY and isinstance(schema, TableSchema):
        rows = _read_clean_csv(body, charset, schema, keep)
        if rows and rows.values.size <= max_cells:
            return rows

    from .bounded import expand, read_binary_table

    source = expand(Source("the body", body), max_cells * BYTES_PER_CELL)
    if source.format in ("arrow", "parquet"):
        table = read_binary_table(source, max_cells, max_cells * BYTES_PER_CELL)
        _check_cells(table.num_rows * schema.width, max_cells)
        return schema.encode(table, keep=keep, max_pixels=max_pixels)
    if source.format != "text":
        raise source.unreadable(f"is not {media}; send it with its own Content-Type")
    return _read_text(source, charset, schema, keep, max_cells)


def _read_clean_csv(
    body: bytes, charset: str | None, schema: TableSchema, keep: Sequence[str]
) -> Rows | None:
    """The usual small request: a header, then full rows, spelled as in training. None for anything else.

    Every Arrow call costs microseconds, so the general reader would spend milliseconds on one row.
    """
    try:
        text = body.decode(charset or "utf-8").removeprefix("\ufeff")
        separator = max(",;\t", key=text.partition("\n")[0].count)
        names, *lines = csv.reader(StringIO(text, None), delimiter=separator, strict=True)
        position = {name: at for at, name in enumerate(names)}
        order, echoed = ([position[name] for name in wanted] for wanted in (schema.names, keep))
        if len(position) < len(names) or not all(len(cells) == len(names) and any(cells) for cells in lines):
            return None
        # With its separator the other way round from training's, 1.234 may have changed its meaning.
        if (separator == "," if schema.has_decimal_comma else separator == ";" and "," in text) or not lines:
            return None
        rows = encode_cells(schema, [[cells[at] for at in order] for cells in lines], _line_of_body)
    except (ValueError, LookupError, csv.Error):
        return None
    # Among several lines, one with an unknown word or little else may be a title or a total.
    if len(lines) > 1 and (rows.unknown or any(cells.count("") > len(cells) - 2 for cells in lines)):
        return None
    rows.kept = {name: [cells[at].strip() for cells in lines] for name, at in zip(keep, echoed, strict=True)}
    return rows


def _line_of_body(index: int) -> str:
    return f"Line {index + 2} of the body"


def _read_text(
    source: Source,
    charset: str | None,
    schema: TableSchema | ImageSchema,
    keep: Sequence[str],
    max_cells: int,
) -> Rows:
    from .chunks import table_chunks
    from .tables import open_table

    if isinstance(schema, ImageSchema):
        raise InvalidInput("The model takes images, not a table; send JSON, npy or an image file.")
    options = DEFAULTS.model_copy(update={"encoding": charset})
    stream = open_table(source, options, schema)
    stream.blocks = _limited(stream.blocks, max_cells)
    whole, parts, count = Rows(np.empty(0), "objects", kept={name: [] for name in keep}), [], 0
    for chunk in table_chunks(stream, schema, options, keep, max_cells):
        whole.form = chunk.form
        whole.warnings = (whole.warnings + chunk.warnings)[: 2 * MAX_WARNINGS]
        whole.unknown |= {(count + row, column): cell for (row, column), cell in chunk.unknown.items()}
        for name, cells in chunk.kept.items():
            whole.kept[name] += cells
        parts.append(chunk.values)
        count += len(chunk.values)
    whole.values = np.concatenate(parts)
    return whole


def _limited(blocks: Iterable["Block"], max_cells: int) -> Iterator["Block"]:
    cells = 0
    for block in blocks:
        cells += block.table.num_rows * block.table.num_columns
        _check_cells(cells, max_cells)
        yield block


def _check_cells(cells: int, max_cells: int) -> None:
    if cells > max_cells:
        raise TooLarge(f"The body holds over {max_cells:,} cells; send fewer rows at a time.")
