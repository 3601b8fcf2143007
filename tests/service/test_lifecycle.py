"""A running service under change: promotions, unloading, store outages, workers and shutdown."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import psutil
import pytest

from support import samples
from support.commands import assert_refused, latentry
from support.messages import request
from support.raw_http import metric, partial_post, read_response
from support.service import eventually, running_service
from support.stores import bundle_file, republish

ROWS = samples.readings(1)
BODY = {"inputs": ROWS.tolist()}


def encode(service, model="readings"):
    """Send `BODY` to a model's `encode`."""
    return service.http.post(f"/encode?model={model}", json=BODY)


def test_promotions_under_load_fail_no_request_and_mix_no_versions(store_copy):
    with running_service(store_copy.objects.location) as service, ThreadPoolExecutor(4) as pool:
        done = threading.Event()

        def call(over_grpc):
            seen = set()
            while not done.is_set():
                if over_grpc:
                    reply = service.grpc.Encode(request("readings", ROWS))
                    seen.add((reply.version, reply.codes.shape[1]))
                else:
                    reply = encode(service).raise_for_status().json()
                    seen.add((reply["version"], len(reply["codes"][0])))
            return seen

        callers = [pool.submit(call, over_grpc) for over_grpc in (False, False, True, True)]
        try:
            for version in (2, 1) * 25:
                assert service.http.post("/models/readings/promote", json={"version": version}).json()[
                    "promoted"
                ]
                assert encode(service).json()["version"] == version
        finally:
            done.set()
        assert [caller.result() for caller in callers] == [{(1, 2), (2, 3)}] * 4
        assert metric(service, "loaded_models") == 3


def test_a_running_service_follows_what_others_do_to_the_store(store_copy):
    with running_service(store_copy.objects.location) as service:
        assert encode(service, "readings@1").status_code == 200
        store_copy.promote("readings", 2)
        eventually(lambda: encode(service).json()["version"] == 2)
        store_copy.promote("new", republish(store_copy, "readings", name="new").version)
        assert encode(service, "new").json()["model"] == "new"
        store_copy.delete("readings")
        eventually(lambda: encode(service).status_code == encode(service, "readings@1").status_code == 404)


def test_management_routes_list_switch_and_delete(store_copy):
    with running_service(store_copy.objects.location) as service:
        http = service.http
        assert [model["name"] for model in http.get("/models").json()["models"]] == store_copy.names()
        assert http.post("/models/readings/promote", content='{"version": 2}').json()["version"] == 2
        shown = http.get("/models/readings").json()
        assert (shown["version"], shown["versions"], len(shown["schema"]["columns"])) == (2, [1, 2], 5)
        assert http.post("/models/readings/rollback").json()["version"] == 1
        assert http.delete("/models/readings").status_code == 200
        assert encode(service).status_code == http.get("/models/readings").status_code == 404


def test_a_broken_bundle_takes_nothing_else_down(store_copy):
    bundle_file(store_copy, "digits", "encode.onnx").write_bytes(b"damaged")
    bundle_file(store_copy, "readings@2", "encode.onnx").unlink()
    with running_service(store_copy.objects.location) as service:
        assert "encode.onnx of digits@1 is damaged" in service.http.get("/readyz").json()["errors"]["digits"]
        assert service.http.post("/generate?model=digits").json()["code"] == "broken_bundle"
        store_copy.repository("readings").promotions.change(lambda record: record.promoting(2))
        eventually(lambda: metric(service, "broken_models") == 2)
        assert encode(service).json()["version"] == 1
        store_copy.rollback("readings")
        eventually(lambda: metric(service, "broken_models") == 1)


def test_loaded_models_go_on_serving_when_the_store_goes_away(store_copy, tmp_path):
    with running_service(store_copy.objects.location, "--poll-seconds=0.01") as service:
        Path(store_copy.objects.location).rename(tmp_path / "away")
        assert {encode(service).status_code for _ in range(100)} == {200}
        (tmp_path / "away").rename(store_copy.objects.location)
        store_copy.promote("readings", 2)
        eventually(lambda: encode(service).json()["version"] == 2)


def test_more_models_than_fit_are_all_served_and_idle_ones_are_unloaded(store_copy):
    names = [f"copy-{index}" for index in range(8)]
    for name in names:
        store_copy.promote(name, republish(store_copy, "readings", name=name).version)
    with running_service(
        store_copy.objects.location, "--max-model-bytes=3500000", "--idle-seconds=2"
    ) as service:
        with ThreadPoolExecutor(8) as pool:
            assert (
                list(pool.map(lambda name: encode(service, name).json()["model"], names * 10)) == names * 10
            )
        assert metric(service, "loaded_models") <= 3
        eventually(lambda: metric(service, "loaded_models") == 0)
        assert encode(service).status_code == 200


def test_sigterm_lets_requests_in_flight_finish(shared_store):
    body, requests = json.dumps(BODY).encode(), queue.Queue()
    with (
        running_service(shared_store.objects.location) as service,
        partial_post(service, "/encode?model=readings", len(body), body[:9]) as connection,
    ):
        replies = service.grpc.StreamEncode(iter(requests.get, None))
        requests.put(request("readings", ROWS))
        assert next(replies).version == 1
        eventually(lambda: metric(service, "pending_requests") == 1)
        service.process.terminate()
        with pytest.raises(httpx.TransportError):
            eventually(lambda: not service.http.get("/healthz"))
        connection.sendall(body[9:])
        assert read_response(connection)[0] == 200
        with pytest.raises(grpc.RpcError, match="is stopping"):
            next(replies)
        requests.put(None)
        assert service.process.wait(60) == 0


def test_workers_share_the_ports_sum_their_metrics_and_are_replaced(shared_store):
    with running_service(shared_store.objects.location, "--workers=2") as service:
        answered = []

        def answering_processes():
            """Each new connection goes to any process, and a request id starts with its process's mark."""
            for _ in range(10):
                reply = service.http.post(
                    "/encode?model=readings", json=BODY, headers={"Connection": "close"}
                )
                answered.append(reply.raise_for_status().headers["x-request-id"].partition("-")[0])
            return len(set(answered))

        eventually(lambda: answering_processes() == 2)
        assert service.grpc.Encode(request("readings", ROWS)).version == 1
        eventually(lambda: metric(service, "requests_total", code="ok") == len(answered) + 1)

        supervisor = psutil.Process(service.process.pid)
        victim = supervisor.children()[0]
        victim.kill()
        eventually(lambda: not victim.is_running())
        eventually(lambda: answering_processes() == 3)
        children = supervisor.children()
        service.process.kill()
        eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


@pytest.mark.parametrize("flag", ["--port", "--grpc-port"])
def test_a_port_in_use_is_refused(service, flag):
    taken = (service.url if flag == "--port" else service.grpc_address).rpartition(":")[2]
    assert_refused(latentry("serve", "--port=0", "--grpc-port=0", flag, taken), taken, flag)


def test_metrics_have_bounded_labels_and_logs_have_no_rows(shared_store):
    with running_service(shared_store.objects.location, "--access-log") as service:
        service.http.post("/encode?model=readings", json={"inputs": samples.readings(7).tolist()})
        service.grpc.Encode(request("readings", ROWS))
        encode(service, "invented")
        private = {"inputs": [samples.CUSTOMER | {"age": "private"}]}
        reply = service.http.post("/cluster?model=customers", json=private, headers={"X-Request-Id": "mine"})
        assert "private" in reply.text and reply.headers["x-request-id"] == "mine"

        assert metric(service, "rows_total", model="readings", operation="encode") == 8
        assert metric(service, "request_seconds_count", model="readings") == 2
        assert metric(service, "requests_total", model="customers", code="invalid_input") == 1
        assert metric(service, "requests_total", model="", code="not_found") == 1
        assert "invented" not in service.http.get("/metrics").text
        (logged,) = [event for event in service.events() if event.get("request_id") == "mine"]
        assert (logged["status"], logged["code"]) == (422, "invalid_input")
        assert "private" not in service.log.read_text()
        assert next(event for event in service.events() if event["event"] == "started")["device"] in (
            "cpu",
            "cuda",
        )
