"""Any data, a chunk at a time and in order, as a model takes it. pyarrow and Pillow load where needed."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ...api.errors import InvalidInput
from ..files.arrays import StoredArray, channels_last, find_arrays, kept_columns, slices_of
from ..files.image_folders import open_images
from ..files.limits import BLOCK_CELLS, OutOfMemoryGuard
from ..files.source import Source
from ..schema import ImageSchema, Rows, Schema, TableSchema
from ..schema.rows import no_rows
from .fast_text import MOST_BYTES, read_clean
from .options import DEFAULTS, ReadOptions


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
    name = data.name if isinstance(data, Source) else "the data"
    with OutOfMemoryGuard(name):
        return _within_memory(_chunks(data, schema, options, keep, chunk_rows), name)


def _within_memory(chunks: Iterator[Rows], name: str) -> Iterator[Rows]:
    with OutOfMemoryGuard(name):
        yield from chunks


def _chunks(
    data: Any, schema: Schema, options: ReadOptions, keep: Sequence[str], chunk_rows: int | None
) -> Iterator[Rows]:
    rows = chunk_rows or max(BLOCK_CELLS // schema.width, 1)
    if schema.kind == "image":
        return _image_chunks(data, schema, keep, rows)
    as_it_is = isinstance(data, Source) and options == DEFAULTS and not chunk_rows
    if as_it_is and schema.kind == "table" and (chunks := _ready_chunks(data, schema, keep, rows)):
        return chunks

    from .tables.opening import open_table

    if schema.kind == "table":
        from .tables.encode import table_chunks

        return table_chunks(open_table(data, options, schema), schema, options, keep, rows)
    from .ratings import read_ratings

    rated = read_ratings(open_table(data, options), options, schema)
    return (rated.rows(schema, keep, slice(start, start + rows)) for start in range(0, len(rated), rows))


def _ready_chunks(
    source: Source, schema: TableSchema, keep: Sequence[str], rows: int
) -> Iterator[Rows] | None:
    """The chunks of a file with nothing to work out: short and clean text, or the model's own numbers."""
    if source.format == "text" and source.size <= MOST_BYTES:
        clean = read_clean(source.read_bytes(), None, schema, keep, source.name)
        return clean and iter([clean])
    if source.format == "npy" and schema.plain and not keep:
        array = find_arrays(source)[0]
        if array.shape[1:] == (schema.width,) and array.dtype.kind in "iuf":
            return _array_chunks(array, schema, {}, rows)
    return None


def _image_chunks(data: Any, schema: ImageSchema, keep: Sequence[str], rows: int) -> Iterator[Rows]:
    if isinstance(data, np.ndarray):
        return _array_chunks(data, schema, kept_columns({}, keep), rows)
    if not isinstance(data, Source):
        return iter([schema.encode(data, keep=keep)])
    if data.format in ("folder", "image"):
        return _image_file_chunks(data, schema, keep, rows)
    if data.format not in ("npy", "npz"):
        raise InvalidInput(
            f"The model takes images, but {data.name} is a table; give image files or an array."
        )
    array, columns = find_arrays(data)
    kept = {name: stored.read().ravel() for name, stored in kept_columns(columns, keep).items()}
    return _array_chunks(array, schema, kept, rows)


def _image_file_chunks(source: Source, schema: ImageSchema, keep: Sequence[str], rows: int) -> Iterator[Rows]:
    from .images import PixelReader

    with open_images(source) as files:
        kept, reader = files.columns(keep), PixelReader(files, source)
        for start in range(0, len(files.names), rows):
            part = slice(start, start + rows)
            values = reader.read(schema, files.names[part])
            chunk = Rows(values, "files", kept={name: kept[name][part].tolist() for name in keep})
            chunk.warnings = [] if start else files.notes()
            yield chunk


def _array_chunks(
    array: np.ndarray | StoredArray, schema: ImageSchema | TableSchema, kept: dict[str, np.ndarray], rows: int
) -> Iterator[Rows]:
    if not array.shape or not array.shape[0]:
        raise no_rows()
    for index, part in enumerate(slices_of(array, rows)):
        start = index * rows
        chunk = schema.encode(
            channels_last(part, schema.shape) if schema.kind == "image" else part, first_row=start
        )
        chunk.kept = {name: cells[start : start + rows].tolist() for name, cells in kept.items()}
        yield chunk
