"""Students on tables: a surrogate of a simulation, and learning with privileged information."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import r2_score

from latentry.models.planning.reading import read_training_data
from latentry.models.recipe import Recipe
from latentry.training.fitting import fit_network
from latentry.training.progress import SilentProgress

from ..metric import Metric, mean_of_runs
from ..models import ModelCache
from ..splits import load_table

_SHOT = {"speed": (20, 120), "angle": (10, 80), "drag": (0.001, 0.02), "wind": (-15, 15), "height": (0, 50)}
_DRAWS, _FIRST_SEED = 100, 100  # the defaults were chosen on seeds under 100
# Lopez-Paz et al. (2016): the accuracy of the teacher, of the student alone, and of the taught one.
_PUBLISHED = {"clean labels": (96, 88, 95), "relevant columns": (98, 89, 97), "control": (90, 68, 70)}
_AS_IN_THE_PAPER = {"teacher_inputs": "privileged", "imitation": 1, "linear": True}
_FULL_BATCHES = {"batch_size": 200, "epochs": 100, "learning_rate": 0.008}


def surrogate(models: ModelCache) -> Iterator[Metric]:
    """A `distill` model predicts where and when a ball lands, under wind and drag."""
    training, started, test = _simulate_shots(2000, 0), time.process_time(), _simulate_shots(500, 100)
    simulating = time.process_time() - started
    model = models.train("ballistics", training, "distill", label=["distance", "seconds"])
    model.predict(test)
    started, predicted = time.process_time(), model.predict(test).predictions
    baselines = {"times as fast": simulating / (time.process_time() - started)}
    baselines["fit seconds"] = model.manifest.metrics["fit_seconds"]
    for column in predicted:
        score = r2_score(test[column], predicted[column])
        yield Metric(f"surrogate: R² of the {column}", "a simulation", score, baselines, min=0.99, spec=".5f")


def _simulate_shots(count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    shots = pd.DataFrame({name: random.uniform(*span, count) for name, span in _SHOT.items()})
    shots[["distance", "seconds"]] = [_flight(*shot) for shot in shots.itertuples(index=False)]
    return shots


def _flight(speed: float, angle: float, drag: float, wind: float, height: float) -> tuple[float, float]:
    def derivatives(_: float, state: np.ndarray) -> list[float]:
        _, _, across, up = state
        braking = drag * np.hypot(across - wind, up)
        return [across, up, -braking * (across - wind), -9.81 - braking * up]

    def lands(_: float, state: np.ndarray) -> float:
        return state[1]

    vars(lands).update(terminal=True, direction=-1)
    start = [0, height, speed * np.cos(np.radians(angle)), speed * np.sin(np.radians(angle))]
    path = solve_ivp(derivatives, (0, 60), start, events=lands, rtol=1e-6)
    return path.y[0, -1], path.t[-1]


def lupi(_: ModelCache) -> Iterator[Metric]:
    """Reproduce the paper's three experiments. Of 235 rows, 200 train, and the other 35 score the teacher."""
    for experiment, published in _PUBLISHED.items():
        scores = mean_of_runs(
            _paper_experiment(experiment, seed) for seed in range(_FIRST_SEED, _FIRST_SEED + _DRAWS)
        )
        for (role, accuracy), theirs in zip(scores.items(), published, strict=True):
            bounds = {"min": theirs - 2, "max": theirs + 2, "spec": ".1f"}
            yield Metric(
                f"lupi: accuracy, {role}", experiment, 100 * accuracy, {"published": theirs}, **bounds
            )


def _paper_experiment(experiment: str, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    weights, inputs = random.normal(size=50), random.normal(size=(10_235, 50))
    if experiment == "clean labels":
        hidden = (inputs @ weights)[:, None]
        labels = hidden[:, 0] + random.normal(size=len(inputs)) > 0
    elif experiment == "relevant columns":
        hidden = inputs[:, :3]
        labels = hidden @ weights[:3] > 0
    else:
        hidden, labels = inputs, inputs @ weights > 0
        inputs = hidden + random.normal(size=inputs.shape)
    privileged_columns = pd.DataFrame(hidden).add_prefix("s")
    rows = pd.concat(
        [pd.DataFrame(inputs).add_prefix("x"), privileged_columns, pd.Series(labels * 1, name="y")], axis=1
    )
    options = {"privileged": ",".join(privileged_columns), **_AS_IN_THE_PAPER, **_FULL_BATCHES}
    return _accuracies(rows[:235], rows[235:], "y", options)


def privileged(_: ModelCache) -> Iterator[Metric]:
    """`lupi` at its defaults on real tables, where many rows have privileged columns and few have a label."""
    cancer = load_breast_cancer(as_frame=True).frame
    adults = load_table("adult", 0).drop(columns=["fnlwgt", "education"])
    worst = [column for column in cancer if column.startswith("worst")]
    earnings = ["education-num", "occupation", "capital-gain", "capital-loss"]
    for name, rows, label, hidden, count, labels in (
        ("breast cancer", cancer, "target", worst, 300, 30),
        ("adult", adults, "income", earnings, 2000, 200),
    ):
        runs = []
        for seed in range(_FIRST_SEED, _FIRST_SEED + 10):
            shuffled = rows.sample(frac=1, random_state=seed, ignore_index=True)
            training = shuffled[:count].assign(**{label: shuffled[label][:labels]})
            runs.append(
                _accuracies(training, shuffled[count:][:5000], label, {"privileged": ",".join(hidden)})
            )
        scores = mean_of_runs(runs)
        data = f"{name}, {labels} labels in {count:,} rows"
        yield Metric("lupi: accuracy, taught", data, scores["taught"], {"alone": scores["alone"]})


def _accuracies(
    training: pd.DataFrame, test: pd.DataFrame, label: str, options: dict[str, Any]
) -> dict[str, float]:
    """The accuracy of the teacher, and of the student alone and taught. The slow export is skipped."""
    scores = {}
    recipes = {
        role: Recipe(method="lupi", label=[label], options={**options, "training": order, "clusters": 2})
        for role, order in (("alone", "separate"), ("taught", "teacher-first"))
    }
    dataset = read_training_data(training, recipes["taught"], None, None).dataset
    inputs = dataset.schema.encode(test).values
    for role, recipe in recipes.items():
        fit = fit_network(dataset, recipe, SilentProgress())
        if label in fit.metrics["teacher"]:
            scores.setdefault("teacher", fit.metrics["teacher"][label]["accuracy"])
        chosen = fit.network.run("predict", {"inputs": inputs})["predictions"][:, 0].astype(int)
        classes = np.array(fit.network.method.targets.columns[0].classes)
        scores[role] = float(np.mean(classes[chosen] == test[label]))
    return scores


CHECKS = (surrogate, lupi, privileged)
