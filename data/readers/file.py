"""Reading a file, an array or a data frame for a model, a chunk at a time.

pyarrow and Pillow are imported only for data that needs them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...api.errors import InvalidInput
from ...api.kept_columns import ALL_COLUMNS
from ..files.arrays import StoredArray, channels_last, find_arrays, kept_columns, slices_of
from ..files.limits import BLOCK_CELLS, OutOfMemoryGuard
from ..files.source import Source, data_name, resolve_path
from ..schema import ImageSchema, Rows, Schema, TableSchema
from ..schema.rows import align_kept, no_rows_error
from .body_options import BodyOptions
from .fast_text import MAX_BYTES, read_clean_text
from .options import DEFAULTS, ReadOptions


def read_chunks(
    source: Any,
    schema: Schema,
    options: ReadOptions = DEFAULTS,
    *,
    keep: Sequence[str] = (),
    chunk_rows: int | None = None,
) -> Iterator[Rows]:
    """Encode a path, an array or a data frame in constant memory, at most `chunk_rows` rows at a time.

    Lines that are set aside are named in a chunk's `warnings`. For image files, `keep` may name "file".
    """
    data = resolve_path(source)
    rows = chunk_rows or max(BLOCK_CELLS // schema.input_width, 1)
    is_plain_file = isinstance(data, Source) and options == DEFAULTS and not chunk_rows
    with OutOfMemoryGuard(data_name(data)):
        if schema.kind == "image":
            yield from _image_chunks(data, schema, keep, rows)
        elif is_plain_file and schema.kind == "table" and (chunks := _fast_chunks(data, schema, keep, rows)):
            yield from chunks
        else:
            from .ratings import read_ratings
            from .tables.encode import encode_blocks
            from .tables.opening import open_table

            stream = open_table(data, options, schema, keep)
            if schema.kind == "table":
                names = _json_keys(data, options, schema) if ALL_COLUMNS in keep else ()
                for chunk in encode_blocks(stream, schema, keep, rows):
                    align_kept([chunk], names)
                    if isinstance(options, BodyOptions) and options.lines:
                        chunk.keep_lines(schema.names)
                    yield chunk
            else:
                triples = read_ratings(stream, schema)
                for start in range(0, len(triples), rows):
                    yield schema.encode_triples(triples, keep, slice(start, start + rows))


def _json_keys(data: Any, options: ReadOptions, schema: TableSchema) -> list[str]:
    """The keys of a JSON file's rows, in a pass of their own, since any row may bring a new one."""
    from ..schema.from_arrow import outer_names
    from .tables.opening import open_table

    if not isinstance(data, Source) or data.format != "text":
        return []
    names: list[str] = []
    for block in open_table(data, options, schema).blocks:
        if not block.parsed:
            break
        names = outer_names(block.table)
    return names


def _fast_chunks(
    source: Source, schema: TableSchema, keep: Sequence[str], rows: int
) -> Iterator[Rows] | None:
    """The chunks of a file that needs no general reader: short clean text, or the model's own numbers."""
    if source.format == "text" and source.size <= MAX_BYTES:
        clean = read_clean_text(source.read_bytes(), None, schema, keep, source.name)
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
        from .images import image_file_chunks

        return image_file_chunks(data, schema, keep, rows)
    if data.format not in ("npy", "npz"):
        raise InvalidInput(
            f"The model takes images, but {data.name} is a table; give image files or an array."
        )
    array, columns = find_arrays(data)
    kept = {name: stored.read().ravel() for name, stored in kept_columns(columns, keep).items()}
    return _array_chunks(array, schema, kept, rows)


def _array_chunks(
    array: np.ndarray | StoredArray, schema: ImageSchema | TableSchema, kept: dict[str, np.ndarray], rows: int
) -> Iterator[Rows]:
    if not array.shape or not array.shape[0]:
        raise no_rows_error()
    for index, part in enumerate(slices_of(array, rows)):
        start = index * rows
        values = channels_last(part, schema.shape) if schema.kind == "image" else part
        chunk = schema.encode(values, first_row=start)
        chunk.kept = {name: cells[start : start + rows].tolist() for name, cells in kept.items()}
        yield chunk
