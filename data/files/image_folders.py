"""Image files: a folder of them, a zip of such a folder, or a single one."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import numpy as np

from ...api.errors import TooLarge, UnreadableFile
from .arrays import kept_columns
from .limits import HELD_BYTES, STREAMED_BYTES
from .source import IMAGE_SUFFIXES, Source, visible

_LARGEST_FILE = 512 << 20
_FORMATS = "PNG, JPEG, WebP, TIFF, BMP or GIF"


@dataclass
class ImageFiles:
    names: list[str]
    """Relative paths, sorted."""
    read: Callable[[str], bytes]
    size: int
    """The bytes that they take as they are stored."""
    passed_over: Sequence[str] = ()
    """The other files' paths, sorted."""

    def notes(self) -> list[str]:
        """What was passed over, by kind: a phone's .heic files are photographs to their owner."""
        kinds = Counter(PurePosixPath(name).suffix.lower() or "with no suffix" for name in self.passed_over)
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(5))
        more = ", ..." if len(kinds) > 5 else "."
        return [f"Passed over the files that are not {_FORMATS}: {listed}{more}"] if kinds else []

    def labels(self) -> np.ndarray | None:
        """Each file's subfolder, or None if that tells no files apart."""
        folders = [PurePosixPath(name).parent.parts for name in self.names]
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
        labels = ["/".join(parts[shared:]) or None for parts in folders]
        return np.array(labels, object) if any(labels) else None

    def columns(self, keep: Sequence[str]) -> dict[str, np.ndarray]:
        """The columns to echo, of `file` and `labels`."""
        columns = {"file": np.array(self.names, object)}
        if (labels := self.labels()) is not None:
            columns["labels"] = labels
        return kept_columns(columns, keep)


@contextmanager
def open_images(source: Source) -> Iterator[ImageFiles]:
    root = source.content
    if isinstance(root, Path) and root.is_dir():
        walk = os.walk(root, followlinks=True)
        names = [
            Path(folder, file).relative_to(root).as_posix() for folder, _, files in walk for file in files
        ]
        with source.blamed():
            images, others = _listed(source, names)
            size = sum((root / name).stat().st_size for name in images)
            yield ImageFiles(images, lambda name: (root / name).read_bytes(), size, others)
        return
    with source.open() as file:
        if source.format == "image":
            content = file.read()
            yield ImageFiles([source.name], lambda _: content, source.size)
            return
        archive = ZipFile(file)
        images, others = _listed(source, archive.namelist())
        sizes = [archive.getinfo(name).file_size for name in images]
        source.check(STREAMED_BYTES, sum(sizes))
        source.check(HELD_BYTES, 4 * min(max(sizes), _LARGEST_FILE))  # several are decoded at a time

        def read(name: str) -> bytes:
            if (size := archive.getinfo(name).file_size) > _LARGEST_FILE:
                raise TooLarge(f"The file {name} is over {_LARGEST_FILE >> 20} MB; use a smaller image.")
            with source.blamed(RuntimeError), archive.open(name) as member:  # Raised for a password.
                return member.read(size + 1)  # With no size, it would unpack past the declared one.

        yield ImageFiles(images, read, source.size, others)


def _listed(source: Source, names: list[str]) -> tuple[list[str], list[str]]:
    """The images among the visible files, and the others."""
    files = visible(names)
    images = sorted(name for name in files if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES)
    if not images:
        raise UnreadableFile(
            f"There are no {_FORMATS} files in {source.name}; "
            "give a folder of images, or the path of one table."
        )
    return images, sorted(set(files).difference(images))
