"""The store in a bucket, on a real server."""

import os
import signal
import time
import traceback
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack
from datetime import timedelta

import httpx
import numpy as np
import pytest

from latentry.api.errors import InvalidOption, SetupError, Unavailable
from latentry.models import Store
from latentry.models.copying import copy_version
from latentry.models.datasets import Datasets
from latentry.models.prune import Retention, prune
from latentry.models.store import bucket
from latentry.models.store.job_index import JobRequest
from support import samples
from support.s3 import KEYS, S3Server, faulty_proxy, use_endpoint
from support.stores import republish

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A local S3 server."""
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def store(server, monkeypatch):
    """An empty store on that server."""
    return server.store(monkeypatch)


@pytest.fixture
def altered(server, store, monkeypatch):
    """Gives the same store, with each reply passed through a function."""
    with ExitStack() as cleanup:

        def reach(alter):
            use_endpoint(monkeypatch, cleanup.enter_context(faulty_proxy(server, alter)))
            return Store(store.objects.url)

        yield reach


def test_a_model_lives_its_whole_life_in_a_bucket(shared_store, store):
    rows = samples.readings(3)
    for model in ("readings@1", "readings@2"):
        copy_version(shared_store, model, store)
    np.testing.assert_array_equal(
        store.load("readings").encode(rows), shared_store.load("readings").encode(rows)
    )

    store.promote("readings", republish(store, "readings").version)
    assert [removal.id for removal in prune(store, Retention(older_than=0, keep=1))] == ["readings@2"]
    assert store.rollback("readings") == 1

    store.delete("readings")
    assert (store.names(), store.objects.keys("models/readings/bundles")) == ([], [])
    assert copy_version(shared_store, "readings", store).version == 4


def test_a_data_set_of_several_parts_comes_back_whole(store, tmp_path):
    (tmp_path / "large").write_bytes(content := np.random.default_rng(0).bytes(11 * 2**20))

    Datasets(store).download(Datasets(store).add(tmp_path / "large", {}), tmp_path / "back")

    assert (tmp_path / "back").read_bytes() == content


def test_the_parts_of_an_upload_grow_so_that_there_are_never_too_many(store, server, monkeypatch):
    monkeypatch.setattr(bucket, "_MAX_PARTS", 2)
    before = len(server.requests())

    store.objects.put("large", bytes(11 * 2**20))

    assert sum("partNumber" in path for _, path in server.requests()[before:]) == 2


def test_a_long_download_outlasts_a_stall_that_would_fail_a_record(store, altered, monkeypatch):
    def stall(request, reply):
        reply.extensions["stall"] = 1.5 * request.url.path.endswith("large")
        return reply

    store.objects.put("large", content := bytes(6 * 2**20))
    monkeypatch.setattr(bucket, "RECORD_TIMEOUT", timedelta(seconds=1))

    assert altered(stall).objects.get("large") == content


def test_listings_go_on_past_their_first_page(shared_store, store, altered, server):
    def two_at_a_time(request, reply):
        if "list-type" not in request.url.params:
            return reply
        return httpx.get(request.url.copy_add_param("max-keys", 2), headers=request.headers, trust_env=False)

    for _ in range(5):
        store.promote("readings", republish(shared_store, "readings", into=store).version)
    paged = altered(two_at_a_time)

    assert (paged.versions("readings"), paged.promotion("readings").version) == ([1, 2, 3, 4, 5], 5)
    assert len(paged.objects.footprints("models/readings/versions")) == 5
    assert any("continuation-token" in path for _, path in server.requests())


def test_a_create_whose_reply_was_lost_counts_as_won_and_only_for_its_writer(shared_store, altered):
    def lose_replies(request, reply):
        landed = "if-none-match" in request.headers and reply.is_success
        return httpx.Response(503, content=b"lost") if landed else reply

    store = altered(lose_replies)

    assert republish(shared_store, "readings", into=store).version == 1
    assert store.promote_after(seen := store.promotion("readings"), "readings", 1)
    assert not store.promote_after(seen, "readings", 1)
    job = store.jobs.submit(JobRequest(model="readings", dataset="abc"))
    assert job.claim("worker", lease=60).number == 1
    assert (store.versions("readings"), [job.id for job in store.jobs.unfinished()]) == ([1], [job.id])


def test_a_manifest_that_may_have_landed_keeps_its_files(shared_store, store, altered):
    def fail_on_manifests(request, reply):
        return httpx.Response(500, content=b"?") if request.url.path.endswith("manifest.json") else reply

    with pytest.raises(Unavailable, match="500"):
        republish(shared_store, "readings", into=altered(fail_on_manifests))

    assert store.promote("readings", 1) == 1


def test_a_rollback_whose_reply_never_comes_is_reported_as_made(shared_store, store, altered, monkeypatch):
    def stall(request, reply):
        time.sleep(1.5 * (request.method == "PUT" and "/promotions/" in request.url.path))
        return reply

    for _ in range(2):
        store.promote("readings", republish(shared_store, "readings", into=store).version)
    monkeypatch.setattr(bucket, "RECORD_TIMEOUT", timedelta(seconds=1))

    assert altered(stall).rollback("readings") == 1


def test_a_create_that_meets_a_conflict_is_sent_again(store, altered):
    conflicts = [httpx.Response(409, text="<Code>ConditionalRequestConflict</Code>")] * 2

    def conflict(request, reply):
        if request.method == "PUT" and request.url.path.endswith("/record") and conflicts:
            store.objects.discard("record")
            return conflicts.pop()
        return reply

    assert altered(conflict).objects.create("record", b"ours")
    assert (store.objects.get("record"), conflicts) == (b"ours", [])


def test_a_server_that_ignores_create_only_writes_is_given_no_version(shared_store, store, altered):
    def overwrite(_, reply):
        return httpx.Response(200, headers={"ETag": '"a"'}, text="") if reply.status_code == 412 else reply

    with pytest.raises(SetupError, match="ignores If-None-Match"):
        republish(shared_store, "readings", into=altered(overwrite))
    assert store.objects.keys("models") == []


def test_asking_whether_a_promotion_has_changed_costs_one_read_and_no_listing(shared_store, store, server):
    copy_version(shared_store, "readings", store)
    seen, before = store.promotion("readings"), len(server.requests())

    assert store.promotion("readings", seen) == seen
    ((method, path),) = (sent for sent in server.requests()[before:] if "latentry.json" not in sent[1])
    assert method == "GET" and path.endswith(f"/promotions/{seen.number + 1}.json")

    store.promote("readings", republish(store, "readings").version)
    assert store.promotion("readings", seen).version == 2


def test_only_one_caller_waits_for_a_silent_server_and_all_get_through_once_it_is_back(store, server):
    os.kill(server.process.pid, signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="did not answer in time"):
            store.names()
        with ThreadPoolExecutor(2) as pool:
            (turned_away,), (waiting,) = wait(
                [pool.submit(store.names) for _ in range(2)], None, FIRST_COMPLETED
            )
            os.kill(server.process.pid, signal.SIGCONT)
    finally:
        os.kill(server.process.pid, signal.SIGCONT)

    assert isinstance(turned_away.exception(), Unavailable)
    assert waiting.result() == store.names() == []


def test_a_refusal_is_named_without_the_credentials_that_it_echoes(altered):
    def echo(request, _):
        return httpx.Response(
            403, text=f"<Error><Code>SignatureDoesNotMatch</Code>{request.headers.raw}</Error>"
        )

    with pytest.raises(Unavailable, match="answered SignatureDoesNotMatch") as raised:
        altered(echo).names()

    assert not any(key in "".join(traceback.format_exception(raised.value)) for key in KEYS.values())


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [(403, "AccessDenied", "s3:ListBucket"), (403, "RequestTimeTooSkewed", "clock"), (301, "", "AWS_REGION")],
)
def test_a_refusal_with_a_usual_cause_names_it(altered, status, code, words):
    with pytest.raises(Unavailable, match=words):
        altered(lambda *_: httpx.Response(status, text=f"<Code>{code}</Code>")).names()


def test_a_bucket_that_is_not_there_is_not_taken_for_an_empty_store(store):
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        Store("s3://misspelt").load("readings")


@pytest.mark.parametrize(
    ("url", "variable", "value", "words"),
    [
        ("s3://key:hunter2@bucket", "AWS_REGION", "us-east-1", "write s3://BUCKET"),
        ("ftp://key:hunter2@127.0.0.1", "AWS_REGION", "us-east-1", "unknown kind"),
        ("s3://bucket", "AWS_SESSION_TOKEN", "hunter2\n", "AWS_SESSION_TOKEN holds a line break"),
        ("s3://bucket", "AWS_ENDPOINT_URL", "http://key:hunter2@127.0.0.1:9", "AWS_ENDPOINT_URL cannot"),
        ("s3://bucket", "AWS_ENDPOINT_URL", "127.0.0.1:9", "write https://HOST"),
    ],
)
def test_a_bad_setting_is_refused_without_being_repeated(store, monkeypatch, url, variable, value, words):
    monkeypatch.setenv(variable, value)

    with pytest.raises(InvalidOption, match=words) as raised:
        Store(url)

    assert "hunter2" not in str(raised.value)
