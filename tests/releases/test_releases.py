"""A store that a release wrote still works in every later one. `write.py` made each folder here."""

import json
import re
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from pydantic import TypeAdapter

from latentry.api.errors import UnsupportedOperation
from latentry.data.schema import Schema
from latentry.models import Store
from latentry.models.catalogue import check_method
from latentry.models.copying import copy_version
from latentry.models.datasets import Datasets
from latentry.models.held_out import held_out_rows
from latentry.models.manifest import Manifest
from latentry.models.prune import Retention, prune
from latentry.reports.map import make_map
from latentry.reports.report import make_report
from latentry.training import restore, train
from latentry.training.export import weights
from support.service import running_service
from support.stores import contents

pytestmark = pytest.mark.xdist_group("releases")

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/store.tar.xz"))
MODELS = ["customers@1", "customers@2", "films@1", "regions@1", "stripes@1"]


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path_factory):
    """A release's unpacked `store`, with its recorded `answers` and `methods`."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param / "store.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    recorded = {path.stem: json.loads(path.read_text()) for path in request.param.glob("*.json")}
    return SimpleNamespace(store=Store(folder / "store"), **recorded)


def assert_matches(actual, expected, place):
    """Assert that a reply contains the recorded one. Fields and operations may be new; floats may round."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            own = [name for name in actual[key] if name in value] if key == "operations" else actual[key]
            assert_matches(own, value, f"{place} {key}")
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, place)
    else:
        assert actual == (
            pytest.approx(expected, rel=1e-3, abs=1e-3) if isinstance(expected, float) else expected
        ), place


def test_a_service_gives_the_recorded_replies_and_changes_nothing(release):
    before = contents(release.store)
    with running_service(release.store.objects.location) as service:
        for recorded in release.answers:
            reply = service.http.request(**recorded["request"]).raise_for_status().json()
            assert_matches(reply, recorded["reply"], recorded["request"]["url"])
        for model in MODELS:
            service.http.get(f"/models/{model}/drift").raise_for_status()
            clusters = service.http.get(f"/models/{model}/clusters").raise_for_status().json()["clusters"]
            assert sum(cluster["share"] for cluster in clusters) == pytest.approx(1)
    assert contents(release.store) == before


def test_a_table_keeps_its_given_cells_and_is_filled_as_recorded(release):
    recorded = next(
        each for each in release.answers if each["request"]["url"] == "/denoise?model=customers@1"
    )
    rows, model = recorded["request"]["json"]["inputs"], release.store.load("customers@1")

    reply = model.denoise(rows)

    assert any(reply.changed) and model.denoise(rows, smooth=True).outputs != reply.outputs
    for row, output, changed, old in zip(
        rows, reply.outputs, reply.changed, recorded["reply"]["outputs"], strict=True
    ):
        assert changed == [name for name in old if row[name] is None]
        assert_matches(output, {name: old[name] if name in changed else row[name] for name in old}, "outputs")


@pytest.mark.parametrize("model", ["customers@1", "films@1", "stripes@1"])
def test_a_version_that_reconstructs_also_scores_and_explains(release, model):
    url = f"/reconstruct?model={model}"
    recorded = next(each for each in release.answers if each["request"]["url"].startswith(url))

    reply = release.store.load(model).score(recorded["request"]["json"]["inputs"], explain=True)

    assert_matches(reply.anomaly_scores.tolist(), recorded["reply"]["anomaly_scores"], model)
    assert reply.anomaly_maps.any() if model == "stripes@1" else all(reply.reasons)


def test_what_needs_a_newer_graph_asks_for_a_retrain(release):
    model = release.store.load("customers@1")
    row = model.schema.example()
    with pytest.raises(UnsupportedOperation, match=r"0\.1\.0 trained it, so retrain it"):
        model.generate(given=row)
    with pytest.raises(UnsupportedOperation, match=r"0\.1\.0 trained it, so retrain it"):
        model.denoise(row, explain=True)


def test_every_record_and_file_is_read(release, tmp_path):
    store = release.store
    (job,) = store.jobs.page().jobs
    Datasets(store).download(job.dataset, tmp_path / "rows")

    assert [f"{name}@{version}" for name in store.names() for version in store.versions(name)] == MODELS
    assert (store.promotion("customers").number, store.promotion("customers").history) == (3, (1,))
    assert store.find_by_job(job.id, "customers").parent == 1
    for manifest in map(store.manifest, MODELS):
        assert store.files(manifest) and store.verdict(manifest)["promoted"]
        assert held_out_rows(store, manifest).shape[1] == manifest.data_schema.width
    assert prune(store, Retention(older_than=36500), dry_run=True) == []


def test_it_names_no_folder_of_the_machine_that_wrote_it(release):
    for path, content in contents(release.store).items():
        assert not re.search(rb"/(tmp|home|root|Users|var|work)/|site-packages", content or b""), path


@pytest.mark.parametrize("model", MODELS)
def test_the_weights_compute_what_the_graphs_do(release, model):
    """A retrain and a student rely on them, and they mean something only with the code's own constants."""
    engine, network = release.store.load(model).engine, restore(release.store, model)
    rows = held_out_rows(release.store, engine.manifest).astype(engine.schema.dtype)

    for graph in sorted(set(engine.manifest.operations) - {"generate", "score"}, key="denoise".__eq__):
        computed = network.run(graph, {"inputs": rows})
        if network.had_table_heads:  # which are not restored, and gave the scores and the fills
            computed.pop("anomaly_scores", None)
            if graph == "denoise":
                computed = network.run(graph, {"inputs": (rows := rows[~np.isnan(rows).any(1)])})
        for field, expected in engine.infer(graph, list(computed), rows).items():
            np.testing.assert_allclose(computed[field], expected, rtol=1e-3, atol=1e-3, err_msg=field)


def test_a_default_table_model_is_restored_without_its_heads_and_with_a_calibrated_score(release):
    network = restore(release.store, "customers")
    rows = held_out_rows(release.store, release.store.manifest("customers"))

    scores = network.run("reconstruct", {"inputs": rows})["anomaly_scores"]

    assert network.had_table_heads and network.table is None
    assert (scores > 1).mean() < 0.05 and scores.max() > 0.5


def test_a_report_is_drawn(release):
    assert "customers@2" in make_report(release.store, release.store.load("customers@2").engine)


@pytest.mark.parametrize("model", MODELS)
def test_a_map_is_made_of_its_held_out_rows(release, model):
    found = make_map(release.store, release.store.load(model).engine)
    assert found.held_out and len(found.points) == len(
        held_out_rows(release.store, release.store.manifest(model))
    )


def test_a_copy_of_it_is_retrained_from_its_weights_rolled_back_and_copied(release, tmp_path):
    store = Store(shutil.copytree(release.store.objects.location, tmp_path / "store"))
    Datasets(store).download(store.jobs.page().jobs[0].dataset, file := tmp_path / "rows")

    outcome = train(file, "customers", store=store)

    assert (outcome.version, outcome.promoted, store.manifest("customers").parent) == (3, True, 1)
    old, new = (store.load(f"customers@{version}").encode(pd.read_csv(file)) for version in (1, 3))
    assert np.corrcoef(old.to_numpy().ravel(), new.to_numpy().ravel())[0, 1] > 0.9
    assert store.rollback("customers") == 1
    assert copy_version(store, "customers", Store(tmp_path / "other")).promoted


def test_every_method_still_takes_its_stored_options_and_has_the_same_weights(release):
    schemas = TypeAdapter(dict[str, Schema]).validate_python(release.methods["schemas"])

    for stored in release.methods["methods"]:
        manifest = Manifest.model_construct(name=stored["method"], schema=schemas[stored["data"]])
        names = stored["tensors"].split()
        file = safetensors.numpy.save({name: np.zeros(1, np.float32) for name in names}, stored["metadata"])

        check_method(stored["method"], json.loads(stored["metadata"]["blueprint"])["options"])
        kept = [name for name in names if not name.startswith("table.")]  # the heads of a default table model
        assert sorted(weights.restore(file, manifest).state_dict()) == kept
