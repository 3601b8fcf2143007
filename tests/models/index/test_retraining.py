"""`train --index`, and how the index outlasts a version."""

import os
import threading

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from latentry.api.errors import BadRequest, BrokenBundle, UnsupportedOperation
from latentry.models import Store
from latentry.training import train
from latentry.training.export.quantize import quantize
from support import samples
from support.indexes import assert_finds

TRAINED, NEW = samples.customers(200), samples.customers(30, seed=1)
BOTH = pd.concat([TRAINED, NEW], ignore_index=True)


class Notes(list):
    """Progress that keeps its notes and stages, and calls `during_fit` once."""

    def __init__(self, during_fit=None):
        self.stages, self._during_fit = set(), during_fit

    def __bool__(self):
        return True

    def note(self, text):
        self.append(text)

    def update(self, stage, fraction, loss=None):
        if stage == "export" and stage not in self.stages and self._during_fit:
            self._during_fit()
        self.stages.add(stage)


def test_ids_are_as_the_file_has_them_and_are_no_input(tmp_path):
    rows = TRAINED.drop(columns="id").assign(code=[f"{at * 7:03}" for at in range(199)] + ["=1+1"])
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=[rows.to_csv(index=False)])
    writer.start()
    outcome = train(pipe, "m", store=(store := Store(tmp_path / "store")), method="pca", id="code")
    writer.join()
    assert "similar" in outcome.operations and "code" not in store.load("m").schema.names
    assert_finds(store.load("m"), rows, rows.code)


def test_rows_that_training_drops_are_indexed_too(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc")).assign(
        key=range(50)
    )
    rows.loc[20, list("abc")] = np.nan
    train(rows, "m", store=(store := Store(tmp_path)), method="pca", id="key", progress=(notes := Notes()))
    assert notes[0].startswith("49 rows")
    assert_finds(store.load("m"), rows, range(50))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (TRAINED, {"id": "region"}, "have the same id"),
        (TRAINED.assign(id=[*TRAINED.id[:-1], " "]), {"id": "id"}, "Row 199 .* has no id"),
        (TRAINED, {"id": "idd"}, "no column 'idd'; did you mean 'id'"),
        (TRAINED, {"id": "id", "kind": {"id": "category"}}, "has no --kind"),
        (TRAINED, {"index": True, "no_index": True}, "one or the other"),
        (samples.digits(50), {"id": "name"}, "ids from 'name', which the data lacks"),
    ],
)
def test_bad_ids_are_refused_before_the_fit(tmp_path, rows, settings, message):
    with pytest.raises(BadRequest, match=message):
        train(rows, "m", store=tmp_path, method="pca", progress=(notes := Notes()), **settings)
    assert not notes.stages


@pytest.mark.parametrize(
    "settings",
    [{}, {"fresh": True, "method": "pca", "latent": 2}, {"method": "kmeans"}, {"ignore": "spend"}],
    ids=["drop-in", "fresh", "method", "fewer columns"],
)
def test_a_retrain_finds_added_rows_by_its_own_codes(store, settings):
    store.index("shop", NEW)
    train(TRAINED, "shop", store=store, **settings)
    assert_finds(store.load("shop@2"), BOTH, BOTH.id)
    assert not store.load("shop@2").engine.index.warnings


def test_a_student_and_its_retrain_keep_the_index(store):
    store.index("shop", NEW)
    train(TRAINED, "shop", store=store, method="distill", source="shop", epochs=2, promote="always")
    assert_finds(store.load("shop@2"), BOTH, BOTH.id)
    assert_finds(store.load(f"shop@{train(TRAINED, 'shop', store=store).version}"), BOTH, BOTH.id)
    train(
        TRAINED,
        "shop",
        store=store,
        method="distill",
        source="shop@1",
        no_index=True,
        promote="always",
        epochs=2,
    )
    assert "similar" not in train(TRAINED, "shop", store=store, method="pca").operations


def test_an_int8_version_finds_what_its_original_does(store_copy):
    images = samples.digits(120)
    store_copy.index("digits", images[:100])
    reference = quantize(store_copy, "digits", 1).reference
    store_copy.index(reference, images[100:])
    original, quantised = store_copy.load("digits"), store_copy.load(reference)
    assert not np.allclose(original.encode(images), quantised.encode(images), atol=1e-4)
    assert_finds(original, images, range(120))
    np.testing.assert_allclose(
        quantised.similar(images).distances, original.similar(images).distances, atol=1e-4
    )


def test_rows_that_are_added_during_a_retrain_or_after_a_rollback_are_found_by_every_version(store):
    changed = samples.customers(1, seed=5).assign(id=TRAINED.id[0])
    during = Notes(lambda: store.index("shop", pd.concat([NEW[:10], changed])))
    train(TRAINED, "shop", store=store, fresh=True, method="pca", latent=3, promote="always", progress=during)
    store.index("shop", NEW[10:20])
    store.rollback("shop")
    store.index("shop", NEW[20:])
    train(TRAINED[1:], "shop", store=store)
    rows = pd.concat([changed, BOTH[1:]])
    for version in (1, 2, 3):
        assert_finds(store.load(f"shop@{version}"), rows, rows.id)


def test_a_new_training_file_replaces_the_old_one_and_the_added_rows_that_it_has(store):
    store.index("shop", NEW)
    update = samples.customers(10, seed=4).assign(id=NEW.id[:10])
    train(pd.concat([TRAINED[50:], update]), "shop", store=store, progress=(notes := Notes()))
    rows = pd.concat([TRAINED[50:], update, NEW[10:]])
    assert_finds(store.load("shop@2"), rows, rows.id, queries=BOTH)
    assert any("no longer has 50 training rows of version 1" in note for note in notes)
    assert notes[-1].startswith("10 of the added rows differ from the file's")


def test_a_value_that_was_unknown_when_its_row_was_added_is_known_to_the_retrain(store):
    gold = NEW.assign(plan="gold")
    assert "unknown category" in store.index("shop", gold).warnings[0]
    later = pd.concat([TRAINED, samples.customers(40, seed=2).assign(plan="gold")])
    train(later, "shop", store=store)
    rows = pd.concat([later, gold])
    assert "gold" in store.load("shop@2").schema.columns[1].values
    assert_finds(store.load("shop@2"), rows, rows.id)


def test_a_text_column_of_added_rows_is_read_again_by_a_retrain(tmp_path):
    words = np.random.default_rng(0).choice(["red", "oak", "table", "lamp", "steel", "desk"], (230, 3))
    rows, store = BOTH.assign(name=[" ".join(each) for each in words]), Store(tmp_path)
    train(rows[:200], "m", store=store, id="id", kind={"name": "text"}, method="ae", epochs=2)
    store.index("m", rows[200:])
    train(rows[:200], "m", store=store, fresh=True, kind={"name": "text"}, method="ae", epochs=2, seed=1)
    assert_finds(store.load("m@2"), rows, rows.id)


def test_rows_from_a_file_with_its_own_formats_are_kept_as_they_were_read(store, tmp_path):
    dates = pd.to_datetime(NEW.joined).dt.strftime("%d/%m/%Y")
    NEW.assign(joined=dates).to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False, na_rep="nada")
    store.index("shop", tmp_path / "new.csv", na=["nada"], date_order="day-first")
    train(TRAINED, "shop", store=store, method="pca", fresh=True, kind={"age": "category"})
    assert_finds(store.load("shop@2"), BOTH, BOTH.id)


def test_rows_that_lack_a_new_column_are_found_with_a_warning_until_they_are_added_again(store):
    store.index("shop", NEW)
    wider = BOTH.assign(size=np.arange(230) % 17 / 3)
    train(wider[:200], "shop", store=store, method="pca", fresh=True, progress=(notes := Notes()))
    with_gaps, model = wider.assign(size=wider["size"][:200]), store.load("shop@2")
    assert_finds(model, with_gaps, BOTH.id)
    assert "30 of the indexed rows were added without some columns" in notes[-1]
    assert model.engine.index.warnings == (notes[-1],)
    assert store.index("shop@2", wider[200:]).warnings == []
    assert_finds(model, wider, BOTH.id)


def test_rows_of_another_table_are_left_out_and_counted(store):
    store.index("shop", NEW)
    other = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc")).assign(
        id=range(40)
    )
    train(other, "shop", store=store, method="pca", fresh=True, progress=(notes := Notes()))
    assert_finds(store.load("shop@2"), other, range(40))
    assert "shop@2 does not find 30 of the rows" in notes[-1]


@pytest.mark.parametrize("fresh", [False, True])
def test_a_file_without_the_inherited_ids_is_refused_with_a_way_out(store, fresh):
    with pytest.raises(BadRequest, match=r"no column 'id', from which the index of shop@1 .* --no-index"):
        train(TRAINED.drop(columns="id"), "shop", store=store, fresh=fresh)


def test_added_rows_keep_their_ids_when_the_column_changes(store):
    store.index("shop", NEW)
    train(TRAINED.rename(columns={"id": "key"}), "shop", store=store, id="key", progress=(notes := Notes()))
    assert_finds(store.load("shop@2"), BOTH, BOTH.id)
    assert notes[-1] == "The added rows keep the ids that they had from 'id'."
    train(TRAINED.assign(n=range(200)), "shop", store=store, id="n", progress=(notes := Notes()))
    assert not any("no longer has" in note for note in notes)


def test_an_index_takes_its_ids_from_the_rows_that_were_added_before_it(tmp_path):
    train(TRAINED, "m", store=(store := Store(tmp_path)), method="pca")
    store.index("m", NEW, id="id")
    train(TRAINED, "m", store=store, index=True)
    assert_finds(store.load("m@2"), BOTH, BOTH.id)


def test_a_cell_that_a_retrain_cannot_read_is_a_gap(tmp_path):
    rows, store = BOTH.assign(size=[str(at % 4) for at in range(229)] + ["huge"]), Store(tmp_path)
    train(rows[:200], "m", store=store, method="pca", id="id", kind={"size": "category"})
    store.index("m", rows[200:])
    train(rows[:200], "m", store=store, method="pca", fresh=True, kind={"size": "number"})
    assert_finds(store.load("m@2"), rows.replace({"size": {"huge": None}}), rows.id)


def test_damaged_added_rows_stop_a_retrain_before_the_fit(store, tmp_path):
    store.index("shop", NEW)
    next(tmp_path.glob("store/models/shop/added/*/1")).write_bytes(b"damaged")
    with pytest.raises(BrokenBundle, match="--no-index"):
        train(TRAINED, "shop", store=store, progress=(notes := Notes()))
    assert not notes.stages


def test_no_index_ends_it(store):
    store.index("shop", NEW)
    assert not train(TRAINED, "shop", store=store, no_index=True).promoted
    with pytest.raises(UnsupportedOperation, match="has no index"):
        store.load("shop@2").similar(NEW)


def test_row_numbers_stay_unique_when_the_file_grows(tmp_path):
    rows, store = np.random.default_rng(0).normal(size=(90, 4)), Store(tmp_path)
    train(rows[:50], "m", store=store, method="pca", latent=4, index=True)
    assert store.index("m", rows[50:70]).first_number == 50
    train(rows[:40], "m", store=store, promote="always")
    assert_finds(store.load("m"), rows[np.r_[:40, 50:70]], np.r_[:40, 50:70])
    train(rows[:60], "m", store=store, promote="always", progress=(notes := Notes()))
    assert "numbers rise by 10" in notes[-1]
    assert store.index("m", rows[70:]).first_number == 80
    assert_finds(store.load("m"), rows, np.r_[:60, 70:100])


def write_images(folder, images, first=0):
    folder.mkdir()
    names = [f"{first + at:03}.png" for at in range(len(images))]
    for name, image in zip(names, images, strict=True):
        Image.fromarray((image * 15).astype(np.uint8)).resize((16, 16)).save(folder / name)
    return [(folder / name).read_bytes() for name in names], names


def test_images_go_by_file_name_and_follow_a_change_of_size(tmp_path):
    images, store = samples.digits(80), Store(tmp_path / "store")
    old, new = write_images(tmp_path / "old", images[:60]), write_images(tmp_path / "new", images[60:], 60)
    train(tmp_path / "old", "m", store=store, method="pca", latent=6, index=True)
    store.index("m", tmp_path / "new")
    train(tmp_path / "old", "m", store=store, image_size="8")
    for version in (1, 2):
        assert_finds(store.load(f"m@{version}"), old[0] + new[0], old[1] + new[1])


def test_an_image_replaces_another_of_its_name_only_on_request(tmp_path):
    images, store = samples.digits(65), Store(tmp_path / "store")
    (old, names), (new, _) = (
        write_images(tmp_path / "jan", images[:60]),
        write_images(tmp_path / "feb", images[60:]),
    )
    (tmp_path / "jan" / names[-1]).rename(tmp_path / "jan" / os.fsdecode(b"caf\xe9.png"))
    names[-1] = "caf\\xe9.png"
    train(tmp_path / "jan", "m", store=store, method="pca", latent=6, index=True)
    assert store.index("m", tmp_path / "jan").replaced == 60
    with pytest.raises(BadRequest, match=r"name of '000.png', and of 4 more; .* --id file"):
        store.index("m", tmp_path / "feb")
    assert_finds(store.load("m"), old, names)
    store.index("m", tmp_path / "feb", id="file")
    assert_finds(store.load("m"), new + old[5:], names)


def test_an_archives_other_array_can_hold_the_ids(tmp_path):
    images, names = samples.digits(60), np.array([f"d{at}" for at in range(60)])
    np.savez(tmp_path / "digits.npz", images=images, names=names)
    train(tmp_path / "digits.npz", "m", store=(store := Store(tmp_path / "store")), method="pca", id="names")
    assert_finds(store.load("m"), images, names)
    assert "held-out-labels.json" not in store.manifest("m").checksums


def test_users_go_by_their_ids_and_keep_the_ratings_of_items_that_were_unknown(tmp_path):
    store, later = Store(tmp_path), samples.ratings(range(100))
    train(samples.ratings(range(100), range(40)), "m", store=store, method="rbm-cf", epochs=2, index=True)
    assert "Unknown items" in store.index("m", samples.ratings(range(100, 120))).warnings[0]
    train(later, "m", store=store)
    assert_finds(store.load("m@2"), samples.by_user(samples.ratings(range(120))), range(120))
