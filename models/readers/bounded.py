"""Unpacking a request body without letting a few bytes become a great many."""

import struct
from collections.abc import Iterator

import pyarrow as pa

from ...api.errors import TooLarge
from ..schema.kernels import pc
from .source import Source, is_compressed

_FILE_PREFIX = b"ARROW1\0\0"
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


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
    with source.blamed(pa.ArrowException, struct.error, UnicodeError):
        read = _read_parquet if source.format == "parquet" else _read_arrow
        table = read(source.read_bytes(), max_cells, max_bytes)
        table.validate(full=True)  # Offsets that point outside their buffer would otherwise be followed.
        coded = [at for at, kind in enumerate(table.schema.types) if pa.types.is_dictionary(kind)]
        _check(
            sum(_decoded_bytes(chunk) for at in coded for chunk in table.column(at).chunks),
            max_bytes,
            "bytes",
        )
    return table


def _decoded_bytes(cells: pa.DictionaryArray) -> int:
    if pa.types.is_primitive(cells.dictionary.type):
        return 0
    lengths = pc.binary_length(cells.dictionary.cast(pa.large_binary()))
    return pc.sum(lengths.take(cells.indices)).as_py() or 0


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
    # A file is a stream between a prefix and a footer. Reading it as one decodes just what was measured.
    stream = pa.py_buffer(body).slice(len(_FILE_PREFIX) if body.startswith(_FILE_PREFIX) else 0)
    cells = size = 0
    for message in pa.ipc.MessageReader.open_stream(stream):
        for more_cells, more_bytes in _declared_size(message):
            cells, size = cells + more_cells, size + more_bytes
    _check(cells, max_cells, "cells")
    _check(size, max_bytes, "bytes")
    return pa.ipc.open_stream(stream).read_all()


def _declared_size(message: pa.ipc.Message) -> Iterator[tuple[int, int]]:
    """A batch's cells, and its bytes once decompressed. pyarrow tells neither without decompressing it.

    The field numbers are those of Arrow's Message.fbs.
    """
    data = message.metadata.to_pybytes()
    root = _follow(data, 0)
    kind = data[_field(data, root, 1)]
    if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
        return
    batch = _follow(data, _field(data, root, 2))
    if kind == _DICTIONARY_BATCH:
        batch = _follow(data, _field(data, batch, 1))
    cells = sum(max(length, 0) for length, _ in _pairs(data, _field(data, batch, 1)))
    # Each compressed buffer starts with the length that it will have.
    buffers = _pairs(data, _field(data, batch, 2)) if _field(data, batch, 3) else ()
    sizes = (struct.unpack_from("<q", message.body, start)[0] for start, length in buffers if length)
    yield cells if kind == _RECORD_BATCH else 0, sum(max(size, 0) for size in sizes)


def _follow(data: bytes, at: int) -> int:
    return at + struct.unpack_from("<I", data, at)[0]


def _field(data: bytes, table: int, number: int) -> int:
    """Where a field of a FlatBuffers table is, or 0 if it is absent."""
    layout = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, layout)[0]:
        return 0
    offset = struct.unpack_from("<H", data, layout + 4 + 2 * number)[0]
    return offset and table + offset


def _pairs(data: bytes, field: int) -> Iterator[tuple[int, int]]:
    """A FlatBuffers vector of two 64-bit integers each."""
    if not field:
        return iter(())
    start = _follow(data, field) + 4
    return struct.iter_unpack("<qq", data[start : start + 16 * struct.unpack_from("<I", data, start - 4)[0]])


def _check(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise TooLarge(f"The body unpacks to over {limit:,} {unit}; send fewer rows at a time.")
