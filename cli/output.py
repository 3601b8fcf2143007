"""Writes an offline command's results to the file, folder or pipe that the user named."""

import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np

from ..api.errors import InvalidOption
from ..api.tensors import npy_header
from ..models.engine import Result
from ..models.replies import CSV, FORMATS, NPY
from ..models.replies.as_array import first_array, pictures

_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}
SUFFIXES = ", ".join(_BY_SUFFIX)


def save(results: Iterable[Result], output: str | None) -> None:
    """A file appears only once it is whole, so a failure costs no earlier file of that name."""
    if output in (None, "-"):
        sys.stdout.buffer.writelines(CSV.write(results))
        return
    path = Path(output)
    format = _BY_SUFFIX.get(path.suffix.lower())
    if output.endswith("/") or path.is_dir():
        format = None
        if path.is_dir() and any(path.iterdir()):
            raise InvalidOption(
                f"The folder {path} is not empty; name a new one, so that no image is overwritten."
            )
    elif format is None:
        raise InvalidOption(
            f"The format of {output} is unknown; end it in {SUFFIXES}, or in / for a folder of images."
        )
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".latentry-") as scratch:
        draft = Path(scratch, path.name)
        if format is None:
            _save_images(results, draft)
        else:
            with draft.open("wb") as file:
                if format is NPY:
                    _stream_npy(results, file)
                else:
                    file.writelines(format.write(results))
        draft.replace(path)


def _stream_npy(results: Iterable[Result], file: BinaryIO) -> None:
    """The header holds the number of rows, so it is written again after each chunk."""
    rows = 0
    for array in map(first_array, results):
        rows += len(array)
        file.seek(0)
        file.write(npy_header(array.dtype, (rows, *array.shape[1:])))
        file.seek(0, 2)
        file.write(np.ascontiguousarray(array).data)


def _save_images(results: Iterable[Result], folder: Path) -> None:
    folder.mkdir()
    images = (image for result in results for image in pictures(result))
    for number, image in enumerate(images):
        (folder / f"{number:06}.png").write_bytes(image)
