"""The anomaly score: what it detects, whether its reasons name the faulty cell, and its false-alarm rate."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from latentry.api.errors import InvalidInput
from latentry.metrics.predictions import roc_auc

from ..datasets import read_adbench
from .metric import OURS, Metric, mean_of_runs, split_ours
from .models import ModelCache
from .splits import Splits
from .tables import Table, fixed_table, one_hot_features

ADBENCH_SETTINGS = ("contaminated", "clean")
_MIN_SPLIT_ROWS = 1000  # a smaller set has too few anomalies to test on 30% of them
_TOP_ROWS = 64
_SWAPPED_ROWS = 3000


def adbench_split(name: str, setting: str) -> tuple[Table, np.ndarray]:
    """One of `ADBENCH_SETS` as a table, and whether each of its test rows is an anomaly.

    "contaminated" trains on a stratified 70% of the set, but a small set is trained on and scored whole.
    "clean" trains on half of the ordinary rows, and scores the other half and every anomaly.
    """
    values, is_anomaly = read_adbench(name)
    training = test = np.arange(len(values))
    if setting == "clean":
        training, _ = train_test_split(np.flatnonzero(~is_anomaly), train_size=0.5, random_state=0)
        test = np.setdiff1d(test, training)
    elif len(values) >= _MIN_SPLIT_ROWS:
        training, test = train_test_split(training, train_size=0.7, stratify=is_anomaly, random_state=0)
    rows, model = pd.DataFrame(values).add_prefix("x"), f"{setting}-{name}".lower().replace("_", "-")
    return Table(model, rows.iloc[training], rows.iloc[test]), is_anomaly[test]


def swap_cells(rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Give each row one cell of another row, with a different value. Also returns each one's column name.

    The column is drawn evenly from those in which the row has a value and some other row has another.
    """
    random, swapped = np.random.default_rng(0), rows.copy()
    can_swap = (rows.notna() & (rows.nunique() > 1)).to_numpy()
    chosen = np.where(can_swap, random.random(rows.shape), -1).argmax(1)
    for at, (name, column) in enumerate(rows.items()):
        cells, donors = column.to_numpy(copy=True), column.dropna().to_numpy()
        for row in np.flatnonzero(chosen == at):
            cells[row] = random.choice(donors[donors != cells[row]])
        swapped[name] = cells
    return swapped, rows.columns.to_numpy()[chosen]


def peer_scores(table: Table, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Isolation Forest's scores at its defaults, and the largest and mean distance to five training rows.

    All read standardised numbers and one-hots. A training row is not its own neighbour.
    """
    training, scored = _features(table, table.training), _features(table, rows)
    neighbours = NearestNeighbors(n_neighbors=5).fit(training)
    distances, _ = neighbours.kneighbors(None if rows.equals(table.training) else scored)
    return {
        "Isolation Forest": -IsolationForest(random_state=0).fit(training).score_samples(scored),
        "5-NN": distances[:, -1],
        "5-NN mean": distances.mean(1),
    }


def aucs(scores: dict[str, np.ndarray], is_anomaly: np.ndarray) -> dict[str, float]:
    """Each detector's ROC AUC."""
    return {name: roc_auc(each[~is_anomaly], each[is_anomaly]) for name, each in scores.items()}


def adbench(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """ROC AUC on ADBench's sets. One whose test rows our model refuses counts as chance."""
    for setting in ADBENCH_SETTINGS:
        measure, runs = f"ADBench AUC, {setting}", []
        for name in names:
            table, is_anomaly = adbench_split(name, setting)
            model = models.train(table.name, table.training, "denoising-ae")
            try:
                ours = model.score(table.test).anomaly_scores
            except InvalidInput as error:
                print(f"{table.name}: {error}", file=sys.stderr)
                ours, name = np.zeros(len(is_anomaly)), f"{name}, refused"
            runs.append(aucs({OURS: ours} | peer_scores(table, table.test), is_anomaly))
            yield Metric(measure, name, *split_ours(runs[-1]))
        mean, peers = split_ours(mean_of_runs(runs))
        yield Metric(measure, f"mean of {len(runs)}", mean, peers, min=max(peers.values()) - 0.01)


def planted(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """How many of the faults planted in the training rows are among those that score highest."""
    for name in names:
        table = fixed_table(name)
        faults, rows = table.training.fault, table.training.drop(columns="fault")
        table = replace(table, training=rows, test=rows[:0])
        numbers = rows.select_dtypes("number")
        views = {
            "numbers": numbers,
            "numbers and duration": numbers.assign(duration=(rows.dropoff - rows.pickup).dt.total_seconds()),
            "every column but the id": rows.drop(columns="trip_id"),
        }
        scores = {OURS: models.default(table).score(rows).anomaly_scores}
        for view, cells in views.items():
            factors = LocalOutlierFactor().fit(_features(Table(view, cells, cells[:0]), cells))
            scores[f"LocalOutlierFactor on {view}"] = -factors.negative_outlier_factor_
        is_fault = (faults != "none").to_numpy()
        found = {key: is_fault[np.argsort(-each)[:_TOP_ROWS]].sum() for key, each in scores.items()}
        title = f"{name}, {is_fault.sum()} faults"
        yield Metric(f"Planted faults in the top {_TOP_ROWS}", title, *split_ours(found), min=32, spec="d")


def swaps(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """Unseen rows against the same rows with one cell swapped. A row with no reason names no column."""
    auc, named = "Swapped cell, AUC", "Swapped cell, column named"
    runs, shares = [], []
    for name in names:
        table = fixed_table(name)
        model, rows = models.default(table), table.test_sample(_SWAPPED_ROWS)
        swapped, columns = swap_cells(rows)
        both = pd.concat([rows, swapped], ignore_index=True)
        scores = {OURS: model.score(both).anomaly_scores} | peer_scores(table, both)
        runs.append(aucs(scores, np.arange(len(both)) >= len(rows)))
        yield Metric(auc, name, *split_ours(runs[-1]))
        reasons = model.score(swapped, explain=True).reasons
        shares.append(float(np.mean(columns == [row[0]["column"] if row else None for row in reasons])))
        yield Metric(named, name, shares[-1], {"chance": 1 / rows.shape[1]}, spec=".1%")
    yield Metric(auc, f"mean of {len(runs)}", *split_ours(mean_of_runs(runs)), min=0.78)
    yield Metric(named, f"mean of {len(runs)}", float(np.mean(shares)), min=0.52, spec=".1%")


def rate(splits: Splits) -> Iterator[Metric]:
    """The share of test rows that score over the threshold of 1.0."""
    for name in ("mixed", "diabetes", "breast cancer", "wine", "adult"):
        runs = list(splits.of(name, rows=300 if name == "mixed" else None))
        shares = [np.mean(split.engine.anomaly_scores(split.test) > 1) for split in runs]
        baselines = {"least": min(shares), "most": max(shares)}
        title = f"{name}, {len(runs[0].training):,} rows"
        yield Metric("Fresh rows over 1.0", title, float(np.mean(shares)), baselines, 0.003, 0.03, ".1%")


def _features(table: Table, rows: pd.DataFrame) -> np.ndarray:
    return np.nan_to_num(one_hot_features(table.scaler, table.encoded, table.encode(rows)))
