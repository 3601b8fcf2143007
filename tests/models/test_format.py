"""What a newer release has stored is refused, and not a byte of it changes."""

import json
from pathlib import Path

import pandas as pd
import pytest

from latentry.api.errors import BrokenBundle, Unavailable
from latentry.cli.main import COMMANDS, run
from latentry.jobs.runner import Runner
from latentry.models import Store
from latentry.models.datasets import Datasets
from latentry.models.format import FORMAT
from latentry.models.store.job_index import JobRequest
from support import samples
from support.commands import assert_refused, latentry
from support.service import eventually, running_service
from support.stores import contents, republish

REFUSAL = f"is in format {FORMAT + 1}, and this program knows up to format {FORMAT}; upgrade Latentry."

ON_A_MODEL = [
    "train rows.csv --name readings",
    "train rows.csv --name readings --method pca --fresh",
    "train rows.csv --name student --method distill --from readings",
    *(
        f"{name} readings rows.csv"
        for name in ("encode", "reconstruct", "score", "cluster", "denoise", "predict")
    ),
    *(f"{name} readings" for name in ("generate", "report", "show", "rollback", "quantize", "delete")),
    "evaluate readings rows.csv",
    "clusters readings",
    "index readings rows.csv",
    "similar readings --duplicates",
    "promote readings@1",
    "export readings graphs",
    "copy readings --to other",
    "copy readings --store {shared_store} --to store --promote",
    "prune --older-than 0 --keep 1",
]
ON_THE_STORE = ["demo", "train rows.csv --name new --method pca", "models", "jobs", "jobs {job} --cancel"]
IN_A_PROCESS = ["serve --port 0 --grpc-port 0", "worker --redis redis://127.0.0.1:9"]


@pytest.fixture
def store(store_copy, tmp_path, monkeypatch):
    """It has something for each command to change, and lies in the working directory."""
    monkeypatch.chdir(tmp_path)
    names = store_copy.manifest("readings").data_schema.names
    pd.DataFrame(samples.readings(60), columns=names).to_csv("rows.csv", index=False)
    store_copy.promote("readings", 2)
    store_copy.dataset = Datasets(store_copy).add(Path("rows.csv"), {"problem": None, "columns": None})
    store_copy.job = store_copy.jobs.submit(JobRequest(model="other", dataset=store_copy.dataset))
    return store_copy


def raise_format(store, file):
    """Give a file of the store a newer format's number, and return the store's contents."""
    path = Path(store.objects.location, file)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    return contents(store)


def test_every_command_that_opens_a_store_is_tried_below():
    tried = {line.split()[0] for line in (*ON_A_MODEL, *ON_THE_STORE, *IN_A_PROCESS)}

    assert COMMANDS.keys() - tried == {"methods"}


@pytest.mark.parametrize(
    ("file", "lines"),
    [("latentry.json", ON_A_MODEL + ON_THE_STORE), ("models/readings/versions/2/manifest.json", ON_A_MODEL)],
    ids=["store", "version"],
)
def test_every_command_refuses_a_newer(store, shared_store, capsys, file, lines):
    before = raise_format(store, file)

    for line in lines:
        words = line.format(shared_store=shared_store.objects.location, job=store.job.id).split()
        assert run(["--store", "store", *words]) == 1, line
        assert REFUSAL in capsys.readouterr().err, line
        assert contents(store) == before, line


def test_a_newer_version_hides_no_other_but_its_name_cannot_be_changed(store):
    store.promote("readings", 1)
    before = raise_format(store, "models/readings/versions/2/manifest.json")

    assert store.load("readings").version == 1 and store.load("digits").version == 1
    for change in (store.delete, lambda name: republish(store, name), lambda name: store.promote(name, 1)):
        with pytest.raises(BrokenBundle, match=REFUSAL):
            change("readings")
    assert contents(store) == before


@pytest.mark.parametrize("line", IN_A_PROCESS)
def test_a_service_or_a_worker_does_not_start_on_a_newer_store(store, line):
    before = raise_format(store, "latentry.json")

    assert_refused(latentry(*line.split(), "--store", "store"), REFUSAL)
    assert contents(store) == before


def test_a_store_that_is_upgraded_under_a_service_is_left_alone_while_loaded_models_serve(store):
    store.job.claim("another worker", lease=3600)
    rows, job = {"inputs": samples.readings(1).tolist()}, store.job.id
    with running_service("store") as service:
        http = service.http
        before = raise_format(store, "latentry.json")
        writes = [
            http.post("/models/readings/promote", json={"version": 1}),
            http.post("/models/readings/rollback"),
            http.delete("/models/readings"),
            http.post("/datasets", content=Path("rows.csv").read_bytes()),
            http.post("/jobs", json={"model": "new", "dataset": store.dataset}),
            http.delete(f"/jobs/{job}"),
        ]
        eventually(lambda: REFUSAL in service.log.read_text() and http.get("/jobs").status_code == 503)
        paths = ["/models", "/models/readings", "/models/readings/report", f"/jobs/{job}"]
        reads = [*map(http.get, paths), http.post("/encode?model=readings@1", json=rows)]
        dataset = [http.request(verb, f"/datasets/{store.dataset}") for verb in ("GET", "DELETE")]

        for reply in (*writes, *reads, *dataset):
            assert reply.status_code == 503 and REFUSAL in reply.json()["error"], reply.request
        assert http.post("/encode?model=readings", json=rows).json()["version"] == 2
    assert contents(store) == before


def test_a_running_worker_claims_no_job_of_a_store_that_was_upgraded(store, caplog):
    before = raise_format(store, "latentry.json")

    Runner(store).run(store.job.id)

    assert REFUSAL in caplog.text and contents(store) == before


@pytest.mark.parametrize("marker", ["", "[]", '{"format": "2"}'])
def test_a_marker_that_gives_no_format_is_not_taken_for_this_one(tmp_path, marker):
    (tmp_path / "latentry.json").write_text(marker)

    with pytest.raises(Unavailable, match="gives no format"):
        Store(tmp_path).names()
