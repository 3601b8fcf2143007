"""Rows of pixels as small `data:` images."""

from io import BytesIO

import numpy as np
from matplotlib.colors import Colormap
from PIL import Image

from ...data.schema import ImageSchema
from .canvas import data_url
from .colours import CHANGES, ERRORS

_LARGEST = 96  # pixels a side
_LARGEST_MOSAIC = 1400
_LOSSLESS_PIXELS = 48 * 48
_GAP = (146, 218, 221)  # a colour that no greyscale pixel has


def pictures(schema: ImageSchema, rows: np.ndarray) -> list[str]:
    """`rows` is `(rows, width)`, in the schema's range, with NaN for a gap."""
    return [_encoded(_image(schema, row, _LARGEST)) for row in rows]


def changes(schema: ImageSchema, rows: np.ndarray) -> list[str]:
    """Signed differences between images, each on its own scale. In a colour image, grey is no change."""
    shares = 0.5 + rows / np.abs(rows).max(1, keepdims=True).clip(min=1e-9) / 2
    if schema.channels == 3:
        low, high = schema.pixel_range
        return pictures(schema, low + shares * (high - low))
    return _heat(schema, shares, CHANGES)


def errors(schema: ImageSchema, rows: np.ndarray) -> list[str]:
    """The root of each pixel's squared error, on one scale for all of `rows`."""
    return _heat(schema, np.sqrt(rows / max(rows.max(), 1e-9)), ERRORS)


def mosaic(schema: ImageSchema, rows: np.ndarray, across: int, staggered: bool) -> str:
    """`rows` in lines of `across`. If `staggered`, every second line is half an image to the right."""
    down = len(rows) // across
    tiles = [_image(schema, row, min(_LARGEST, _LARGEST_MOSAIC // max(across, down))) for row in rows]
    width, height = (side + 1 for side in tiles[0].size)
    whole = Image.new("RGB", (across * width + staggered * width // 2, down * height), "white")
    for at, tile in enumerate(tiles):
        line, place = divmod(at, across)
        whole.paste(tile, (place * width + staggered * (line % 2) * width // 2, line * height))
    return _encoded(whole, lossless=whole.width * whole.height <= 600**2)


def _heat(schema: ImageSchema, shares: np.ndarray, colour_map: Colormap) -> list[str]:
    planes = shares.reshape(len(shares), schema.height, schema.image_width, -1).mean(3)
    return [_encoded(_fitted(colour_map(plane, bytes=True)[..., :3], _LARGEST)) for plane in planes]


def _image(schema: ImageSchema, row: np.ndarray, largest: int) -> Image.Image:
    """Three or four channels are colour. Any other number is shown as its mean."""
    low, high = schema.pixel_range
    levels = (row.reshape(schema.height, schema.image_width, -1) - np.float32(low)) * (255 / (high - low))
    levels = levels[..., :3] if schema.channels in (3, 4) else levels.mean(2, keepdims=True)
    return _fitted(np.where(np.isnan(levels), _GAP, levels).round().clip(0, 255).astype(np.uint8), largest)


def _fitted(pixels: np.ndarray, largest: int) -> Image.Image:
    image = Image.fromarray(pixels)
    image.thumbnail((largest, largest))
    return image


def _encoded(image: Image.Image, lossless: bool = False) -> str:
    format = "png" if lossless or image.width * image.height <= _LOSSLESS_PIXELS else "jpeg"
    image.save(file := BytesIO(), format, quality=88)
    return data_url(file.getvalue(), format)
