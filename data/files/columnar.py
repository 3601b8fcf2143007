"""Parquet and Arrow IPC files, a batch of rows at a time. Sizes are checked before anything is unpacked."""

import struct
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from typing import IO

import pyarrow as pa

from .arrow_sizes import ARROW_FILE, LONG_CELL, declared_sizes, spelled_size
from .limits import CELLS, HELD_BYTES, STREAMED_BYTES
from .source import Source

ARROW_ERRORS = (pa.ArrowException, struct.error, ValueError, IndexError)
_BATCH_BYTES, _BATCH_ROWS = 2**25, 2**20
_ARRAY_CELLS = 1000  # Each column of each batch takes as long to read as this many cells.
_DICTIONARY_DISCOUNT = 16  # Text that stays in its dictionary costs far less than text that is copied out.


def record_batches(
    source: Source, cells: int, tell_size: Callable[[int], object] = lambda _: None
) -> Iterator[pa.RecordBatch]:
    """Parquet comes in batches of about `cells`, and Arrow in its own. Long text makes either shorter.

    `tell_size` is first given the number of cells.
    """
    with source.open() as file, source.blamed(*ARROW_ERRORS):
        if source.format == "parquet":
            from .parquet import ParquetReader

            parquet = ParquetReader(source, file)
            schema, rows, batches = parquet.schema, parquet.metadata.num_rows, parquet.batches(cells)
        else:
            rows = _measure_arrow(source, file)
            schema, batches = open_arrow(file)
        columns = _data_columns(schema)
        tell_size(rows * len(columns))
        varying = [at for at, kind in enumerate(schema.types) if not pa.types.is_primitive(kind)]
        unpacked = 0
        for batch in batches:
            long = []
            for at in varying:
                if (size := spelled_size(column := batch.column(at))) > LONG_CELL * len(batch):
                    long.append(at)
                    unpacked += (
                        size // _DICTIONARY_DISCOUNT if isinstance(column, pa.DictionaryArray) else size
                    )
            source.check(STREAMED_BYTES, unpacked)
            # Arrow trusts a file's offsets, so a damaged one would crash the process.
            batch.validate(full=True)
            yield from (part.select(columns) for part in _halved(source, batch, long))


def open_arrow(file: IO[bytes] | pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The schema and the batches of an Arrow IPC file or stream."""
    file.seek(0)
    is_file = file.read(len(ARROW_FILE)) == ARROW_FILE
    file.seek(0)
    if not is_file:
        return (stream := pa.ipc.open_stream(file)).schema, stream
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _measure_arrow(source: Source, file: IO[bytes]) -> int:
    """Check what each batch declares, and count the rows."""
    rows = arrays = unpacked = dictionaries = 0
    # Mapped, a plain file gives its messages' headers with no read of their bodies.
    is_mapped = isinstance(source.content, Path) and isinstance(file, BufferedReader)
    with pa.memory_map(str(source.content)) if is_mapped else nullcontext(file) as readable:
        for batch in declared_sizes(readable):
            rows, arrays, unpacked = rows + batch.rows, arrays + batch.arrays, unpacked + batch.unpacked
            dictionaries += 0 if batch.rows else batch.unpacked
            source.check(CELLS, max(batch.cells, _ARRAY_CELLS * arrays))
            source.check(HELD_BYTES, max(batch.unpacked, dictionaries))
            source.check(STREAMED_BYTES, unpacked)
    return rows


def _halved(source: Source, batch: pa.RecordBatch, long: list[int]) -> Iterator[pa.RecordBatch]:
    """Parts that are small even once the text of the columns `long` is copied to each row."""
    size = sum(spelled_size(batch.column(at)) for at in long)
    if len(batch) > _BATCH_ROWS or (size > _BATCH_BYTES and len(batch) > 1):
        yield from _halved(source, batch[: len(batch) // 2], long)
        yield from _halved(source, batch[len(batch) // 2 :], long)
    else:
        source.check(HELD_BYTES, 2 * size)
        yield batch


def _data_columns(schema: pa.Schema) -> list[int]:
    """Every column but the nameless index that pandas saves with a frame."""
    return [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
