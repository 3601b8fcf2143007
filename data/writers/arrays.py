"""Writes a reply's first field as one array: a `.npy` file, or a PNG image."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil, sqrt

import numpy as np

from ...api.errors import NotAcceptable, quoted
from ...api.serialisation import npy_header
from ...api.targets import Target, predicted_columns
from ..result import Result
from ..schema import ImageSchema


def field_array(result: Result, name: str, *, text: bool = False) -> np.ndarray:
    """A field in the caller's terms: outputs as the user's numbers, and images nested as they came.

    `text` allows an array of the classes' names.
    """
    values, schema = result.fields[name], result.manifest.data_schema
    if name == "predictions":
        return _predictions_array(result.manifest.targets, values, text=text)
    if values.dtype == object:
        raise NotAcceptable("The ids are text, so they do not fit in an array; ask for JSON, CSV or Arrow.")
    if schema.kind == "image":
        nested = name in ("outputs", "column_errors") and result.rows.form != "flat"
        return schema.to_array(values) if nested else values
    return schema.to_array(values, result.rows.given) if name == "outputs" else values


def _predictions_array(targets: Sequence[Target], predictions: np.ndarray, *, text: bool) -> np.ndarray:
    """`(rows, targets)` of the user's numbers. With `text`, it may be all text instead."""
    columns = list(predicted_columns(targets, predictions).values())
    with_text = [target for target in targets if target.is_text]
    if not with_text:
        return np.stack(columns, axis=1)
    if not text or len(with_text) < len(targets):
        raise NotAcceptable(
            f"The classes of {quoted(with_text[0].column)} are text, so the predictions do not fit in an "
            "array of numbers; ask for named rows or Arrow."
        )
    longest = max(len(name) for target in targets for name in target.class_names)
    return np.stack(columns, axis=1).astype(f"U{longest}")  # so that every chunk has the same dtype


def first_array(result: Result) -> np.ndarray:
    """The first field, for a format that holds nothing else. Kept columns are refused."""
    if result.rows.kept:
        raise NotAcceptable(
            "An array has no room for kept columns; drop 'keep', or ask for JSON, CSV or Arrow."
        )
    return field_array(result, next(iter(result.fields)), text=True)


def write_npy(results: Iterable[Result]) -> Iterator[bytes]:
    """Write the first field as a `.npy` file."""
    first, *others = arrays = [first_array(result) for result in results]
    yield npy_header(first.dtype, (sum(map(len, arrays)), *first.shape[1:])) + first.tobytes()
    for array in others:
        yield array.tobytes()


def write_png(results: Iterable[Result]) -> Iterator[bytes]:
    """Write one image as it is, and several as a grid, left to right and then down."""
    results = list(results)
    schema = _image_schema(results[0])
    images = np.concatenate([result.fields["outputs"] for result in results])
    across = ceil(sqrt(len(images)))
    down = ceil(len(images) / across)
    tiles = np.full((down * across, schema.width), schema.pixel_range[0], images.dtype)
    tiles[: len(images)] = images
    sheet = tiles.reshape(down, across, schema.height, -1).swapaxes(1, 2)
    shape = (down * schema.height, across * schema.image_width, *schema.shape[2:])
    yield from ImageSchema(shape=shape, pixel_range=schema.pixel_range).codec.to_pngs(sheet.reshape(1, -1))


def png_files(result: Result) -> list[bytes]:
    """A PNG file for each row of `outputs`."""
    return _image_schema(result).codec.to_pngs(result.fields["outputs"])


def _image_schema(result: Result) -> ImageSchema:
    """The schema of the images that `result` holds, if it holds any."""
    schema = result.manifest.data_schema
    if schema.kind != "image" or "outputs" not in result.fields:
        raise NotAcceptable("This reply holds no images, so it cannot be a PNG; ask for JSON, CSV or .npy.")
    return schema
