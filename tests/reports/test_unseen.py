"""Which rows may score a model's fills: never those that it learned from."""

import numpy as np
import pandas as pd
import pytest

from latentry.data.readers.training_set import load_dataset
from latentry.models.held_out import held_out_rows
from latentry.reports.evaluation import evaluate
from latentry.reports.unseen import unseen_rows
from latentry.training import train
from support import samples
from support.reports import checked_report

TRAINING, FRESH = samples.customers(), samples.customers(300, seed=1)


def unseen(store, manifest, rows):
    dataset = load_dataset(rows, schema=manifest.data_schema)
    return unseen_rows(store, manifest, dataset, dataset.values)


@pytest.mark.parametrize(
    "rows",
    [TRAINING, TRAINING[::-1], TRAINING[:40], pd.concat([FRESH, TRAINING[-30:]])],
    ids=["whole", "reordered", "part", "mixed with fresh rows"],
)
def test_a_file_that_overlaps_the_training_file_gives_way_to_the_held_out_rows(shared_store, rows):
    manifest = shared_store.manifest("customers")
    found = unseen(shared_store, manifest, rows)
    assert found.has_overlap and not found.unfit_for_filling
    np.testing.assert_array_equal(found.rows, held_out_rows(shared_store, manifest))


def test_fresh_rows_that_equal_training_rows_by_chance_are_no_overlap(store):
    def votes(seed):
        return pd.DataFrame(np.random.default_rng(seed).choice(["a", "b", "c"], (1000, 6))).add_prefix("q")

    train(votes(0), "m", store=store, method="pca")
    assert not unseen(store, store.manifest("m"), votes(1)).has_overlap
    assert unseen(store, store.manifest("m"), votes(0)).has_overlap


def test_an_imputer_of_format_1_is_scored_on_fresh_rows_only(store_copy):
    manifest = store_copy.manifest("customers")
    store_copy.publish(manifest.model_copy(update={"name": "old", "format": 1}), store_copy.files(manifest))
    engine = store_copy.load("old@1").engine
    on_training, on_fresh = (
        evaluate(store_copy, engine, load_dataset(rows, schema=engine.schema)) for rows in (TRAINING, FRESH)
    )
    assert "filling" not in on_training and "learned the held-out rows" in " ".join(on_training["notes"])
    assert on_fresh["filling"]["rows"] == len(FRESH)
    page = checked_report(store_copy, "old@1")
    assert "fills gaps cannot be scored" in page.doubts and "fills gaps" not in page.good


@pytest.mark.parametrize(
    ("teacher", "is_fit"),
    [
        ({}, True),
        ({"fingerprint": "other"}, False),
        ({"method": "vae", "format": 1}, True),
    ],
)
def test_a_student_has_its_teachers_imputer(shared_store, teacher, is_fit):
    manifest = shared_store.manifest("customers")
    lineage = manifest.model_copy(update=teacher).child_lineage
    student = manifest.model_copy(update={"method": "distill", "lineage": lineage})
    assert (unseen(shared_store, student, TRAINING).unfit_for_filling is None) == is_fit
    assert unseen(shared_store, student, FRESH).unfit_for_filling is None
