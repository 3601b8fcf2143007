"""Any data, a chunk at a time and in order, as a model takes it."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ...api.errors import InvalidInput
from ...api.files.arrays import channels_last, find_arrays, kept_columns, slices_of
from ...api.files.folders import open_images
from ...api.files.source import Source
from ..schema import Column, ImageSchema, RatingsSchema, Rows, Schema, TableSchema
from ..schema.from_arrow import encode_table
from ..schema.kernels import plain_array
from ..schema.rows import Place, no_rows
from .blocks import BLOCK_CELLS, Block, TableStream
from .options import DEFAULTS, ReadOptions
from .ratings import read_ratings
from .spelling import FileStyle, spelling_matters
from .tables import match_names, open_table


def read_chunks(
    source: Any,
    schema: Schema,
    options: ReadOptions = DEFAULTS,
    *,
    keep: Sequence[str] = (),
    chunk_rows: int | None = None,
) -> Iterator[Rows]:
    """Read a path, an array or a data frame in level memory, at most `chunk_rows` rows at a time.

    Lines that are set aside are named in a chunk's `warnings`. For image files, `keep` may name "file".
    """
    data = Source.from_path(source) if isinstance(source, str | PathLike) else source
    rows = chunk_rows or max(BLOCK_CELLS // schema.width, 1)
    if isinstance(schema, TableSchema):
        return table_chunks(open_table(data, options, schema), schema, options, keep, rows)
    if isinstance(schema, RatingsSchema):
        rated = read_ratings(open_table(data, options), options, schema)
        return (rated.rows(schema, keep, slice(start, start + rows)) for start in range(0, len(rated), rows))
    if isinstance(data, Source) and data.format in ("folder", "image"):
        return _image_file_chunks(data, schema, keep, rows)
    return _image_array_chunks(data, schema, keep, rows)


def table_chunks(
    stream: TableStream,
    schema: TableSchema,
    options: ReadOptions,
    keep: Sequence[str],
    rows: int,
    settled: Sequence[Column] = (),
) -> Iterator[Rows]:
    """`settled` are those of the columns whose spelling in this file is known already."""
    chunk = None
    for block, _, columns in spelled_blocks(stream, schema, FileStyle(stream, options), settled):
        for start in range(0, len(block.lines), rows):
            if chunk:  # One chunk is held back, so that the last can carry notes on the lines after it.
                yield chunk
            part = block.slice(start, rows)
            chunk = encode_table(schema, part.table, keep, _place(stream, part), columns)
            chunk.form = "objects" if stream.named else "arrays"
            chunk.warnings += stream.notes.take()
    if chunk:
        chunk.warnings += stream.notes.take()
        yield chunk


def _place(stream: TableStream, block: Block) -> Place:
    return lambda index: stream.place(int(block.lines[index]))


def spelled_blocks(
    stream: TableStream, schema: TableSchema, style: FileStyle, settled: Sequence[Column] = ()
) -> Iterator[tuple[Block, list[str], list[Column]]]:
    """Each block under the model's names, with the names that it had and the columns as the file spells them.

    The first block that depends on a column's spelling settles it. Rows have gone out by then, so a later
    block that disagrees is an error and not a change of mind.
    """
    known = {column.name: column for column in settled}
    columns = [style.with_gaps(known.get(column.name, column)) for column in schema.columns]
    for whole in stream.blocks:
        given = whole.table.column_names
        block = Block(whole.table.rename_columns(match_names(stream, given, schema)), whole.lines)
        open_to_doubt = (c for c in columns if c.name not in style.surveys and c.name not in known)
        cells = {
            c.name: plain_array(block.table[c.name])
            for c in open_to_doubt
            if spelling_matters(c, block.table[c.name])
        }
        style.survey(cells, _place(stream, block), kinds_known=True)
        columns = [
            style.adapt(c, style.surveys[c.name], trained=True) if c.name in cells else c for c in columns
        ]
        yield block, given, columns


def _image_file_chunks(source: Source, schema: ImageSchema, keep: Sequence[str], rows: int) -> Iterator[Rows]:
    from .folders import read_pixels

    with open_images(source) as files:
        kept = files.columns(keep)
        for start in range(0, len(files.names), rows):
            values = np.stack(
                [read_pixels(files, schema, name) for name in files.names[start : start + rows]]
            )
            yield Rows(
                values, "files", kept={name: kept[name][start : start + rows].tolist() for name in keep}
            )


def _image_array_chunks(data: Any, schema: ImageSchema, keep: Sequence[str], rows: int) -> Iterator[Rows]:
    if isinstance(data, Source) and data.format in ("npy", "npz"):
        array, columns = find_arrays(data)
    elif isinstance(data, np.ndarray):
        array, columns = data, {}
    elif isinstance(data, Source):
        raise InvalidInput(
            f"The model takes images, but {data.name} is a table; give image files or an array."
        )
    else:
        yield schema.encode(data, keep=keep)
        return
    if not array.shape or not array.shape[0]:
        raise no_rows()
    kept = {name: stored.read().ravel() for name, stored in kept_columns(columns, keep).items()}
    for index, part in enumerate(slices_of(array, rows)):
        start = index * rows
        chunk = schema.encode(channels_last(part, schema.shape), first_row=start)
        chunk.kept = {name: cells[start : start + rows].tolist() for name, cells in kept.items()}
        yield chunk
