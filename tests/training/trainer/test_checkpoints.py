"""A fit that is cut short goes on from its last checkpoint."""

import numpy as np
import pandas as pd
import pytest
import torch

from latentry.data.readers import load_dataset
from latentry.models import Store
from latentry.models.recipe import Recipe
from latentry.training.fitting import fit_network
from latentry.training.run import run_training
from latentry.training.trainer import checkpoints, early_stopping, loop

STEPS = 80  # 20 epochs of 510 rows, 128 at a time


class Killed(Exception):
    pass


class Shelf:
    """Keeps the latest checkpoint, and can end the run at a given save."""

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
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)


@pytest.fixture
def attempt(customers, progress):
    def attempt(method, repository, run="run"):
        recipe = Recipe(
            method=method, options={"epochs": 20, "batch_size": 128, "clusters": 3, "hidden": [32]}
        )
        saved = checkpoints.Checkpoints(repository, run)
        return fit_network(load_dataset(customers), recipe, progress, checkpoints=saved)

    return attempt


def left_by(attempt, method, saves):
    repository = Shelf(dies_at=saves)
    with pytest.raises(Killed):
        attempt(method, repository)
    return Shelf(repository.content)


@pytest.mark.parametrize(("method", "steps", "left"), [("ae", STEPS, 20), ("gan", STEPS + STEPS // 4, 5)])
def test_a_second_attempt_takes_only_the_steps_that_are_left(attempt, progress, method, steps, left):
    """The GAN is cut short in its second descent, so its first must come back whole."""
    repository = left_by(attempt, method, steps - left + 1)
    resumed, unbroken = attempt(method, repository), attempt(method, Shelf())
    assert repository.saves == left
    assert "Resuming from a checkpoint, 75% of the way through." in progress.notes
    assert resumed.metrics["loss"] == pytest.approx(unbroken.metrics["loss"], rel=0.05)
    assert resumed.metrics["curve"][0] == unbroken.metrics["curve"][0]


def test_the_optimiser_goes_on_where_it_was(attempt, monkeypatch):
    repository, counts, step = left_by(attempt, "ae", 31), [], loop._Mover.step

    def counting(mover, *arguments):
        counts.append(int(mover.optimiser.states[-1]["step"]))
        return step(mover, *arguments)

    monkeypatch.setattr(loop._Mover, "step", counting)
    attempt("ae", repository)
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
    keepers, begin = [], early_stopping._Keeper.__init__
    monkeypatch.setattr(
        early_stopping._Keeper, "__init__", lambda own, *rest: keepers.append(own) or begin(own, *rest)
    )

    def fit(repository):
        fit_network(dataset, recipe, progress, checkpoints=checkpoints.Checkpoints(repository, "run"))
        return keepers[-1]

    unbroken = fit(whole := Shelf())
    with pytest.raises(Killed):
        fit(cut_short := Shelf(dies_at=whole.saves))
    resumed = fit(Shelf(cut_short.content))

    assert resumed._judge() == unbroken._judge()
    assert all(map(torch.equal, resumed._objective.parameters, unbroken._objective.parameters))


def test_a_damaged_checkpoint_or_another_runs_is_ignored(attempt):
    content = left_by(attempt, "ae", 40).content
    for repository, run in (
        (Shelf(content), "another run"),
        (Shelf(content[:-100]), "run"),
        (Shelf(b"?"), "run"),
    ):
        attempt("ae", repository, run)
        assert repository.saves == STEPS


def test_a_run_resumes_and_publishes_one_version(customers, progress, tmp_path):
    store, recipe, repository = (
        Store(tmp_path),
        Recipe(method="ae", options={"epochs": 20}),
        Shelf(dies_at=41),
    )
    with pytest.raises(Killed):
        run_training(customers, "shop", recipe, store, progress=progress, checkpoint=repository)
    outcome = run_training(customers, "shop", recipe, store, progress=progress, checkpoint=repository)
    assert (outcome.version, repository.saves) == (1, 41 + 40)
    assert outcome.metrics["loss"] < 0.2 * outcome.metrics["baseline_loss"]
