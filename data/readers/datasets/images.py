"""A whole set of images as a data set."""

from collections.abc import Collection
from math import prod

import numpy as np

from ....api.errors import InvalidInput, InvalidOption, quoted, suggest
from ...files.arrays import StoredArray, channels_last
from ...files.images import open_images
from ...files.limits import HELD_BYTES, IMAGE_BYTES
from ...files.source import Source
from ...schema import ImageSchema
from ...schema.rows import check_magnitudes, counting_from
from ..images import PixelReader
from ..limits import MAX_IMAGE_CELLS, check_size
from ..options import ReadOptions
from .dataset import Dataset

# The usual ranges, narrowest first. Pixels that fit none keep their own.
_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 16.0), (0.0, 255.0))


def load_image_files(source: Source, options: ReadOptions, schema: ImageSchema | None) -> Dataset:
    with open_images(source) as files:
        labels = {} if (folders := files.labels()) is None else {"labels": folders}
        _check_labels(labels, options)
        reader, is_inferred = PixelReader(files, source), not (schema or options.image_size)
        schema, notes = (schema, []) if schema else reader.infer_schema(options.image_size)
        cells, dtype = len(files.names) * schema.width, np.uint8 if _fits_bytes(schema) else np.float32
        check_size(source.name, cells, MAX_IMAGE_CELLS, "pass a smaller --image-size")
        if is_inferred:
            IMAGE_BYTES.times(source.allowance).check(
                cells * np.dtype(dtype).itemsize, source.subject, files.size
            )
        values = reader.read(schema, files.names, dtype)
    return Dataset(schema, values, labels, notes + files.notes())


def load_image_array(
    array: np.ndarray | StoredArray, name: str, options: ReadOptions, schema: ImageSchema | None
) -> Dataset:
    if array.dtype.kind not in "biuf" or len(array.shape) > 4 or not prod(array.shape):
        raise InvalidInput(
            f"The data in {name} has shape {array.shape} and type {array.dtype}; "
            "give at least one image, as numbers of shape (rows, height, width[, channels])."
        )
    check_size(name, prod(array.shape), MAX_IMAGE_CELLS, "train on fewer or smaller images")
    given = array.read() if isinstance(array, StoredArray) else array
    images, notes = channels_last(given, schema and schema.shape), []
    if images is not given:
        notes.append(f"Moved the channels last, so the model takes images of shape {images.shape[1:]}.")
    if options.image_size:
        notes.append("An array keeps its own size; --image-size is for image files.")
    flat = images.reshape(len(images), -1)
    if schema is None:
        check_magnitudes(flat, counting_from(0), "pixel {}".format)
        schema = _infer_schema(flat, images.shape[1:], name)
    else:
        for start in range(0, len(images), 1024):
            schema.encode(images[start : start + 1024], first_row=start)
    keep_bytes = flat.dtype == np.uint8
    return Dataset(schema, np.ascontiguousarray(flat, np.uint8 if keep_bytes else np.float32), notes=notes)


def add_labels(dataset: Dataset, columns: dict[str, StoredArray], options: ReadOptions) -> None:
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


def _infer_schema(flat: np.ndarray, shape: tuple[int, ...], name: str) -> ImageSchema:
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
