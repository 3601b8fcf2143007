"""`latentry train` and `latentry methods`."""

import json
import signal
import subprocess

import pytest

from latentry.cli.background import COMMAND
from latentry.models import Store
from latentry.models.runtime import Runtime
from support import samples
from support.commands import assert_refused, latentry
from support.stores import contents


def test_train_prints_one_json_object_and_the_same_seed_gives_the_same_model(
    command, store_copy, table, tmp_path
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
    assert store.manifest("a").checksums == store_copy.manifest("b").checksums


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
def test_train_refuses_a_bad_request_and_stores_nothing(command, store_copy, table, flags, words):
    before = contents(store_copy)
    assert_refused(command("train", table, "--name", "new", *flags), *words)
    assert contents(store_copy) == before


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


def test_methods_lists_each_method_and_its_options(command):
    assert "som" in command("methods").stdout and "grid" in command("methods", "som").stdout
