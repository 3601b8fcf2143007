"""Adding rows to an index, and what becomes of its files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from latentry.api.errors import BrokenBundle, InvalidInput, InvalidOption, NotFound, UnsupportedOperation
from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.models.manifest import INDEX
from latentry.models.prune import Retention, prune
from latentry.training import train
from support import samples
from support.indexes import assert_finds
from support.s3 import S3Server
from support.stores import bundle_file, contents

TRAINED, NEW = samples.customers(200), samples.customers(30, seed=1)
BOTH = pd.concat([TRAINED, NEW], ignore_index=True)


def files(store, pattern):
    return sorted(Path(store.objects.location, "models", "shop").glob(pattern))


def test_added_rows_are_found_by_a_model_that_is_loaded_and_by_one_that_is_not(store):
    loaded, before = store.load("shop"), contents(store)
    assert_finds(loaded, TRAINED, TRAINED.id)
    assert store.index("shop", NEW) == ("shop@1", 30, 0, 230, None, [])
    assert_finds(loaded, BOTH, BOTH.id)
    assert_finds(store.load("shop"), BOTH, BOTH.id)
    assert before.items() <= contents(store).items()


def test_an_id_that_is_added_again_replaces_its_row(store):
    store.index("shop", NEW)
    again = samples.customers(2, seed=2).assign(id=[TRAINED.id[0], NEW.id[0]])
    assert store.index("shop", samples.records(again))[1:4] == (2, 2, 230)
    rows = pd.concat([BOTH, again]).drop_duplicates("id", keep="last")
    assert_finds(store.load("shop"), rows, rows.id, queries=BOTH)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.assign(id=[*NEW.id[:-1], NEW.id[3]]), "Rows 3 and 29 of .* same id, 'c-1-00003'"),
        (NEW.assign(id=[*NEW.id[:-1], None]), "Row 29 of .* has no id in 'id'"),
        (NEW.drop(columns="id"), "takes its ids from 'id', which the data lacks"),
        (NEW.assign(spend=[*NEW.spend[:-1], 1e39]), "too large"),
        (NEW.drop(columns="age"), "no column 'age'"),
    ],
)
def test_bad_rows_add_nothing(store, rows, message):
    before = contents(store)
    with pytest.raises(InvalidInput, match=message):
        store.index("shop", rows)
    assert contents(store) == before


def test_a_version_with_no_index_gets_one_from_its_first_added_rows(store_copy):
    with pytest.raises(UnsupportedOperation, match=r"--index.*latentry index customers DATA"):
        store_copy.load("customers").similar(NEW)
    assert "similar" not in store_copy.describe("customers")["operations"]
    store_copy.index("customers", NEW[:3], id="id")
    store_copy.index("customers", NEW[3:4])
    assert np.shape(store_copy.load("customers").similar(NEW, k=10).ids) == (30, 4)
    assert_finds(store_copy.load("customers"), NEW[:4], NEW.id[:4])
    assert "similar" in store_copy.describe("customers")["operations"]
    assert [each["name"] for each in store_copy.overview() if "similar" in each["operations"]] == [
        "customers"
    ]


def test_an_index_of_numbered_rows_takes_no_ids(store_copy):
    store_copy.index("customers", NEW)
    with pytest.raises(InvalidOption, match="numbers its rows"):
        store_copy.index("customers", NEW, id="id")


def add_at_once(url, model, parts):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda part: Store(url).index(model, part), parts))


def test_writers_at_once_lose_no_row_and_share_no_number(store_copy):
    parts = np.split(samples.digits(96), 24)
    added = add_at_once(store_copy.objects.url, "digits", parts)
    numbers = [each.first_number + at for each in added for at in range(4)]
    assert sorted(numbers) == list(range(96))
    assert_finds(store_copy.load("digits"), np.concatenate(parts), numbers)


def test_writers_at_once_share_a_bucket(store, tmp_path, monkeypatch):
    with S3Server(tmp_path) as server:
        copy_version(store, "shop", bucket := server.store(monkeypatch))
        add_at_once(bucket.objects.url, "shop", [NEW[at : at + 5] for at in range(0, 30, 5)])
        assert_finds(bucket.load("shop"), BOTH, BOTH.id)
        bucket.delete("shop")
        assert all("/promotions/" in key for key in bucket.objects.keys("models"))


def test_many_small_additions_load_from_few_files(store, monkeypatch):
    for at in range(30):
        store.index("shop", NEW[at : at + 1])
    model, read, get = store.load("shop"), [], store.objects.get
    monkeypatch.setattr(store.objects, "get", lambda key: read.append(key) or get(key))
    assert_finds(model, BOTH, BOTH.id)
    assert len(read) < 6 and len(files(store, "versions/1/index/*")) == 1


def test_a_small_addition_does_not_rewrite_a_large_one(store):
    store.index("shop", samples.customers(5000, seed=3))
    store.index("shop", NEW[:10])
    store.index("shop", NEW[10:])
    assert [path.name for path in files(store, "versions/1/index/*")] == ["1-1", "2-3"]


def test_rows_whose_writer_was_killed_before_it_stored_their_codes_are_found(store):
    store.index("shop", NEW)
    files(store, "versions/1/index/*")[0].unlink()
    assert_finds(store.load("shop"), BOTH, BOTH.id)
    assert store.index("shop").rows == 230 and files(store, "versions/1/index/1-1")


@pytest.mark.parametrize(
    ("damaged", "removed", "message"),
    [
        (f"bundles/*/{INDEX}", None, f"{INDEX} of shop@1 is damaged"),
        ("versions/1/index/*", None, "index/1-2 .* is damaged; delete it"),
        ("added/*/2", "versions/1/index/*", "/2 of the index of shop@1 is damaged; restore it"),
        (None, "added/*/1", "/1 of the index of shop@1 is absent; restore it"),
    ],
)
def test_damage_is_named(store, damaged, removed, message):
    store.index("shop", NEW[:10])
    store.index("shop", NEW[10:])
    if damaged:
        (path,) = files(store, damaged)
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    if removed:
        files(store, removed)[0].unlink()
    with pytest.raises(BrokenBundle, match=message):
        store.load("shop").similar(NEW)


def test_an_export_has_no_trace_of_the_index(store, tmp_path):
    store.index("shop", NEW)
    assert b"c-0-00007" in bundle_file(store, "shop", INDEX).read_bytes()
    for path in store.export("shop", tmp_path / "out"):
        assert path.suffix in (".onnx", ".json")
        assert b"c-0-0" not in path.read_bytes() and b'"similar"' not in path.read_bytes()


def test_deleting_a_model_erases_its_index_and_stops_a_writer(store):
    store.index("shop", NEW)
    (writer := store.load("shop")).similar(NEW)
    store.delete("shop")
    with pytest.raises(NotFound, match="removed while"):
        writer.engine.index.add(NEW, None, writer.manifest.recipe.model_copy(update={"ignore": []}))
    assert {path.parent.name for path in files(store, "**/*") if path.is_file()} == {"promotions"}
    train(TRAINED, "shop", store=store, method="pca", id="id")
    assert_finds(store.load("shop"), TRAINED, TRAINED.id)


def test_pruning_erases_added_rows_with_the_last_version_that_finds_them(store):
    store.index("shop", NEW)
    least = Retention(older_than=0, keep=1, rollbacks=1)
    for _ in range(2):
        train(TRAINED, "shop", store=store, promote="always")
    assert [each.id for each in prune(store, least)] == ["shop@1"]
    assert not files(store, "versions/1/**/*")
    assert_finds(store.load("shop"), BOTH, BOTH.id)

    for settings in ({"no_index": True}, {}):
        train(TRAINED, "shop", store=store, promote="always", **settings)
    listed = prune(store, least, dry_run=True)
    assert [each.kind for each in listed] == ["version", "version", "added"] and files(store, "added/*/1")
    assert prune(store, least) == listed
    assert not files(store, "added/**/*") and not files(store, f"**/{INDEX}")


def test_a_copy_brings_its_added_rows_and_keeps_those_of_the_target(store, tmp_path):
    target = Store(tmp_path / "target")
    store.index("shop", NEW[:10])
    copy_version(store, "shop", target)
    target.index("shop", NEW[10:20])
    store.index("shop", NEW[20:])
    assert not copy_version(store, "shop", target).new
    assert_finds(target.load("shop"), BOTH, BOTH.id)

    train(TRAINED, "shop", store=store, method="pca", latent=2, fresh=True)
    copy_version(store, "shop@2", target, promote=True)
    assert_finds(target.load("shop"), BOTH, BOTH.id)
    assert len(files(target, "added/*/*")) == 3

    train(TRAINED, "shop", store=store, no_index=True, promote="always")
    train(TRAINED, "shop", store=store, id="id", promote="always")
    copy_version(store, "shop", target, promote=True)
    assert_finds(target.load("shop"), TRAINED, TRAINED.id)
