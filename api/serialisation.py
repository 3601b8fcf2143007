"""Writes JSON, and reads and writes raw tensors and `.npy`. Reading copies nothing and checks every size."""

import io
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import IO, Any

import numpy as np
import orjson
from numpy.lib import format as npy

from .errors import BadRequest, InvalidInput, quoted

_MAX_DIMENSIONS = 4  # rows of images with channels
_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in (
    "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64",
)}  # fmt: skip


def _json_default(cell: Any) -> Any:
    """Convert what orjson cannot write: a strided array, some numpy scalars, bytes, or a decimal."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def dumps(value: Any) -> bytes:
    """Serialise a value as JSON. It may hold numpy arrays."""
    return orjson.dumps(value, _json_default, orjson.OPT_SERIALIZE_NUMPY)


def dtype_named(name: str) -> np.dtype:
    """The little-endian dtype of a name such as `float32`, or `InvalidInput`."""
    if name not in _DTYPES:
        raise InvalidInput(f"The tensor's dtype {quoted(name)} is unknown; use one of {', '.join(_DTYPES)}.")
    return _DTYPES[name]


def check_shape(shape: Sequence[int]) -> None:
    """Refuse a shape that is empty or has too many dimensions."""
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


def read_npy(body: bytes) -> np.ndarray:
    """A read-only view of the array in a `.npy` file."""
    if body[6:7] == b"\x01":  # the format's version
        end = 10 + int.from_bytes(body[8:10], "little")
    else:  # Capped, since the header becomes a cache key. numpy refuses a longer one anyway.
        end = 12 + min(int.from_bytes(body[8:12], "little"), 10_000)
    return read_tensor(memoryview(body)[end:], *_parse_header(body[:end]))


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read the shape, whether the order is Fortran's, and the dtype from the start of a `.npy` file."""
    version = npy.read_magic(file)
    return npy.read_array_header_1_0(file) if version == (1, 0) else npy.read_array_header_2_0(file)


@lru_cache(maxsize=256)  # a caller repeats its header, and parsing it costs more than a small model
def _parse_header(header: bytes) -> tuple[np.dtype, tuple[int, ...], str]:
    try:
        shape, fortran, dtype = read_npy_header(io.BytesIO(header))
    except Exception:  # the header is evaluated as a Python literal, which can fail in many ways
        raise BadRequest("The array is not in the .npy format; write it with numpy.save.") from None
    if dtype.kind not in "biuf":
        raise InvalidInput(
            f"The array holds {quoted(str(dtype))}, not numbers; send text as JSON, CSV or Arrow."
        )
    return dtype, tuple(map(int, shape)), "F" if fortran else "C"


@lru_cache(maxsize=256)
def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """The header of a C-ordered array. Its length is the same for any number of rows."""
    header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()
