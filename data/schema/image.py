"""The schema of a set of images.

Encoding images, however they are given.
"""

import binascii
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from ...api.errors import InvalidInput, TooLarge, quoted
from ...api.inputs import is_frame, is_pillow_image
from .frozen import Frozen
from .rows import (
    Place,
    RowForm,
    Rows,
    Unknown,
    check_magnitudes,
    missing_kept_error,
    no_rows_error,
    place_by_row,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from .image_files import ImageCodec


# Noise may carry a pixel this many widths of the range outside it; 0-255 sent for 0-16 goes further.
_NOISE_MARGIN = 5
# From this top of the range up, an image that stays within ±1 may have been scaled by mistake.
_WIDE_RANGE = 8


class ImageSchema(Frozen):
    """Images of one size. An encoded row is flat, in (height, width, channel) order."""

    kind: Literal["image"] = "image"
    shape: tuple[int, ...]
    """An image as it was nested in training: (height, width) or (height, width, channels)."""
    pixel_range: tuple[float, float] = (0.0, 255.0)
    whole: bool = True
    """Whether the training pixels were whole numbers."""

    dtype: ClassVar[np.dtype] = np.dtype(np.float32)

    @cached_property
    def height(self) -> int:
        return self.shape[0]

    @cached_property
    def image_width(self) -> int:
        return self.shape[1]

    @cached_property
    def channels(self) -> int:
        return self.shape[2] if len(self.shape) > 2 else 1

    @cached_property
    def width(self) -> int:
        """The number of cells in a row."""
        return self.height * self.image_width * self.channels

    @cached_property
    def codec(self) -> "ImageCodec":
        """Converts between image files and rows of this schema. Its first use loads Pillow."""
        from .image_files import ImageCodec

        return ImageCodec((self.image_width, self.height), self.channels, self.pixel_range, self.whole)

    def encode(
        self, inputs: Any, *, keep: Sequence[str] = (), first_row: int = 0, max_pixels: int | None = None
    ) -> Rows:
        """Encode an array, or a list of nested or flat arrays, base64 text, file contents or PIL images.

        Files are fitted to the trained size, channels and range; one of over `max_pixels` is not decoded.
        """
        return encode_images(self, inputs, keep, place_by_row(first_row), max_pixels)

    def check(self, values: np.ndarray, first_row: int = 0, *, place: Place | None = None) -> bool:
        """Refuse images of (rows, width) that are infinite or on another scale; say if any has gaps."""
        # Read as unsigned integers, floats keep their order from 0 up, and NaN and negative ones come last.
        # So where no pixel is negative, one pass finds each image's peak and shows that there is no gap.
        if bounds := self._ordinary_peaks.get(values.dtype):
            bits, least, most = bounds
            peaks = np.maximum.reduce(values.view(bits), 1).tolist()
            if peaks and least <= min(peaks) and max(peaks) <= most:
                return False

        low, high = self.pixel_range
        margin = _NOISE_MARGIN * (high - low)
        place = place or place_by_row(first_row)
        has_gaps = check_magnitudes(values, place, "pixel {}".format)
        floors, peaks = np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)
        wrong = (floors < low - margin) | (peaks > high + margin)
        if high >= _WIDE_RANGE:
            # A black frame is faint too, but holds whole numbers or next to nothing.
            faint = np.flatnonzero((floors >= -1) & (peaks <= 1) & (peaks > 0.02))
            wrong[faint] |= (values[faint] % 1 > 0).any(axis=1)
        if wrong.any():
            row = int(wrong.argmax())
            raise InvalidInput(
                f"{place(row)} has pixels from {floors[row]:.3g} to {peaks[row]:.3g}, but the model was "
                f"trained on the range {low:g} to {high:g}; scale the image to that range."
            )
        return has_gaps

    @cached_property
    def _ordinary_peaks(self) -> dict[np.dtype, tuple[np.dtype, int, int]]:
        """For each float type: its unsigned twin, and as those, the peaks that need no closer look."""
        low, high = self.pixel_range
        margin = _NOISE_MARGIN * (high - low)
        peaks = [1.001 if high >= _WIDE_RANGE else 0, high + margin]
        twins = {np.dtype(np.float32): np.dtype(np.uint32), np.dtype(np.float64): np.dtype(np.uint64)}
        usable = twins.items() if low <= margin and high > 0 else ()
        return {dtype: (bits, *np.array(peaks, dtype).view(bits).tolist()) for dtype, bits in usable}

    def to_json(self, values: np.ndarray, form: RowForm, unknown: Unknown | None = None) -> Any:
        """(rows, width) pixels as flat or nested arrays or as base64 PNG files, for orjson."""
        if form == "files":
            return [b64encode(file).decode() for file in self.to_pngs(values)]
        return np.ascontiguousarray(values if form == "flat" else self.to_array(values))

    def to_arrow(
        self, values: np.ndarray, unknown: Unknown | None = None, *, spelled: bool = False
    ) -> "pa.Table":
        """One column, `image`, of flat pixel lists."""
        import pyarrow as pa

        return pa.table({"image": pa.FixedSizeListArray.from_arrays(values.ravel(), self.width)})

    def to_array(self, values: np.ndarray, unknown: Unknown | None = None) -> np.ndarray:
        """(rows, width) pixels as (rows, *shape)."""
        return values.reshape(len(values), *self.shape)

    def to_pngs(self, values: np.ndarray) -> list[bytes]:
        """(rows, width) pixels as an 8-bit PNG file for each row."""
        return self.codec.to_pngs(values)

    def example(self) -> list[Any]:
        """A valid image for documentation: a ramp across the pixel range."""
        ramp = np.linspace(*self.pixel_range, self.width).reshape(self.shape)
        return (ramp.round().astype(int) if self.whole else ramp.round(2)).tolist()


MAX_PIXELS = 64_000_000
"""The largest image file that is decoded, unless the caller sets another limit."""
_PIXELS_PER_BYTE, _FEW_PIXELS, _MAX_EXTRA_PIXELS = 100, 2**16, 500_000_000
_FILE_CONTENTS = (bytes, bytearray, memoryview)


@dataclass
class PixelBudget:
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
        raise no_rows_error()

    count = PixelBudget() if max_pixels else None
    rows = stack_images(schema, decode_images(schema, inputs, place, max_pixels or MAX_PIXELS, count), place)
    rows.kept = kept
    return rows


def decode_images(
    schema: "ImageSchema", images: Iterable[Any], place: Place, max_pixels: int, count: PixelBudget | None
) -> Iterator[tuple[np.ndarray, RowForm]]:
    """Each image's (width,) pixels and the form that it came in, for a caller that may pause between them."""
    read_image = None
    for index, image in enumerate(images):
        if isinstance(image, str):
            image = _decode_base64(image, place(index))
        if isinstance(image, _FILE_CONTENTS) or is_pillow_image(image):
            if read_image is None:  # Arrays need no decoder, and an import costs a fifth of a small file.
                from .image_files import read_image
            if count and isinstance(image, _FILE_CONTENTS):
                yield count.read(schema, image, place(index), max_pixels, read_image), "files"
            else:
                yield read_image(schema, image, place(index), max_pixels), "files"
        else:
            yield _read_pixels(schema, image, place(index))


def stack_images(schema: "ImageSchema", images: Iterable[tuple[np.ndarray, RowForm]], place: Place) -> Rows:
    """Checked rows from what `decode_images` gives."""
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


def _read_pixels(schema: "ImageSchema", image: Any, place: str) -> tuple[np.ndarray, RowForm]:
    if isinstance(image, np.ndarray) and image.dtype.kind in "biuf":
        return image.ravel(), _form_of(schema, image.shape, place)
    if isinstance(image, list | tuple):
        return _read_lists(schema, image, place)
    raise InvalidInput(f"{place} is {quoted(image)}; send an array of pixels or a base64 image file.")


def _read_lists(schema: "ImageSchema", image: Sequence[Any], place: str) -> tuple[np.ndarray, RowForm]:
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


def _form_of(schema: "ImageSchema", shape: tuple[int, ...], place: str) -> RowForm:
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
    from ...api.frames import arrow_to_python, frame_to_arrow
    from .arrow_arrays import single_chunk

    table = frame_to_arrow(frame)
    for name in keep:
        if name not in table.column_names:
            raise missing_kept_error("The table", name, table.column_names)
    kept = {name: arrow_to_python(table[name]) for name in keep}
    table = table.drop_columns(list(kept))
    if "image" in table.column_names or table.num_columns == 1:
        return _images_in(single_chunk(table["image" if "image" in table.column_names else 0])), kept
    if not table.num_columns:
        raise no_rows_error()
    return np.column_stack([cells.to_numpy() for cells in table.columns]), kept


def _images_in(cells: "pa.Array") -> np.ndarray | list[Any]:
    """Lists of numbers that are nested alike become an array, with no Python object for any pixel."""
    from ...api.frames import arrow_to_python
    from .arrow_arrays import is_number, pc

    pixels, shape = cells, [len(cells)]
    while hasattr(pixels, "value_lengths") and hasattr(pixels.type, "value_type") and not pixels.null_count:
        shape.append(getattr(pixels.type, "list_size", None) or pc.max(pixels.value_lengths()).as_py() or 0)
        pixels = pixels.flatten()
    # With the longest list's length for each, the count is right only if none is shorter.
    if len(shape) > 1 and len(pixels) == prod(shape) > 0 and is_number(pixels.type):
        return pixels.to_numpy(zero_copy_only=False).reshape(shape)
    return arrow_to_python(cells)


def too_many_pixels(place: str, max_pixels: int) -> TooLarge:
    return TooLarge(f"{place} has more than {max_pixels:,} pixels; send a smaller image.")
