"""Shrinks rows of pixels to small images, for the report and the console's map."""

from io import BytesIO

import numpy as np
from PIL import Image

from ..data.schema import ImageSchema

MAX_SIDE = 96  # pixels
_MISSING = (146, 218, 221)  # a colour that no greyscale pixel has


def thumbnail(schema: ImageSchema, row: np.ndarray, max_side: int = MAX_SIDE) -> Image.Image:
    """Three or four channels are shown in colour, and any other number as their mean. NaN is missing."""
    low, high = schema.pixel_range
    levels = (row.reshape(schema.height, schema.image_width, -1) - np.float32(low)) * (255 / (high - low))
    levels = levels[..., :3] if schema.channels in (3, 4) else levels.mean(2, keepdims=True)
    if (missing := np.isnan(levels)).any():
        levels = np.where(missing, _MISSING, levels)
    pixels = levels.round().clip(0, 255).astype(np.uint8)
    return shrink(pixels[..., 0] if pixels.shape[2] == 1 else pixels, max_side)


def shrink(pixels: np.ndarray, max_side: int = MAX_SIDE) -> Image.Image:
    """Bytes of shape `(height, width)` or `(height, width, 3)` as an image with no longer a side."""
    image = Image.fromarray(pixels)
    image.thumbnail((max_side, max_side))
    return image


def image_file(image: Image.Image, format: str) -> bytes:
    """The image as a "png" or a "jpeg" file."""
    image.save(file := BytesIO(), format, quality=88)
    return file.getvalue()
