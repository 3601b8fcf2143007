"""Encoding images, however they are given."""

import binascii
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.errors import InvalidInput, TooLarge, quoted
from ...api.inputs import is_frame, is_picture
from .rows import Form, Place, Rows, absent_kept, check_magnitudes, no_rows

if TYPE_CHECKING:
    import pyarrow as pa

    from .image import ImageSchema

MAX_PIXELS = 64_000_000
"""The largest image file that is decoded, unless the caller sets another limit."""
_PIXELS_PER_BYTE, _FEW_PIXELS, _MAX_EXTRA_PIXELS = 100, 2**16, 500_000_000
_FILE_CONTENTS = (bytes, bytearray, memoryview)


@dataclass
class PixelCount:
    """The pixels of a request's image files that are tiny for their size, such as blank ones."""

    total: int = 0

    def read(
        self,
        schema: "ImageSchema",
        content: Any,
        place: str,
        max_pixels: int,
        read_image: Callable[..., np.ndarray],
    ) -> np.ndarray:
        """Decode a file with `read_image`, unless it takes the request past its limit."""
        if (usual := max(_PIXELS_PER_BYTE * len(content), _FEW_PIXELS)) < max_pixels:
            with suppress(TooLarge):  # Only then is its header read twice.
                return read_image(schema, content, place, usual)
            from .image_files import decoding_cost, open_image

            with open_image(content, place, max_pixels) as image:
                self.total += max(decoding_cost(image) - usual, 0)
            if self.total > _MAX_EXTRA_PIXELS:
                raise TooLarge(
                    f"{place} takes the images past {_MAX_EXTRA_PIXELS:,} pixels, beyond {_PIXELS_PER_BYTE} "
                    "for each of their bytes; scale them down, or send fewer at a time."
                )
        return read_image(schema, content, place, max_pixels)


def encode_images(
    schema: "ImageSchema", inputs: Any, keep: Sequence[str], place: Place, max_pixels: int | None
) -> Rows:
    """A caller that sets `max_pixels` also gets the limit on the pixels of all its files."""
    kept: dict[str, list] = {}
    if is_frame(inputs):
        inputs, kept = _unpack_frame(inputs, keep)
    elif keep:
        raise InvalidInput(f"Images have no column {quoted(keep[0])} to keep; leave `keep` out.")

    if isinstance(inputs, np.ndarray) and inputs.ndim:
        if inputs.dtype.kind in "biuf":
            form = _form_of(schema, inputs.shape[1:], place(0))
            return Rows(_narrow(schema, inputs.reshape(len(inputs), schema.width), place), form, kept=kept)
        inputs = inputs.tolist()
    if not isinstance(inputs, list | tuple):
        raise InvalidInput(f"The inputs must be a list of images, not {quoted(inputs)}; put them in [ ].")
    if not inputs:
        raise no_rows()

    count = PixelCount() if max_pixels else None
    rows = stack_images(schema, each_image(schema, inputs, place, max_pixels or MAX_PIXELS, count), place)
    rows.kept = kept
    return rows


def each_image(
    schema: "ImageSchema", images: Iterable[Any], place: Place, max_pixels: int, count: PixelCount | None
) -> Iterator[tuple[np.ndarray, Form]]:
    """Each image's (width,) pixels and the form that it came in, for a caller that may pause between them."""
    read_image = None
    for index, image in enumerate(images):
        if isinstance(image, str):
            image = _decode_base64(image, place(index))
        if isinstance(image, _FILE_CONTENTS) or is_picture(image):
            if read_image is None:  # Arrays need no decoder, and an import costs a fifth of a small file.
                from .image_files import read_image
            if count and isinstance(image, _FILE_CONTENTS):
                yield count.read(schema, image, place(index), max_pixels, read_image), "files"
            else:
                yield read_image(schema, image, place(index), max_pixels), "files"
        else:
            yield _read_pixels(schema, image, place(index))


def stack_images(schema: "ImageSchema", images: Iterable[tuple[np.ndarray, Form]], place: Place) -> Rows:
    """Checked rows from what `each_image` gives."""
    # Rows are gathered before they are stacked, so that a long list of bad ones reserves no memory.
    pixels, forms = zip(*images, strict=True)
    values = np.concatenate(pixels).reshape(len(pixels), schema.width)
    if set(forms) == {"files"}:  # Already on the trained scale, however dark.
        return Rows(values.astype(np.float32, copy=False), "files")
    return Rows(_narrow(schema, values, place), forms[0])


def _narrow(schema: "ImageSchema", pixels: np.ndarray, place: Place) -> np.ndarray:
    """(rows, width) pixels of any real type as checked float32."""
    if pixels.dtype.kind == "f" and pixels.dtype.itemsize > 4:
        check_magnitudes(pixels, place, "pixel {}".format)
    values = np.ascontiguousarray(pixels, np.float32)
    schema.check(values, place=place)
    return values


def _read_pixels(schema: "ImageSchema", image: Any, place: str) -> tuple[np.ndarray, Form]:
    if isinstance(image, np.ndarray) and image.dtype.kind in "biuf":
        return image.ravel(), _form_of(schema, image.shape, place)
    if isinstance(image, list | tuple):
        return _read_lists(schema, image, place)
    raise InvalidInput(f"{place} is {quoted(image)}; send an array of pixels or a base64 image file.")


def _read_lists(schema: "ImageSchema", image: Sequence[Any], place: str) -> tuple[np.ndarray, Form]:
    """Flatten nested lists level by level. numpy would take "1" and true for numbers without a word."""
    shape, cells = [len(image)], image
    while (types := set(map(type, cells))) and types <= {list, tuple, np.ndarray}:
        lengths = set(map(len, cells))
        if len(lengths) > 1:
            raise InvalidInput(f"{place} is ragged; send each image with shape {schema.shape}, or flat.")
        shape.append(lengths.pop())
        cells = list(chain.from_iterable(cells))
    if odd := {kind for kind in types - {int, float, type(None)} if not issubclass(kind, np.number)}:
        index, cell = next((index, cell) for index, cell in enumerate(cells) if type(cell) in odd)
        raise InvalidInput(f"{place}, pixel {index}: {quoted(cell)} is not a number; use null for a gap.")
    form = _form_of(schema, tuple(shape), place)
    try:
        return np.array(cells, np.float64), form
    except OverflowError:
        raise InvalidInput(f"{place} has a pixel that is too large; scale the image down.") from None


def _form_of(schema: "ImageSchema", shape: tuple[int, ...], place: str) -> Form:
    if shape == (schema.width,):
        return "flat"
    plane = (schema.height, schema.image_width)
    if shape == (*plane, schema.channels) or (schema.channels == 1 and shape in (plane, (1, *plane))):
        return "nested"
    raise InvalidInput(
        f"{place} has shape {shape} but the model takes {schema.shape}; "
        f"send a list of images of that shape, or of {schema.width} flat pixels each."
    )


def _decode_base64(text: str, place: str) -> bytes:
    try:
        payload = text.partition(",")[2] if text.startswith("data:") else text
        return b64decode("".join(payload.split()), altchars=b"-_" if "_" in payload else None, validate=True)
    except (binascii.Error, ValueError):
        raise InvalidInput(
            f"{place} is text but not base64; send a base64 image file or an array of pixels."
        ) from None


def _unpack_frame(frame: Any, keep: Sequence[str]) -> tuple[Any, dict[str, list]]:
    """The images of a table that has one column of them, or a column for each pixel."""
    from ...api.frames import frame_to_arrow, python_cells
    from .arrow_arrays import one_array

    table = frame_to_arrow(frame)
    for name in keep:
        if name not in table.column_names:
            raise absent_kept("The table", name, table.column_names)
    kept = {name: python_cells(table[name]) for name in keep}
    table = table.drop_columns(list(kept))
    if "image" in table.column_names or table.num_columns == 1:
        return _images_in(one_array(table["image" if "image" in table.column_names else 0])), kept
    if not table.num_columns:
        raise no_rows()
    return np.column_stack([cells.to_numpy() for cells in table.columns]), kept


def _images_in(cells: "pa.Array") -> np.ndarray | list[Any]:
    """Lists of numbers that are nested alike become an array, with no Python object for any pixel."""
    from ...api.frames import python_cells
    from .arrow_arrays import is_number, pc

    pixels, shape = cells, [len(cells)]
    while hasattr(pixels, "value_lengths") and hasattr(pixels.type, "value_type") and not pixels.null_count:
        shape.append(getattr(pixels.type, "list_size", None) or pc.max(pixels.value_lengths()).as_py() or 0)
        pixels = pixels.flatten()
    # With the longest list's length for each, the count is right only if none is shorter.
    if len(shape) > 1 and len(pixels) == prod(shape) > 0 and is_number(pixels.type):
        return pixels.to_numpy(zero_copy_only=False).reshape(shape)
    return python_cells(cells)


def too_many_pixels(place: str, max_pixels: int) -> TooLarge:
    return TooLarge(f"{place} has more than {max_pixels:,} pixels; send a smaller image.")
