"""From data to a stored version: the bundle, retraining, and models made from models."""

import gc
import json
import shutil
import sys
import weakref

import numpy as np
import pytest
import safetensors.numpy

from latentry.api.errors import BrokenBundle, InvalidInput, InvalidOption, NotFound, SetupError
from latentry.data.readers.training_set import load_dataset
from latentry.models import runtime
from latentry.models.clusters import CLUSTERS
from latentry.models.engine import Engine
from latentry.models.manifest import BASELINE, HELD_OUT, HELD_OUT_LABELS, REPORT_ROWS, WEIGHTS
from latentry.models.planning import plan_training
from latentry.models.recipe import Recipe
from latentry.models.runtime import Runtime
from latentry.models.store import Store
from latentry.training import restore, run, train
from latentry.training.export.quantize import quantize
from latentry.training.run import run_training
from latentry.training.trainer.checkpoints import safetensors_metadata
from support.stores import republish


@pytest.fixture
def store(shop, tmp_path):
    """A store of its own, in which shop@1 is promoted."""
    return Store(shutil.copytree(shop[0], tmp_path / "store"))


def infer(store, model, graph, rows):
    """All the outputs of a stored model's graph."""
    engine = Engine(store, store.manifest(model), Runtime("cpu"))
    return engine.infer(graph, [tensor.name for tensor in engine.manifest.graphs[graph].outputs], rows)


@pytest.fixture
def rows(store, customers):
    """The customers, encoded by the schema of shop@1."""
    manifest = store.manifest("shop@1")
    return load_dataset(customers, schema=manifest.data_schema).values


def test_a_first_version_is_promoted_and_described_in_plain_json(shop, store):
    outcome = json.loads(json.dumps(shop[1].as_dict(), allow_nan=False))
    assert (outcome["version"], outcome["promoted"], outcome["method"]) == (1, True, "ae")
    assert [column["kind"] for column in outcome["columns"]] == [
        "category",
        "number",
        "boolean",
        "integer",
        "datetime",
    ]
    assert outcome["metrics"]["loss"] < 0.1 * outcome["metrics"]["baseline_loss"]
    manifest = store.manifest("shop")
    graphs = ["encode", "reconstruct", "cluster", "denoise", "generate", "vary", "decode", "rules", "labels"]
    assert set(manifest.checksums) == {
        WEIGHTS,
        HELD_OUT,
        REPORT_ROWS,
        HELD_OUT_LABELS,
        BASELINE,
        CLUSTERS,
        *(f"{graph}.onnx" for graph in graphs),
    }
    assert manifest.condition.values == (0, 1, 2)


def test_the_restored_network_gives_the_graphs_numbers(store, rows):
    network = restore(store, "shop@1")
    for graph in ("encode", "reconstruct", "cluster"):
        for name, values in infer(store, "shop", graph, rows).items():
            np.testing.assert_allclose(
                network.run(graph, {"inputs": rows})[name], values, rtol=1e-3, atol=1e-3
            )


def test_weights_that_lack_a_tensor_are_refused(store):
    manifest = store.manifest("shop@1")
    files = store.files(manifest)
    tensors = safetensors.numpy.load(files[WEIGHTS])
    del tensors["method.encoder.0.bias"]
    store.publish(
        manifest, files | {WEIGHTS: safetensors.numpy.save(tensors, safetensors_metadata(files[WEIGHTS]))}
    )
    with pytest.raises(BrokenBundle, match=r"shop@2 do not fit.*--fresh"):
        restore(store, "shop@2")


def test_a_retrain_inherits_grows_its_categories_and_prints_nothing(store, customers, capfd):
    newer = customers.copy()
    newer.loc[newer.index[:60], "plan"] = "basic"
    outcome = train(newer[newer.columns[::-1]], name="shop", store=store, epochs=50, seed=1)
    old, new = store.manifest("shop@1"), store.manifest("shop")
    assert (outcome.version, outcome.promoted, new.parent) == (2, True, 1)
    assert new.options == old.options | {"epochs": 50}
    assert new.data_schema.columns[0].values == [*old.data_schema.columns[0].values, "basic"]
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "600 rows, 5 columns" in printed.err


def test_an_int8_version_is_retrained_from_its_float_weights(digits, tmp_path):
    store, options = Store(tmp_path), {"backbone": "mlp", "hidden": "384", "latent": 8, "clusters": 6}
    train(digits[:600], name="digits", method="ae", store=store, epochs=20, **options)
    store.promote("digits", quantize(store, "digits", max_error=0.1).version)
    outcome = train(digits[:1200], name="digits", store=store)
    assert (outcome.version, outcome.promoted, "int8" in outcome.metrics) == (3, True, False)
    before, after = (store.load(f"digits@{version}").cluster(digits[1200:]).clusters for version in (2, 3))
    assert np.mean(before == after) > 0.95


def test_sizes_that_were_decided_once_hold_when_the_same_command_is_repeated(store):
    promoted = store.manifest("shop")
    repeated = plan_training(Recipe(options={"latent": "auto", "clusters": "auto"}), promoted, store)
    assert repeated.recipe.options == promoted.options
    assert repeated.is_drop_in(promoted.data_schema)
    wider = plan_training(Recipe(options={"latent": 4}), promoted, store)
    assert not wider.is_drop_in(promoted.data_schema)


def test_a_corrupted_retrain_is_stored_but_not_promoted(store, customers):
    outcome = train(customers.assign(spend=1e9 * customers.spend), name="shop", store=store, epochs=10)
    assert outcome.metrics["loss"] < 0.5, "it is sound in its own units, should anyone promote it"
    assert not outcome.promoted
    assert "the column 'spend' has moved" in outcome.reason
    assert "latentry promote shop@2" in outcome.reason
    assert (store.versions("shop"), store.promotion("shop").version) == ([1, 2], 1)


def test_another_method_or_a_fresh_start_inherits_no_options(store):
    promoted = store.manifest("shop")
    other = plan_training(Recipe(method="pca"), promoted, store).recipe
    assert (other.options, other.label) == ({}, ["group"])
    fresh = plan_training(Recipe(fresh=True), promoted, store).recipe
    assert (fresh.method, fresh.options, fresh.label) == ("denoising-ae", {}, [])


def test_a_retrain_needs_its_columns_but_not_its_labels(store, customers):
    promoted = store.manifest("shop")
    plan = plan_training(Recipe(options={"condition": None}), promoted, store)
    assert list(plan.read(customers).dataset.labels) == ["group"]
    assert plan.read(customers.drop(columns="group")).dataset.labels == {}
    with pytest.raises(InvalidInput, match=r"no column 'visits'.*--fresh"):
        plan.read(customers.drop(columns="visits"))


def test_a_retrain_may_leave_out_a_column(store, customers):
    promoted = store.manifest("shop")
    plan = plan_training(Recipe(ignore=["visits"]), promoted, store)
    assert plan.read(customers).dataset.schema.names == [
        "plan",
        "spend",
        "active",
        "joined",
    ]


def test_a_job_that_has_published_only_finishes_its_promotion(store):
    republish(store, "shop@1", job="job-1")
    for _ in range(2):
        outcome = run_training("never read", "shop", Recipe(), store, job="job-1")
        assert (outcome.version, outcome.promoted, store.versions("shop")) == (2, True, [1, 2])


@pytest.mark.parametrize("stage", ["fit", "publish"])
def test_an_interrupted_run_leaves_the_store_as_it_was(store, digits, progress, stage):
    def interrupt(now, *_):
        if now == stage:
            raise KeyboardInterrupt

    before, progress.update = store.objects.keys("models"), interrupt
    with pytest.raises(KeyboardInterrupt):
        train(digits[:50], name="other", method="pca", store=store, progress=progress)
    assert store.objects.keys("models") == before


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"method": "distill"}, InvalidOption, "name one with --from"),
        ({"method": "vae", "source": "shop"}, InvalidOption, "takes no --from"),
        ({"method": "distill", "source": "shpo"}, NotFound, "did you mean 'shop'"),
        ({"method": "distill", "source": "shop", "latent": 5}, InvalidOption, "teacher's latent=3"),
        ({"sed": 3}, InvalidOption, "no option 'sed'"),
        ({"time_limit": -1}, InvalidOption, "time_limit"),
        ({"condition": "spend"}, InvalidOption, "2 to 256 classes"),
    ],
)
def test_bad_settings_are_refused(store, customers, settings, error, message):
    with pytest.raises(error, match=message):
        train(customers, name="other", store=store, **settings)


def test_a_student_is_a_drop_in_that_outlives_its_teacher(store, customers, rows):
    train(
        customers.drop(columns="group"), name="small", method="distill", source="shop", store=store, epochs=10
    )
    teacher, student = store.manifest("shop"), store.manifest("small")
    taught = infer(store, "shop", "encode", rows) | infer(store, "shop", "cluster", rows)
    store.delete("shop")
    learned = infer(store, "small", "encode", rows) | infer(store, "small", "cluster", rows)

    assert (student.graphs, student.condition, student.source) == (
        {name: graph for name, graph in teacher.graphs.items() if name != "labels"},  # its file had none
        teacher.condition,
        "shop@1",
    )
    assert student.data_schema.columns == teacher.data_schema.columns
    assert np.square(learned["codes"] - taught["codes"]).mean() < 0.01 * taught["codes"].var(0).mean()
    assert (learned["clusters"] == taught["clusters"]).mean() > 0.98
    noise = np.random.default_rng(0).normal(size=(100, *student.graphs["generate"].inputs[0].shape))
    feeds = {"noise": noise, "condition": np.full(100, 2)}
    spend = restore(store, "small").run("generate", feeds)["outputs"][:, 1]
    assert np.median(spend) == pytest.approx(200, abs=10)


def test_a_chain_retrains_and_stands_alone(store, customers, rows):
    outcome = train(
        customers, name="map", method="som", source="shop", store=store, label="group", clusters=3
    )
    first = infer(store, "map", "cluster", rows)["clusters"]
    assert train(customers[200:], name="map", store=store, seed=1).promoted
    assert (infer(store, "map", "cluster", rows)["clusters"] == first).mean() > 0.98
    store.delete("shop")
    assert outcome.metrics["labels"]["group"]["nmi"] > 0.9
    served = infer(store, "map", "cluster", rows)["nodes"]
    assert (restore(store, "map").run("cluster", {"inputs": rows})["nodes"] == served).mean() > 0.99


def test_a_missing_runtime_is_named_before_the_data_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    runtime._onnxruntime.cache_clear()

    with pytest.raises(SetupError, match="cpu or the gpu extra"):
        train(tmp_path / "absent.csv", name="shop", store=tmp_path / "store")


def test_the_rows_are_freed_before_the_gate_loads_two_more_models(tmp_path, customers, monkeypatch):
    datasets, fit_network = [], run.fit_network

    def watched_fit(dataset, *others, **settings):
        datasets.append(weakref.ref(dataset))
        return fit_network(dataset, *others, **settings)

    def check_freed():
        gc.collect()
        assert [dataset() for dataset in datasets] == [None]

    monkeypatch.setattr(run, "fit_network", watched_fit)
    recipe = Recipe(method="pca", options={"clusters": 2})
    run_training(customers, "shop", recipe, Store(tmp_path), on_stored=check_freed)
