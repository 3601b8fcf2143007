"""Small, plain PNG and JPEG files, through kornia-rs: Pillow spends several times as long in Python alone.

A file is plain if it has 8-bit levels and says nothing about orientation, a palette or a transparent colour.
Its levels are then the ones that Pillow reads.
"""

from struct import Struct

import kornia_rs
import numpy as np

# kornia-rs holds the interpreter while it decodes, here for under a millisecond. Pillow lets go of it.
_MOST_PIXELS = 256 * 256

_PNG_OPENING = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HEADER = Struct(">16xII5s4x")  # width, height and kind: depth, colour type, two methods and interlacing
_PNG_CHUNK = Struct(">I4s")  # length and name
_PNG_MODES = {b"\x08\0\0\0\0": "mono", b"\x08\x02\0\0\0": "rgb", b"\x08\x06\0\0\0": "rgba"}
_PLAIN_CHUNKS = {b"IDAT", b"bKGD", b"cHRM", b"gAMA", b"pHYs", b"sBIT", b"sRGB", b"tIME"}
_JPEG_OPENING = b"\xff\xd8\xff"


def decode_plain(content: bytes, max_pixels: int) -> np.ndarray | None:
    """(height, width, channels) uint8, or None for a file that is not plain, too large or damaged."""
    try:
        if content.startswith(_PNG_OPENING):
            return _decode_png(content, min(max_pixels, _MOST_PIXELS))
        if content.startswith(_JPEG_OPENING):
            return _decode_jpeg(content, min(max_pixels, _MOST_PIXELS))
    except Exception:  # kornia-rs raises nothing narrower
        pass
    return None


def _decode_png(content: bytes, max_pixels: int) -> np.ndarray | None:
    width, height, kind = _PNG_HEADER.unpack_from(content)
    if kind not in _PNG_MODES or width * height > max_pixels:
        return None
    at = _PNG_HEADER.size
    while (chunk := _PNG_CHUNK.unpack_from(content, at))[1] in _PLAIN_CHUNKS:
        at += chunk[0] + 12  # with its length, name and checksum
    if chunk[1] != b"IEND":
        return None
    return kornia_rs.io.decode_image_png_u8(content, (height, width), _PNG_MODES[kind])


def _decode_jpeg(content: bytes, max_pixels: int) -> np.ndarray | None:
    decoder = kornia_rs.io.ImageDecoder()
    size = decoder.read_header(content)
    if size.width * size.height > max_pixels or b"Exif\0" in content or b"tiff:Orientation" in content:
        return None
    return decoder.decode(content)


def encode_png(levels: np.ndarray) -> bytes:
    """From (height, width, channels) uint8. Grey with alpha is written as RGBA."""
    if levels.shape[2] == 2:
        levels = levels.take([0, 0, 0, 1], axis=2)
    height, width, channels = levels.shape
    # From bytes, the image is made in a fifth of the time that it takes to share the array.
    return kornia_rs.image.Image.frombytes(levels.tobytes(), width, height, channels).encode(
        "png", compress_level=1
    )
