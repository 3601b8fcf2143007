"""Writes results to a file, a folder or a pipe, in constant memory."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np

from ...api.layout import NPY
from ...api.output_files import FOLDER
from ...api.serialisation import npy_header
from ..result import Result
from . import FORMATS_BY_MEDIA_TYPE
from .arrays import first_array
from .image_archive import archive_files


def write_path(results: Iterable[Result], media_type: str, path: Path) -> None:
    """Write a new file, or for `FOLDER` a new folder."""
    if media_type == FOLDER:
        for name, content in archive_files(results):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
        return
    with path.open("wb") as file:
        if media_type == NPY and file.seekable():
            _write_npy(results, file)
        else:
            write_stream(results, media_type, file)


def write_stream(results: Iterable[Result], media_type: str, stream: BinaryIO) -> None:
    """Write to a stream that may not be seekable."""
    if media_type != NPY:
        stream.writelines(FORMATS_BY_MEDIA_TYPE[media_type].write(results))
        return
    with TemporaryFile() as file:
        _write_npy(results, file)
        file.seek(0)
        shutil.copyfileobj(file, stream)


def _write_npy(results: Iterable[Result], file: BinaryIO) -> None:
    """Write one .npy array. Its header holds the number of rows, so it is rewritten after each chunk."""
    rows = 0
    for array in map(first_array, results):
        rows += len(array)
        file.seek(0)
        file.write(npy_header(array.dtype, (rows, *array.shape[1:])))
        file.seek(0, 2)
        file.write(np.ascontiguousarray(array).data)
