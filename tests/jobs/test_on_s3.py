"""Replicas and workers that share nothing but a bucket and a Redis."""

import signal
from concurrent.futures import ThreadPoolExecutor

from latentry.models.copying import copy_version
from support import samples
from support.s3 import KEYS
from support.stores import republish

ROW = {"inputs": [{"a": 0.1, "b": 0.2, "c": 0.3}]}


def test_two_replicas_follow_what_one_of_two_workers_trains_and_each_others_promotions(s3_site, redis):
    site = s3_site
    site.lease = 20  # a heartbeat may wait for the one Python server that all six processes share
    replicas = [site.service(redis).http for _ in range(2)]
    for _ in range(2):
        site.worker(redis)

    def all_serve(version):
        return {http.post("/encode?model=table", json=ROW).json().get("version") for http in replicas} == {
            version
        }

    dataset = replicas[0].post("/datasets", content=site.table.read_bytes()).json()["id"]
    request = {"model": "table", "dataset": dataset, "method": "pca"}
    first, repeat = (http.post("/jobs", json=request, headers={"Idempotency-Key": "1"}) for http in replicas)
    assert site.ended(first.json()["id"]).version == 1 and repeat.json()["id"] == first.json()["id"]
    site.until(lambda: all_serve(1))

    replicas[1].post(
        "/models/table/promote", json={"version": republish(site.store, "table", job=None).version}
    )
    site.until(lambda: all_serve(2))

    replicas[0].post("/models/table/rollback")
    site.until(lambda: all_serve(1))
    assert [(job["status"], job["attempts"]) for job in replicas[1].get("/jobs").json()["jobs"]] == [
        ("succeeded", 1)
    ]


def test_a_silent_store_leaves_loaded_models_serving_and_holds_up_nothing(s3_site, shared_store):
    copy_version(shared_store, "readings", s3_site.store)
    service, rows = s3_site.service(), {"inputs": samples.readings(2).tolist()}
    http = service.http

    s3_site.server.process.send_signal(signal.SIGSTOP)
    s3_site.until(lambda: "store_away" in service.log.read_text())
    routes = ["GET /models", "GET /jobs", "POST /generate?model=other", "POST /models/readings/rollback"]
    with ThreadPoolExecutor(16) as pool:
        refusals = list(pool.map(lambda route: http.request(*route.split()), routes * 4))

    assert {(reply.status_code, reply.json()["code"]) for reply in refusals} == {(503, "unavailable")}
    # The words after these depend on how far an exchange had come when the server froze.
    assert all("could not be read (the server" in reply.json()["error"] for reply in refusals)
    for operation in ("encode", "cluster", "reconstruct"):  # two of these for the first time
        assert http.post(f"/{operation}?model=readings", json=rows).json()["version"] == 1
    assert http.get("/models/readings/drift").json()["rows"] > 0
    assert http.get("/readyz").status_code == 200

    service.process.terminate()
    assert service.process.wait(60) == 0
    assert not any(key in service.log.read_text() for key in KEYS.values())
