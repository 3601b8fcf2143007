"""Parquet and Arrow IPC files, a batch of rows at a time. Sizes are checked before anything is unpacked."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from .arrow_sizes import LONG_CELL, declared_sizes, expanded_size, is_ipc_file, longest_value
from .limits import CELLS, HELD_BYTES, STREAMED_BYTES
from .source import Source

ARROW_ERRORS = (pa.ArrowException, struct.error, ValueError, IndexError)
_BATCH_BYTES, _BATCH_ROWS = 2**25, 2**20
_PARQUET_BYTES = 2**24  # of a batch that is read from Parquet
_MIN_PROBED_ROWS = 16
_ARRAY_CELLS = 1000  # Each column of each batch takes as long to read as this many cells.
_DICTIONARY_DISCOUNT = 16  # Text that stays in its dictionary costs far less than text that is copied out.


def record_batches(
    source: Source, cells: int, on_size: Callable[[int], object] = lambda _: None
) -> Iterator[pa.RecordBatch]:
    """Yield the batches of a Parquet or Arrow file, after calling `on_size` with its number of cells.

    Parquet comes in batches of about `cells`, and Arrow in its own. Long text makes either shorter.
    """
    with source.open() as file, source.translate_errors(*ARROW_ERRORS):
        if source.format == "parquet":
            parquet = ParquetReader(source, file)
            schema, rows, batches = parquet.schema, parquet.metadata.num_rows, parquet.batches(cells)
        else:
            rows = _measure_arrow(source, file)
            schema, batches = open_arrow(file)
        # pandas saves a frame's nameless index as a column.
        columns = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
        on_size(rows * len(columns))
        varying = [at for at, dtype in enumerate(schema.types) if not pa.types.is_primitive(dtype)]
        unpacked = 0
        for batch in batches:
            long = []
            for at in varying:
                if (size := expanded_size(column := batch.column(at))) > LONG_CELL * len(batch):
                    long.append(at)
                    unpacked += size // (_DICTIONARY_DISCOUNT if pa.types.is_dictionary(column.type) else 1)
            source.check(STREAMED_BYTES, unpacked)
            # Arrow trusts a file's offsets, so a damaged one would crash the process.
            batch.validate(full=True)
            yield from (part.select(columns) for part in _split_batch(source, batch, long))


def open_arrow(file: IO[bytes] | pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The schema and the batches of an Arrow IPC file or stream."""
    if not is_ipc_file(file):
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


def _split_batch(source: Source, batch: pa.RecordBatch, long: list[int]) -> Iterator[pa.RecordBatch]:
    """Halve a batch until its parts stay small once the text of the columns `long` is copied to each row."""
    size = sum(expanded_size(batch.column(at)) for at in long)
    if len(batch) > _BATCH_ROWS or (size > _BATCH_BYTES and len(batch) > 1):
        yield from _split_batch(source, batch[: len(batch) // 2], long)
        yield from _split_batch(source, batch[len(batch) // 2 :], long)
    else:
        source.check(HELD_BYTES, 2 * size)
        yield batch


@dataclass
class _LeafSize:
    """The size of a Parquet leaf column, over all row groups. A nested column has several leaves."""

    is_indexed: bool = True  # whether it is text that can be read as a dictionary array
    size: int = 0
    row_bytes: int = 0  # what one row may unpack to


class ParquetReader:
    """The columns of a Parquet file, with their sizes checked from its metadata before they are read."""

    def __init__(self, source: Source, file: IO[bytes] | pa.NativeFile) -> None:
        from pyarrow.parquet import ParquetFile  # The import takes 40 ms, which other formats need not pay.

        self._open = partial(ParquetFile, file, pre_buffer=False, buffer_size=1 << 16)
        self._source, self._plain = source, self._open()
        self.metadata, self.schema = self._plain.metadata, self._plain.schema_arrow

    def chunks(self, names: list[str] | None = None) -> Iterator[tuple[int, int, Any]]:
        """The row group, the leaf and the metadata of each chunk of the columns `names`, or of all."""
        wanted = set(names or self.schema.names)
        leaves = [at for at, path in enumerate(self._plain.reader.column_paths) if path[0] in wanted]
        for index in range(self.metadata.num_row_groups):
            group = self.metadata.row_group(index)
            yield from ((index, leaf, group.column(leaf)) for leaf in leaves)

    def batches(
        self, cells: int, names: list[str] | None = None, *, dictionaries: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Read at most about `cells` at a time, of the columns `names` or of all.

        Long text that repeats comes as dictionary arrays. With `dictionaries`, all text does that can.
        """
        leaves, count = self._measure(names, dictionaries), self.metadata.num_rows
        indexed = [
            at
            for at, leaf in leaves.items()
            # Arrow adds each new value to the dictionary of every later batch, which is slow for free text.
            if leaf.is_indexed
            and (dictionaries or (leaf.row_bytes > 4 * LONG_CELL and leaf.size < count * leaf.row_bytes / 64))
        ]
        width = sum(leaves[at].row_bytes for at in leaves.keys() - indexed)
        self._source.check(HELD_BYTES, width)
        rows = min(cells // max(len(names or self.schema), 1), _PARQUET_BYTES // max(width, 1))
        parquet = self._open(metadata=self.metadata, read_dictionary=indexed) if indexed else self._plain
        return parquet.iter_batches(max(rows, 1), columns=names, use_threads=False)

    def _measure(self, names: list[str] | None, dictionaries: bool) -> dict[int, _LeafSize]:
        """Measure each leaf of the columns `names`, and refuse a file that would unpack to too much."""
        source, metadata = self._source, self.metadata
        leaves: dict[int, _LeafSize] = {}
        chunks, pages, listed = list(self.chunks(names)), Counter[int](), Counter[int]()
        for group, at, chunk in chunks:
            leaf, size = leaves.setdefault(at, _LeafSize()), chunk.total_uncompressed_size
            is_text = chunk.physical_type == "BYTE_ARRAY"
            leaf.size += size
            leaf.is_indexed &= is_text and not any(name.startswith("DELTA") for name in chunk.encodings)
            pages[group] += size if is_text else size // 4  # A page of text may be its whole chunk.
        source.check(HELD_BYTES, max(pages.values(), default=0))
        source.check(STREAMED_BYTES, sum(leaf.size for leaf in leaves.values()))

        for group, at, chunk in chunks:
            leaf, rows, longest = leaves[at], max(metadata.row_group(group).num_rows, 1), 8
            source.check(CELLS, chunk.num_values if chunk.num_values > rows else 0)
            if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
                longest = metadata.schema.column(at).length
            elif chunk.physical_type == "BYTE_ARRAY" and not (dictionaries and leaf.is_indexed):
                longest = max(chunk.total_uncompressed_size // rows, self._longest_shared(group, at, chunk))
            leaf.row_bytes = max(leaf.row_bytes, longest * chunk.num_values // rows)
            listed[group] += max(chunk.num_values - rows, 0) * min(longest, 4)
        source.check(HELD_BYTES, max(listed.values(), default=0))  # The items of lists may all be in one row.
        return leaves

    def _longest_shared(self, group: int, leaf: int, chunk: Any) -> int:
        """The bytes of the longest value that rows may share, whole or as a prefix, if that can matter."""
        size, groups = chunk.total_uncompressed_size, self.metadata.num_row_groups
        if size * chunk.num_values * groups * self.metadata.num_columns <= _PARQUET_BYTES:
            return 0

        def read(parquet: Any, rows: int) -> Iterator[pa.Array]:
            batches = parquet.reader.iter_batches(rows, [group], column_indices=[leaf], use_threads=False)
            return (batch.column(0) for batch in batches)

        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Only reading tells, so it is read in short steps.
            longest = total = 0
            for part in read(self._plain, max(_PARQUET_BYTES // size, _MIN_PROBED_ROWS)):
                longest, total = max(longest, longest_value(part)), total + part.nbytes
                self._source.check(STREAMED_BYTES, total * groups)
            return longest
        if not any("DICTIONARY" in name for name in chunk.encodings):
            return 0
        # The first row comes with the whole dictionary.
        return max(map(longest_value, islice(read(self._all_indexed, 1), 1)), default=0)

    @cached_property
    def _all_indexed(self) -> Any:
        return self._open(metadata=self.metadata, read_dictionary=list(range(self.metadata.num_columns)))
