"""Listing and reading the image files of a folder or a zip archive. One image counts as a folder of one."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import numpy as np

from ...api.errors import TooLarge, UnreadableFile
from .arrays import kept_columns
from .limits import HELD_BYTES
from .source import IMAGE_SUFFIXES, Source, members_by_path, visible_files

_MAX_FILE_BYTES = 512 << 20
_FORMATS = "PNG, JPEG, WebP, TIFF, BMP or GIF"


@dataclass
class ImageFiles:
    """A set of image files, which `read` gives by name, undecoded."""

    names: list[str]  # relative paths, sorted
    read: Callable[[str], bytes]
    size: int  # the bytes that they take as they are stored
    skipped: Sequence[str] = ()  # the other files' paths, sorted

    def notes(self) -> list[str]:
        """A note that counts the skipped files by suffix, since some, such as .heic, may be photographs."""
        kinds = Counter(PurePosixPath(name).suffix.lower() or "with no suffix" for name in self.skipped)
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(5))
        more = ", ..." if len(kinds) > 5 else "."
        return [f"Passed over the files that are not {_FORMATS}: {listed}{more}"] if kinds else []

    def labels(self) -> np.ndarray | None:
        """Each file's subfolder, or None if that tells no files apart."""
        folders = [PurePosixPath(name).parent.parts for name in self._texts()]
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
        labels = ["/".join(parts[shared:]) or None for parts in folders]
        return np.array(labels, object) if any(labels) else None

    def columns(self, keep: Sequence[str]) -> dict[str, np.ndarray]:
        """The columns to echo, of `file` and `labels`."""
        columns = {"file": np.array(self._texts(), object)}
        if (labels := self.labels()) is not None:
            columns["labels"] = labels
        return kept_columns(columns, keep)

    def _texts(self) -> list[str]:
        """The names, with an escape for each byte that is not UTF-8."""
        return [
            name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in self.names
        ]


@contextmanager
def open_images(source: Source) -> Iterator[ImageFiles]:
    """List a source's image files, which can be read until the block ends."""
    root = source.content
    if isinstance(root, Path) and source.is_directory:
        paths = (Path(folder, file) for folder, _, files in os.walk(root, followlinks=True) for file in files)
        names = [path.relative_to(root).as_posix() for path in paths]
        with source.translate_errors():
            images, others = _split_images(source, names)
            size = sum((root / name).stat().st_size for name in images)
            yield ImageFiles(images, lambda name: (root / name).read_bytes(), size, others)
        return
    with source.open() as file:
        if source.format == "image":
            content = file.read()
            yield ImageFiles([source.name], lambda _: content, source.size)
            return
        members = members_by_path(archive := ZipFile(file))
        images, others = _split_images(source, list(members))
        sizes = [members[name].file_size for name in images]
        source.check(source.max_unpacked, sum(sizes))
        source.check(HELD_BYTES, 4 * min(max(sizes), _MAX_FILE_BYTES))  # several are decoded at a time

        def read(name: str) -> bytes:
            if (size := members[name].file_size) > _MAX_FILE_BYTES:
                raise TooLarge(f"The file {name} is over {_MAX_FILE_BYTES >> 20} MB; use a smaller image.")
            # `ZipFile` raises RuntimeError for a password, and ValueError for a damaged name or offset.
            with source.translate_errors(RuntimeError, ValueError), archive.open(members[name]) as member:
                return member.read(size + 1)  # With no size, it would unpack past the declared one.

        yield ImageFiles(images, read, source.size, others)


def read_image_paths(inputs: Any) -> Any:
    """A list of paths of image files as a list of the files' bytes. Other inputs are returned as they are."""
    if isinstance(inputs, list | tuple) and inputs and _is_image_path(inputs[0]):
        return [Source.from_path(each).read_bytes() if _is_image_path(each) else each for each in inputs]
    return inputs


def _is_image_path(row: Any) -> bool:
    if isinstance(row, str):  # Base64 has no full stop, so text with a suffix is a path.
        return Path(row[-8:]).suffix.lower() in IMAGE_SUFFIXES
    return isinstance(row, os.PathLike)


def _split_images(source: Source, names: list[str]) -> tuple[list[str], list[str]]:
    """The images among the visible files, and the others."""
    files = visible_files(names)
    images = sorted(name for name in files if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES)
    if not images:
        raise UnreadableFile(
            f"There are no {_FORMATS} files in {source.name}; "
            "give a folder of images, or the path of one table."
        )
    return images, sorted(set(files).difference(images))
