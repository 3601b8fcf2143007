"""A fit that is cut short goes on from its last checkpoint."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from latentry.data.readers.training_set import load_dataset
from latentry.models import Store
from latentry.models.recipe import Recipe
from latentry.training.fitting import fit_network
from latentry.training.run import run_training
from latentry.training.trainer import checkpoints, early_stopping, loop

STEPS = 80  # 20 epochs of 510 rows, 128 at a time


class Killed(Exception):
    """Ends a run, as a lost worker would."""


class Storage:
    """A `CheckpointStorage` in memory, which can end the run at a given save."""

    def __init__(self, content=None, dies_at=None):
        self.content, self.dies_at, self.saves = content, dies_at, 0

    def load(self):
        return self.content

    def save(self, content):
        self.content, self.saves = content, self.saves + 1
        if self.saves == self.dies_at:
            raise Killed


@pytest.fixture(autouse=True)
def saving_at_every_step(monkeypatch):
    """Make a checkpoint due at every step."""
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)


@pytest.fixture
def attempt(customers, progress):
    """A function that fits a method once, with checkpoints in the given storage."""

    def attempt(method, storage, run="run"):
        recipe = Recipe(
            method=method, options={"epochs": 20, "batch_size": 128, "clusters": 3, "hidden": [32]}
        )
        saved = checkpoints.Checkpointer(storage, run)
        return fit_network(load_dataset(customers), recipe, progress, checkpoints=saved)

    return attempt


def checkpoint_left_by(attempt, method, saves):
    """A storage with the checkpoint of an attempt that was killed at its `saves`th save."""
    storage = Storage(dies_at=saves)
    with pytest.raises(Killed):
        attempt(method, storage)
    return Storage(storage.content)


@pytest.mark.parametrize(("method", "steps", "left"), [("ae", STEPS, 20), ("gan", STEPS + STEPS // 4, 5)])
def test_a_second_attempt_takes_only_the_steps_that_are_left(attempt, progress, method, steps, left):
    """The GAN is cut short in its second stage, so its first must come back whole."""
    storage = checkpoint_left_by(attempt, method, steps - left + 1)
    resumed, unbroken = attempt(method, storage), attempt(method, Storage())
    assert storage.saves == left
    assert "Resuming from a checkpoint, 75% of the way through." in progress.notes
    assert resumed.metrics["loss"] == pytest.approx(unbroken.metrics["loss"], rel=0.05)
    assert resumed.metrics["curve"][0] == unbroken.metrics["curve"][0]


def test_the_optimiser_goes_on_where_it_was(attempt, monkeypatch):
    storage, counts, step = checkpoint_left_by(attempt, "ae", 31), [], loop._OptimiserStep.__call__

    def counting(update, *arguments):
        counts.append(int(update.optimiser.steps[-1]))
        return step(update, *arguments)

    monkeypatch.setattr(loop._OptimiserStep, "__call__", counting)
    attempt("ae", storage)
    assert counts == list(range(30, STEPS))


@pytest.mark.parametrize("method", ["transfer", "lupi"])
def test_a_resumed_fit_keeps_early_stoppings_best_weights_and_its_validation_rows(
    method, progress, monkeypatch
):
    """The labels are noise, so the best weights come early, and the run is killed at its last step."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 5)), columns=list("abcde")).assign(
        y=random.normal(size=200)
    )
    options = {"epochs": 40, "clusters": 2} | ({"privileged": "e"} if method == "lupi" else {})
    recipe = Recipe(method=method, label=["y"], options=options)
    dataset = load_dataset(
        table, recipe.model_copy(update={"label": ["y", "e"] if method == "lupi" else ["y"]})
    )
    trackers, begin = [], early_stopping._BestWeights.__init__
    monkeypatch.setattr(
        early_stopping._BestWeights, "__init__", lambda own, *rest: trackers.append(own) or begin(own, *rest)
    )

    def fit(storage):
        fit_network(dataset, recipe, progress, checkpoints=checkpoints.Checkpointer(storage, "run"))
        return trackers[-1]

    unbroken = fit(whole := Storage())
    with pytest.raises(Killed):
        fit(cut_short := Storage(dies_at=whole.saves))
    resumed = fit(Storage(cut_short.content))

    assert resumed.validation_loss() == unbroken.validation_loss()
    assert all(map(torch.equal, resumed.objective.parameters, unbroken.objective.parameters))


def test_a_checkpoint_that_is_damaged_or_of_another_run_or_format_is_ignored(attempt):
    content = checkpoint_left_by(attempt, "ae", 40).content
    metadata = {"run": "run", "descent": "0", "place": "[0.5, 1.0, [2.0]]"}  # as release 0.1.0 wrote it
    old_format = safetensors.torch.save({"0.0.0.weights": torch.zeros(2)}, metadata)
    for storage, run in (
        (Storage(old_format), "run"),
        (Storage(content), "another run"),
        (Storage(content[:-100]), "run"),
        (Storage(b"?"), "run"),
    ):
        attempt("ae", storage, run)
        assert storage.saves == STEPS


def test_a_run_resumes_and_publishes_one_version(customers, progress, tmp_path):
    store, recipe, storage = (
        Store(tmp_path),
        Recipe(method="ae", options={"epochs": 20}),
        Storage(dies_at=41),
    )
    with pytest.raises(Killed):
        run_training(customers, "shop", recipe, store, progress=progress, checkpoint=storage)
    outcome = run_training(customers, "shop", recipe, store, progress=progress, checkpoint=storage)
    assert (outcome.version, storage.saves) == (1, 41 + 40)
    assert outcome.metrics["loss"] < 0.2 * outcome.metrics["baseline_loss"]
