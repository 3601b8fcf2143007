"""Parquet and Arrow IPC files, a batch of rows at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from .source import Source

ARROW_FILE = b"ARROW1"


def record_batches(
    source: Source, cells: int, tell_size: Callable[[int], object] = lambda _: None
) -> Iterator[pa.RecordBatch]:
    """Parquet comes in batches of about `cells`, and first tells how many it has. Arrow keeps its own."""
    with source.open() as file, source.blamed(pa.ArrowException, UnicodeError):
        is_file = file.read(len(ARROW_FILE)) == ARROW_FILE
        file.seek(0)
        if source.format == "parquet":
            from pyarrow.parquet import ParquetFile

            parquet = ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
            columns = _data_columns(parquet.schema_arrow)
            tell_size(parquet.metadata.num_rows * len(columns))
            batches: Any = parquet.iter_batches(max(cells // max(len(columns), 1), 1), use_threads=False)
        elif is_file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            columns = _data_columns(reader.schema)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(file)
            columns = _data_columns(batches.schema)
        for batch in batches:
            # Arrow trusts a file's offsets, so a damaged one would crash the process.
            batch.validate(full=True)
            yield batch.select(columns)


def _data_columns(schema: pa.Schema) -> list[int]:
    """Every column but the nameless index that pandas saves with a frame."""
    return [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
