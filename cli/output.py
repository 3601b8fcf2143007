"""Writes a command's results to a pipe, or atomically to a file or a folder."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO

import numpy as np

from ..api.errors import InvalidOption
from ..api.serialisation import npy_header
from ..data.result import Result
from ..data.writers import FORMATS, NPY, ReplyFormat
from ..data.writers.arrays import first_array, png_files

FORMATS_BY_SUFFIX = {suffix[1:]: format for format in FORMATS for suffix in format.suffixes}


def chosen_format(output: str, format: str | None) -> ReplyFormat | None:
    """The format that `format` names, or else the output's suffix."""
    return FORMATS_BY_SUFFIX.get(format or Path(output).suffix.lower()[1:])


def save(results: Iterable[Result], output: str, format: str | None, *inputs: str | None) -> None:
    """Write `results` to `output`, or to stdout for `-`. A `format` overrides the output's suffix."""
    path, chosen = Path(output).expanduser(), chosen_format(output, format)
    if output == "-":
        _write_stream(results, chosen or FORMATS_BY_SUFFIX["csv"], sys.stdout.buffer)
    elif (descriptor := _descriptor(path)) is not None:  # never replaced, as `>>` may be appending to it
        with open(descriptor, "wb", closefd=False) as stream:
            _write_stream(results, chosen or FORMATS_BY_SUFFIX["csv"], stream)
    elif output.endswith("/") or path.is_dir():
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InvalidOption(f"{path} is there and not empty; name a new folder for images, or a file.")
        with atomic_output(output) as folder:
            _save_images(results, folder)
    elif chosen:
        with atomic_output(output, *inputs) as temporary, temporary.open("wb") as file:
            if chosen is NPY and file.seekable():
                _write_npy(results, file)
            else:
                _write_stream(results, chosen, file)
    else:
        raise InvalidOption(
            f"The format of {output} is unknown; end it in .{', .'.join(FORMATS_BY_SUFFIX)}, or in / for a "
            "folder of images, or pass --format."
        )


def _descriptor(path: Path) -> int | None:
    """The file descriptor behind a path such as /dev/stderr or /dev/fd/3, or None for any other path."""
    while path.is_symlink() and path.exists():
        if path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None


def _write_stream(results: Iterable[Result], format: ReplyFormat, stream: BinaryIO) -> None:
    """Write to a stream that may not be seekable, in constant memory."""
    if format is not NPY:
        stream.writelines(format.write(results))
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


def _save_images(results: Iterable[Result], folder: Path) -> None:
    folder.mkdir()
    images = (image for result in results for image in png_files(result))
    for number, image in enumerate(images):
        (folder / f"{number:06}.png").write_bytes(image)


@contextmanager
def atomic_output(output: str, *inputs: str | None) -> Iterator[Path]:
    """Yield a temporary path for a file or a folder, and rename it to `output` if the block succeeds.

    So a failure leaves an existing `output` intact. An output that is one of the `inputs` is refused.
    """
    path = Path(output).expanduser()
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    path = path.resolve()
    if path.is_file():
        inputs += ("/dev/stdin",)  # resolves to the file that a shell redirected with `<`
        _check_replaceable(path, [Path(each).expanduser().resolve() for each in inputs if each])
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".latentry-") as scratch:
        yield (temporary := Path(scratch, path.name))
        if path.exists():  # a private file stays private
            shutil.copymode(path, temporary)
        temporary.replace(path)


def _check_replaceable(file: Path, inputs: list[Path]) -> None:
    if any(file.is_relative_to(each) or (each.exists() and file.samefile(each)) for each in inputs):
        raise InvalidOption(f"The output {file} is also the input, which would be lost; give -o a new name.")
    if not os.access(file, os.W_OK):
        raise InvalidOption(f"The file {file} is read-only; give -o a new name, or remove it first.")
