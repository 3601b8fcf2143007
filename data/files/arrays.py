"""numpy arrays, in memory or in .npy and .npz files, read a slice at a time. Nothing is ever unpickled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from tokenize import TokenError
from typing import Any
from zipfile import ZipFile

import numpy as np

from ...api.errors import InvalidOption, TooLarge, quoted, suggest
from ...api.kept_columns import kept_names
from ...api.serialisation import read_npy_header
from .limits import HELD_BYTES
from .source import Source

_MAIN_NAMES = ("images", "x", "X", "data", "x_train", "arr_0")
_MAX_ARRAYS = 1000
_SLICE_BYTES = 2**25


@dataclass
class StoredArray:
    """An array in an .npy or .npz file, of which only the header has been read."""

    source: Source
    member: str | None  # its name in an .npz file
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype

    def __post_init__(self) -> None:
        if min(self.shape, default=0) < 0 or not self.dtype.itemsize:
            problem = f"has an array of shape {quoted(self.shape)} and type {self.dtype}; save it again"
            raise self.source.unreadable(problem)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def slice_rows(self) -> int:
        """How many rows take about `_SLICE_BYTES`."""
        return max(_SLICE_BYTES * prod(self.shape[:1]) // max(self.nbytes, 1), 1)

    def slices(self, rows: int) -> Iterator[np.ndarray]:
        """Read the array, `rows` rows at a time."""
        source, shape, dtype = self.source, self.shape, self.dtype
        if dtype.hasobject:
            raise source.unreadable("holds pickled objects, which are never read; save plain numbers")
        at_once = shape[0] if self.is_fortran else min(rows, shape[0])
        source.check(HELD_BYTES, at_once * prod(shape[1:]) * dtype.itemsize)
        with source.open() as stored, source.translate_errors(ValueError):
            file = source.open_member(ZipFile(stored), self.member) if self.member else stored
            read_npy_header(file)  # to get past it
            if self.is_fortran:  # Its rows are scattered through the file.
                whole = np.frombuffer(file.read(self.nbytes), dtype).reshape(shape, order="F")
                yield from slices_of(whole, rows)
                return
            for start in range(0, shape[0], rows):
                part = (min(rows, shape[0] - start), *shape[1:])
                yield np.frombuffer(file.read(prod(part) * dtype.itemsize), dtype).reshape(part)

    def read(self) -> np.ndarray:
        """Read the whole array, in native byte order."""
        self.source.check(HELD_BYTES, self.nbytes)
        whole, start = np.empty(self.shape, self.dtype.newbyteorder("=")), 0
        for part in self.slices(self.slice_rows):
            whole[start : start + len(part)] = part
            start += len(part)
        return whole


def slices_of(array: np.ndarray | StoredArray, rows: int) -> Iterator[np.ndarray]:
    """An array in memory or in a file, `rows` rows at a time."""
    if isinstance(array, StoredArray):
        return array.slices(rows)
    return (array[start : start + rows] for start in range(0, len(array), rows))


def find_arrays(source: Source) -> tuple[StoredArray, dict[str, StoredArray]]:
    """A file's main array, and by name the others that have one entry for each of its rows."""
    with source.open() as file, source.translate_errors(ValueError, TokenError):
        if source.format == "npy":
            return StoredArray(source, None, *read_npy_header(file)), {}
        archive = ZipFile(file)
        if len(members := archive.namelist()) > _MAX_ARRAYS:
            raise TooLarge(f"{source.subject} has over {_MAX_ARRAYS:,} arrays; stack them into one.")
        arrays = {}
        for member in members:
            header = read_npy_header(source.open_member(archive, member))
            arrays[member.removesuffix(".npy")] = StoredArray(source, member, *header)
    matrices = [name for name, array in arrays.items() if len(array.shape) > 1]
    name = next((name for name in _MAIN_NAMES if name in arrays), matrices[0] if len(matrices) == 1 else None)
    if name is None:
        raise source.unreadable(f"has the arrays {', '.join(arrays)}; call the one to learn from 'images'")
    main = arrays.pop(name)
    one_per_row = (main.shape[:1], (*main.shape[:1], 1))
    return main, {name: array for name, array in arrays.items() if array.shape in one_per_row}


def channels_last(images: np.ndarray, shape: Sequence[int] | None) -> np.ndarray:
    """Move the channels of (rows, channels, height, width) images last. Others are returned as they are.

    `shape` is the model's image shape, if there is a model. Images that have it already are never moved.
    """
    first = images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4
    return np.moveaxis(images, 1, 3) if first and images.shape[1:] != tuple(shape or ()) else images


def kept_columns(columns: dict[str, Any], keep: Sequence[str]) -> dict[str, Any]:
    """Select the columns that `keep` names, of those that come with a set of images.

    As in training, `*` passes over stored arrays of pickled objects.
    """
    pickled = {
        name for name, cells in columns.items() if isinstance(cells, StoredArray) and cells.dtype.hasobject
    }
    for name in (keep := kept_names(keep, (name for name in columns if name not in pickled))):
        if name not in columns:
            raise InvalidOption(f"The images have no column {quoted(name)} to keep; {suggest(name, columns)}")
    return {name: columns[name] for name in keep}
