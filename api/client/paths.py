"""Files and folders as requests, a part in memory at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..errors import InvalidInput
from ..files.arrays import channels_last, find_arrays, kept_columns
from ..files.folders import open_images
from ..files.source import Source
from ..names import folded
from .lines import LayOut, cut_text, cut_workbook
from .pieces import Cutter, Piece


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
        return _columnar(cutter, source)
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


def _columnar(cutter: Cutter, source: Source) -> Iterator[Piece]:
    import pyarrow as pa

    from ..files.columnar import record_batches

    start, columns = 0, cutter.layout.columns
    batches = filter(len, record_batches(source, cutter.rows * (len(columns) or cutter.layout.shape[0])))
    if cutter.layout.data == "ratings" and (batches := list(batches)):  # a user's lines may be anywhere
        batches = [pa.Table.from_batches(batches)]
    for batch in batches:
        absent = {folded(name): name for name in set(columns).difference(batch.column_names)}
        names = [name if name in columns else absent.get(folded(name), name) for name in batch.column_names]
        yield from cutter.table(pa.table(batch.columns, names=names), partial(_row_of, source, start))
        start += len(batch)
    if not start:
        raise InvalidInput(f"There are no rows in {source.name}; give at least one.")


def _row_of(source: Source, start: int, row: int) -> str:
    return f"Row {start + row} of {source.name}"
