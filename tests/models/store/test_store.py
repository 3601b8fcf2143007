"""Publishing, promoting, rolling back, exporting and deleting versions in a folder."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from latentry.api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, Unavailable
from latentry.models import Store
from latentry.models.manifest import HELD_OUT
from support import samples
from support.stores import bundle_file, contents, republish


def test_a_name_means_its_promoted_version(shared_store):
    assert shared_store.names() == ["customers", "digits", "readings"]
    assert (shared_store.load("readings").version, shared_store.load("readings@2").version) == (1, 2)


def test_rollback_walks_back_through_what_was_served(store_copy):
    republish(store_copy, "readings")
    store_copy.promote("readings", 3)
    store_copy.promote("readings", 2)
    store_copy.promote("readings", 2)
    assert [store_copy.rollback("readings") for _ in range(2)] == [3, 1]
    with pytest.raises(Conflict, match="nothing before version 1"):
        store_copy.rollback("readings")


def test_writers_at_the_same_time_never_share_a_number(store_copy):
    with ThreadPoolExecutor(8) as pool:
        made = list(
            pool.map(lambda _: republish(Store(store_copy.objects.location), "readings@1"), range(16))
        )
    assert sorted(manifest.version for manifest in made) == list(range(3, 19))
    assert [store_copy.manifest(manifest.reference) for manifest in made] == made


def test_a_verdict_on_a_record_that_is_no_longer_the_latest_promotes_nothing(store_copy):
    seen = store_copy.promotion("readings")
    store_copy.promote("readings", 2)
    assert not store_copy.promote_after(seen, "readings", 1)
    assert store_copy.promotion("readings").version == 2


def test_a_job_publishes_once(store_copy):
    first, second = (republish(store_copy, "readings@1", job="abc") for _ in range(2))
    assert first == second and store_copy.versions("readings") == [1, 2, 3]
    assert len(store_copy.objects.children("models/readings/bundles")) == 3


def test_an_interrupted_publication_leaves_the_store_as_it_was(store_copy, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(store_copy)
    monkeypatch.setattr(store_copy.objects, "create", interrupt)
    with pytest.raises(KeyboardInterrupt):
        republish(store_copy, "readings")
    assert contents(store_copy) == before


def test_deleting_erases_the_rows_and_never_frees_a_number(store_copy, shared_store):
    store_copy.delete("readings")
    assert store_copy.names() == ["customers", "digits"]
    assert not list(Path(store_copy.objects.location, "models/readings").rglob(HELD_OUT))
    assert republish(shared_store, "readings", into=store_copy).version == 3
    assert store_copy.promotion("readings").version is None


def test_a_damaged_graph_is_neither_run_nor_promoted(store_copy):
    bundle_file(store_copy, "readings@2", "cluster.onnx").write_bytes(b"damaged")
    with pytest.raises(BrokenBundle, match=r"cluster\.onnx of readings@2 is damaged"):
        store_copy.load("readings@2").cluster(samples.readings(1))
    with pytest.raises(BrokenBundle):
        store_copy.promote("readings", 2)
    assert store_copy.promotion("readings").version == 1


def test_a_damaged_manifest_hides_no_other_model_and_can_be_deleted(store_copy):
    Path(store_copy.objects.location, "models/digits/versions/1/manifest.json").write_text("{")
    with pytest.raises(BrokenBundle, match="digits@1 is damaged"):
        store_copy.load("digits")
    assert ["error" in entry for entry in store_copy.overview()] == [False, True, False]
    store_copy.delete("digits")
    assert store_copy.objects.keys("models/digits/bundles") == []


def test_a_name_that_differs_only_in_case_is_refused(store_copy):
    before = contents(store_copy)
    with pytest.raises(Conflict, match="only in case from 'readings'"):
        republish(store_copy, "readings", name="Readings")
    assert contents(store_copy) == before


def test_a_new_store_is_kept_from_other_users_and_from_git_and_a_given_folder_is_left_alone(
    shared_store, tmp_path
):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o770)
    for folder in (shared, new := tmp_path / "new"):
        republish(shared_store, "readings", into=Store(folder))

    assert [folder.stat().st_mode & 0o777 for folder in (new, shared)] == [0o700, 0o770]
    assert (new / ".gitignore").read_text() == "*\n" and not (shared / ".gitignore").exists()


def test_a_versions_files_and_folders_are_on_the_disk_before_its_manifest_is_written(store_copy, monkeypatch):
    flushed, manifest = set(), Path(store_copy.objects.location, "models/readings/versions/3/manifest.json")
    monkeypatch.setattr(os, "fsync", lambda file: flushed.add((os.fstat(file).st_ino, manifest.exists())))

    republish(store_copy, "readings")

    bundle = bundle_file(store_copy, "readings@3", HELD_OUT).parent
    assert {(path.stat().st_ino, False) for path in (*bundle.iterdir(), bundle, bundle.parent)} <= flushed
    assert {(path.stat().st_ino, True) for path in (manifest, manifest.parent)} <= flushed


def test_a_file_url_is_a_whole_path(shared_store):
    assert Store(Path(shared_store.objects.location).as_uri()).names() == shared_store.names()
    with pytest.raises(InvalidOption, match="names a host"):
        Store("file://data/store")


@pytest.mark.parametrize(
    "name", ["../customers", "a/b", "..", "a..b", ".hidden", "", "a b", "a\n", "x" * 101, "a@x"]
)
def test_a_name_cannot_reach_outside_the_store(shared_store, name):
    with pytest.raises(InvalidOption):
        shared_store.load(name)


def test_an_empty_store_may_be_the_wrong_one(tmp_path):
    with pytest.raises(NotFound, match="check --store and the working folder"):
        Store(tmp_path).load("customers")


def test_what_is_missing_is_named_with_what_exists(shared_store):
    with pytest.raises(NotFound, match="did you mean 'customers'"):
        shared_store.load("custmers")
    with pytest.raises(NotFound, match="no version 9; choose from 1, 2"):
        shared_store.load("readings@9")


def test_reading_an_absent_store_makes_no_folder(tmp_path):
    assert Store(tmp_path / "absent").names() == []
    assert list(tmp_path.iterdir()) == []


def test_a_store_that_cannot_be_written_says_so(shared_store, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="could not be"):
        republish(shared_store, "readings", into=Store(tmp_path / "file" / "store"))


def test_an_export_runs_on_stock_onnx_runtime_and_holds_no_rows(shared_store, tmp_path):
    files = shared_store.export("readings", tmp_path)
    assert {file.suffix for file in files} == {".onnx", ".json"} and sorted(tmp_path.iterdir()) == sorted(
        files
    )
    layout = json.loads((tmp_path / "manifest.json").read_text())["graphs"]["encode"]
    assert layout["inputs"] == [{"name": "inputs", "dtype": "float64", "shape": [5]}]
    rows = samples.readings(4)
    (codes,) = onnxruntime.InferenceSession(tmp_path / "encode.onnx").run(None, {"inputs": rows})
    np.testing.assert_allclose(codes, shared_store.load("readings").encode(rows), atol=1e-6)


def test_an_export_replaces_an_earlier_one_whole_and_no_other_file(shared_store, tmp_path):
    (tmp_path / "own.onnx").touch()
    shared_store.export("customers", tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(
        json.dumps(manifest | {"graphs": [*manifest["graphs"], "predict"]})
    )
    (tmp_path / "predict.onnx").touch()

    assert {*shared_store.export("readings", tmp_path), tmp_path / "own.onnx"} == set(tmp_path.iterdir())

    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(Conflict, match="not from an earlier export"):
        shared_store.export("readings", tmp_path)
    assert "web app" in (tmp_path / "manifest.json").read_text()
