"""Near-duplicates, by the automatic threshold."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.training import train
from support import samples


def table(values, prefix):
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(8)])
    return frame.assign(id=[f"{prefix}{at}" for at in range(len(frame))])


RANDOM = np.random.default_rng(0)
# A fifth of the rows lie ten times as close together as the rest, and are no duplicates for that.
VALUES = np.concatenate([RANDOM.normal(size=(800, 8)), 2 + RANDOM.normal(size=(200, 8)) / 10])


def copies(rows, prefix="copy"):
    return table(VALUES[rows] + np.random.default_rng(1).normal(size=(len(rows), 8)) / 50, prefix)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("duplicates"))
    train(table(VALUES, "row"), "m", store=store, method="pca", latent=8, id="id")
    return store


@pytest.fixture
def store(original, tmp_path):
    copy_version(original, "m", own := Store(tmp_path / "store"))
    return own


def pairs(found):
    return dict(zip(found.ids, found.duplicate_of, strict=True))


def test_distinct_rows_have_none(store):
    assert pairs(store.duplicates("m")) == {}


@pytest.mark.parametrize("count", [20, 800])
def test_planted_copies_are_found_however_many_rows_have_one(store, count):
    store.index("m", copies(range(count)))
    found = store.duplicates("m")
    assert pairs(found) == {f"copy{at}": f"row{at}" for at in range(count)}
    assert (np.diff(found.distances) >= 0).all() and found.rows == 1000 + count


def test_all_but_the_first_of_a_large_group_are_listed(store):
    store.index("m", pd.concat([copies([3] * 20), table(VALUES[[4] * 300], "same")]))
    found = pairs(store.duplicates("m"))
    assert found.keys() == {f"copy{at}" for at in range(20)} | {f"same{at}" for at in range(300)}
    assert found["copy0"] == "row3" and found["same299"] == "row4"


def test_a_file_is_compared_with_the_index_and_with_itself(store):
    fresh = table(np.random.default_rng(2).normal(size=(50, 8)), "new")
    rows = pd.concat([fresh, copies([7]), fresh[9:10].assign(id="again"), table(VALUES[:5], "row")])
    found = store.duplicates("m", rows)
    assert pairs(found) == {"again": "new9", "copy0": "row7"} and found.in_index.tolist() == [False, True]
    assert pairs(store.duplicates("m", rows[:52].drop(columns="id"))) == {51: 9, 50: "row7"}


def test_too_few_rows_to_judge_give_only_equal_ones(store_copy):
    rows = samples.customers(3)
    assert pairs(store_copy.duplicates("customers", pd.concat([rows, rows[1:2]]))) == {3: 1}


def test_resized_and_recompressed_images_are_found(tmp_path):
    (folder := tmp_path / "images").mkdir()
    for at, digit in enumerate(samples.digits(300)):
        image = Image.fromarray((digit * 15).astype(np.uint8)).resize((24, 24))
        image.save(folder / f"{at}.png")
        if at < 5:
            image.resize((60, 60)).save(folder / f"large{at}.png")
            image.save(folder / f"small{at}.jpg", quality=60)
    train(folder, "m", store=(store := Store(tmp_path / "store")), method="pca", latent=24, index=True)
    found = pairs(store.duplicates("m"))
    assert found.keys() == {
        f"{name}{at}.{kind}" for at in range(5) for name, kind in (("large", "png"), ("small", "jpg"))
    }
    assert all(copy[-5] == other[-5] for copy, other in found.items())
