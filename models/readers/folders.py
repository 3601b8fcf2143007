"""Image files: a folder of them, a zip of such a folder, or a single one."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

import numpy as np
from PIL import ExifTags

from ...api.errors import TooLarge, UnreadableFile
from ..schema import ImageSchema
from ..schema.from_images import MAX_PIXELS
from ..schema.image_files import is_deep, open_image, read_image
from .source import IMAGE_SUFFIXES, Source, visible

_LARGEST_KEPT_SIDE, _FITTED_SIDE = 128, 64
_LARGEST_FILE = 512 << 20


@dataclass
class ImageFiles:
    names: list[str]
    """Relative paths, sorted."""
    read: Callable[[str], bytes]
    passed_over: int = 0
    """How many other files there are."""

    def pixels(self, schema: ImageSchema, name: str) -> np.ndarray:
        return read_image(schema, self.read(name), f"The file {name}", MAX_PIXELS)

    def labels(self) -> np.ndarray | None:
        """Each file's subfolder, or None if that tells no files apart."""
        folders = [PurePosixPath(name).parent.parts for name in self.names]
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
        labels = ["/".join(parts[shared:]) or None for parts in folders]
        return np.array(labels, object) if any(labels) else None

    def infer_schema(self, size: str | None) -> tuple[ImageSchema, list[str]]:
        """The size and channels that suit the files, by their headers, and a note if any is resized."""
        sizes: Counter[tuple[int, int]] = Counter()
        colour = deep = False
        for name in self.names:
            with open_image(self.read(name), f"The file {name}", MAX_PIXELS) as image:
                # A PNG has to be decoded to show its EXIF data, and is rarely turned.
                turned = image.format != "PNG" and image.getexif().get(ExifTags.Base.Orientation, 1) in (
                    5,
                    6,
                    7,
                    8,
                )
                sizes[image.size if turned else (image.height, image.width)] += 1
                deep |= is_deep(image)
                colour |= not is_deep(image) and image.mode not in ("1", "L", "LA")
        height, width = _choose_size(sizes, size)
        resized = len(self.names) - sizes[height, width]
        notes = [f"Resized {resized:,} of the images to {height}x{width}; --image-size sets another size."]
        shape = (height, width, 3) if colour else (height, width)
        return ImageSchema(shape=shape, whole=not deep), notes if resized else []


def _choose_size(sizes: Counter[tuple[int, int]], asked: str | None) -> tuple[int, int]:
    if asked:
        sides = list(map(int, asked.split("x")))
        return sides[0], sides[-1]
    (height, width), count = sizes.most_common(1)[0]
    if count * 2 <= sizes.total():
        height, width = (int(side) for side in np.median(list(sizes.elements()), axis=0))
    if max(height, width) <= _LARGEST_KEPT_SIDE:
        return height, width
    scale = _FITTED_SIDE / max(height, width)
    return max(round(height * scale / 4), 1) * 4, max(round(width * scale / 4), 1) * 4


@contextmanager
def open_images(source: Source) -> Iterator[ImageFiles]:
    root = source.content
    if isinstance(root, Path) and root.is_dir():
        walk = os.walk(root, followlinks=True)
        names = [
            Path(folder, file).relative_to(root).as_posix() for folder, _, files in walk for file in files
        ]
        with source.blamed():
            yield _listed(source, names, lambda name: (root / name).read_bytes())
        return
    with source.open() as file:
        if source.format == "image":
            content = file.read()
            yield ImageFiles([source.name], lambda _: content)
            return
        archive = ZipFile(file)

        def read(name: str) -> bytes:
            if archive.getinfo(name).file_size > _LARGEST_FILE:
                raise TooLarge(f"The file {name} is over {_LARGEST_FILE >> 20} MB; use a smaller image.")
            with source.blamed(RuntimeError):  # Raised for a password, or an unknown compression.
                return archive.read(name)

        yield _listed(source, archive.namelist(), read)


def _listed(source: Source, names: list[str], read: Callable[[str], bytes]) -> ImageFiles:
    files = visible(names)
    images = sorted(name for name in files if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES)
    if not images:
        raise UnreadableFile(
            f"There are no PNG, JPEG, WebP, TIFF, BMP or GIF files in {source.name}; "
            "give a folder of images, or the path of one table."
        )
    return ImageFiles(images, read, len(files) - len(images))
