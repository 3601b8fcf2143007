"""Unpacking a request body without letting a few bytes become a great many."""

import struct

import numpy as np
import pyarrow as pa

from ....api.errors import TooLarge
from ....api.files.columnar import ARROW_FILE
from ....api.files.source import Source, is_compressed
from ...schema.kernels import pc
from .ipc_size import declared_size

_SHARING_TYPES = {
    kind.id
    for kind in (
        pa.string_view(),
        pa.binary_view(),
        pa.dictionary(pa.int8(), pa.string()),
        pa.run_end_encoded(pa.int32(), pa.string()),
        pa.list_view(pa.string()),
        pa.large_list_view(pa.string()),
    )
}


def expand(source: Source, max_bytes: int) -> Source:
    """The source with its gzip layer, if any, taken off."""
    if not is_compressed(source.read_bytes()):
        return source
    with source.open() as file:
        content = bytearray()
        while piece := file.read(1 << 20):
            content += piece
            _check(len(content), max_bytes, "bytes")
    if is_compressed(content):
        raise source.unreadable("is compressed twice; compress it once")
    return Source(source.name, bytes(content))


def read_binary_table(source: Source, max_cells: int, max_bytes: int) -> pa.Table:
    """An Arrow or Parquet body, whose declared size is checked before anything is decompressed."""
    with source.blamed(pa.ArrowException, struct.error, UnicodeError, IndexError):
        read = _read_parquet if source.format == "parquet" else _read_arrow
        table = read(source.read_bytes(), max_cells, max_bytes)
        table.validate(full=True)  # Offsets that point outside their buffer would otherwise be followed.
        sharing = [
            table.column(at) for at, kind in enumerate(table.schema.types) if kind.id in _SHARING_TYPES
        ]
        _check(sum(_spelled_out(chunk) for cells in sharing for chunk in cells.chunks), max_bytes, "bytes")
    return table


def _spelled_out(cells: pa.Array) -> int:
    """The bytes that an array takes once each row has its own copy of what the rows share."""
    if isinstance(cells, pa.StringViewArray | pa.BinaryViewArray):
        return int(_lengths(cells).sum())
    if isinstance(cells, pa.DictionaryArray) and not pa.types.is_primitive(cells.dictionary.type):
        return int(_lengths(cells.dictionary)[cells.indices.drop_null().to_numpy()].sum())
    if isinstance(cells, pa.RunEndEncodedArray | pa.ListViewArray | pa.LargeListViewArray):
        return len(cells) * cells.nbytes
    return 0


def _lengths(text: pa.Array) -> np.ndarray:
    if isinstance(text, pa.StringViewArray | pa.BinaryViewArray):  # Each 16-byte view starts with its length.
        return np.frombuffer(text.buffers()[1] or b"", np.uint32, 4 * len(text))[::4]
    return pc.binary_length(text).fill_null(0).to_numpy()


def _read_parquet(body: bytes, max_cells: int, max_bytes: int) -> pa.Table:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(pa.BufferReader(body))
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    _check(sum(chunk.num_values for chunk in chunks), max_cells, "cells")
    _check(sum(chunk.total_uncompressed_size for chunk in chunks), max_bytes, "bytes")
    text = list({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
    parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(body), metadata=metadata, read_dictionary=text)
    return parquet.read(use_threads=False)


def _read_arrow(body: bytes, max_cells: int, max_bytes: int) -> pa.Table:
    cells, size = declared_size(body)
    _check(cells, max_cells, "cells")
    _check(size, max_bytes, "bytes")
    return (pa.ipc.open_file if body.startswith(ARROW_FILE) else pa.ipc.open_stream)(body).read_all()


def _check(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise TooLarge(f"The body unpacks to over {limit:,} {unit}; send fewer rows at a time.")
