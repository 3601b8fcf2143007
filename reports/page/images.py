"""Draws rows of pixels as small `data:` images."""

from base64 import b64encode

import numpy as np
from matplotlib.colors import Colormap
from PIL import Image

from ...data.schema import ImageSchema
from ..thumbnails import MAX_SIDE, image_file, shrink, thumbnail
from .colours import CHANGES, ERRORS

_MAX_MOSAIC_SIDE = 1400  # pixels
_LOSSLESS_PIXELS = 48 * 48


def data_url(content: bytes, subtype: str) -> str:
    """Embed an image file in a URL."""
    return f"data:image/{subtype};base64,{b64encode(content).decode()}"


def thumbnails(schema: ImageSchema, rows: np.ndarray) -> list[str]:
    """Draw encoded images `(rows, width)`, in the schema's pixel range, with NaN for a missing pixel."""
    return [_encode(thumbnail(schema, row)) for row in rows]


def difference_maps(schema: ImageSchema, rows: np.ndarray) -> list[str]:
    """Draw signed differences between images, each on its own scale. In a colour image, grey is no change."""
    shares = 0.5 + rows / np.abs(rows).max(1, keepdims=True).clip(min=1e-9) / 2
    if schema.channels == 3:
        low, high = schema.pixel_range
        return thumbnails(schema, low + shares * (high - low))
    return _heat_maps(schema, shares, CHANGES)


def error_maps(schema: ImageSchema, rows: np.ndarray) -> list[str]:
    """Draw the root of each pixel's squared error, on one scale for all of `rows`."""
    return _heat_maps(schema, np.sqrt(rows / max(rows.max(), 1e-9)), ERRORS)


def mosaic(schema: ImageSchema, rows: np.ndarray, across: int, staggered: bool) -> str:
    """Tile `rows` in lines of `across`. If `staggered`, every second line is half an image to the right."""
    down = len(rows) // across
    tiles = [thumbnail(schema, row, min(MAX_SIDE, _MAX_MOSAIC_SIDE // max(across, down))) for row in rows]
    width, height = (side + 1 for side in tiles[0].size)
    whole = Image.new("RGB", (across * width + staggered * width // 2, down * height), "white")
    for at, tile in enumerate(tiles):
        line, place = divmod(at, across)
        whole.paste(tile, (place * width + staggered * (line % 2) * width // 2, line * height))
    return _encode(whole, lossless=whole.width * whole.height <= 600**2)


def _heat_maps(schema: ImageSchema, shares: np.ndarray, colour_map: Colormap) -> list[str]:
    planes = shares.reshape(len(shares), schema.height, schema.image_width, -1).mean(3)
    return [_encode(shrink(colour_map(plane, bytes=True)[..., :3])) for plane in planes]


def _encode(image: Image.Image, lossless: bool = False) -> str:
    format = "png" if lossless or image.width * image.height <= _LOSSLESS_PIXELS else "jpeg"
    return data_url(image_file(image, format), format)
