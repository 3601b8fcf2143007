"""Writes an offline command's results to the file, folder or pipe that the user named."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np

from ..api.errors import InvalidOption
from ..api.tensors import npy_header
from ..data.result import Result
from ..data.writers import FORMATS, NPY, Format
from ..data.writers.arrays import first_array, pictures
from .drafts import drafted

BY_NAME = {suffix[1:]: format for format in FORMATS for suffix in format.suffixes}


def save(results: Iterable[Result], output: str, format: str | None, *inputs: str | None) -> None:
    """`output` is `-` to print. `format` is one of `BY_NAME`, in place of the output's suffix."""
    path = Path(output).expanduser()
    chosen = BY_NAME.get(format or path.suffix.lower()[1:])
    if output == "-":
        _send(results, chosen or BY_NAME["csv"], sys.stdout.buffer)
    elif (descriptor := _descriptor(path)) is not None:  # which may lead to a file that `>>` is adding to
        with open(descriptor, "wb", closefd=False) as stream:
            _send(results, chosen or BY_NAME["csv"], stream)
    elif output.endswith("/") or path.is_dir():
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InvalidOption(f"{path} is there and not empty; name a new folder for images, or a file.")
        with drafted(output) as folder:
            _save_images(results, folder)
    elif chosen:
        with drafted(output, *inputs) as draft, draft.open("wb") as file:
            if chosen is NPY and file.seekable():
                _write_npy(results, file)
            else:
                _send(results, chosen, file)
    else:
        raise InvalidOption(
            f"The format of {output} is unknown; end it in .{', .'.join(BY_NAME)}, or in / for a folder of "
            "images, or pass --format."
        )


def _descriptor(path: Path) -> int | None:
    """The number of the open file that a name such as /dev/stderr or /dev/fd/3 stands for, if it does."""
    while path.is_symlink() and path.exists():
        if path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None


def _send(results: Iterable[Result], format: Format, stream: BinaryIO) -> None:
    """Write from start to end, in level memory."""
    if format is not NPY:
        stream.writelines(format.write(results))
        return
    with TemporaryFile() as file:
        _write_npy(results, file)
        file.seek(0)
        shutil.copyfileobj(file, stream)


def _write_npy(results: Iterable[Result], file: BinaryIO) -> None:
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
