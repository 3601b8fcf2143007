"""Python's cells and images as JSON that the service reads as a local model reads the originals."""

import io
from base64 import b64encode
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from math import inf
from numbers import Real
from typing import Any

import numpy as np
import orjson

from ..inputs import is_pillow_image

_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA"}


def rows_json(rows: Any) -> bytes:
    try:
        text = orjson.dumps(rows, _plain)
        if b"null" not in text or {inf, -inf}.isdisjoint(chain.from_iterable(map(dict.values, rows))):
            return text
    except TypeError:  # orjson refuses a cell, or these are not dicts of plain cells
        pass
    return orjson.dumps(_writable(rows), _plain)


def image_json(image: Any) -> bytes:
    """An image file, one of Pillow's images, or pixels."""
    if is_pillow_image(image):
        image = _lossless(image)
    return (
        b'"%b"' % b64encode(image) if isinstance(image, bytes | bytearray | memoryview) else rows_json(image)
    )


def _writable(value: Any) -> Any:
    """orjson would write an infinity as null, which is a gap, and it refuses integers past 64 bits."""
    kind = type(value)
    if kind is str or value is None:
        return value
    if kind is float or kind is int:
        return str(value) if abs(value) == inf or (kind is int and abs(value) >= 2**63) else value
    if isinstance(value, dict):
        return {str(name): _writable(cell) for name, cell in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_writable, value))
    return value if kind is bool else _writable(_plain(value))


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | np.generic) and not isinstance(cell, np.datetime64):
        return float(cell) if isinstance(cell, np.floating) else cell.tolist()
    if isinstance(cell, Real | Decimal):
        return float(cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, tuple):
        return list(cell)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _lossless(image: Any) -> bytes:
    from PIL import ImageOps

    image, file = ImageOps.exif_transpose(image), io.BytesIO()
    if image.mode in _PNG_MODES:
        image.save(file, "PNG", compress_level=1)
    elif image.mode.startswith(("I", "F")):  # more than 8 bits
        image.save(file, "TIFF", compression="raw")
    else:
        image.convert("RGBA" if image.has_transparency_data else "RGB").save(file, "PNG", compress_level=1)
    return file.getvalue()
