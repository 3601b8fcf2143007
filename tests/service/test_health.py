"""Every probe, metric and listing agrees on which models can answer."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import httpx
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

from latentry.api.errors import BrokenBundle, InvalidOption
from latentry.cli.background import COMMAND, clean_environment
from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.service.settings import Settings
from support import samples
from support.raw_http import metric
from support.s3 import S3Server
from support.service import CHANNEL_OPTIONS, eventually, free_port, listens
from support.stores import bundle_file, republish

ROW = {"inputs": samples.readings(1).tolist()}
QUICK, NEVER = "--poll-seconds=0.02", "--poll-seconds=3600"
SERVING = health_pb2.HealthCheckResponse.SERVING


@contextmanager
def started(store, log, *flags, env=None):
    """A service that has loaded its models, whether or not that has made it ready."""
    ports = free_port(), free_port()
    where = [f"--store={store.objects.location}", f"--port={ports[0]}", f"--grpc-port={ports[1]}"]
    headers = {"Connection": "close", "Authorization": "Bearer rule"}  # so that each may reach any process
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*COMMAND, "serve", *where, *flags], stderr=output, env=clean_environment(env)
        ) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{ports[0]}", headers=headers, timeout=60, trust_env=False
        ) as http,
    ):
        try:
            eventually(lambda: listens(ports[0]) and "still loading" not in http.get("/readyz").text)
            with grpc.insecure_channel(f"127.0.0.1:{ports[1]}", CHANNEL_OPTIONS) as channel:
                yield SimpleNamespace(http=http, channel=channel, process=process, log=log)
        finally:
            process.terminate()


@pytest.fixture
def serve(tmp_path):
    """A function that starts a service on a store."""
    return lambda store, *flags, env=None: started(store, tmp_path / "log", *flags, env=env)


@pytest.fixture
def store(shared_store, tmp_path):
    """The models `a` and `b`."""
    store = Store(tmp_path / "store")
    for name in "ab":
        store.promote(name, republish(shared_store, "readings", store, name=name).version)
    return store


def publish_unrunnable(store, model, graph):
    """Promote a copy whose checksums are right, and whose `graph` opens but fails when it is run."""
    manifest, files = store.manifest(model), store.files(store.manifest(model))
    store.promote(model, store.publish(manifest, files | {f"{graph}.onnx": files["decode.onnx"]}).version)


@contextmanager
def damaged(path, how="overwritten"):
    """A context in which a file is overwritten, absent or unreadable."""
    whole = path.read_bytes()
    if how == "overwritten":
        path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    else:
        path.unlink()
    if how == "unreadable":
        path.symlink_to(path)
    yield
    path.unlink(missing_ok=True)
    path.write_bytes(whole)


def home(store, name):
    """A model's folder in the store."""
    return Path(store.objects.location, "models", name)


def call(service, operation, model):
    """Send one row to an operation."""
    return service.http.post(f"/{operation}?model={model}", json=ROW)


def health(service):
    """Whether it is ready, and the broken models, or None unless every interface says the same."""
    http, inference = service.http, service_pb2_grpc.GRPCInferenceServiceStub(service.channel)
    probe = http.get("/readyz")
    ready = {
        probe.status_code == 200,
        probe.json()["ready"],
        http.get("/v2/health/ready").status_code == 200,
        inference.ServerReady(service_pb2.ServerReadyRequest()).ready,
        health_pb2_grpc.HealthStub(service.channel).Check(health_pb2.HealthCheckRequest()).status == SERVING,
    }
    broken, models = set(probe.json()["errors"]), http.get("/models").json()["models"]
    listed = {model["name"]: "error" in model for model in models}
    agreed = (
        len(ready) == 1
        and len(broken) == probe.json()["broken"] == metric(service, "broken_models")
        and all(has_error == (name in broken) for name, has_error in listed.items())
    )
    return (ready.pop(), broken) if agreed else None


def is_model_ready(service, name, version=""):
    """Whether the Open Inference Protocol calls a model ready. REST and gRPC must agree."""
    path = f"/v2/models/{name}{'/versions/' * bool(version)}{version}/ready"
    asking = service_pb2.ModelReadyRequest(name=name, version=version)
    over_grpc = service_pb2_grpc.GRPCInferenceServiceStub(service.channel).ModelReady(asking).ready
    assert over_grpc == (service.http.get(path).status_code == 200)
    return over_grpc


def test_each_kind_of_damage_is_known_before_any_request_and_ends_when_it_is_mended(store, serve):
    cases = {
        f"{how}-{file.replace('/', '-')}": (file, how)
        for file in ("encode.onnx", "cluster.onnx", "baseline.json", "versions/1/manifest.json")
        for how in ("overwritten", "absent", "unreadable")
    } | {"record": (f"promotions/{store.promotion('a').number}.json", "overwritten")}
    del cases["unreadable-versions-1-manifest.json"]  # that fails the listing of models as well
    damages = []
    for name, (file, how) in cases.items():
        store.promote(name, republish(store, "a", name=name).version)
        damages.append(
            damaged(home(store, name) / file if "/" in file else bundle_file(store, name, file), how)
        )
        damages[-1].__enter__()
    with serve(store, QUICK) as service:
        assert health(service) == (True, set(cases))
        errors = service.http.get("/readyz").json()["errors"]
        for name, (file, _) in cases.items():
            assert Path(file).stem in errors[name].replace(name, "")
            assert is_model_ready(service, name) == (file == "baseline.json")
            assert call(service, "cluster", name).status_code == (200 if file == "baseline.json" else 503)
        assert call(service, "encode", "absent-cluster.onnx").status_code == 200
        for damage in damages:
            damage.__exit__(None, None, None)
        eventually(lambda: health(service) == (True, set()))
        assert all(call(service, "cluster", name).status_code == 200 for name in cases)
        log = service.log.read_text()
        assert log.count('"model_recovered"') == len(cases) and "store_away" not in log


def test_a_warm_up_that_fails_marks_that_model_and_the_rest_are_served(store, serve):
    publish_unrunnable(store, "a", "encode")
    republish(store, "b", name="c", operations=("unheard-of",))
    store.promote("c", 1)
    with serve(store) as service:
        assert health(service) == (True, {"a", "c"})
        refusal = call(service, "encode", "a").json()
        assert refusal["code"] == "broken_bundle" and "cannot run encode.onnx of a@2" in refusal["error"]
        assert call(service, "encode", "c").json()["code"] == "broken_bundle"
        assert call(service, "encode", "b").status_code == 200
        assert "store" not in service.log.read_text().partition("\n")[2].replace("restore", "")
        assert "error" not in service.http.post("/models/a/rollback").json()
        assert health(service) == (True, {"c"})


def test_a_fault_that_a_request_meets_is_reported_at_once(store, serve):
    publish_unrunnable(store, "a", "cluster")
    with serve(store, NEVER) as service:
        assert health(service) == (True, set())
        assert call(service, "cluster", "a").json()["code"] == "broken_bundle"
        assert health(service) == (True, {"a"})
        assert not is_model_ready(service, "a") and not is_model_ready(service, "a", "2")
        assert is_model_ready(service, "a", "1")
        with damaged(bundle_file(store, "b", "reconstruct.onnx")):
            assert call(service, "reconstruct", "b").status_code == 503
            assert health(service) == (False, {"a", "b"})
        assert call(service, "reconstruct", "b").status_code == 200
        assert health(service) == (True, {"a"})


def test_rows_that_fail_a_sound_graph_do_not_blame_it(shared_store):
    engine = shared_store.load("readings").engine
    with pytest.raises(Exception, match="dimensions") as failure:
        engine.run("encode", ["codes"], {"inputs": samples.readings(1)[:, :2].astype(engine.schema.dtype)})
    assert not isinstance(failure.value, BrokenBundle)


def test_an_empty_store_is_ready_and_one_whose_every_model_is_broken_is_not(store, serve, tmp_path):
    later = Store(tmp_path / "later")
    publish_unrunnable(store, "a", "encode")
    with serve(later, QUICK) as service:
        watch = health_pb2_grpc.HealthStub(service.channel).Watch(health_pb2.HealthCheckRequest(), timeout=60)
        assert health(service) == (True, set()) and next(watch).status == SERVING
        later.promote("a", republish(store, "a", later).version)
        assert next(watch).status != SERVING and health(service) == (False, {"a"})
        assert service.http.get("/readyz").json()["code"] == "unavailable"
        assert service.http.get("/healthz").status_code == 200

        later.promote("b", republish(store, "b", later).version)
        assert next(watch).status == SERVING and health(service) == (True, {"a"})
        later.delete("b")
        eventually(lambda: health(service) == (False, {"a"}))
        shutil.rmtree(home(later, "a"))
        eventually(lambda: health(service) == (True, set()))


def test_a_file_that_changed_while_its_model_was_unloaded_is_found_when_it_comes_back(store, serve):
    with serve(store, NEVER, "--max-model-bytes=1") as service:  # `b` has pushed `a` out
        bundle_file(store, "a", "denoise.onnx").write_bytes(b"damaged")
        for name in "aba":
            service.http.post(f"/encode?model={name}", json=ROW).raise_for_status()
            assert list(service.http.get("/readyz").json()["errors"]) == ["a"]


def test_the_version_in_memory_outlasts_a_broken_promotion_and_idleness(store, serve):
    store.delete("b")
    bundle_file(store, republish(store, "a").reference, "denoise.onnx").unlink()
    with serve(store, QUICK, "--idle-seconds=2") as service:
        call(service, "encode", "a")
        store.repository("a").promotions.change(lambda record: record.promoting(2))
        eventually(lambda: health(service) == (True, {"a"}))
        assert call(service, "encode", "a@2").status_code == 200 and metric(service, "loaded_models") == 2
        eventually(lambda: metric(service, "loaded_models") == 1)
        assert health(service) == (True, {"a"}) and is_model_ready(service, "a")
        assert call(service, "denoise", "a").json()["version"] == 1


def test_a_model_that_is_not_in_memory_is_still_watched(store, serve):
    with serve(store, QUICK, "--idle-seconds=0.1") as service:
        eventually(lambda: metric(service, "loaded_models") == 0)
        assert health(service) == (True, set())
        with damaged(bundle_file(store, "a", "cluster.onnx")):
            eventually(lambda: health(service) == (True, {"a"}))
            publish_unrunnable(store, "b", "encode")
            eventually(lambda: health(service) == (False, {"a", "b"}))
            assert metric(service, "loaded_models") == 0
        eventually(lambda: health(service) == (True, {"b"}))


def test_unloading_a_model_does_not_clear_a_fault_that_only_a_run_shows(store, serve):
    publish_unrunnable(store, "a", "cluster")
    with serve(store, QUICK, "--idle-seconds=0.1") as service:
        assert call(service, "cluster", "a").status_code == 503
        eventually(lambda: metric(service, "loaded_models") == 0)
        assert call(service, "encode", "a").status_code == 200
        assert health(service) == (True, {"a"}) and "model_recovered" not in service.log.read_text()


def test_damage_to_what_is_already_in_memory_is_reported_and_fails_nothing(store, serve):
    store.delete("b")
    record = home(store, "a") / f"promotions/{store.promotion('a').number}.json"
    files = [bundle_file(store, "a", "encode.onnx"), home(store, "a") / "versions/1/manifest.json", record]
    with serve(store, QUICK) as service:
        for file in files:
            with damaged(file):
                eventually(lambda: health(service) == (True, {"a"}))
                assert call(service, "encode", "a").status_code == 200
            eventually(lambda: health(service) == (True, set()))


def test_a_store_that_is_away_breaks_no_model(store, serve, tmp_path):
    with serve(store, QUICK, "--require=a") as service:
        Path(store.objects.location).rename(tmp_path / "away")
        eventually(lambda: "store_away" in service.log.read_text())
        assert call(service, "cluster", "b").json()["code"] == "unavailable"
        assert call(service, "cluster", "a").status_code == call(service, "encode", "b").status_code == 200
        assert health(service) == (True, set())
        assert service.log.read_text().count("store_away") == 1


def test_a_required_model_is_waited_for_run_whole_and_kept(store, serve):
    publish_unrunnable(store, "a", "cluster")
    with serve(store, QUICK, "--idle-seconds=0.1", "--require=a", "--require=b@2", "--require=c") as service:

        def unmet():
            return service.http.get("/readyz").json().get("required", {})

        assert health(service) == (False, {"a"})
        assert (
            "cluster.onnx" in unmet()["a"] and "no version 2" in unmet()["b@2"] and "no model" in unmet()["c"]
        )
        store.rollback("a")
        republish(store, "b")
        eventually(lambda: list(unmet()) == ["c"])
        assert health(service) == (False, set())
        store.promote("c", republish(store, "b", name="c").version)
        eventually(lambda: health(service) == (True, set()))
        eventually(lambda: metric(service, "loaded_models") == 3)  # b@1 has gone, for being idle
        assert service.http.delete("/models/c").status_code == 200
        assert health(service) == (False, set())


def test_only_an_admin_is_told_which_model_is_missing(store, serve):
    keys = {"LATENTRY_API_KEY": "use", "LATENTRY_ADMIN_KEY": "rule"}
    with serve(store, env=keys | {"LATENTRY_REQUIRE": "a, secret"}) as service:
        assert list(service.http.get("/readyz").json()["required"]) == ["secret"]
        for path in ("/readyz", "/v2/health/ready"):
            reply = service.http.get(path, headers={"Authorization": "Bearer use"})
            assert reply.status_code == 503 and "required" in reply.text and "secret" not in reply.text


@pytest.mark.parametrize("model", ["a@", "../a", "a@b"])
def test_a_required_model_must_be_a_reference(model):
    with pytest.raises(InvalidOption, match="require"):
        Settings.parse({"require": [model]})


def test_every_worker_reports_what_one_of_them_found_until_that_one_ends(store, serve):
    store.delete("b")
    publish_unrunnable(store, "a", "cluster")
    with serve(store, "--workers=2") as service:
        assert all(health(service) == (True, set()) for _ in range(5))
        assert call(service, "cluster", "a").status_code == 503
        assert all(health(service) == (False, {"a"}) and not is_model_ready(service, "a") for _ in range(10))

        for worker in psutil.Process(service.process.pid).children():
            worker.kill()
        eventually(lambda: service.log.read_text().count("model_loaded") == 4)
        eventually(lambda: service.http.get("/readyz").json() == {"ready": True, "broken": 0, "errors": {}})


def test_on_s3_a_damaged_graph_is_known_at_once_and_its_repair_is_noticed(
    shared_store, serve, tmp_path, monkeypatch
):
    with S3Server(tmp_path) as server:
        store = server.store(monkeypatch)
        copy_version(shared_store, "readings", store)
        key = f"models/readings/bundles/{store.manifest('readings').bundle}/cluster.onnx"
        whole = store.objects.get(key)
        store.objects.put(key, b"damaged")
        with serve(store, "--poll-seconds=0.1") as service:
            assert health(service) == (False, {"readings"})
            assert call(service, "encode", "readings").status_code == 200
            store.objects.put(key, whole)
            eventually(lambda: health(service) == (True, set()))
            assert "clusters" in call(service, "cluster", "readings").json()
