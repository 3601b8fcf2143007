"""Parquet and Arrow IPC files."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .blocks import BLOCK_CELLS, Block, TableStream, numbered
from .ipc_size import ARROW_FILE
from .source import Source


def read_parquet(source: Source, stream: TableStream) -> Iterator[Block]:
    import pyarrow.parquet

    with source.open() as file, source.blamed(pa.ArrowException, UnicodeError):
        parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        names = _data_columns(parquet.schema_arrow)
        stream.expected_cells = parquet.metadata.num_rows * len(names)
        rows = max(BLOCK_CELLS // max(len(names), 1), 1)
        yield from numbered(_sound(batch, names) for batch in parquet.iter_batches(rows, use_threads=False))


def read_arrow(source: Source) -> Iterator[Block]:
    with source.open() as file, source.blamed(pa.ArrowException, UnicodeError):
        is_file = file.read(len(ARROW_FILE)) == ARROW_FILE
        file.seek(0)
        if is_file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            batches: Any = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = batches = pa.ipc.open_stream(file)
        names = _data_columns(reader.schema)
        yield from numbered(_sound(batch, names) for batch in batches)


def _sound(batch: pa.RecordBatch, columns: list[int]) -> pa.RecordBatch:
    # Arrow trusts a file's offsets, so a damaged one would crash the process.
    batch.validate(full=True)
    return batch.select(columns)


def _data_columns(schema: pa.Schema) -> list[int]:
    """Every column but the nameless index that pandas saves with a frame."""
    return [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
