"""A running service and its models' indexes."""

from pathlib import Path

from latentry.models.manifest import INDEX
from support import messages, samples
from support.service import eventually, running_service
from support.stores import bundle_file

ROWS = samples.customers(60)


def similar(service, rows, model="customers", k=1):
    return service.http.post(
        "/similar", params={"model": model, "k": k}, json={"inputs": samples.records(rows)}
    )


def test_added_rows_are_found_with_no_restart_and_outlast_damage_to_later_ones(store_copy):
    with running_service(store_copy.objects.location, "--poll-seconds", 0.05) as service:
        assert similar(service, ROWS[:1]).json()["code"] == "unsupported_operation"
        store_copy.index("customers", ROWS[:30], id="id")
        assert similar(service, ROWS[:1]).json()["ids"] == [[ROWS.id[0]]]
        assert "similar" in service.http.get("/models/customers").json()["operations"]
        request = messages.request("customers", samples.records(ROWS[:1]), k=1)
        assert [list(row.texts) for row in service.grpc.Similar(request).ids] == [[ROWS.id[0]]]
        store_copy.index("customers", ROWS[30:])
        eventually(lambda: similar(service, ROWS[-1:]).json()["ids"] == [[ROWS.id[59]]], timeout=10)

        (log,) = Path(store_copy.objects.location, "models/customers/added").iterdir()
        (log / "3").write_bytes(b"torn")
        eventually(lambda: "is damaged; restore it" in service.log.read_text())
        assert similar(service, ROWS[-1:]).json()["ids"] == [[ROWS.id[59]]]


def test_an_index_counts_toward_the_memory_for_models(store_copy):
    store_copy.index("customers", samples.customers(100_000), id="id")  # some 7 MB in memory
    with running_service(store_copy.objects.location, "--max-model-bytes", 6_000_000) as service:
        reading = {"inputs": [[0] * store_copy.load("readings").schema.width]}
        assert similar(service, ROWS[:1]).is_success
        for _ in range(2):
            loads = service.log.read_text().count("Loaded customers@1")
            assert service.http.post("/encode?model=readings", json=reading).is_success
            assert similar(service, ROWS[:1]).is_success
            assert service.log.read_text().count("Loaded customers@1") > loads


def test_neighbours_count_toward_the_limit_on_cells(store_copy):
    store_copy.index("customers", ROWS, id="id")
    with running_service(store_copy.objects.location, "--max-cells", 1000) as service:
        assert similar(service, ROWS[:2], k=250).is_success
        assert similar(service, ROWS[:3], k=250).json()["code"] == "too_large"


def test_a_job_makes_an_index_and_its_retrain_keeps_it(store_copy):
    with running_service(store_copy.objects.location, "--poll-seconds", 0.05) as service:
        upload = service.http.post("/datasets", content=ROWS.to_csv(index=False))
        job = {"model": "shop", "dataset": upload.json()["id"], "method": "pca", "promote": "always"}
        assert "no column 'idd'" in service.http.post("/jobs", json=job | {"id": "idd"}).json()["error"]
        assert "same id" in service.http.post("/jobs/preview", json=job | {"id": "plan"}).json()["problem"]
        added = samples.customers(1, seed=3)
        for version, settings in ((1, {"index": True, "id": "id"}), (2, {})):
            path = f"/jobs/{service.http.post('/jobs', json=job | settings).json()['id']}"
            ended = eventually(
                lambda path=path: (job := service.http.get(path).json())["finished"] and job, 240
            )
            assert ended["version"] == version, ended
            if version == 1:
                store_copy.index("shop", added)
        assert similar(service, added, "shop@2").json()["ids"] == [[added.id[0]]]
        assert similar(service, ROWS[7:8], "shop@2").json()["ids"] == [[ROWS.id[7]]]

    bundle_file(store_copy, "shop", INDEX).write_bytes(b"torn")
    with running_service(store_copy.objects.location) as service:
        assert f"{INDEX} of shop@2 is damaged" in similar(service, added, "shop").json()["error"]
        assert service.http.post("/encode?model=shop", json={"inputs": samples.records(added)}).is_success
