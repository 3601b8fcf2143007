"""What an operator does to a model stands, whatever its jobs are doing."""

import json
import os
import signal
import subprocess
from contextlib import chdir, suppress
from pathlib import Path

import grpc
import pytest

from latentry.api.client import Client
from latentry.api.errors import BrokenBundle, Conflict, NotFound
from latentry.api.stubs import latentry_pb2 as pb
from latentry.cli.background import COMMAND
from latentry.cli.main import run
from latentry.jobs.job_service import JobService
from latentry.models.prune import Retention, prune
from latentry.models.store.job import Job
from latentry.models.store.job_index import JobRequest
from latentry.models.store.repository import Repository
from latentry.training import job as training_job
from latentry.training import train
from latentry.training.progress import SilentProgress
from support.stores import bundle_file, contents, republish


def attempt(site, job, *, dies=False):
    """One attempt, in this process. One that `dies` does so just before its result."""
    order = {"store": site.store.objects.location, "job": job.id, "device": "cpu", "seconds": 3600}
    told = {}
    with chdir(site.scratch):
        training_job.run_attempt(order | {"attempt": job.claim("worker", lease=0).number}, told.update)
    if not dies:
        job.finish(training_job.JobResult(**told["result"]))
    return job.status()


def store_versions(site, shared_store, versions):
    """That many versions of `table`, each promoted in its turn."""
    for _ in range(versions):
        site.store.promote(
            "table", republish(shared_store, "readings", into=site.store, name="table").version
        )


def without_space(site, *words):
    """A command that can write no byte to any file."""
    command = ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", *COMMAND, *words, "--json"]
    env = os.environ | {"LATENTRY_STORE": site.store.objects.url}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def test_a_key_whose_job_was_pruned_trains_the_new_data(site):
    def nightly():
        return attempt(
            site, site.job_index.submit(JobRequest.parse(site.request(promote="always")), "nightly")
        )

    first = nightly()
    prune(site.store, Retention(older_than=0))
    site.table.write_text(site.table.read_text() + "1,2,3\n")
    second = nightly()

    assert (first.version, second.version, site.store.promotion("table").version) == (1, 2, 2)
    assert site.store.manifest("table").job == second.id != first.id


def test_a_rollback_stands_when_the_job_that_it_undid_is_retried(site):
    train(site.table, "table", method="pca", store=site.store)
    attempt(site, job := site.submit(promote="always"), dies=True)
    assert site.store.rollback("table") == 1

    status = attempt(site, job)

    assert (status.status, status.version, status.promoted) == ("succeeded", 2, False)
    assert "Version 1 was chosen after" in status.reason and site.store.promotion("table").version == 1


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_stalled_attempt_that_wakes_after_its_job_succeeded_changes_nothing(site, monkeypatch, is_pruned):
    job, publish = site.submit(promote="never"), Repository.publish

    def overtaken(*arguments):
        monkeypatch.undo()
        assert attempt(site, job).version == 1
        if is_pruned:
            republish(site.store, "table@1", job=None)
            prune(site.store, Retention(older_than=0, keep=1))
        return publish(*arguments)

    monkeypatch.setattr(Repository, "publish", overtaken)
    with suppress(NotFound):  # the job's records are pruned too
        attempt(site, job, dies=True)

    assert site.store.versions("table") == [2 if is_pruned else 1]


def test_a_key_whose_jobs_records_were_erased_by_hand_gives_a_new_job(site):
    def nightly():
        return attempt(site, site.job_index.submit(JobRequest.parse(site.request()), "nightly"))

    site.store.objects.erase(f"jobs/{nightly().id}")

    assert [nightly().version, site.job_index.page().jobs[0].version] == [2, 2]


def test_a_time_limit_is_kept_within_the_limit_on_jobs(site):
    assert attempt(site, site.submit(time_limit=10_000)).status == "succeeded"
    assert site.store.manifest("table").recipe.time_limit == 2700


def test_a_rollback_takes_effect_when_only_a_drift_baseline_is_missing(site, shared_store):
    store_versions(site, shared_store, 2)
    bundle_file(site.store, "table@1", "baseline.json").unlink()
    http = site.service().http

    assert http.post("/models/table/rollback", content=iter([])).json()["version"] == 1
    assert http.post("/encode?model=table", json={"inputs": [[1, 2, 3, 4, 5]]}).json()["version"] == 1


def test_a_job_that_is_given_up_after_it_stored_its_version_says_which(site):
    attempt(site, job := site.submit(), dies=True)

    job.fail("It was killed.")

    assert (job.status().status, job.status().version, job.status().promoted) == ("succeeded", 1, True)


def test_a_job_can_be_cancelled_after_a_worker_died_as_it_began_to_publish(site, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Repository, "publish", die)
    with pytest.raises(KeyboardInterrupt):
        attempt(site, job := site.submit())
    job.claim("the next", lease=3600)

    assert job.cancel().status == "cancelled"


def test_a_job_that_died_between_storing_and_the_gate_can_be_cancelled(site, shared_store, monkeypatch):
    def die(_):
        raise KeyboardInterrupt

    store_versions(site, shared_store, 2)
    monkeypatch.setattr(Job, "commit", die)
    with pytest.raises(KeyboardInterrupt):
        attempt(site, job := site.submit(fresh=True))
    assert site.store.versions("table") == [1, 2, 3]

    assert job.cancel().status == "cancelled"
    assert (site.store.versions("table"), site.store.promotion("table").version) == ([1, 2], 2)


@pytest.mark.parametrize(
    ("promote", "advice"), [("always", "roll 'table' back"), ("never", "not being served")]
)
def test_a_late_cancel_advises_a_rollback_only_of_the_jobs_own_version(site, promote, advice):
    attempt(site, job := site.submit(promote=promote))
    with pytest.raises(Conflict, match=advice):
        job.cancel()


def test_a_rollback_stands_from_the_moment_that_a_job_shows_as_running(site, shared_store):
    store_versions(site, shared_store, 2)
    job = site.submit(fresh=True, promote="always")
    job.claim("still loading torch", lease=0)
    site.store.rollback("table")

    assert (attempt(site, job).promoted, site.store.promotion("table").version) == (False, 1)


def test_a_job_fails_with_the_reason_if_its_models_promotions_are_damaged(site, shared_store):
    store_versions(site, shared_store, 1)
    job = site.submit(fresh=True)
    for record in Path(site.store.objects.location, "models/table/promotions").glob("*.json"):
        record.write_text("{broken")

    with suppress(BrokenBundle):  # from tidying up
        attempt(site, job)
    assert job.status().status == "failed" and "promotions" in job.status().error


def test_pruning_a_deleted_models_data_set_erases_its_newer_job_records(site):
    attempt(site, job := site.submit())
    site.store.delete("table")
    for file in Path(site.store.objects.location, "datasets").rglob("*"):
        os.utime(file, (0, 0))

    for dry_run in (True, False):
        assert [each.kind for each in prune(site.store, Retention(), dry_run=dry_run)] == ["dataset", "job"]
    assert not job.exists()


def test_a_rollback_takes_its_expected_version_from_the_query_too(site, shared_store):
    store_versions(site, shared_store, 3)
    post = site.service().http.post

    assert [post("/models/table/rollback?from_version=3").status_code for _ in range(2)] == [200, 409]
    assert post("/models/table/rollback", content=b"null").json()["version"] == 1


@pytest.mark.parametrize("stage", ["export", "publish"])
def test_a_model_that_is_deleted_while_it_is_trained_by_hand_stays_deleted(site, stage):
    class Deleting(SilentProgress):
        """Deletes the model when the run reaches `stage`."""

        def update(self, now, *_):
            if now == stage and site.store.names():
                site.store.delete("table")

    train(site.table, "table", method="pca", store=site.store)
    with pytest.raises(Conflict, match="was deleted while"):
        train(site.table, "table", store=site.store, progress=Deleting(), fresh=True, method="pca")

    assert site.store.names() == site.store.objects.keys("models/table/bundles") == []
    assert train(site.table, "table", method="pca", store=site.store).promoted


def test_deleting_a_model_cancels_its_jobs_and_a_name_is_first_trained_once(site):
    service, request = site.service(), site.request(new=True)
    http = service.http
    running = http.post("/jobs", json=request).json()["id"]
    os.kill(training := site.training_process(service.process), signal.SIGSTOP)
    queued = http.post("/jobs", json=site.request()).json()["id"]

    again = http.post("/jobs", json=request)
    assert again.status_code == 409 and "There is a model of that name" in again.json()["error"]
    assert http.get("/models").json()["training"] == [{"name": "table", "job": running, "status": "running"}]

    assert http.delete("/models/table").json() == {"deleted": "table"}
    assert [http.get(f"/jobs/{id}").json()["status"] for id in (running, queued)] == ["cancelled"] * 2
    site.gone(training)
    assert http.get("/models").json() == {"models": [], "training": []}
    assert http.delete("/models/table").status_code == 404


def test_a_first_training_fails_if_its_name_is_taken_while_it_waits(site, shared_store):
    job = site.submit(new=True, promote="always")
    store_versions(site, shared_store, 1)

    assert "There is a model of that name" in attempt(site, job).error
    assert site.store.versions("table") == [1]


def test_a_job_fails_if_one_ahead_of_it_changes_what_it_was_planned_to_inherit(site):
    train(site.table, "table", method="pca", ignore=["c"], store=site.store)
    same, other = site.submit(promote="always"), site.submit(fresh=True, promote="always")

    assert attempt(site, same).version == 2
    assert attempt(site, site.submit(planned_on=1)).version == 3
    assert attempt(site, other).version == 4
    assert "would inherit other settings or columns" in attempt(site, site.submit(planned_on=1)).error


@pytest.mark.parametrize("first", ["model", "data set"])
def test_no_cell_is_left_in_job_records_once_a_model_and_its_data_set_are_deleted(site, first):
    trained, failed = site.submit(), site.submit()
    trained.heartbeat(trained.claim("worker", 0), training_job.JobProgress(notes=["Skipped 'Ada Quill'."]), 0)
    assert attempt(site, trained).version == 1
    failed.fail("'Ada Quill' is not a number.")
    steps = [
        lambda: site.store.delete("table"),
        lambda: JobService(site.store).delete_dataset(failed.spec.dataset),
    ]

    steps.pop(first == "data set")()
    assert trained.status().status == "succeeded"
    steps.pop()()

    assert site.job_index.page().jobs == []
    assert not any(b"Quill" in (content or b"") for content in contents(site.store).values())


def test_space_can_be_freed_on_a_full_disk(site, shared_store):
    store_versions(site, shared_store, 4)
    republish(shared_store, "readings", into=site.store)
    job = site.submit()
    (site.folder / "store/latentry.json").write_text('{"format":1}')

    pruned = without_space(site, "prune", "--older-than=0", "--keep=1", "--rollbacks=1")
    assert [removal["id"] for removal in pruned["removed"]] == ["table@1", "table@2"]
    assert site.store.promotion("table").history == (3, 4) and site.store.load("table").version == 4

    assert without_space(site, "delete", "table") == {"deleted": "table"}
    assert (site.store.names(), job.status().status) == (["readings"], "cancelled")
    assert site.store.objects.keys("models/table/bundles") == []
    assert republish(shared_store, "readings", into=site.store, name="table").version == 5


def test_a_rollback_that_names_the_version_it_leaves_happens_once(site, shared_store, capsys):
    store_versions(site, shared_store, 5)
    service, command = site.service(), ["rollback", "table", "--store", site.store.objects.url]

    replies = [service.http.post("/models/table/rollback", json={"from_version": 5}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [200, 409]
    assert "serves version 4 and not 5" in replies[1].json()["error"]
    with pytest.raises(grpc.RpcError, match="serves version 4"):
        service.grpc.Rollback(pb.ModelRequest(name="table", from_version=5))
    with Client(service.url, trust_env=False) as client:
        assert client.rollback("table", from_version=4).version == 3
        with pytest.raises(Conflict):
            client.rollback("table", from_version=4)
    assert [run([*command, "--from-version=3"]) for _ in range(2)] == [0, 1]
    assert site.store.promotion("table").version == 2


def test_the_delete_command_takes_no_version(site, shared_store, capsys):
    store_versions(site, shared_store, 2)

    assert run(["delete", "table@1", "--store", site.store.objects.url]) == 1
    assert "Nothing was deleted" in capsys.readouterr().err and site.store.versions("table") == [1, 2]
