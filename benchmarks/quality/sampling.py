"""Synthetic rows: whether XGBoost can tell them from real ones, and whether they are copies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

from latentry.api.operations import GenerateOptions
from latentry.metrics.tables import subsample
from latentry.models.model import Model

from ..processes import require_module
from .metric import Metric
from .models import ModelCache
from .splits import Splits, load_table
from .tables import Table, fixed_table

MAX_TRAINING_SECONDS = 75
MAX_SMALL_TRAINING_SECONDS = 15  # for up to 1,000 rows

# TabDiff's and TabPC's detection scores, from the TabPC paper's result files (april-tools/tabpc).
PUBLISHED = {
    "adult": (0.841, 0.855),
    "default": (0.591, 0.262),
    "shoppers": (0.736, 0.894),
    "magic": (0.773, 0.860),
}
GIVEN: dict[str, list[dict[str, Any]]] = {
    "taxis": [
        {"pickup_zone": "JFK Airport"},
        {"pickup_zone": "JFK Airport", "payment": "cash"},
        {"passengers": 2, "color": "yellow"},
    ],
    "adult": [{"occupation": "Farming-fishing"}, {"age": 60}, {"hours-per-week": 50, "income": ">50K"}],
    "shoppers": [{"Revenue": True}, {"Month": "Nov", "Revenue": True}, {"Administrative": 3, "Month": "May"}],
}
_MIN_UNSEEN_SCORES = {"magic": 0.78, "shoppers": 0.76}
_NEAREST_ROWS = 5000
_GIVEN_SAMPLES = 1000  # a few real rows are compared with several sets of samples, until there are this many


def detection_score(real: np.ndarray, samples: np.ndarray) -> float:
    """2 - 2 * max(AUC, 0.5) of default XGBoost on encoded rows, in three shuffled folds. 1 is ideal."""
    classifier = require_module("xgboost").XGBClassifier()
    rows, is_sample = np.vstack([real, samples]), np.repeat([0, 1], [len(real), len(samples)])
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    aucs = cross_val_score(classifier, rows, is_sample, cv=folds, scoring="roc_auc", error_score="raise")
    return 2 - 2 * max(float(aucs.mean()), 0.5)


def nearer_share(table: Table, samples: np.ndarray) -> float:
    """The share of encoded samples that are nearer to a training row than the median test row is."""
    ours, unseen = (
        table.scaler.nearest_distances(subsample(rows, _NEAREST_ROWS), table.encoded)
        for rows in (samples, table.encode(table.test))
    )
    return float(np.mean(ours < np.median(unseen)))


def draw(model: Model, table: Table, count: int, **options: Any) -> np.ndarray:
    """`count` samples, in the table's encoding. `options` go to `generate`."""
    return table.encode(model.generate(count, seed=0, form="pandas", **options).outputs)


def detection(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """The detection score beside the published ones, two checks for overfitting, and the training time."""
    for name in names:
        table = fixed_table(name)
        yield _training_time(models, table, MAX_TRAINING_SECONDS)
        score = detection_score(table.encoded, draw(models.default(table), table, len(table.training)))
        published = dict(zip(("TabDiff (published)", "TabPC (published)"), PUBLISHED[name], strict=True))
        yield Metric("Detection score", name, score, published, min=max(published.values()))
        if name in _MIN_UNSEEN_SCORES:
            half = table.with_training_rows(len(table.training) // 2)
            unseen = half.encode(half.test)
            score = detection_score(unseen, draw(models.default(half), half, len(unseen)))
            real = {"training rows": detection_score(unseen, half.encoded)}
            yield Metric("Detection score, unseen rows", _title(half), score, real, _MIN_UNSEEN_SCORES[name])
        for each in (table, table.with_training_rows(300)):
            share = nearer_share(each, draw(models.default(each), each, _NEAREST_ROWS))
            yield Metric("Samples nearer than the median unseen row", _title(each), share, max=0.55)
        yield _training_time(models, table.with_training_rows(1000), MAX_SMALL_TRAINING_SECONDS)


def given(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """Samples with given cells: whether they hold them, and whether their other cells fit.

    The real rows are all that match, training and test. The baseline is samples with nothing given.
    """
    for name in names:
        table = fixed_table(name)
        model = models.default(table)
        for cells in GIVEN[name]:
            title = f"{name}: " + ", ".join(f"{column}={value}" for column, value in cells.items())
            real = table.encode(table.rows[table.rows[list(cells)].eq(pd.Series(cells)).all(axis=1)])
            is_given, sets = table.training.columns.isin(cells), -(-_GIVEN_SAMPLES // len(real))
            ours, plain = (draw(model, table, sets * len(real), **each) for each in ({"given": cells}, {}))
            held, by_chance = (np.mean((rows == real[0])[:, is_given].all(1)) for rows in (ours, plain))
            baseline = {"plain samples": by_chance}
            yield Metric("Samples that hold the given cells", title, held, baseline, min=1, spec=".1%")
            score, plain_score = (
                np.mean([detection_score(real[:, ~is_given], part) for part in np.split(others, sets)])
                for others in (ours[:, ~is_given], plain[:, ~is_given])
            )
            title, baseline = f"{title} ({len(real):,} real rows)", {"plain samples": plain_score}
            yield Metric("Detection score, other columns", title, score, baseline, min=0.7)


def condition(splits: Splits) -> Iterator[Metric]:
    """The share of conditional samples that a classifier of real penguins gives the requested species."""
    shares, real = [], load_table("penguins", 0)
    for split in splits.of("penguins", condition="species"):
        schema = split.engine.schema
        classifier = HistGradientBoostingClassifier(random_state=0)
        classifier.fit(schema.encode(real[schema.names]).values, real.species)
        for species in classifier.classes_:
            options = GenerateOptions(count=500, seed=split.seed, condition=species)
            (generated,) = split.engine.generate(options)
            shares.append(np.mean(classifier.predict(generated.fields["outputs"]) == species))
    yield Metric("Samples of the asked class", "penguins", float(np.mean(shares)), min=0.9, spec=".1%")


def _training_time(models: ModelCache, table: Table, limit: float) -> Metric:
    return Metric(
        "Seconds to train", _title(table), models.training_run(table).seconds, max=limit, spec=".1f"
    )


def _title(table: Table) -> str:
    return f"{table.name.partition('-')[0]}, {len(table.training):,} rows"
