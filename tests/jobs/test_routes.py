"""What is accepted and refused. The service has a Redis but no worker, so its jobs stay queued."""

import gzip
import io
import subprocess
import sys
from urllib.parse import quote

import numpy as np
import pytest

from latentry.api import Client
from latentry.api.errors import SetupError
from latentry.jobs.job_service import JobService
from latentry.models.store import Store
from support.redis import RedisServer
from support.service import running_service

LIMIT = 20_000
TABLE = (
    "age,plan\n" + "".join(f"{20 + row * 7 % 31},{'pro' if row % 3 else 'free'}\n" for row in range(40))
).encode()

pytestmark = pytest.mark.xdist_group("job routes")


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """A client of a service whose jobs stay queued."""
    folder = tmp_path_factory.mktemp("routes")
    with RedisServer(folder) as redis:
        env = {"LATENTRY_REDIS": redis.url, "LATENTRY_MAX_DATASET_BYTES": str(LIMIT)}
        with running_service(folder / "store", env=env) as service:
            yield service.http


@pytest.fixture(scope="module")
def dataset(http):
    """The id of an uploaded, compressed table."""
    return http.post("/datasets", content=gzip.compress(TABLE)).json()["id"]


def named(name):
    """The header that gives an upload's name."""
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}


def test_a_table_is_recognised_by_its_content(http, dataset):
    shown = http.get(f"/datasets/{dataset}").json()

    kinds = {column["name"]: column["kind"] for column in shown["schema"]["columns"]}
    assert (shown["rows"], kinds, shown["problem"]) == (40, {"age": "integer", "plan": "category"}, None)


def test_images_are_recognised_by_their_content(http):
    file = io.BytesIO()
    np.savez(file, images=np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8))

    shown = http.post("/datasets", content=file.getvalue()).json()

    assert (shown["rows"], shown["schema"]["kind"], shown["schema"]["shape"]) == (12, "image", [8, 8])


@pytest.mark.parametrize("content", [b"", b"age,plan\n", b"PK\x03\x04" + bytes(200)], ids=len)
def test_an_upload_with_nothing_to_read_is_refused(http, content):
    reply = http.post("/datasets", content=content)

    assert reply.status_code in (400, 422)
    assert "upload" in reply.json()["error"] and "latentry-" not in reply.json()["error"]


def test_an_ambiguous_upload_is_kept_for_a_job_that_settles_it(http):
    rows = "".join(f"0{1 + row % 9}/0{1 + row * 5 % 7}/2024,{row * 7 % 31}.5\n" for row in range(40))
    shown = http.post("/datasets", content=f"day,spend\n{rows}").json()
    job = {"model": "days", "dataset": shown["id"]}

    assert shown["schema"] is None and "--date-order" in shown["problem"]
    assert http.post("/jobs", json=job).json()["error"] == shown["problem"]
    assert http.post("/jobs", json={**job, "date_order": "day-first"}).status_code == 202


def test_an_upload_with_a_stray_marker_is_kept_for_a_job_that_names_it(http):
    rows = "".join(f"{row * 1.5 if row != 150 else 'pending'},{row * 7 % 31}\n" for row in range(300))
    shown = http.post("/datasets", content=f"spend,age\n{rows}").json()

    assert shown["schema"] is None and "--na 'pending'" in shown["problem"]
    assert (
        http.post("/jobs", json={"model": "a", "dataset": shown["id"], "na": ["pending"]}).status_code == 202
    )


def test_an_upload_is_not_kept_because_its_text_looks_like_a_flag(http):
    reply = http.post("/datasets", content="--decimal,a --kind.\n", headers=named("b --encoding."))

    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_input")


def test_a_table_of_text_alone_is_kept_for_a_job_that_gives_its_kind(http):
    shown = http.post("/datasets", content="title\n" + "".join(f"the red cup of {n} ml\n" for n in range(99)))
    assert "title is free text" in shown.json()["problem"]

    read = http.post(f"/datasets/{shown.json()['id']}/preview", json={"kind": {"title": "text"}}).json()
    assert (read["rows"], read["problem"]) == (99, None)


def test_messages_call_a_file_by_its_name_and_a_job_keeps_the_one_it_was_given(http):
    content, odd = "day,spend\n" + "03/04/2024,1.5\n05/06/2024,2.5\n" * 20, "../März 'a'.csv"
    first = http.post("/datasets", content=content, headers=named(odd)).json()
    job, key = {"dataset": first["id"], "model": "named", "date_order": "day-first"}, {"Idempotency-Key": "n"}
    submitted = http.post("/jobs", json=job, headers=key).json()
    assert first["file_name"] == odd and first["problem"].startswith(f"Line 2 of {odd}, column 'day'")

    second = http.post("/datasets", content=content, headers=named("copy.csv")).json()
    assert (second["id"], second["file_name"]) == (first["id"], "copy.csv")
    repeated = http.post("/jobs", json=job, headers=key).json()
    assert (repeated["id"], repeated["file_name"]) == (submitted["id"], odd)
    read = http.post(f"/datasets/{first['id']}/preview", params={"file_name": odd}, json={}).json()
    assert (read["file_name"], read["problem"]) == (odd, first["problem"])
    plan = http.post("/jobs/preview", json={"dataset": first["id"], "header_line": 99}).json()
    assert "There is no line 99 in copy.csv" in plan["problem"]
    assert http.post("/jobs", json=job | {"file_name": "a\nb"}).status_code == 422


def test_a_damaged_file_is_refused_by_its_name(http):
    reply = http.post("/datasets", content=b"PK\x03\x04" + bytes(200), headers=named("photos.zip"))

    assert reply.json()["error"].startswith("The file photos.zip cannot be read")


def test_the_client_sends_a_path_s_name(http, tmp_path):
    (path := tmp_path / "größe 1.csv").write_bytes(TABLE + b"33,pro\n")
    with Client(str(http.base_url)) as client:
        assert client.upload(path)["file_name"] == "größe 1.csv"


@pytest.mark.parametrize("declared", [True, False])
def test_an_upload_past_the_limit_is_refused(http, declared):
    content = bytes(LIMIT + 1)

    reply = http.post("/datasets", content=content if declared else iter([content]))

    assert (reply.status_code, reply.json()["code"]) == (413, "too_large")


def test_a_form_is_refused_with_the_command_that_works(http):
    reply = http.post("/datasets", files={"file": TABLE})

    assert reply.status_code == 415 and "--data-binary" in reply.json()["error"]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"method": "kmean"}, 422, "did you mean 'kmeans'"),
        ({"method": "pca", "options": {"latnet": 2}}, 422, "did you mean 'latent'"),
        ({"method": "pca", "options": {"latent": -1}}, 422, "'latent' cannot be -1"),
        ({"method": "distill"}, 422, "name one in 'from'"),
        ({"from": "absent"}, 404, "no model 'absent'"),
        ({"sead": 1}, 422, "did you mean 'seed'"),
        ({"label": ["plna"]}, 422, "did you mean 'plan'"),
        ({"model": "../up"}, 422, "not a valid model name"),
        ({"dataset": "../table.csv"}, 422, "not a valid data set id"),
        ({"dataset": "table.csv"}, 404, "POST /datasets"),
    ],
)
def test_a_job_that_is_sure_to_fail_is_refused(http, dataset, change, status, words):
    before = http.get("/jobs").json()

    reply = http.post("/jobs", json={"model": "refused", "dataset": dataset, **change})

    assert reply.status_code == status and words in reply.json()["error"]
    assert http.get("/jobs").json() == before


@pytest.mark.parametrize(
    ("body", "words"), [("", "object"), ("[]", "object"), ("{", "JSON"), ("{}", "'model'")]
)
def test_a_malformed_job_is_refused(http, body, words):
    reply = http.post("/jobs", content=body)

    assert reply.status_code in (400, 422) and words in reply.json()["error"]


def test_a_repeated_idempotency_key_gives_the_same_job(http, dataset):
    headers = {"Idempotency-Key": "nightly", "Content-Type": "application/x-www-form-urlencoded"}
    body = {"model": "nightly", "dataset": dataset}

    first, second = (http.post("/jobs", json=body, headers=headers) for _ in range(2))

    assert (first.status_code, first.json()["status"], first.json()) == (202, "queued", second.json())
    assert [job["model"] for job in http.get("/jobs").json()["jobs"]].count("nightly") == 1
    assert http.post("/jobs", json={**body, "seed": 1}, headers=headers).status_code == 409


def test_a_data_set_is_erased_once_no_job_needs_it(http):
    path = f"/datasets/{(id := http.post('/datasets', content=TABLE).json()['id'])}"
    job = http.post("/jobs", json={"model": "erased", "dataset": id}).json()["id"]

    assert job in http.delete(path).json()["error"]
    http.delete(f"/jobs/{job}")
    assert http.delete(path).json() == {"deleted": id}
    assert http.get(path).status_code == http.delete(path).status_code == 404


def test_jobs_are_listed_a_page_at_a_time(http, dataset):
    ids = [http.post("/jobs", json={"model": "paged", "dataset": dataset}).json()["id"] for _ in range(3)]

    first = http.get("/jobs?limit=2").json()
    http.post("/jobs", json={"model": "paged", "dataset": dataset})
    rest = http.get("/jobs", params={"before": first["next"]}).json()

    assert [job["id"] for job in (*first["jobs"], rest["jobs"][0])] == ids[::-1]
    assert rest["next"] is None
    assert "'limit'" in http.get("/jobs?limit=1001").json()["error"]


def test_following_a_job_ends_when_it_is_cancelled(http, dataset):
    id = http.post("/jobs", json={"model": "followed", "dataset": dataset}).json()["id"]

    with http.stream("GET", f"/jobs/{id}/events") as stream:
        events = filter(None, stream.iter_lines())
        assert stream.headers["content-type"].startswith("text/event-stream")
        assert '"status":"queued"' in next(events)
        http.delete(f"/jobs/{id}")
        assert '"status":"cancelled"' in list(events)[-1]


@pytest.mark.parametrize("route", ["GET /jobs/a", "GET /jobs/a/events", "DELETE /jobs/a", "GET /datasets/a"])
def test_an_unknown_id_is_a_404(http, route):
    reply = http.request(*route.split())

    assert (reply.status_code, reply.json()["code"]) == (404, "not_found")


def test_a_service_that_can_neither_train_nor_queue_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    with pytest.raises(SetupError, match="train extra, or pass --redis"):
        JobService(Store(tmp_path)).submit({"model": "customers", "dataset": "abc"})


def test_the_routes_load_nothing_heavy():
    script = "import sys, latentry.service.rest.management; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert {"torch", "pyarrow", "rq", "redis"} & set(loaded.split()) == set()
