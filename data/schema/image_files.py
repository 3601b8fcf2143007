"""Decodes image files to pixels, and encodes PNG files.

Pillow decodes and resizes. kornia-rs decodes the small, plain files, and writes PNG.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from struct import Struct
from threading import Lock
from typing import Any

import kornia_rs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ...api.errors import InvalidInput, LatentryError, NotAcceptable, TooLarge, UnreadableFile
from ..files.limits import WEBP_PIXELS

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PREMULTIPLIED = {"LA": "La", "RGBA": "RGBa"}
_JPEG_DISCOUNT = 16  # A large JPEG is decoded at a fraction of its size.
_LONGEST_SIDE = 2**18
_STRIP_PIXELS = 2**22
_LARGE_PIXELS = 2**24
_large_image_lock = Lock()  # Each takes hundreds of megabytes, so a process decodes one at a time.

# kornia-rs holds the GIL while it decodes, for under a millisecond at this size. Pillow releases it.
_SMALL_PIXELS = 256 * 256
_PNG_SIGNATURE, _JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\xff\xd8\xff"
_PNG_HEADER = Struct(">16xII5s4x")  # width, height and kind: depth, colour type, two methods and interlacing
_PNG_CHUNK = Struct(">I4s")  # length and name
_PNG_MODES = {b"\x08\0\0\0\0": "mono", b"\x08\x02\0\0\0": "rgb", b"\x08\x06\0\0\0": "rgba"}
_PLAIN_CHUNKS = {b"IDAT", b"bKGD", b"cHRM", b"gAMA", b"pHYs", b"sBIT", b"sRGB", b"tIME"}


@dataclass(frozen=True)
class ImageCodec:
    """Converts between image files and flat rows of pixels of one size, channel count and range."""

    size: tuple[int, int]  # (width, height), as in Pillow
    channels: int
    pixel_range: tuple[float, float]
    whole: bool

    def decode(self, source: Any, place: str, max_pixels: int) -> np.ndarray:
        """A file's bytes or a Pillow image as a flat float32 or uint8 row: upright, resized and rescaled."""
        if self.channels not in _MODES:
            raise InvalidInput(
                f"{place} is a file, but the model takes {self.channels} channels; send an array."
            )
        levels = self._read_levels(source, place, max_pixels)
        if self.pixel_range == (0, 255) and levels.dtype == np.uint8:
            return levels.ravel()
        low, high = self.pixel_range
        pixels = levels.ravel() * np.float32((high - low) / 255) + np.float32(low)
        return pixels.round() if self.whole else pixels

    def to_pngs(self, values: np.ndarray) -> list[bytes]:
        """An 8-bit PNG file for each flat row of pixels."""
        if self.channels not in _MODES:
            raise NotAcceptable(f"A PNG file cannot hold {self.channels} channels; ask for JSON or npy.")
        (low, high), (width, height) = self.pixel_range, self.size
        scaled = (values - low) * (255 / (high - low))
        np.fmax(np.rint(scaled, out=scaled), 0, out=scaled)  # fmax turns NaN into 0
        levels = scaled.clip(0, 255, out=scaled).astype(np.uint8, order="C")
        return list(map(_encode_png, levels.reshape(-1, height, width, self.channels)))

    def _read_levels(self, source: Any, place: str, max_pixels: int) -> np.ndarray:
        """Decode and resize an image to levels from 0 to 255, in (height, width, channel) order."""
        if type(source) is bytes and (levels := _decode_small(source, max_pixels)) is not None:
            if levels.shape == (self.size[1], self.size[0], self.channels):
                return levels
            source = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
        with open_image(source, place, max_pixels) as image:
            owned, full_pixels = image is not source, image.width * image.height
            if owned:
                # JPEG decodes far faster at a fraction of its size. Twice the target keeps levels within 1.
                image.draft(None, (2 * max(self.size), 2 * max(self.size)))
            held = full_pixels if image.info.get("progressive") else image.width * image.height
            lock = _large_image_lock if held > _LARGE_PIXELS else nullcontext()
            with lock, closing(image) if owned else nullcontext():  # frees its pixels before the next starts
                return self._upright_levels(image, place, in_place=owned)

    def _upright_levels(self, image: Image.Image, place: str, *, in_place: bool) -> np.ndarray:
        if ExifTags.Base.Orientation in image.getexif():
            image = ImageOps.exif_transpose(image, in_place=in_place) or image
        if is_high_bit_depth(image):
            return self._high_depth_levels(image, place)
        resized = _convert_and_resize(image, self.size, partial(_convert_mode, mode=_MODES[self.channels]))
        return np.frombuffer(resized.tobytes(), np.uint8)

    def _high_depth_levels(self, image: Image.Image, place: str) -> np.ndarray:
        """(height, width, channels) levels from 0 to 255, with the fractions that 8 bits would lose."""

        def grey(part: Image.Image) -> np.ndarray:
            return np.nan_to_num(np.asarray(part, np.float32))

        extremes = np.array([(strip.min(), strip.max()) for strip in map(grey, _strips(image))])
        low, high = extremes.min(), extremes.max()
        # Most programs save floats from 0 to 1, and Pillow from 0 to 255. Any other scale would be a guess.
        white = 65535 if image.mode != "F" else 1 if high < 2 else 255
        if low < -white / 100 or high > white * 1.01:
            raise InvalidInput(
                f"{place} has levels from {low:g} to {high:g}, where its kind of file has 0 to "
                f"{white}; scale it to that, or give the images as an array."
            )
        step = np.float32(white / 255)
        resized = _convert_and_resize(
            image, self.size, lambda part: Image.fromarray(grey(part).clip(0, white) / step)
        )
        levels = np.repeat(np.asarray(resized)[..., None], self.channels, axis=2)
        if _MODES[self.channels].endswith("A"):
            levels[..., -1] = 255
        return levels


@contextmanager
def open_image(source: Any, place: str, max_pixels: int) -> Iterator[Image.Image]:
    """Open a file's bytes without decoding them. Damage met inside the block is raised as `place`'s."""
    try:
        given = isinstance(source, Image.Image)
        with nullcontext(source) if given else Image.open(BytesIO(source), formats=_FORMATS) as image:
            if max(image.size) > _LONGEST_SIDE:  # Resizing takes memory for each line and column.
                raise TooLarge(f"{place} is over {_LONGEST_SIDE:,} pixels long; send a smaller image.")
            if image.width * image.height > max_pixels:
                raise _too_many_pixels(place, max_pixels)
            if not given and image.format == "WEBP":
                WEBP_PIXELS.check(image.width * image.height, place, len(source))
            yield image
    except LatentryError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_many_pixels(place, max_pixels) from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise UnreadableFile(
            f"{place} is damaged or not an image; use a PNG, JPEG, WebP, TIFF, BMP or GIF file."
        ) from None


def _too_many_pixels(place: str, max_pixels: int) -> TooLarge:
    return TooLarge(f"{place} has more than {max_pixels:,} pixels; send a smaller image.")


def decoding_cost(image: Image.Image) -> int:
    """The pixels that an opened file counts for, in the limit on a set of files."""
    return image.width * image.height // (_JPEG_DISCOUNT if image.format in ("JPEG", "MPO") else 1)


def is_high_bit_depth(image: Image.Image) -> bool:
    """Whether it is greyscale with more than 8 bits, which Pillow's `convert` would clip to white."""
    return image.mode.startswith(("I", "F"))


def _convert_mode(image: Image.Image, mode: str) -> Image.Image:
    """Convert to `mode`. If that has no alpha, transparent parts become white, as on a page."""
    if image.has_transparency_data and not mode.endswith("A"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _strips(image: Image.Image) -> Iterator[Image.Image]:
    """A large image a few lines at a time, and any other whole."""
    width, height = image.size
    if (lines := max(_STRIP_PIXELS // width, 1)) >= height:
        return iter([image])
    return (image.crop((0, top, width, min(top + lines, height))) for top in range(0, height, lines))


def _convert_and_resize(
    image: Image.Image, size: tuple[int, int], convert: Callable[[Image.Image], Image.Image]
) -> Image.Image:
    """Convert and resize, in strips if large. Pillow resizes across and then down, so no level differs."""
    if image.width * image.height <= _STRIP_PIXELS or image.width <= size[0]:
        image = convert(image)
        return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)
    narrow, mode, top = None, "", 0
    for strip in map(convert, _strips(image)):
        mode = strip.mode
        strip = strip.convert(_PREMULTIPLIED[mode]) if mode in _PREMULTIPLIED else strip
        narrow = narrow or Image.new(strip.mode, (size[0], image.height))
        narrow.paste(strip.resize((size[0], strip.height), Image.Resampling.BILINEAR), (0, top))
        top += strip.height
    assert narrow is not None
    return narrow.resize(size, Image.Resampling.BILINEAR).convert(mode)


def _decode_small(content: bytes, max_pixels: int) -> np.ndarray | None:
    """Decode a small, plain PNG or JPEG as (height, width, channels) uint8, or return None for Pillow to try.

    A file is plain if it has 8-bit levels and no orientation, palette or transparent colour; kornia-rs then
    gives the same levels as Pillow. It is used because most of Pillow's time on a small file is Python: a
    request to encode 256 JPEGs of 32x32 takes 6 ms, and at least 14 ms with Pillow.
    """
    try:
        if content.startswith(_PNG_SIGNATURE):
            return _decode_png(content, min(max_pixels, _SMALL_PIXELS))
        if content.startswith(_JPEG_SIGNATURE):
            return _decode_jpeg(content, min(max_pixels, _SMALL_PIXELS))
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


def _encode_png(levels: np.ndarray) -> bytes:
    """Encode (height, width, channels) uint8. Grey with alpha is written as RGBA.

    A request to reconstruct 256 files of 28x28 takes 9 ms with kornia-rs, and at least 20 ms with Pillow.
    """
    if levels.shape[2] == 2:
        levels = levels.take([0, 0, 0, 1], axis=2)
    height, width, channels = levels.shape
    # From bytes, the image is made in a fifth of the time that it takes to share the array.
    image = kornia_rs.image.Image.frombytes(levels.tobytes(), width, height, channels)
    return image.encode("png", compress_level=1)
