"""`latentry evaluate`, on a stored model."""

import json

import pytest

from latentry.cli.main import run
from latentry.reports import evaluation
from support import samples


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with the training rows and fresh ones, as CSV."""
    folder = tmp_path_factory.mktemp("evaluate")
    samples.customers().to_csv(folder / "training.csv", index=False)
    samples.customers(300, seed=1).to_csv(folder / "fresh.csv", index=False)
    return folder


@pytest.fixture
def evaluate(shared_store, folder, capsys):
    """Runs the command on a file of `folder`, and returns its status and output."""

    def evaluate(file, *flags):
        status = run(
            ["evaluate", "customers", str(folder / file), "--store", shared_store.objects.location, *flags]
        )
        return status, "".join(capsys.readouterr())

    return evaluate


def test_it_measures_every_kind_of_answer(evaluate):
    report = json.loads(evaluate("fresh.csv", "--json", "--target", "plan")[1])
    assert report["anomalies"]["share_over_1"] < 0.05
    assert report["anomalies"]["mismatched_rows_auc"] > 0.8
    assert report["filling"]["number_error"] < report["filling"]["baseline"]["number_error"]
    assert report["samples"]["column_gap"] < 0.1
    assert report["samples"]["auc"] == pytest.approx(report["samples"]["real_rows_auc"], abs=0.1)
    assert report["copies"]["distance_ratio"] > 0.8 and report["copies"]["exact"] == 0
    assert "region" in report["clusters"]["labels"]


def test_it_says_when_the_rows_are_the_training_rows(evaluate):
    assert "trained on these rows" in evaluate("training.csv")[1]
    assert "trained on these rows" not in evaluate("fresh.csv")[1]


def test_filling_is_never_scored_on_rows_that_were_trained_on(evaluate, shared_store):
    rows = [
        json.loads(evaluate(file, "--json")[1])["filling"]["rows"] for file in ("training.csv", "fresh.csv")
    ]
    assert rows == [shared_store.manifest("customers").metrics["held_out_rows"], 300]


def test_without_scikit_learn_it_says_what_is_left_out(evaluate, monkeypatch):
    monkeypatch.setattr(evaluation, "find_spec", lambda name: None)
    report = json.loads(evaluate("fresh.csv", "--json")[1])
    assert "auc" not in report["samples"] and "train extra" in " ".join(report["notes"])


@pytest.mark.parametrize(("target", "fix"), [("plna", "plan"), ("spend", "2 to 20 values")])
def test_a_target_that_cannot_be_learned_is_refused(evaluate, target, fix):
    status, text = evaluate("fresh.csv", "--target", target)
    assert status == 1 and fix in text
