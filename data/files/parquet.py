"""Parquet files, in batches of bounded size however much their rows share."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from .arrow_sizes import LONG_CELL, longest_value
from .limits import CELLS, HELD_BYTES, STREAMED_BYTES
from .source import Source

_BATCH_BYTES = 2**24
_LEAST_PROBED_ROWS = 16


@dataclass
class _Leaf:
    """What a column's chunks add up to. A nested column has several leaves."""

    is_indexed: bool = True
    """Whether it is text that can be read as a dictionary array."""
    size: int = 0
    row_bytes: int = 0
    """What one row may unpack to."""


class ParquetReader:
    """The columns of a Parquet file, with their sizes checked from its metadata before they are read."""

    def __init__(self, source: Source, file: IO[bytes] | pa.NativeFile) -> None:
        self._source, self._file = source, file
        self._plain = ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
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
        """At most about `cells` at a time, of the columns `names` or of all.

        Long text that repeats comes as dictionary arrays. With `dictionaries`, all text does that can.
        """
        leaves, count = self._measure(names, dictionaries), self.metadata.num_rows
        indexed = {
            at
            for at, leaf in leaves.items()
            # Arrow adds each new value to the dictionary of every later batch, which is slow for free text.
            if leaf.is_indexed
            and (dictionaries or (leaf.row_bytes > 4 * LONG_CELL and leaf.size < count * leaf.row_bytes / 64))
        }
        width = sum(leaf.row_bytes for at, leaf in leaves.items() if at not in indexed)
        self._source.check(HELD_BYTES, width)
        rows = min(cells // max(len(names or self.schema), 1), _BATCH_BYTES // max(width, 1))
        return self._opened(indexed).iter_batches(max(rows, 1), columns=names, use_threads=False)

    def _measure(self, names: list[str] | None, dictionaries: bool) -> dict[int, _Leaf]:
        source, metadata = self._source, self.metadata
        leaves: dict[int, _Leaf] = {}
        chunks, pages, listed = list(self.chunks(names)), Counter[int](), Counter[int]()
        for group, at, chunk in chunks:
            leaf, size = leaves.setdefault(at, _Leaf()), chunk.total_uncompressed_size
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
        size = chunk.total_uncompressed_size
        if size * chunk.num_values * self.metadata.num_row_groups * self.metadata.num_columns <= _BATCH_BYTES:
            return 0
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Only reading tells, so it is read in short steps.
            longest = total = 0
            for part in _column(self._plain, group, leaf, max(_BATCH_BYTES // size, _LEAST_PROBED_ROWS)):
                longest, total = max(longest, longest_value(part)), total + part.nbytes
                self._source.check(STREAMED_BYTES, total * self.metadata.num_row_groups)
            return longest
        if not any("DICTIONARY" in name for name in chunk.encodings):
            return 0
        first_row = islice(_column(self._dictionaries, group, leaf, 1), 1)  # It has the whole dictionary.
        return max(map(longest_value, first_row), default=0)

    @cached_property
    def _dictionaries(self) -> ParquetFile:
        return self._opened(range(self.metadata.num_columns))

    def _opened(self, indexed: Collection[int]) -> ParquetFile:
        """The file, with the text of the leaves `indexed` read as dictionary arrays."""
        if not indexed:
            return self._plain
        return ParquetFile(
            self._file,
            metadata=self.metadata,
            read_dictionary=list(indexed),
            pre_buffer=False,
            buffer_size=1 << 16,
        )


def _column(parquet: ParquetFile, group: int, leaf: int, rows: int) -> Iterator[pa.Array]:
    batches = parquet.reader.iter_batches(rows, [group], column_indices=[leaf], use_threads=False)
    return (batch.column(0) for batch in batches)
