"""What pruning removes and keeps, also while others write."""

import json
import os
import time
from pathlib import Path

import pytest

from latentry.api.errors import BrokenBundle, Conflict, NotFound
from latentry.cli.main import run
from latentry.models import Store
from latentry.models.datasets import Datasets
from latentry.models.manifest import HELD_OUT
from latentry.models.prune import Retention, prune
from latentry.models.store.job_index import JobRequest
from latentry.models.store.repository import Repository
from support import samples
from support.service import eventually, running_service
from support.stores import bundle_file, contents, republish

LEAST = Retention(older_than=0, keep=1, rollbacks=1)


@pytest.fixture
def store(shared_store, tmp_path):
    """Ten versions of `readings`, of which the fourth is served."""
    store = Store(tmp_path / "store")
    for _ in range(10):
        republish(shared_store, "readings", into=store)
    store.promote("readings", 4)
    return store


def age(store, days):
    """Make all that the store holds by now look that old."""
    then = time.time() - days * 24 * 3600
    for path in contents(store):
        os.utime(path, (then, then))


def removed(store, retention=LEAST, kind="version"):
    """Prune, and return the ids of what was removed of one kind."""
    return [removal.id for removal in prune(store, retention) if removal.kind == kind]


def upload(store, tmp_path, text):
    """Store `text` as a data set, and return its id."""
    (tmp_path / "upload").write_text(text)
    return Datasets(store).add(tmp_path / "upload", {})


def submit(store, model="other", dataset="abc", **settings):
    """Submit a job that no worker runs."""
    return store.jobs.submit(JobRequest.parse({"model": model, "dataset": dataset, **settings}))


def before_first(monkeypatch, owner, method, intrusion):
    """Let another writer get in just before the first call of `method`."""

    def late(*arguments):
        monkeypatch.undo()
        intrusion()
        return getattr(owner, method)(*arguments)

    monkeypatch.setattr(owner, method, late)


def test_by_default_a_month_and_five_versions_are_kept(store):
    age(store, days=29)
    assert prune(store, Retention()) == []

    age(store, days=31)
    prune(store, Retention())
    assert store.versions("readings") == [4, 6, 7, 8, 9, 10]


def test_a_version_takes_its_held_out_rows_along_and_leaves_its_number_taken(store):
    size = sum(len(content or b"") for content in contents(store).values())

    freed = sum(removal.bytes for removal in prune(store, LEAST))

    assert store.versions("readings") == [4, 10]
    assert len(list(Path(store.objects.location).rglob(HELD_OUT))) == 2
    assert freed == pytest.approx(
        size - sum(len(content or b"") for content in contents(store).values()), abs=500
    )
    assert republish(store, "readings").version == 11


def test_rollbacks_work_as_far_back_as_was_asked_and_then_say_so(store):
    for version in (2, 7, 3, 9):
        store.promote("readings", version)

    prune(store, LEAST.model_copy(update={"rollbacks": 2}))

    assert store.versions("readings") == [3, 7, 9, 10]
    assert [store.rollback("readings") for _ in range(2)] == [3, 7]
    with pytest.raises(Conflict, match="nothing before version 7"):
        store.rollback("readings")


def test_the_source_of_a_kept_version_stays_and_that_of_a_removed_one_goes(store):
    for source in ("readings@1", "readings@2", "readings@3"):
        republish(store, "readings", name="student", source=source)
    store.promote("student", 2)

    prune(store, LEAST)

    assert (store.versions("student"), store.versions("readings")) == ([2, 3], [2, 3, 4, 10])


def test_a_waiting_job_keeps_its_data_set_and_source_until_it_ends(store, tmp_path):
    used, unused = upload(store, tmp_path, "a"), upload(store, tmp_path, "b")
    job = submit(store, dataset=used, **{"from": "readings@2"})

    assert removed(store, kind="dataset") == [unused]
    assert (store.versions("readings"), job.status().status) == ([2, 4, 10], "queued")

    job.cancel()
    assert [removal.id for removal in prune(store, LEAST)] == ["readings@2", used, job.id]
    assert store.objects.children("") == [".gitignore", "latentry.json", "models"]


@pytest.mark.parametrize("request_", [{"model": "readings"}, {"from": "readings"}])
def test_a_running_job_keeps_every_version_that_it_may_have_read_or_stored(store, request_):
    submit(store, **request_).claim("worker", lease=3600)

    assert prune(store, LEAST) == []


def test_files_with_no_manifest_or_record_go_only_once_they_are_abandoned(store):
    prune(store, LEAST)
    folder, id = Path(store.objects.location), "ab" * 16
    for half_written in (f"models/readings/bundles/{id}/held-out.npy#1", f"datasets/{id}/data#1"):
        (folder / half_written).parent.mkdir(parents=True)
        (folder / half_written).write_text("rows")
    assert prune(store, LEAST) == []

    age(store, days=1)
    assert prune(store, LEAST) == [("orphan", f"readings/{id}", 4), ("dataset", id, 4)]
    assert not list(folder.rglob(id))


def test_the_users_own_files_in_the_stores_folder_are_never_removed(store):
    prune(store, LEAST)
    for file in ("datasets/census/rows.csv", "jobs/nightly/run.sh", "models/bert/bundles/old/weights.bin"):
        (path := Path(store.objects.location, file)).parent.mkdir(parents=True)
        path.write_text("not Latentry's")
    age(store, days=400)
    before = contents(store)

    assert (prune(store, LEAST), contents(store)) == ([], before)


def test_a_slow_publication_is_left_whole_and_gets_no_number_that_was_used(store, monkeypatch):
    def overtake():
        for _ in range(2):
            republish(store, "readings")
        prune(store, LEAST)

    age(store, days=1)
    before_first(monkeypatch, store.objects, "create", overtake)

    assert store.promote("readings", republish(store, "readings").version) == 13
    assert store.versions("readings") == [4, 11, 12, 13]


def test_a_version_that_is_promoted_while_pruning_weighs_it_stays(store, monkeypatch):
    before_first(monkeypatch, Repository, "remove_after", lambda: store.promote("readings", 1))

    assert "readings@1" not in removed(store)
    assert (store.versions("readings"), store.load("readings").version) == ([1, 4, 10], 1)


def test_a_version_that_is_pruned_while_it_is_being_promoted_is_not_promoted(store, monkeypatch):
    before_first(monkeypatch, store.objects, "create", lambda: prune(store, LEAST))

    with pytest.raises(NotFound, match="no version 1"):
        store.promote("readings", 1)
    assert store.load("readings").version == 4


def test_an_interrupted_pruning_lets_nothing_that_it_began_be_promoted_and_the_next_finishes(
    store, monkeypatch
):
    def interrupt():
        raise KeyboardInterrupt

    before_first(monkeypatch, store.objects, "erase", interrupt)
    with pytest.raises(KeyboardInterrupt):
        prune(store, LEAST)

    with pytest.raises(NotFound, match="readings@2 is being removed"):
        store.promote("readings", 2)
    with pytest.raises(NotFound, match="being removed"):
        store.promote_after(store.promotion("readings"), "readings", 2)
    prune(store, Retention())
    assert (store.versions("readings"), store.promotion("readings").leaving) == ([4, 10], set())


def test_a_version_that_cannot_be_read_is_left_with_its_files(store):
    rows, manifests = (
        bundle_file(store, "readings@2", HELD_OUT),
        Path(store.objects.location, "models/readings/versions"),
    )
    (manifests / "2/manifest.json").write_text("{")
    age(store, days=1)

    prune(store, LEAST)
    assert store.versions("readings") == [2, 4, 10] and rows.exists()

    (manifests / "4/manifest.json").write_text("{")
    with pytest.raises(BrokenBundle, match="readings@4"):
        prune(store, LEAST)


def test_a_service_stops_serving_a_pruned_version(store):
    body = {"inputs": samples.readings(1).tolist()}
    with running_service(store.objects.location) as service:
        assert service.http.post("/encode?model=readings@2", json=body).json()["version"] == 2

        prune(store, LEAST)

        eventually(lambda: service.http.post("/encode?model=readings@2", json=body).status_code == 404)
        assert service.http.post("/encode?model=readings", json=body).json()["version"] == 4


def test_a_dry_run_lists_what_a_real_one_removes_and_changes_nothing(store, tmp_path, capsys):
    submit(store, dataset=upload(store, tmp_path, "a")).cancel()
    line, before = (
        ["prune", "--store", store.objects.url, "--older-than=0", "--keep=7", "--json"],
        contents(store),
    )

    assert run([*line, "--dry-run"]) == 0
    dry = json.loads(capsys.readouterr().out)
    assert contents(store) == before

    assert run(line) == 0
    assert json.loads(capsys.readouterr().out) == dry | {"dry_run": False}
    assert [entry["kind"] for entry in dry["removed"]] == ["version"] * 3 + ["dataset", "job"]


def test_the_command_prints_a_table_and_refuses_to_keep_nothing(store, capsys):
    line = ["prune", "--store", store.objects.url, "--older-than=0"]

    assert run([*line, "--keep=0"]) == 1
    assert "'keep' cannot be" in capsys.readouterr().err
    assert run([*line, "--keep=9"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["version", "readings@1"]
