"""How large an Arrow IPC body will be once it is read, which pyarrow tells only by reading it.

The sizes are in FlatBuffers metadata. The field numbers are those of Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator

import pyarrow as pa

from ....api.files.columnar import ARROW_FILE

_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


def declared_size(body: bytes) -> tuple[int, int]:
    """The number of cells, and the bytes that the compressed buffers expand to."""
    cells = size = 0
    for message in _messages(body):
        data = message.metadata.to_pybytes()
        root = _follow(data, 0)
        kind = data[_field(data, root, 1)]
        if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
            continue
        batch = _follow(data, _field(data, root, 2))
        if kind == _DICTIONARY_BATCH:
            batch = _follow(data, _field(data, batch, 1))
        else:
            cells += sum(length for length, _ in _structs(data, _field(data, batch, 1), "<qq") if length > 0)
        if _field(data, batch, 3):  # Compressed: each buffer starts with the length that it will have.
            starts = (start for start, length in _structs(data, _field(data, batch, 2), "<qq") if length)
            size += sum(max(struct.unpack_from("<q", message.body, start)[0], 0) for start in starts)
    return cells, size


def _messages(body: bytes) -> Iterator[pa.ipc.Message]:
    if not body.startswith(ARROW_FILE):
        yield from pa.ipc.MessageReader.open_stream(body)
        return
    end = len(body) - len(ARROW_FILE) - 4
    footer = body[end - struct.unpack_from("<i", body, end)[0] : end]
    for dictionaries_or_batches in (2, 3):
        blocks = _field(footer, _follow(footer, 0), dictionaries_or_batches)
        for start, _, _ in _structs(footer, blocks, "<qi4xq"):
            yield pa.ipc.read_message(pa.py_buffer(body).slice(start))


def _follow(data: bytes, at: int) -> int:
    return at + struct.unpack_from("<I", data, at)[0]


def _field(data: bytes, table: int, number: int) -> int:
    """Where a table's field is, or 0 if it is absent."""
    layout = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, layout)[0]:
        return 0
    offset = struct.unpack_from("<H", data, layout + 4 + 2 * number)[0]
    return offset and table + offset


def _structs(data: bytes, field: int, layout: str) -> Iterator[tuple[int, ...]]:
    if not field:
        return iter(())
    start = _follow(data, field) + 4
    count = struct.unpack_from("<I", data, start - 4)[0]
    return struct.iter_unpack(layout, data[start : start + count * struct.calcsize(layout)])
