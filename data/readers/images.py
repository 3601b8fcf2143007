"""Image files as pixels, and the schema that suits them."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import ExifTags, Image

from ...api.errors import TooLarge
from ..cores import usable_cores
from ..files.images import ImageFiles
from ..files.limits import PIXELS
from ..files.source import Source
from ..schema import ImageSchema
from ..schema.from_images import MAX_PIXELS
from ..schema.image_files import decoding_cost, is_deep, open_image, read_image

_LARGEST_KEPT_SIDE, _FITTED_SIDE = 128, 64
_MOST_THREADS = 8  # each holds a whole decoded image
_RUN = 256  # files that are judged by the first of them
_LARGE_FILE = 32 << 10  # a smaller one is decoded sooner than it is handed to a thread


class PixelReader:
    """Decodes a set of image files, within the limit on their pixels."""

    def __init__(self, files: ImageFiles, source: Source) -> None:
        self.files, self._subject, self._limit = files, source.subject, PIXELS.times(source.allowance)
        # While no file has more than its share of the limit, the headers need not be read beforehand.
        self._max_pixels = min(self._limit.for_size(files.size) // len(files.names), MAX_PIXELS)

    def _headers(self) -> Iterator[tuple[bool, Image.Image]]:
        """Whether each file lies on its side, and its header. Too many pixels in all are refused."""
        pixels = 0
        for name in self.files.names:
            with open_image(self.files.read(name), f"The file {name}", MAX_PIXELS) as image:
                self._limit.check(pixels := pixels + decoding_cost(image), self._subject, self.files.size)
                # A PNG has to be decoded to show its EXIF data, and is rarely turned.
                turn = 1 if image.format == "PNG" else image.getexif().get(ExifTags.Base.Orientation, 1)
            yield turn in range(5, 9), image
        self._max_pixels = MAX_PIXELS

    def read(self, schema: ImageSchema, names: list[str], dtype: type = np.float32) -> np.ndarray:
        """(names, width) pixels. Large files are decoded side by side, and the first damaged one is named."""
        try:
            return self._read(schema, names, dtype)
        except TooLarge:
            if self._max_pixels == MAX_PIXELS:
                raise
        deque(self._headers(), maxlen=0)
        return self._read(schema, names, dtype)

    def _read(self, schema: ImageSchema, names: list[str], dtype: type) -> np.ndarray:
        values = np.empty((len(names), schema.width), dtype)

        def read(row: int) -> int:
            content = self.files.read(names[row])
            values[row] = read_image(schema, content, f"The file {names[row]}", self._max_pixels)
            return len(content)

        with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
            for start in range(0, len(names), _RUN):
                spread = pool.map if read(start) >= _LARGE_FILE else map
                list(spread(read, range(start + 1, min(start + _RUN, len(names)))))
        return values

    def infer_schema(self, size: str | None) -> tuple[ImageSchema, list[str]]:
        """The size and channels that suit the files, by their headers, and a note if any is resized."""
        sizes: Counter[tuple[int, int]] = Counter()
        colour = deep = False
        for turned, image in self._headers():
            sizes[image.size if turned else (image.height, image.width)] += 1
            deep |= is_deep(image)
            colour |= not is_deep(image) and image.mode not in ("1", "L", "LA")
        height, width = _choose_size(sizes, size)
        resized = len(self.files.names) - sizes[height, width]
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
