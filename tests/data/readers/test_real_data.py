"""Reading public data sets, which `LATENTRY_DATA` names the folder of."""

import os
from pathlib import Path

import numpy as np
import pytest

from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset

DATA = Path(os.environ.get("LATENTRY_DATA", ""))
pytestmark = pytest.mark.skipif(not (DATA / "penguins.csv").exists(), reason="LATENTRY_DATA is not set")


@pytest.mark.parametrize(
    ("name", "shape", "missing"),
    [
        ("penguins.csv", (344, 8), 19),
        ("adult.csv.gz", (48842, 15), 6465),
        ("winequality-red.csv", (1599, 12), 0),
        ("house-votes-84.csv", (435, 17), 392),
    ],
)
def test_a_public_table_is_read_whole_and_survives_a_round_trip(name, shape, missing):
    dataset = load_dataset(DATA / name)
    assert (dataset.values.shape, np.isnan(dataset.values).sum(), dataset.notes) == (shape, missing, [])
    schema, values = dataset.schema, dataset.values[:500]
    for rows in (schema.to_json(values, "objects"), schema.to_arrow(values, formatted=True)):
        np.testing.assert_array_equal(schema.encode(rows).values, values)


def test_every_exif_orientation_gives_the_same_picture():
    values = load_dataset(DATA / "image-formats/exif-orientation", ReadOptions(image_size="16x24")).values
    assert np.abs(values.astype(int) - values[0]).mean(axis=1).max() < 3


def test_no_kind_of_png_turns_blank():
    assert load_dataset(DATA / "image-formats/pngsuite").values.std(axis=1).min() > 10
