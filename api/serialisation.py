"""Writes JSON, for the service and for the client.

Arrays as bytes: bare tensors and the `.npy` format. Reading copies nothing and trusts no header.
"""

import io
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.lib import format as npy

from .errors import BadRequest, InvalidInput, quoted

CELL = orjson.Fragment(b"\n")
"""Stands for a number in a layout. JSON has no line break of its own."""


def _spelled(cell: Any) -> Any:
    """What orjson cannot write: a strided array, some numpy scalars, or a kept cell such as a decimal."""
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, _spelled, orjson.OPT_SERIALIZE_NUMPY)


def json_objects(names: Sequence[str], numbers: np.ndarray) -> list[orjson.Fragment]:
    """(rows, names) numbers as an object for each row, for `dumps`."""
    return laid_out(_flat_layout(*names), numbers)


def laid_out(layout: bytes, numbers: np.ndarray) -> list[orjson.Fragment]:
    """Each row of (rows, cells) numbers in `layout`, which is JSON with a `CELL` for each.

    The numbers are written as one list, whose commas then give way to the keys: twice as fast as dicts.
    """
    opening, *between, closing = layout.split(b"\n")
    holes = dumps(numbers.ravel())[1:-1].replace(b",", b"%b")
    text = b"%%b%b%%b" % holes % (opening, *(*between, closing + b"\n" + opening) * len(numbers))
    return list(map(orjson.Fragment, text.split(b"\n")[:-1]))


@lru_cache(maxsize=32)
def _flat_layout(*names: str) -> bytes:
    return dumps(dict.fromkeys(names, CELL))


_MAX_DIMENSIONS = 4  # rows of images with channels
_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in (
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
)}  # fmt: skip


def dtype_named(name: str) -> np.dtype:
    if name not in _DTYPES:
        raise InvalidInput(f"The tensor's dtype {quoted(name)} is unknown; use one of {', '.join(_DTYPES)}.")
    return _DTYPES[name]


def check_shape(shape: Sequence[int]) -> None:
    if not 0 < len(shape) <= _MAX_DIMENSIONS or min(shape) < 1:
        raise InvalidInput(f"The array's shape {quoted(tuple(shape))} holds no rows; send (rows, columns).")


def read_tensor(
    content: bytes | memoryview, dtype: np.dtype, shape: Sequence[int], order: str = "C"
) -> np.ndarray:
    """A read-only view of `content`, which must hold exactly `shape` numbers."""
    check_shape(shape)
    if len(content) != (expected := prod(shape) * dtype.itemsize):
        raise BadRequest(
            f"An array of {dtype.name} in the shape {tuple(shape)} takes {expected} bytes, but "
            f"{len(content)} came; send it whole."
        )
    return np.ndarray(shape, dtype, content, order="F" if order == "F" else "C")


class _Header(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    order: str


def read_npy(body: bytes) -> np.ndarray:
    end = 10 + int.from_bytes(body[8:10], "little") if body[6:7] == b"\x01" else 12 + _long_length(body)
    return read_tensor(memoryview(body)[end:], *_parse_header(body[:end]))


def _long_length(body: bytes) -> int:
    # Capped, since the header becomes a cache key. numpy refuses a longer one anyway.
    return min(int.from_bytes(body[8:12], "little"), 10_000)


@lru_cache(maxsize=256)  # a caller repeats its header, and parsing it costs more than a small model
def _parse_header(header: bytes) -> _Header:
    file = io.BytesIO(header)
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read(file)
    except Exception:  # the header is evaluated as a Python literal, which can fail in many ways
        raise BadRequest("The array is not in the .npy format; write it with numpy.save.") from None
    if dtype.kind not in "biuf":
        raise InvalidInput(
            f"The array holds {quoted(str(dtype))}, not numbers; send text as JSON, CSV or Arrow."
        )
    return _Header(dtype, tuple(map(int, shape)), "F" if fortran else "C")


@lru_cache(maxsize=256)
def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """The header of a C-ordered array. Its length is the same for any number of rows."""
    file = io.BytesIO()
    npy.write_array_header_1_0(
        file, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    )
    return file.getvalue()
