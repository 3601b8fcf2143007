"""The schema of a set of images."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from ...api.errors import InvalidInput
from .from_images import encode_images
from .frozen import Frozen
from .rows import Form, Place, Rows, Unknown, check_magnitudes, counting_from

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
        return encode_images(self, inputs, keep, counting_from(first_row), max_pixels)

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
        place = place or counting_from(first_row)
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

    def to_json(self, values: np.ndarray, form: Form, unknown: Unknown | None = None) -> Any:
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
