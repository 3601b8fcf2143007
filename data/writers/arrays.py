"""Results as one array, which is the reply's first field: a `.npy` file, or a picture."""

from collections.abc import Iterable, Iterator
from math import ceil, sqrt

import numpy as np

from ...api.errors import NotAcceptable
from ...api.serialisation import npy_header
from ...api.targets import predicted_array
from ..result import Result
from ..schema import ImageSchema


def field_array(result: Result, name: str, *, text: bool = False) -> np.ndarray:
    """A field in the caller's terms: outputs as the user's numbers, and images nested as they came.

    `text` allows an array of the classes' names.
    """
    values, schema = result.fields[name], result.manifest.data_schema
    if name == "predictions":
        return predicted_array(result.manifest.targets, values, text=text)
    if schema.kind == "image":
        nested = name in ("outputs", "column_errors") and result.rows.form != "flat"
        return schema.to_array(values) if nested else values
    return schema.to_array(values, result.rows.unknown) if name == "outputs" else values


def first_array(result: Result) -> np.ndarray:
    if result.rows.kept:
        raise NotAcceptable(
            "An array has no room for kept columns; drop 'keep', or ask for JSON, CSV or Arrow."
        )
    return field_array(result, next(iter(result.fields)), text=True)


def write_npy(results: Iterable[Result]) -> Iterator[bytes]:
    first, *others = arrays = [first_array(result) for result in results]
    yield npy_header(first.dtype, (sum(map(len, arrays)), *first.shape[1:])) + first.tobytes()
    for array in others:
        yield array.tobytes()


def write_png(results: Iterable[Result]) -> Iterator[bytes]:
    """One image as it is, and several as a sheet, left to right and then down."""
    results = list(results)
    schema = _image_schema(results[0])
    images = np.concatenate([result.fields["outputs"] for result in results])
    across = ceil(sqrt(len(images)))
    down = ceil(len(images) / across)
    tiles = np.full((down * across, schema.width), schema.pixel_range[0], images.dtype)
    tiles[: len(images)] = images
    sheet = tiles.reshape(down, across, schema.height, -1).swapaxes(1, 2)
    shape = (down * schema.height, across * schema.image_width, *schema.shape[2:])
    yield from ImageSchema(shape=shape, pixel_range=schema.pixel_range).to_pngs(sheet.reshape(1, -1))


def png_files(result: Result) -> list[bytes]:
    """A PNG file for each row of `outputs`."""
    return _image_schema(result).to_pngs(result.fields["outputs"])


def _image_schema(result: Result) -> ImageSchema:
    """The schema of the images that `result` holds, if it holds any."""
    schema = result.manifest.data_schema
    if schema.kind != "image" or "outputs" not in result.fields:
        raise NotAcceptable("This reply holds no images, so it cannot be a PNG; ask for JSON, CSV or .npy.")
    return schema
