"""Files and folders as requests, a part in memory at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...data.files.arrays import channels_last, find_arrays, kept_columns
from ...data.files.image_folders import open_images
from ...data.files.source import Source
from ..errors import InvalidInput
from ..names import column_key
from .lines import LayOut, cut_text, cut_workbook
from .pieces import Cutter, Piece

_LEAST_CELLS = 2**20  # of a columnar file at a time
_SAMPLE_ROWS = 1000


def cut_path(cutter: Cutter, path: Any, lay_out: LayOut) -> Iterator[Piece]:
    source, takes_images = Source.from_path(path), cutter.layout.data == "image"
    if source.format in ("npy", "npz"):
        return _arrays(cutter, source)
    if takes_images != (source.format in ("folder", "image")):
        wanted = "images" if takes_images else "a table"
        raise InvalidInput(f"The model takes {wanted}, which {source.name} does not hold; give {wanted}.")
    if takes_images:
        return _image_files(cutter, source)
    if source.format in ("parquet", "arrow"):
        return _columnar(cutter, source, lay_out)
    return (cut_text if source.format == "text" else cut_workbook)(cutter, source, lay_out)


def _image_files(cutter: Cutter, source: Source) -> Iterator[Piece]:
    with open_images(source) as files:
        kept = {name: cells.tolist() for name, cells in files.columns(cutter.keep).items()}
        yield from cutter.images(map(files.read, files.names), lambda at: f"The file {files.names[at]}", kept)


def _arrays(cutter: Cutter, source: Source) -> Iterator[Piece]:
    stored, columns = find_arrays(source)
    if not stored.shape or not stored.shape[0]:
        raise InvalidInput(f"There are no rows in {source.name}; give at least one.")
    takes_images = cutter.layout.data == "image"
    beside = kept_columns(columns, cutter.keep) if takes_images else {}
    kept = {name: column.read().ravel().tolist() for name, column in beside.items()}
    for index, part in enumerate(stored.slices(cutter.rows)):
        start = index * cutter.rows
        place = partial(_row_of, source, start)
        if takes_images:
            own = {name: cells[start : start + len(part)] for name, cells in kept.items()}
            yield from cutter.array(channels_last(part, cutter.layout.shape), place, own)
        elif part.dtype.names:
            import pyarrow as pa

            yield from cutter.table(pa.table({name: part[name] for name in part.dtype.names}), place)
        else:
            yield from cutter.array(part, place)


def _columnar(cutter: Cutter, source: Source, lay_out: LayOut) -> Iterator[Piece]:
    import pyarrow as pa

    from ...data.files.columnar import record_batches

    columns = cutter.layout.columns
    cells = max(cutter.rows * (len(columns) or cutter.layout.shape[0]), _LEAST_CELLS)
    batches = filter(len, record_batches(source, cells))
    if cutter.layout.data == "ratings" and (batches := list(batches)):  # a user's lines may be anywhere
        batches = [pa.Table.from_batches(batches)]
    start, reading = 0, ""
    for batch in batches:
        absent = {column_key(name): name for name in set(columns).difference(batch.column_names)}
        names = [
            name if name in columns else absent.get(column_key(name), name) for name in batch.column_names
        ]
        table = pa.table(batch.columns, names=names)
        if not start and cutter.layout.data == "table":
            reading = _reading(cutter, source, table, lay_out)
        yield from cutter.table(table, partial(_row_of, source, start), reading)
        start += len(batch)
    if not start:
        raise InvalidInput(f"There are no rows in {source.name}; give at least one.")


def _reading(cutter: Cutter, source: Source, first: Any, lay_out: LayOut) -> str:
    """Numbers and dates may be held as text, in any spelling. A sample of the first rows settles which."""
    from ..frames import without_views

    picks = np.random.default_rng(0).permutation(len(first))[:_SAMPLE_ROWS]
    sample = without_views(first).take(picks)
    return lay_out(next(cutter.table(sample, lambda at: _row_of(source, 0, picks[at])))).reading


def _row_of(source: Source, start: int, row: int) -> str:
    return f"Row {start + row} of {source.name}"
