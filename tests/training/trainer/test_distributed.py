"""One run over two processes, started by torchrun on loopback."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from latentry.cli.background import clean_environment
from latentry.models import Store
from latentry.training import train
from support import samples
from support.service import free_port

OPTIONS = {"epochs": 30, "latent": 8, "clusters": 4}


def torchrun(folder, *arguments):
    """Run `arguments` on two ranks that meet on loopback."""
    meeting = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    finished = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *meeting, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=folder,
        env=clean_environment({"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}),
        timeout=900,
    )
    assert finished.returncode == 0, finished.stderr
    return finished


def test_two_ranks_publish_one_version_as_good_as_one_ranks(fit, digits, tmp_path):
    np.savez(tmp_path / "digits.npz", images=digits)
    flags = [
        "--method=ae",
        "--device=cpu",
        "--json",
        *(f"--set={key}={value}" for key, value in OPTIONS.items()),
    ]
    finished = torchrun(tmp_path, "-m", "latentry.cli", "train", "digits.npz", "--name=digits", *flags)
    outcome = json.loads(finished.stdout)
    assert (outcome["version"], outcome["promoted"]) == (1, True)
    assert Store(tmp_path / "latentry-store").versions("digits") == [1]
    assert finished.stderr.count("Training ae on cpu.") == 1
    assert outcome["metrics"]["loss"] == pytest.approx(fit(digits, "ae", **OPTIONS).metrics["loss"], rel=0.08)


def test_two_ranks_retrain_a_teacher_and_the_first_distils_it(tmp_path):
    rows, store = samples.customers(300), Store(tmp_path / "latentry-store")
    train(rows, "shop", method="ae", latent=3, clusters=3, epochs=30, store=store)
    train(
        rows, "shop", method="distill", source="shop", generated=700, epochs=30, promote="always", store=store
    )
    samples.customers(300, seed=1).to_csv(tmp_path / "later.csv", index=False)

    finished = torchrun(tmp_path, "-m", "latentry.cli", "train", "later.csv", "--name=shop", "--json")
    assert json.loads(finished.stdout)["version"] == 4
    teacher, student = store.manifest("shop@3"), store.manifest("shop@4")
    assert (teacher.method, student.method, student.source) == ("ae", "distill", "shop@3")
    assert store.versions("shop") == [1, 2, 3, 4]


def test_ranks_share_each_batch_and_end_with_the_same_weights_under_a_time_limit(tmp_path):
    torchrun(tmp_path, Path(__file__).with_name("fit_on_each_rank.py"))
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first[:2] == second[:2]
    assert len(first[2]) == len(second[2]) == 64
    assert first[2] != second[2]
