"""Joining a stream's blocks into whole columns, within the limits on a training table."""

import numpy as np
import pyarrow as pa

from ...files.arrow_sizes import LONG_CELL, expanded_size
from ...files.limits import CELLS, HELD_BYTES, MAX_TABLE_CELLS, ROWS, check_training_size
from ...schema.arrow_arrays import compact_dictionary, is_text, pc, plain_array, single_chunk
from .blocks import TableStream

_PIECE_CELLS = 64  # Each column of each block takes as much memory as this many cells.
_SAMPLE_CELLS = 2**21
_MIN_DENSITY = 0.75  # of rows in the rest of a file, relative to the part that has been read
_RELEASED_CELLS = 2**22
_LONG_TEXT_BYTES = 2**25  # of long text, up to which it is held like any other


def collect_columns(stream: TableStream) -> tuple[dict[str, pa.Array], np.ndarray]:
    """Every column whole, and each row's `Block.lines`. Long text that repeats is dictionary-encoded."""
    pieces: dict[str, list[pa.ChunkedArray]] = {}
    repeating: dict[str, pa.DataType] = {}
    lines, rows, count, long_bytes, held = [], 0, 0, 0, 0
    for block in stream.blocks:
        names, length = block.table.column_names, len(block.lines)
        for name in pieces.keys() - names:  # Its cells turned out to be objects, or the parts of a map.
            del pieces[name]
        stream.check_width(width := len(names))
        expected_rows = _expected_rows(stream, rows + length, width)
        cells, count = max(stream.expected_cells, expected_rows * width), count + len(names)
        check_training_size(stream.name, cells, MAX_TABLE_CELLS, "train on a sample of the rows")
        stream.check(CELLS, max(cells, count * _PIECE_CELLS))
        stream.check(ROWS, expected_rows)
        for name, piece in zip(names, block.table.columns, strict=True):
            if pa.types.is_nested(piece.type):
                piece = pa.chunked_array([_empty_lists(piece)])
            if (size := expanded_size(piece)) > LONG_CELL * length:
                long_bytes += size
                if long_bytes > _LONG_TEXT_BYTES and (encoded := _encode_if_repetitive(piece)) is not None:
                    piece, size, repeating[name] = pa.chunked_array([encoded]), encoded.nbytes, encoded.type
                size *= 2  # Python gets copies of such text.
            held += max(size - 8 * length, 0)  # 8 bytes a cell are covered by the limit on cells.
            pieces.setdefault(name, [pa.chunked_array([pa.nulls(rows)])] if rows else []).append(piece)
        stream.check(HELD_BYTES, held)
        lines.append(block.lines.astype(np.int32))
        rows += length
    columns = {}
    for index, name in enumerate(list(pieces)):
        columns[name] = _concatenate(pieces.pop(name), repeating.get(name))
        release_memory(index, rows)
    return columns, np.concatenate(lines)


def _expected_rows(stream: TableStream, rows: int, width: int) -> int:
    """A low estimate of all the rows of a text file, compressed or not, from the `rows` so far."""
    source = stream.source
    if not source or rows * width < _SAMPLE_CELLS or source.format != "text":
        return rows
    return int(rows + _MIN_DENSITY * rows * (1 / source.fraction_read - 1))


def release_memory(column: int, rows: int) -> None:
    """Give Arrow's freed memory back to the system, once for every few million cells of a pass by columns."""
    if (column + 1) * rows // _RELEASED_CELLS > column * rows // _RELEASED_CELLS:
        pa.default_memory_pool().release_unused()


def _empty_lists(nested: pa.ChunkedArray) -> pa.Array:
    """An empty list for each filled cell. Such a column is left out, so its values need not be held."""
    offsets = np.zeros(len(nested) + 1, np.int32)
    return pa.ListArray.from_arrays(offsets, pa.nulls(0), mask=single_chunk(nested.is_null()))


def _encode_if_repetitive(piece: pa.ChunkedArray) -> pa.DictionaryArray | None:
    """Dictionary-encode text or bytes, if that halves them and their length is not just padding."""
    dtype = piece.type.value_type if pa.types.is_dictionary(piece.type) else piece.type
    is_bytes = dtype in (pa.binary(), pa.large_binary(), pa.binary_view())
    if not (is_bytes or is_text(dtype) or dtype == pa.string_view()):
        return None
    encoded = _to_dictionary(piece, pa.large_binary() if is_bytes else pa.large_string())
    values = encoded.dictionary
    if 2 * values.nbytes > expanded_size(piece):
        return None
    longest = pc.max(pc.binary_length(values if is_bytes else pc.utf8_trim_whitespace(values))).as_py()
    return encoded if longest > LONG_CELL else None


def _to_dictionary(piece: pa.ChunkedArray, dtype: pa.DataType) -> pa.DictionaryArray:
    """As a dictionary array with values of this `dtype`."""
    cells = single_chunk(piece)
    is_encoded = isinstance(cells, pa.DictionaryArray)
    cells = compact_dictionary(cells) if is_encoded else cells.cast(dtype).dictionary_encode()
    return pa.DictionaryArray.from_arrays(cells.indices, cells.dictionary.cast(dtype))


def _concatenate(pieces: list[pa.ChunkedArray], dictionary: pa.DictionaryType | None) -> pa.Array:
    """One column from its blocks. JSON may give each block another type; text can hold them all."""
    types = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pa.string()}
    if nested := next(filter(pa.types.is_nested, types), None):
        return pa.nulls(sum(map(len, pieces)), nested)
    if dictionary:
        return pa.concat_arrays([_to_dictionary(piece, dictionary.value_type) for piece in pieces])
    numeric = types <= {pa.int64(), pa.float64()}
    dtype = types.pop() if len(types) == 1 else pa.float64() if numeric else pa.string()
    arrays = [_cast(piece, dtype) for piece in pieces]
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _cast(piece: pa.ChunkedArray, dtype: pa.DataType) -> pa.Array:
    if piece.type != dtype and piece.null_count == len(piece):  # Arrow cannot cast a list, even of nulls.
        return plain_array(pa.chunked_array([pa.nulls(len(piece), dtype)]))
    if piece.type == pa.bool_() != dtype:  # as they come in a block that mixes them with other values
        return plain_array(pc.if_else(piece, "True", "False"))
    return plain_array(piece.cast(dtype, safe=False))
