"""The schema of images, and the encoding of images in any form: arrays, nested lists, files or frames."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from ...api.errors import InvalidInput, TooLarge, quoted
from ...api.inputs import is_frame, is_numeric_array, is_pillow_image
from ...api.kept_columns import kept_names
from .given import GivenCells
from .rows import (
    FrozenModel,
    Place,
    RowForm,
    Rows,
    check_magnitudes,
    missing_kept_error,
    no_rows_error,
    place_by_row,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from .image_files import ImageCodec

# How far noise may put a pixel outside the range, in widths of the range. 0-255 sent for 0-16 goes further.
_NOISE_MARGIN = 5
# If the range reaches this high, an image that stays within ±1 was probably scaled by mistake.
_WIDE_RANGE = 8

MAX_PIXELS = 64_000_000
"""The largest image file that is decoded, unless the caller sets another limit."""
_PIXELS_PER_BYTE, _FEW_PIXELS = 100, 2**16  # a file within either limit is not charged to the budget
_MAX_EXTRA_PIXELS = 500_000_000
_FILE_CONTENTS = (bytes, bytearray, memoryview)


class ImageSchema(FrozenModel):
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

    @property
    def input_width(self) -> int:
        return self.width

    @cached_property
    def codec(self) -> "ImageCodec":
        """Converts between image files and rows of this schema. Its first use loads Pillow."""
        from .image_files import ImageCodec

        return ImageCodec((self.image_width, self.height), self.channels, self.pixel_range, self.whole)

    def encode(
        self, inputs: Any, *, keep: Sequence[str] = (), first_row: int = 0, max_pixels: int | None = None
    ) -> Rows:
        """Encode an array, a frame, or a list of arrays, base64 text, files' bytes or Pillow images.

        Files are fitted to the trained size, channels and range. One of over `max_pixels` is refused, and
        giving `max_pixels` also applies a `PixelBudget` to all of them.
        """
        place, kept = place_by_row(first_row), {}
        if is_frame(inputs):
            inputs, kept = _unpack_frame(inputs, keep)
        elif kept_names(keep, ()):
            raise InvalidInput(f"Images have no column {quoted(keep[0])} to keep; leave `keep` out.")

        if isinstance(inputs, np.ndarray) and inputs.ndim:
            if inputs.dtype.kind in "biuf":
                form = _form_of(self, inputs.shape[1:], place(0))
                values = _checked_float32(self, inputs.reshape(len(inputs), self.width), place)
                return Rows(values, form, kept=kept)
            inputs = inputs.tolist()
        if not isinstance(inputs, list | tuple):
            raise InvalidInput(f"The inputs must be a list of images, not {quoted(inputs)}; put them in [ ].")
        if not inputs:
            raise no_rows_error()

        budget = PixelBudget() if max_pixels else None
        rows = stack_images(self, decode_images(self, inputs, place, max_pixels or MAX_PIXELS, budget), place)
        rows.kept = kept
        return rows

    def check(self, values: np.ndarray, first_row: int = 0, *, place: Place | None = None) -> bool:
        """Refuse (rows, width) images that are infinite or on another scale. Return whether any has NaN."""
        # Read as unsigned integers, floats keep their order from 0 up, and NaN and negative ones come last.
        # So where no pixel is negative, one pass finds each image's peak and shows that none is NaN.
        if bounds := self._safe_peaks.get(values.dtype):
            bits, least, most = bounds
            peaks = np.maximum.reduce(values.view(bits), 1).tolist()
            if peaks and least <= min(peaks) and max(peaks) <= most:
                return False

        low, high = self.pixel_range
        margin = _NOISE_MARGIN * (high - low)
        place = place or place_by_row(first_row)
        has_missing = check_magnitudes(values, place, "pixel {}".format)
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
        return has_missing

    @cached_property
    def _safe_peaks(self) -> dict[np.dtype, tuple[np.dtype, int, int]]:
        """By float type: its unsigned type, and as those bits, the image maxima that need no more checks."""
        low, high = self.pixel_range
        margin = _NOISE_MARGIN * (high - low)
        peaks = [1.001 if high >= _WIDE_RANGE else 0, high + margin]
        unsigned = {np.dtype(np.float32): np.dtype(np.uint32), np.dtype(np.float64): np.dtype(np.uint64)}
        usable = unsigned.items() if low <= margin and high > 0 else ()
        return {dtype: (bits, *np.array(peaks, dtype).view(bits).tolist()) for dtype, bits in usable}

    def to_json(self, values: np.ndarray, form: RowForm, given: GivenCells | None = None) -> Any:
        """(rows, width) pixels as flat or nested arrays or as base64 PNG files, for orjson."""
        if form == "files":
            return [b64encode(file).decode() for file in self.codec.to_pngs(values)]
        return np.ascontiguousarray(values if form == "flat" else self.to_array(values))

    def to_arrow(
        self, values: np.ndarray, given: GivenCells | None = None, *, formatted: bool = False
    ) -> "pa.Table":
        """One column, `image`, of flat pixel lists."""
        import pyarrow as pa

        return pa.table({"image": pa.FixedSizeListArray.from_arrays(values.ravel(), self.width)})

    def to_array(self, values: np.ndarray, given: GivenCells | None = None) -> np.ndarray:
        """(rows, width) pixels as (rows, *shape)."""
        return values.reshape(len(values), *self.shape)

    def example(self) -> list[Any]:
        """A valid image for documentation: a ramp across the pixel range."""
        ramp = np.linspace(*self.pixel_range, self.width).reshape(self.shape)
        return (ramp.round().astype(int) if self.whole else ramp.round(2)).tolist()


@dataclass
class PixelBudget:
    """Limits a request's decompression bombs: files with many pixels for their bytes, such as blank ones."""

    total: int = 0

    def decode(self, codec: "ImageCodec", content: Any, place: str, max_pixels: int) -> np.ndarray:
        """Decode a file, unless it takes the request past the limit."""
        if (free := max(_PIXELS_PER_BYTE * len(content), _FEW_PIXELS)) < max_pixels:
            with suppress(TooLarge):  # Only a file past its free pixels has its header read twice.
                return codec.decode(content, place, free)
            from .image_files import decoding_cost, open_image

            with open_image(content, place, max_pixels) as image:
                self.total += max(decoding_cost(image) - free, 0)
            if self.total > _MAX_EXTRA_PIXELS:
                raise TooLarge(
                    f"{place} takes the images past {_MAX_EXTRA_PIXELS:,} pixels, beyond {_PIXELS_PER_BYTE} "
                    "for each of their bytes; scale them down, or send fewer at a time."
                )
        return codec.decode(content, place, max_pixels)


def decode_images(
    schema: ImageSchema, images: Iterable[Any], place: Place, max_pixels: int, budget: PixelBudget | None
) -> Iterator[tuple[np.ndarray, RowForm]]:
    """Yield each image's (width,) pixels and its form, so that a caller can pause between images."""
    for index, image in enumerate(images):
        if isinstance(image, str):
            image = _decode_base64(image, place(index))
        if budget and isinstance(image, _FILE_CONTENTS):
            yield budget.decode(schema.codec, image, place(index), max_pixels), "files"
        elif isinstance(image, _FILE_CONTENTS) or is_pillow_image(image):
            yield schema.codec.decode(image, place(index), max_pixels), "files"
        else:
            yield _read_pixels(schema, image, place(index))


def stack_images(schema: ImageSchema, images: Iterable[tuple[np.ndarray, RowForm]], place: Place) -> Rows:
    """Stack and check what `decode_images` yields."""
    # Rows are gathered before they are stacked, so that a long list of bad ones reserves no memory.
    pixels, forms = zip(*images, strict=True)
    values = np.concatenate(pixels).reshape(len(pixels), schema.width)
    if set(forms) == {"files"}:  # Already on the trained scale, however dark.
        return Rows(values.astype(np.float32, copy=False), "files")
    return Rows(_checked_float32(schema, values, place), forms[0])


def _checked_float32(schema: ImageSchema, pixels: np.ndarray, place: Place) -> np.ndarray:
    """(rows, width) pixels of any real type as checked float32."""
    if pixels.dtype.kind == "f" and pixels.dtype.itemsize > 4:
        check_magnitudes(pixels, place, "pixel {}".format)
    values = np.ascontiguousarray(pixels, np.float32)
    schema.check(values, place=place)
    return values


def _read_pixels(schema: ImageSchema, image: Any, place: str) -> tuple[np.ndarray, RowForm]:
    if is_numeric_array(image):
        return image.ravel(), _form_of(schema, image.shape, place)
    if isinstance(image, list | tuple):
        return _read_lists(schema, image, place)
    raise InvalidInput(f"{place} is {quoted(image)}; send an array of pixels or a base64 image file.")


def _read_lists(schema: ImageSchema, image: Sequence[Any], place: str) -> tuple[np.ndarray, RowForm]:
    """Flatten nested lists level by level. numpy would silently take "1" and true for numbers."""
    shape, cells = [len(image)], image
    while (types := set(map(type, cells))) and types <= {list, tuple, np.ndarray}:
        lengths = set(map(len, cells))
        if len(lengths) > 1:
            raise InvalidInput(f"{place} is ragged; send each image with shape {schema.shape}, or flat.")
        shape.append(lengths.pop())
        cells = list(chain.from_iterable(cells))
    if wrong_types := {kind for kind in types - {int, float, type(None)} if not issubclass(kind, np.number)}:
        index, cell = next((index, cell) for index, cell in enumerate(cells) if type(cell) in wrong_types)
        raise InvalidInput(f"{place}, pixel {index}: {quoted(cell)} is not a number; use null for a gap.")
    form = _form_of(schema, tuple(shape), place)
    try:
        return np.array(cells, np.float64), form
    except OverflowError:
        raise InvalidInput(f"{place} has a pixel that is too large; scale the image down.") from None


def _form_of(schema: ImageSchema, shape: tuple[int, ...], place: str) -> RowForm:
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
    except ValueError:
        raise InvalidInput(
            f"{place} is text but not base64; send a base64 image file or an array of pixels."
        ) from None


def _unpack_frame(frame: Any, keep: Sequence[str]) -> tuple[Any, dict[str, list]]:
    """The images of a table that has one column of them, or a column for each pixel."""
    from ...api.frames import arrow_to_python, frame_to_arrow
    from .arrow_arrays import single_chunk

    table = frame_to_arrow(frame)
    names = table.column_names
    for name in (keep := kept_names(keep, (own for own in names if own != "image" and "image" in names))):
        if name not in table.column_names:
            raise missing_kept_error("The table", name, table.column_names)
    kept = {name: arrow_to_python(table[name]) for name in keep}
    table = table.drop_columns(list(kept))
    if "image" in table.column_names or table.num_columns == 1:
        return _images_from_arrow(single_chunk(table["image" if "image" in table.column_names else 0])), kept
    if not table.num_columns:
        raise no_rows_error()
    return np.column_stack([cells.to_numpy() for cells in table.columns]), kept


def _images_from_arrow(cells: "pa.Array") -> np.ndarray | list[Any]:
    """A column's images. Regular lists of numbers become one array, with no Python object for any pixel."""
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
