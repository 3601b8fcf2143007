"""The anomaly score: what it detects, its false-alarm rate, and whether `explain` names the faulty column."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

from latentry.metrics.predictions import roc_auc
from latentry.reports import checks

from ..processes import peer_python, run_command
from .metric import Metric, mean_of_runs
from .splits import Split, Splits

FOREST = "Isolation Forest"
Case = tuple[Split, np.ndarray, np.ndarray]  # a split, the rows to score, and whether each is an anomaly


def anomalies(splits: Splits) -> Iterator[Metric]:
    """ROC AUC on tables with labelled anomalies, against three other detectors."""
    aucs = []
    for name in ("cardio", "thyroid", "satellite"):
        aucs.append(_aucs([(split, split.test, split.truth > 0) for split in splits.of(name)]))
        yield Metric("Anomaly AUC", name, *_ours_and_peers(aucs[-1]))
    ours, peers = _ours_and_peers(mean_of_runs(aucs))
    yield Metric("Anomaly AUC", "mean of the three", ours, peers, min=peers[FOREST] - 0.015)


def local(splits: Splits) -> Iterator[Metric]:
    """ROC AUC on local anomalies, whose cells are each ordinary but do not fit together."""
    real = [(split, split.test, split.truth > 0) for split in splits.of("vowels")]
    yield Metric("Real local anomalies, AUC", "vowels", *_ours_and_peers(_aucs(real)), min=0.90)
    for name in ("satellite", "breast cancer", "diabetes", "wine"):
        planted = [_planted_case(split) for split in splits.of(name)]
        yield Metric("Planted local anomalies, AUC", name, *_ours_and_peers(_aucs(planted)), min=0.95)


def rate(splits: Splits) -> Iterator[Metric]:
    """The share of test rows that score over the threshold of 1.0."""
    for name in ("mixed", "diabetes", "breast cancer", "wine", "adult"):
        runs = list(splits.of(name, rows=300 if name == "mixed" else None))
        shares = [np.mean(checks.anomaly_scores(split.engine, split.test) > 1) for split in runs]
        baselines = {"least": min(shares), "most": max(shares)}
        title = f"{name}, {len(runs[0].training):,} rows"
        yield Metric("Fresh rows over 1.0", title, float(np.mean(shares)), baselines, 0.003, 0.03, ".1%")


def explain(splits: Splits) -> Iterator[Metric]:
    """How often a corrupted column has the largest of `column_errors`."""
    for name in ("penguins", "wine", "satellite"):
        shares = [
            checks.fault_accuracy(run.engine, run.space, run.normal, run.random()) for run in splits.of(name)
        ]
        yield Metric("Faulty column named", name, float(np.mean(shares)), min=0.9, spec=".1%")


def _planted_case(split: Split) -> Case:
    """The normal test rows, followed by a copy with each column shuffled."""
    rows = np.vstack([split.normal, split.random().permuted(split.normal, axis=0)])
    return split, rows, np.arange(len(rows)) >= len(split.normal)


def _aucs(cases: list[Case]) -> dict[str, float]:
    runs = []
    for (split, rows, is_anomaly), pyod in zip(cases, _pyod_scores(cases), strict=True):
        training, scored = split.peer_features(split.training), split.peer_features(rows)
        scores = {
            "ours": checks.anomaly_scores(split.engine, rows),
            FOREST: -IsolationForest(random_state=split.seed).fit(training).score_samples(scored),
            "5-NN": NearestNeighbors(n_neighbors=5).fit(training).kneighbors(scored)[0][:, -1],
            "PyOD AutoEncoder": pyod,
        }
        runs.append({name: roc_auc(each[~is_anomaly], each[is_anomaly]) for name, each in scores.items()})
    return mean_of_runs(runs)


def _ours_and_peers(aucs: dict[str, float]) -> tuple[float, dict[str, float]]:
    return aucs["ours"], {name: auc for name, auc in aucs.items() if name != "ours"}


def _pyod_scores(cases: list[Case]) -> list[np.ndarray]:
    python = peer_python("pyod", "pyod==3.6.10", "torch==2.13.0", "tqdm")
    arrays = {}
    for at, (split, rows, _) in enumerate(cases):
        arrays[f"training{at}"] = split.peer_features(split.training)
        arrays[f"rows{at}"] = split.peer_features(rows)
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.npz")
        np.savez(file, **arrays)
        run_command([python, "-P", Path(__file__).with_name("pyod_peer.py"), file])
        with np.load(file) as scores:
            return list(scores.values())
