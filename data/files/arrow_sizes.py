"""Measuring Arrow data before it is decompressed or copied, for which pyarrow has no call.

A file's sizes are in FlatBuffers metadata. The field numbers are those of Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator
from os import SEEK_END
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

LONG_CELL = 64  # bytes; no number or date is so long
_FILE_MAGIC = b"ARROW1"
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_VIEWS = pa.StringViewArray | pa.BinaryViewArray
_TEXTS = pa.StringArray | pa.BinaryArray | pa.LargeStringArray | pa.LargeBinaryArray | _VIEWS


class DeclaredSize(NamedTuple):
    """The sizes that a batch's header declares. A dictionary batch has no rows or cells."""

    rows: int
    cells: int
    arrays: int
    unpacked: int  # the bytes that its compressed buffers expand to


def expanded_size(cells: pa.Array | pa.ChunkedArray, overhead: int = 0) -> int:
    """About the bytes of an array once each row has its own copy of shared values, such as a dictionary's.

    `overhead` is added for every value, at any depth.
    """
    if isinstance(cells, pa.ChunkedArray):
        return sum(expanded_size(chunk, overhead) for chunk in cells.chunks)
    if isinstance(cells, pa.ExtensionArray):
        return expanded_size(cells.storage, overhead)
    own = overhead * len(cells)
    if isinstance(cells, _VIEWS):
        return own + int(_text_lengths(cells).sum())
    if isinstance(cells, pa.DictionaryArray) and isinstance(cells.dictionary, _TEXTS):
        return own + int(_text_lengths(cells.dictionary, cells.indices.drop_null().to_numpy()).sum())
    if isinstance(cells, pa.ListArray | pa.LargeListArray) and len(cells):  # A map is a list too.
        start, end = cells.offsets[0].as_py(), cells.offsets[-1].as_py()
        return own + 4 * len(cells) + expanded_size(cells.values[start:end], overhead)
    if isinstance(cells, pa.FixedSizeListArray):
        size = cells.type.list_size
        return own + expanded_size(cells.values.slice(cells.offset * size, len(cells) * size), overhead)
    if isinstance(cells, pa.StructArray):
        return own + sum(expanded_size(cells.field(at), overhead) for at in range(cells.type.num_fields))
    if isinstance(cells, pa.UnionArray):
        fields = map(cells.field, range(cells.type.num_fields))
        return own + len(cells) * sum(_largest_value_size(field, overhead) for field in fields)
    if isinstance(cells, pa.DictionaryArray):
        return own + len(cells) * _largest_value_size(cells.dictionary, overhead)
    if isinstance(cells, pa.RunEndEncodedArray):
        return own + len(cells) * _largest_value_size(cells.values, overhead)
    if isinstance(cells, pa.ListViewArray | pa.LargeListViewArray):
        return own + int(cells.sizes.to_numpy().sum()) * _largest_value_size(cells.values, overhead)
    return own + cells.nbytes


def _largest_value_size(cells: pa.Array, overhead: int) -> int:
    """A bound on the size of any one value."""
    if isinstance(cells, _TEXTS):
        return overhead + longest_value(cells)
    size = expanded_size(cells, overhead)
    return size if cells.type.num_fields or pa.types.is_dictionary(cells.type) else size // max(len(cells), 1)


def longest_value(cells: pa.Array) -> int:
    """The bytes of the longest text anywhere in an array, or in its dictionary."""
    if isinstance(cells, _TEXTS):
        return int(_text_lengths(cells).max(initial=0))
    if isinstance(cells, pa.StructArray):
        return max(map(longest_value, cells.flatten()), default=0)
    inner = [getattr(cells, name) for name in ("storage", "dictionary", "values") if hasattr(cells, name)]
    return longest_value(inner[0]) if inner else 0


def _text_lengths(text: pa.Array, at: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The bytes in each cell of text, or in those `at`."""
    buffer, end = text.buffers()[1], text.offset + len(text)
    if not len(text):
        return np.zeros(0, np.int64)[at]
    if isinstance(text, _VIEWS):  # Each 16-byte view starts with its length.
        return np.frombuffer(buffer, np.uint32, 4 * end)[4 * text.offset :: 4][at]
    is_large = isinstance(text, pa.LargeStringArray | pa.LargeBinaryArray)
    offsets = np.frombuffer(buffer, np.int64 if is_large else np.int32, end + 1)[text.offset :]
    return offsets[1:][at] - offsets[:-1][at]


def declared_sizes(file: IO[bytes] | pa.NativeFile) -> Iterator[DeclaredSize]:
    """Yield the sizes of each batch of an Arrow IPC file or stream, from its metadata alone."""
    for message in _messages(file):
        data = message.metadata.to_pybytes()
        root = _follow(data, 0)
        kind = data[_field(data, root, 1)]
        if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
            continue
        batch = _follow(data, _field(data, root, 2))
        if kind == _DICTIONARY_BATCH:
            batch = _follow(data, _field(data, batch, 1))
        lengths = [max(length, 0) for length, _ in _structs(data, _field(data, batch, 1), "<qq")]
        size = 0
        if _field(data, batch, 3):  # Compressed: each buffer starts with the length that it will have.
            starts = (start for start, length in _structs(data, _field(data, batch, 2), "<qq") if length)
            size = sum(max(struct.unpack_from("<q", message.body, start)[0], 0) for start in starts)
        if kind == _DICTIONARY_BATCH:
            yield DeclaredSize(0, 0, len(lengths), max(size, sum(lengths)))  # Nulls take no buffer.
        else:
            rows = struct.unpack_from("<q", data, at)[0] if (at := _field(data, batch, 0)) else 0
            yield DeclaredSize(max(rows, 0), max(sum(lengths), rows), len(lengths), size)


def is_ipc_file(file: IO[bytes] | pa.NativeFile) -> bool:
    """Whether Arrow data is in the IPC file format, and not a stream. `file` is left at its start."""
    file.seek(0)
    magic = file.read(len(_FILE_MAGIC))
    file.seek(0)
    return magic == _FILE_MAGIC


def _messages(file: IO[bytes] | pa.NativeFile) -> Iterator[pa.ipc.Message]:
    if not is_ipc_file(file):
        yield from pa.ipc.MessageReader.open_stream(file)
        return
    file.seek(end := file.seek(0, SEEK_END) - len(_FILE_MAGIC) - 4)
    file.seek(end - (length := struct.unpack("<I", file.read(4))[0]))
    footer = file.read(length)
    for dictionaries_or_batches in (2, 3):
        blocks = _field(footer, _follow(footer, 0), dictionaries_or_batches)
        for start, _, _ in _structs(footer, blocks, "<qi4xq"):
            file.seek(start)
            yield pa.ipc.read_message(file)


def _follow(data: bytes, at: int) -> int:
    """The position that the FlatBuffers offset at `at` points to."""
    return at + struct.unpack_from("<I", data, at)[0]


def _field(data: bytes, table: int, number: int) -> int:
    """The position of a FlatBuffers table's field, or 0 if it is absent."""
    layout = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, layout)[0]:
        return 0
    offset = struct.unpack_from("<H", data, layout + 4 + 2 * number)[0]
    return offset and table + offset


def _structs(data: bytes, field: int, layout: str) -> Iterator[tuple[int, ...]]:
    """The items of a FlatBuffers vector of structs, each unpacked by the `struct` format `layout`."""
    if not field:
        return iter(())
    start = _follow(data, field) + 4
    count = struct.unpack_from("<I", data, start - 4)[0]
    return struct.iter_unpack(layout, data[start : start + count * struct.calcsize(layout)])
