"""Training data as one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from ...data.files.image_folders import open_images
from ...data.files.source import Source
from ..errors import InvalidInput
from ..inputs import is_frame, is_path
from .cells import rows_json


@contextmanager
def as_file(data: Any) -> Iterator[IO[bytes]]:
    """A file as it is, a folder's images as a zip, a frame as Parquet, an array as .npy, and rows as JSON."""
    source = Source.from_path(data) if is_path(data) else None
    if source and isinstance(source.content, Path) and source.content.is_file():
        with source.content.open("rb") as file:
            yield file
        return
    with TemporaryFile() as file:
        if source and isinstance(source.content, bytes):  # a pipe
            file.write(source.content)
        elif source:
            with open_images(source) as images, ZipFile(file, "w") as archive:
                for name in images.names:
                    archive.writestr(name, images.read(name))
        elif is_frame(data):
            from pyarrow import parquet

            from ..frames import frame_to_arrow

            parquet.write_table(frame_to_arrow(data), file)
        elif isinstance(data, np.ndarray) and not data.dtype.hasobject:
            np.save(file, data, allow_pickle=False)
        elif isinstance(data, list | tuple | np.ndarray):
            file.write(rows_json(data))
        else:
            raise InvalidInput(
                f"A {type(data).__name__} cannot be uploaded; give a path, an array or a frame."
            )
        yield file
