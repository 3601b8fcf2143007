"""`ImageSchema`: every form of image, fitting files to the model, and the errors."""

from base64 import b64encode
from io import BytesIO

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from latentry.api.errors import InvalidInput, TooLarge, UnreadableFile
from latentry.data.schema import ImageSchema

GREY = ImageSchema(shape=(2, 3))
UNIT = ImageSchema(shape=(2, 3), pixel_range=(0, 1), whole=False)
COLOUR = ImageSchema(shape=(2, 3, 3))
PIXELS = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)


def saved(image, format="PNG", **options):
    """The bytes of a Pillow image saved as a file."""
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


PNG = saved(Image.fromarray(PIXELS))


@pytest.mark.parametrize(
    ("inputs", "form"),
    [
        ([PIXELS.tolist()], "nested"),
        ([PIXELS[..., None].tolist()], "nested"),
        ([PIXELS.ravel().tolist()], "flat"),
        (PIXELS[None], "nested"),
        ([PNG], "files"),
        ([b64encode(PNG).decode()], "files"),
        ([f"data:image/png;base64,{b64encode(PNG).decode()}"], "files"),
        ([Image.fromarray(PIXELS)], "files"),
        ([saved(Image.fromarray(PIXELS), "TIFF")], "files"),
        ([saved(Image.fromarray(PIXELS), "BMP")], "files"),
        ([saved(Image.fromarray(PIXELS), "WEBP", lossless=True)], "files"),
        ([saved(Image.fromarray(PIXELS).convert("P"))], "files"),
        ([saved(Image.fromarray(PIXELS).convert("CMYK"), "TIFF")], "files"),
        ([saved(Image.fromarray(PIXELS.astype(np.uint16) * 257))], "files"),
    ],
)
def test_every_form_gives_the_same_pixels_and_can_be_sent_back(inputs, form):
    rows = GREY.encode(inputs)
    assert (rows.form, rows.values.dtype, rows.values.tolist()) == (
        form,
        np.float32,
        [PIXELS.ravel().tolist()],
    )
    again = GREY.encode(GREY.to_json(rows.values, rows.form))
    assert (again.form, again.values.tolist()) == (form, rows.values.tolist())


def test_images_travel_through_arrow():
    values = GREY.encode([PNG, PNG]).values
    for table in (
        GREY.to_arrow(values),
        pa.table({f"pixel_{at}": cells for at, cells in enumerate(values.T)}),
    ):
        np.testing.assert_array_equal(GREY.encode(table).values, values)


def test_a_file_is_fitted_to_the_trained_range_size_and_channels():
    np.testing.assert_allclose(UNIT.encode([PNG]).values[0], [0, 0.2, 0.4, 0.6, 0.8, 1], atol=1e-6)
    assert COLOUR.encode([saved(Image.new("L", (40, 9), 70))]).values.tolist() == [[70] * 18]


def test_transparent_parts_are_white():
    assert COLOUR.encode([saved(Image.new("RGBA", (3, 2), (9, 9, 9, 0)))]).values.tolist() == [[255] * 18]


def test_a_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(Image.fromarray(np.rot90(PIXELS)), exif=exif)
    assert GREY.encode([file]).values.tolist() == [PIXELS.ravel().tolist()]


def test_null_is_a_missing_pixel():
    assert GREY.check(GREY.encode([[None, 9, 9, 9, 9, 9]]).values) is True


@pytest.mark.parametrize(("schema", "right", "wrong"), [(GREY, 1, 1 / 255), (UNIT, 1 / 255, 1)])
def test_pixels_on_another_scale_are_refused_image_by_image(schema, right, wrong):
    with pytest.raises(InvalidInput, match=r"Row 1 has pixels from 0 to .* trained on the range 0 to"):
        schema.encode(np.stack([PIXELS * right, PIXELS * wrong]))


@pytest.mark.parametrize("schema", [GREY, UNIT])
def test_black_frames_and_noisy_images_pass(schema):
    top = schema.pixel_range[1]
    noisy = np.random.default_rng(0).normal(top / 2, top / 2, (200, 6))
    assert schema.check(np.vstack([noisy, np.zeros(6), [0, 1, 0, 0, 1, 0]]).astype(np.float32)) is False


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "no rows"),
        ([[[1, 2, 3], [4, 5]]], "Row 0 is ragged"),
        ([[[1, 2], [3, 4], [5, 6]]], r"Row 0 has shape \(3, 2\) but the model takes \(2, 3\)"),
        ([[9, 9, "3", 9, 9, 9]], "Row 0, pixel 2: '3' is not a number"),
        ([[9, 9, True, 9, 9, 9]], "Row 0, pixel 2: True is not a number"),
        ([[9] * 6, [9, 1e39, 9, 9, 9, 9]], "Row 1, pixel 1: .* too large"),
        (["not base64!"], "Row 0 is text but not base64"),
        ([{"pixels": 1}], "send an array of pixels"),
    ],
)
def test_a_bad_image_is_named(inputs, message):
    with pytest.raises(InvalidInput, match=message):
        GREY.encode(inputs)


def test_a_damaged_or_oversized_file_is_refused():
    with pytest.raises(UnreadableFile, match="Row 1 is damaged"):
        GREY.encode([PNG, PNG[:45]])
    with pytest.raises(TooLarge, match="more than 5 pixels"):
        GREY.encode([PNG], max_pixels=5)


@pytest.mark.parametrize("schema", [GREY, UNIT, COLOUR])
def test_the_example_is_a_valid_image(schema):
    assert schema.encode([schema.example()]).values.shape == (1, schema.width)


def test_arrow_lists_may_be_nested_and_hold_nulls_but_not_be_ragged():
    images = pa.array([PIXELS.tolist(), [[0, 1, 2], [3, 4, None]], [[0, 1], [2, 3, 4, 5]]])
    rows = GREY.encode(pa.table({"image": images[1:2]}))
    np.testing.assert_array_equal(rows.values, [[0, 1, 2, 3, 4, np.nan]])
    assert rows.form == "nested"
    with pytest.raises(InvalidInput, match="Row 2 is ragged"):
        GREY.encode(pa.table({"image": images}))


def test_levels_of_over_8_bits_are_scaled_or_refused_but_never_clipped():
    floats = [Image.fromarray(PIXELS / np.float32(white)) for white in (1, 255)]
    np.testing.assert_allclose(GREY.encode(floats).values, [PIXELS.ravel()] * 2)
    for levels in (PIXELS / np.float32(200), PIXELS - np.float32(100), PIXELS.astype(np.int32) * 1000):
        with pytest.raises(InvalidInput, match="Row 0 has levels from"):
            GREY.encode([Image.fromarray(levels)])
