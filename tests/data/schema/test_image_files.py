"""kornia-rs reads and writes the same pixels as Pillow, and leaves any doubtful file to it."""

import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from latentry.api.errors import TooLarge, UnreadableFile
from latentry.data.schema import ImageSchema
from latentry.data.schema.image_files import _decode_small

LEVELS = np.random.default_rng(0).integers(0, 256, (17, 21, 4), np.uint8)
SHAPES = [(17, 21), (17, 21, 2), (17, 21, 3), (17, 21, 4), (6, 5), (6, 5, 3), (21, 17, 3)]
ROTATED = Image.Exif()
ROTATED[0x0112] = 3
ROTATED_BY_XMP = PngImagePlugin.PngInfo()
ROTATED_BY_XMP.add_itxt("XML:com.adobe.xmp", 'tiff:Orientation="3"', zip=True)


def saved(mode, format, **options):
    """The bytes of `LEVELS` saved in this mode and format."""
    Image.fromarray(LEVELS).convert(mode).save(file := BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "format", "options", "is_plain"),
    [
        ("L", "PNG", {}, True),
        ("RGB", "PNG", {"dpi": (72, 72)}, True),
        ("RGBA", "PNG", {}, True),
        ("L", "JPEG", {}, True),
        ("RGB", "JPEG", {}, True),
        ("RGB", "JPEG", {"subsampling": "4:2:2", "progressive": True}, True),
        ("RGB", "JPEG", {"keep_rgb": True}, True),
        ("1", "PNG", {}, False),
        ("LA", "PNG", {}, False),
        ("P", "PNG", {}, False),
        ("I;16", "PNG", {}, False),
        ("RGB", "PNG", {"transparency": tuple(LEVELS[0, 0, :3].tolist())}, False),
        ("RGB", "PNG", {"exif": ROTATED}, False),
        ("RGB", "PNG", {"pnginfo": ROTATED_BY_XMP}, False),
        ("RGB", "JPEG", {"exif": ROTATED}, False),
        ("RGB", "JPEG", {"xmp": b'tiff:Orientation="3"'}, False),
        ("CMYK", "JPEG", {}, False),
    ],
)
def test_a_file_has_the_pixels_that_pillow_reads(mode, format, options, is_plain):
    file = saved(mode, format, **options)
    assert (_decode_small(file, 1000) is not None) == is_plain
    for shape in SHAPES:
        ours, pillows = ImageSchema(shape=shape).encode([file, Image.open(BytesIO(file))]).values
        np.testing.assert_array_equal(ours, pillows)


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_a_plain_file_that_is_cut_short_or_too_large_is_refused(format):
    schema, file = ImageSchema(shape=(17, 21, 3)), saved("RGB", format)
    for length in range(3, len(file) - 30, 29):
        with pytest.raises(UnreadableFile, match="Row 0 is damaged"):
            schema.encode([file[:length]])
    with pytest.raises(TooLarge):
        schema.encode([file], max_pixels=17 * 21 - 1)


def test_a_png_with_a_changed_byte_is_refused():
    file = bytearray(saved("RGB", "PNG"))
    file[500] ^= 1
    with pytest.raises(UnreadableFile):
        ImageSchema(shape=(17, 21, 3)).encode([bytes(file)])


def test_a_png_with_fewer_rows_than_it_declares_is_not_plain():
    file = bytearray(saved("RGB", "PNG"))
    file[23] += 1
    file[29:33] = zlib.crc32(file[12:29]).to_bytes(4)
    assert _decode_small(bytes(file), 1000) is None


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (2, "LA"), (3, "RGB"), (4, "RGBA")])
def test_written_files_hold_the_nearest_levels(channels, mode):
    schema = ImageSchema(shape=(17, 21, channels), pixel_range=(-1, 1), whole=False)
    levels = LEVELS[..., :channels].ravel()
    odd = np.resize([np.nan, -9, 9], schema.width)
    files = schema.codec.to_pngs(np.array([(levels - 0.3) / 127.5 - 1, odd], np.float32))
    read = [list(Image.open(BytesIO(file)).convert(mode).tobytes()) for file in files]
    assert read == [levels.tolist(), np.resize([0, 0, 255], schema.width).tolist()]
