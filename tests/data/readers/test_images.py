"""Reading image files and arrays, for training and for a model."""

import shutil

import numpy as np
import pytest
from PIL import Image

from latentry.api.errors import InvalidInput, InvalidOption, UnreadableFile
from latentry.data.readers.body import read_body
from latentry.data.readers.file import read_chunks
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 6, 8), np.uint8)


@pytest.fixture
def folder(tmp_path):
    """Three grey images in two subfolders, beside a text file and a hidden file."""
    root = tmp_path / "pets"
    for name, size, colour in [
        ("cat/a.png", (8, 6), 10),
        ("cat/b.BMP", (8, 6), 20),
        ("dog/c.tif", (30, 50), 30),
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, colour).save(root / name)
    (root / "README.txt").write_text("Pets")
    (root / "cat" / "._a.png").write_text("A resource fork")
    return root


@pytest.mark.parametrize("zipped", [False, True])
def test_a_folder_is_fitted_to_its_usual_size_and_labelled_by_subfolder(folder, zipped):
    dataset = load_dataset(shutil.make_archive(folder, "zip", folder.parent, "pets") if zipped else folder)
    assert (dataset.schema.shape, dataset.values.dtype) == ((6, 8), np.uint8)
    assert dataset.values.tolist() == [[10] * 48, [20] * 48, [30] * 48]
    assert dataset.labels["labels"].tolist() == ["cat", "cat", "dog"]
    assert "Resized 1 of the images to 6x8" in dataset.describe()


def test_one_colour_image_makes_the_set_colour_and_the_size_can_be_chosen(folder):
    Image.new("RGB", (8, 6), "red").save(folder / "red.png")
    dataset = load_dataset(folder, ReadOptions(image_size="4x2"))
    assert (dataset.schema.shape, dataset.values[-1, :3].tolist()) == ((4, 2, 3), [255, 0, 0])
    assert dataset.labels["labels"][-1] is None


@pytest.mark.parametrize("zipped", [False, True])
def test_large_files_keep_their_order_and_the_first_damaged_one_is_named(tmp_path, zipped):
    def source():
        return shutil.make_archive(root, "zip", root) if zipped else root

    (root := tmp_path / "scans").mkdir()
    for level in range(20):
        Image.new("L", (200, 200), level).save(root / f"{level:02}.bmp")
    dataset = load_dataset(source(), ReadOptions(image_size="2"))
    assert dataset.values.tolist() == [[level] * 4 for level in range(20)]
    for name in ("07.bmp", "08.bmp"):
        (root / name).write_bytes((root / name).read_bytes()[:9000])
    with pytest.raises(UnreadableFile, match=r"07\.bmp is damaged"):
        list(read_chunks(source(), dataset.schema))


def test_sixteen_bits_keep_their_fine_steps(tmp_path):
    Image.fromarray(np.array([[0, 100, 65535]], np.uint16)).save(tmp_path / "deep.png")
    np.testing.assert_allclose(load_dataset(tmp_path).values, [[0, 100 / 257, 255]], 1e-6)


def test_files_of_other_formats_are_counted_once_by_their_suffix(folder):
    for name in ("d.HEIC", "e.heic"):
        (folder / "dog" / name).write_text("A phone's photograph")
    dataset = load_dataset(folder)
    (note,) = (note for chunk in read_chunks(folder, dataset.schema, chunk_rows=2) for note in chunk.warnings)
    assert note.endswith(": 2 .heic, 1 .txt.")
    assert note in dataset.describe()


def test_an_unreadable_image_is_named(folder):
    (folder / "dog" / "broken.jpg").write_text("Not a picture")
    with pytest.raises(UnreadableFile, match=r"dog/broken\.jpg is damaged"):
        load_dataset(folder)


def test_files_stream_with_their_names_and_one_file_is_a_batch_too(folder):
    schema = load_dataset(folder).schema
    chunks = list(read_chunks(folder, schema, keep=["file"], chunk_rows=2))
    assert [chunk.kept["file"] for chunk in chunks] == [["cat/a.png", "cat/b.BMP"], ["dog/c.tif"]]
    (single,) = read_chunks(folder / "dog/c.tif", schema)
    body = read_body((folder / "dog/c.tif").read_bytes(), "image/tiff", schema)
    assert single.values.tolist() == body.values.tolist() == [[30] * 48]


def test_an_npz_gives_images_and_every_array_with_one_entry_each(tmp_path):
    path = tmp_path / "set.npz"
    np.savez_compressed(path, images=IMAGES, labels=[0, 1, -1, 1, 0], site=list("aabbc"), names=["x", "y"])
    dataset = load_dataset(path, ReadOptions(label=["site"]))
    np.testing.assert_array_equal(dataset.values, IMAGES.reshape(5, 48))
    np.testing.assert_array_equal(dataset.labels["labels"], [0, 1, np.nan, 1, 0])
    assert list(dataset.labels) == ["labels", "site"]
    chunks = list(read_chunks(path, dataset.schema, keep=["site"], chunk_rows=3))
    np.testing.assert_array_equal(np.concatenate([chunk.values for chunk in chunks]), dataset.values)
    assert chunks[1].kept == {"site": ["b", "c"]}
    with pytest.raises(InvalidOption, match="did you mean 'site'"):
        load_dataset(path, ReadOptions(label=["sites"]))


@pytest.mark.parametrize(
    ("images", "pixel_range", "whole"),
    [
        (IMAGES, (0, 255), True),
        (IMAGES / 255, (0, 1), False),
        (IMAGES / 127.5 - 1, (-1, 1), False),
        (IMAGES // 16 * 1.0, (0, 16), True),
        (IMAGES > 100, (0, 1), True),
        (np.where(IMAGES > 100, 4000, -1000), (-1000, 4000), True),
    ],
)
def test_the_pixel_range_is_recognised_and_the_training_images_pass_it(images, pixel_range, whole):
    schema = load_dataset(images).schema
    assert (schema.pixel_range, schema.whole) == (pixel_range, whole)
    schema.encode(images)


def test_channels_first_is_moved_last():
    colour = np.stack([IMAGES, IMAGES // 2, IMAGES // 4], axis=1)
    dataset = load_dataset(colour)
    assert (dataset.schema.shape, dataset.values[0, :3].tolist()) == ((6, 8, 3), colour[0, :, 0, 0].tolist())


def test_a_retrain_on_another_scale_or_kind_is_refused(saved):
    schema = load_dataset(IMAGES).schema
    with pytest.raises(InvalidInput, match="trained on the range 0 to 255"):
        load_dataset(IMAGES / 255, schema=schema)
    with pytest.raises(InvalidInput, match="takes images"):
        load_dataset(saved("a,b\n1,2\n"), schema=schema)


def test_a_pickle_is_never_read(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, {}]], object))
    with pytest.raises(UnreadableFile, match="pickled objects"):
        load_dataset(tmp_path / "objects.npy")
