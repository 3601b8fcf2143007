"""Reading image files for a model, and image files or arrays as a training set."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod

import numpy as np
from PIL import ExifTags, Image

from ...api.errors import InvalidInput, InvalidOption, TooLarge, quoted, suggest
from ..cores import usable_cores
from ..files.arrays import StoredArray, channels_last
from ..files.image_folders import ImageFiles, open_images
from ..files.limits import HELD_BYTES, IMAGE_BYTES, MAX_IMAGE_CELLS, PIXELS, check_training_size
from ..files.source import Source
from ..schema import ImageSchema, Rows
from ..schema.image import MAX_PIXELS
from ..schema.image_files import decoding_cost, is_high_bit_depth, open_image
from ..schema.rows import check_magnitudes, place_by_row
from .dataset import Dataset
from .options import ReadOptions
from .origin import RowOrigin

_MAX_KEPT_SIDE, _FITTED_SIDE = 128, 64
_MAX_THREADS = 8  # each holds a whole decoded image
_GROUP_FILES = 256  # the size of a group's first file decides whether the group goes to threads
_LARGE_FILE = 32 << 10  # a smaller one is decoded sooner than it is handed to a thread
# The usual ranges, narrowest first. Pixels that fit none keep their own.
_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 16.0), (0.0, 255.0))


class _ImageDecoder:
    """Decodes a set of image files, within the limit on their pixels."""

    def __init__(self, files: ImageFiles, source: Source) -> None:
        self.files, self._subject, self._limit = files, source.subject, PIXELS.times(source.allowance)
        # While no file has more than its share of the limit, the headers need not be read beforehand,
        # which would double the time for small images.
        self._max_pixels = min(self._limit.for_size(files.size) // len(files.names), MAX_PIXELS)

    def _headers(self) -> Iterator[tuple[bool, Image.Image]]:
        """Yield whether each file lies on its side, and its header. Too many pixels in all are refused."""
        pixels = 0
        for name in self.files.names:
            with open_image(self.files.read(name), f"The file {name}", MAX_PIXELS) as image:
                self._limit.check(pixels := pixels + decoding_cost(image), self._subject, self.files.size)
                # A PNG has to be decoded to show its EXIF data, and is rarely rotated.
                exif = {} if image.format == "PNG" else image.getexif()
                is_rotated = exif.get(ExifTags.Base.Orientation) in range(5, 9)
            yield is_rotated, image
        self._max_pixels = MAX_PIXELS

    def read(self, schema: ImageSchema, names: list[str], dtype: type = np.float32) -> np.ndarray:
        """Decode files as (names, width) pixels, large ones in threads. The first damaged one is named."""
        try:
            return self._read(schema, names, dtype)
        except TooLarge:  # One file has more than its share, so the total is checked.
            if self._max_pixels == MAX_PIXELS:
                raise
        deque(self._headers(), maxlen=0)  # reads every header, and then lifts the limit on each file
        return self._read(schema, names, dtype)

    def _read(self, schema: ImageSchema, names: list[str], dtype: type) -> np.ndarray:
        values = np.empty((len(names), schema.width), dtype)

        def read(row: int) -> int:
            content = self.files.read(names[row])
            values[row] = schema.codec.decode(content, f"The file {names[row]}", self._max_pixels)
            return len(content)

        with ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS)) as pool:
            for start in range(0, len(names), _GROUP_FILES):
                map_files = pool.map if read(start) >= _LARGE_FILE else map
                list(map_files(read, range(start + 1, min(start + _GROUP_FILES, len(names)))))
        return values

    def infer_schema(self, size: str | None) -> tuple[ImageSchema, list[str]]:
        """The size and channels that suit the files, by their headers, and a note if any is resized."""
        sizes: Counter[tuple[int, int]] = Counter()
        colour = deep = False
        for is_rotated, image in self._headers():
            sizes[image.size if is_rotated else (image.height, image.width)] += 1
            deep |= is_high_bit_depth(image)
            colour |= not is_high_bit_depth(image) and image.mode not in ("1", "L", "LA")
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
    if max(height, width) <= _MAX_KEPT_SIDE:
        return height, width
    scale = _FITTED_SIDE / max(height, width)
    return max(round(height * scale / 4), 1) * 4, max(round(width * scale / 4), 1) * 4


def image_file_chunks(source: Source, schema: ImageSchema, keep: Sequence[str], rows: int) -> Iterator[Rows]:
    """Decode a folder, a zip or one image file for a model, `rows` images at a time."""
    with open_images(source) as files:
        kept, decoder = files.columns(keep), _ImageDecoder(files, source)
        for start in range(0, len(files.names), rows):
            part = slice(start, start + rows)
            values, warnings = decoder.read(schema, files.names[part]), [] if start else files.notes()
            yield Rows(
                values, "files", warnings, kept={name: own[part].tolist() for name, own in kept.items()}
            )


def load_image_files(source: Source, options: ReadOptions, schema: ImageSchema | None) -> Dataset:
    """Decode a folder, a zip or one image file as a training set. Subfolders are its labels."""
    with open_images(source) as files:
        labels = {} if (folders := files.labels()) is None else {"labels": folders}
        _check_labels(labels, options)
        decoder, is_inferred = _ImageDecoder(files, source), not (schema or options.image_size)
        schema, notes = (schema, []) if schema else decoder.infer_schema(options.image_size)
        cells, dtype = len(files.names) * schema.width, np.uint8 if _fits_bytes(schema) else np.float32
        check_training_size(source.name, cells, MAX_IMAGE_CELLS, "pass a smaller --image-size")
        if is_inferred:
            limit = IMAGE_BYTES.times(source.allowance)
            limit.check(cells * np.dtype(dtype).itemsize, source.subject, files.size)
        values = decoder.read(schema, files.names, dtype)
    origin = RowOrigin(id_name="file", ids=files.columns(["file"])["file"])
    return Dataset(schema, values, labels, notes + files.notes(), origin=origin)


def load_image_array(
    array: np.ndarray | StoredArray, name: str, options: ReadOptions, schema: ImageSchema | None
) -> Dataset:
    """Read an array of (rows, height, width[, channels]) as a training set."""
    if array.dtype.kind not in "biuf" or len(array.shape) > 4 or not prod(array.shape):
        raise InvalidInput(
            f"The data in {name} has shape {array.shape} and type {array.dtype}; "
            "give at least one image, as numbers of shape (rows, height, width[, channels])."
        )
    check_training_size(name, prod(array.shape), MAX_IMAGE_CELLS, "train on fewer or smaller images")
    given = array.read() if isinstance(array, StoredArray) else array
    images, notes = channels_last(given, schema and schema.shape), []
    if images is not given:
        notes.append(f"Moved the channels last, so the model takes images of shape {images.shape[1:]}.")
    if options.image_size:
        notes.append("An array keeps its own size; --image-size is for image files.")
    flat = images.reshape(len(images), -1)
    if schema is None:
        check_magnitudes(flat, place_by_row(0), "pixel {}".format)
        schema = _infer_array_schema(flat, images.shape[1:], name)
    else:
        for start in range(0, len(images), 1024):
            schema.encode(images[start : start + 1024], first_row=start)
    keep_bytes = flat.dtype == np.uint8
    return Dataset(schema, np.ascontiguousarray(flat, np.uint8 if keep_bytes else np.float32), notes=notes)


def add_array_labels(dataset: Dataset, columns: dict[str, StoredArray], options: ReadOptions) -> None:
    """Give a data set the other arrays of its .npz file, where -1 and NaN are unlabelled."""
    held = 0
    for name, stored in columns.items():
        if stored.dtype.hasobject:
            dataset.notes.append(f"Passed over the array {quoted(name)}, which holds pickled objects.")
            continue
        held += stored.nbytes * (3 if stored.dtype.kind in "SU" else 1)  # Text is copied into objects.
        stored.source.check(HELD_BYTES, held)
        labels = stored.read().ravel()
        if labels.dtype.kind in "SU":
            labels = np.array([text or None for text in labels.astype(str).tolist()], object)
        elif labels.dtype.kind in "if" and (labels == -1).any():
            labels = np.where(labels == -1, np.nan, labels)
        dataset.labels[name] = labels
    _check_labels(dataset.labels, options)


def _check_labels(labels: Collection[str], options: ReadOptions) -> None:
    for name in options.label:
        if name not in labels:
            raise InvalidOption(f"The data has no label {quoted(name)}; {suggest(name, labels)}")


def _fits_bytes(schema: ImageSchema) -> bool:
    return schema.whole and schema.pixel_range[0] >= 0 and schema.pixel_range[1] <= 255


def _infer_array_schema(flat: np.ndarray, shape: tuple[int, ...], name: str) -> ImageSchema:
    low, high = float(np.fmin.reduce(flat, None)), float(np.fmax.reduce(flat, None))
    if not low < high:
        raise InvalidInput(
            f"There is nothing to learn from {name}: every pixel is the same; give images that differ."
        )
    bands = (flat[start : start + 1024] for start in range(0, len(flat), 1024))
    whole = flat.dtype.kind != "f" or not any((band % 1 > 0).any() for band in bands)
    # Fractions up to 7, say, are measurements of their own and not dark pixels.
    usual = (span for span in _RANGES if span[0] <= low and high <= span[1] and (whole or high > span[1] / 2))
    return ImageSchema(shape=shape, pixel_range=next(usual, (low, high)), whole=whole)
