"""What each command prints, writes and refuses."""

import csv
import io
import json
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

from latentry.cli.background import COMMAND
from latentry.models import Store
from latentry.models.runtime import Runtime
from latentry.models.store.job_index import JobRequest
from support import samples
from support.commands import assert_refused, latentry
from support.stores import contents


def test_train_prints_one_json_object_and_the_same_seed_gives_the_same_model(
    command, own_store, table, tmp_path
):
    samples.customers(200).to_csv(table, index=False)
    flags = ["--label", "region", "--kind", "age=number", "--set", "epochs=3", "--seed", 5, "--json"]
    first = latentry("train", table, "--name=a", *flags, cwd=tmp_path)
    command("train", table, "--name=b", *flags)
    outcome = json.loads(first.stdout)
    assert (outcome["name"], outcome["version"], outcome["promoted"]) == ("a", 1, True)
    assert outcome["reason"] and outcome["fit_seconds"] > 0 and outcome["metrics"]["loss"] > 0
    kinds = ["number", "category", "number", "boolean", "datetime", "number"]
    assert outcome["columns"] == [
        {"name": n, "kind": k} for n, k in zip(samples.CUSTOMER_COLUMNS, kinds, strict=True)
    ]
    assert "id" in first.stderr and "cpu" in first.stderr
    store = Store(tmp_path / "latentry-store")
    assert store.manifest("a").checksums == own_store.manifest("b").checksums


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--method", "vea"], ["no method 'vea'", "'vae'"]),
        (["--set", "latnet=3"], ["no option 'latnet'", "'latent'"]),
        (["--set", "latent=-1"], ["'latent'", "-1"]),
        (["--set", "latent"], ["no '='"]),
        (["--seed", "x"], ["'seed'"]),
        (["--label", "regin"], ["'region'"]),
        (["--from", "nobody", "--method", "distill"], ["no model 'nobody'"]),
        (["--name", "../up"], ["not a valid model name"]),
        (["--colour"], ["--colour"]),
    ],
)
def test_train_refuses_a_bad_request_and_stores_nothing(command, own_store, table, flags, words):
    before = contents(own_store)
    assert_refused(command("train", table, "--name", "new", *flags), *words)
    assert contents(own_store) == before


@pytest.mark.parametrize("content", [None, b"", b"a,b\n", b"\x00\x01\x02\xff" * 50])
def test_an_unreadable_file_is_named(command, tmp_path, content):
    file = tmp_path / "odd.csv"
    if content is not None:
        file.write_bytes(content)
    assert_refused(command("train", file, "--name", "new"), "odd.csv")
    assert_refused(command("encode", "customers", file), "odd.csv")


def test_an_interrupted_training_leaves_no_trace(table, tmp_path):
    arguments = ["train", table, "--name=a", "--set=epochs=5000", "--store", tmp_path / "store"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Training") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "latentry: Interrupted.\n"
    assert process.returncode == 130 and not (tmp_path / "store").exists()


@pytest.mark.skipif(Runtime().device == "cuda", reason="this machine has CUDA")
def test_asking_for_cuda_where_there_is_none_is_refused(command, table):
    assert_refused(command("train", table, "--name=a", "--device=cuda"), "CUDA")
    assert_refused(command("encode", "customers", table, "--device=cuda"), "CUDA")
    assert_refused(latentry("serve", "--device=cuda", "--port=0", "--grpc-port=0"), "CUDA")


READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "arrow": pd.read_feather,
    "jsonl": lambda path: pd.read_json(path, lines=True),
    "json": lambda path: pd.DataFrame(
        {k: v for k, v in json.loads(path.read_text()).items() if k != "warnings"}
    ),
}


@pytest.mark.parametrize("suffix", READERS)
def test_each_output_format_holds_every_row_in_order(command, own_store, table, tmp_path, suffix):
    assert (
        command("cluster", "customers", table, "--keep", "id", "-o", tmp_path / f"out.{suffix}").returncode
        == 0
    )
    written, expected = (
        READERS[suffix](tmp_path / f"out.{suffix}"),
        own_store.load("customers").cluster(table),
    )
    assert list(written.id) == list(pd.read_csv(table).id)
    np.testing.assert_array_equal(written.clusters, expected.clusters)
    np.testing.assert_allclose(written.distances, expected.distances, rtol=1e-5)


def test_codes_saved_as_npy_decode_again(command, own_store, tmp_path):
    command("generate", "digits", "--count=2500", "--seed=1", "-o", tmp_path / "made.npy")
    made, model = np.load(tmp_path / "made.npy"), own_store.load("digits")
    np.testing.assert_array_equal(made, model.generate(2500, seed=1).outputs)
    command("encode", "digits", tmp_path / "made.npy", "-o", tmp_path / "codes.npy")
    command("generate", "digits", "--codes", tmp_path / "codes.npy", "-o", tmp_path / "again.npy")
    np.testing.assert_allclose(np.load(tmp_path / "again.npy"), model.reconstruct(made).outputs, atol=0.01)


def test_images_go_to_a_folder_or_a_sheet(command, own_store, tmp_path):
    made = own_store.load("digits").generate(5, seed=1).outputs
    for output in (f"{tmp_path}/made/", tmp_path / "sheet.png"):
        command("generate", "digits", "--count=5", "--seed=1", "-o", output)
    files = sorted((tmp_path / "made").iterdir())
    np.testing.assert_allclose([samples.pixels_of(file.read_bytes()) for file in files], made, atol=0.51)
    sheet = samples.pixels_of((tmp_path / "sheet.png").read_bytes())
    assert sheet.shape == (16, 24)
    np.testing.assert_allclose(sheet[8:, 8:16], made[4], atol=0.51)
    assert_refused(command("generate", "digits", "-o", tmp_path / "made"), "not empty")


def test_printed_csv_keeps_formulas_as_text_and_reads_back(command, tmp_path):
    frame = samples.customers(40, seed=1).assign(id=["-5", "@cmd", "+1+1", "-"] * 10)
    frame.to_csv(tmp_path / "in.csv", index=False)
    printed = command("denoise", "customers", tmp_path / "in.csv", "--only-missing", "--keep=id").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["id"] for row in rows[:4]] == ["-5", "'@cmd", "'+1+1", "-"]
    assert [row["plan"] for row in rows] == [plan.replace("=", "'=") for plan in frame.plan]
    assert [row["joined"] for row in rows] == list(frame.joined)
    (tmp_path / "out.csv").write_text(printed)
    again = command("cluster", "customers", tmp_path / "out.csv")
    assert (again.returncode, again.stderr) == (0, "")


def test_promote_and_rollback_show_in_models_and_show(command):
    assert command("promote", "readings@2").stdout == "readings now serves version 2.\n"
    assert command("models").stdout.splitlines()[-1].split()[:4] == ["readings", "2", "2", "pca"]
    assert command("rollback", "readings").stdout == "readings now serves version 1.\n"
    assert json.loads(command("show", "readings", "--json").stdout)["versions"] == [1, 2]
    assert command("show", "readings@2").stdout.startswith("readings@2, not promoted")
    assert_refused(command("promote", "readings"), "Name one version")
    assert_refused(command("rollback", "readings@1"), "latentry promote readings@1")
    assert_refused(command("show", "reading"), "did you mean 'readings'")


def test_methods_lists_each_method_and_its_options(command):
    assert "som" in command("methods").stdout and "grid" in command("methods", "som").stdout


def test_jobs_lists_the_newest_and_says_when_there_are_more(command, own_store):
    job_index = own_store.jobs
    ids = [job_index.submit(JobRequest(model="customers", dataset="rows")).id for _ in range(3)]
    some, every = command("jobs", "--limit=2"), command("jobs", "--limit=0", "--json")
    assert [line.split()[0] for line in some.stdout.splitlines()[1:]] == ids[:0:-1]
    assert "--limit 0" in some.stderr and every.stderr == ""
    assert [job["id"] for job in json.loads(every.stdout)["jobs"]] == ids[::-1]
    assert "cancelled" in command("jobs", ids[0], "--cancel").stdout
    assert command("jobs", ids[0], "--follow").returncode == 1


def test_the_demo_calls_all_five_operations_and_leaves_its_model(tmp_path):
    finished = latentry("demo", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    for operation in ("encode", "cluster", "reconstruct", "denoise", "generate"):
        assert f"POST /{operation}" in finished.stdout
    assert Store(tmp_path / "latentry-store").names() == ["demo-wine"]
