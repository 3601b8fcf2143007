"""The anomaly score: what it finds, how often it passes 1.0, and whether `explain` names the fault."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

from latentry.metrics.agreement import roc_auc
from latentry.reports import trials

from ..workbench import ENVIRONMENT, peer_python
from .figure import Figure, means
from .splits import Split, Splits

FOREST = "Isolation Forest"
Case = tuple[Split, np.ndarray, np.ndarray]  # with rows, and whether each is an anomaly


def anomalies(splits: Splits) -> Iterator[Figure]:
    found = []
    for name in ("cardio", "thyroid", "satellite"):
        found.append(_aucs([(split, split.fresh, split.truth > 0) for split in splits.of(name)]))
        yield Figure("Anomaly AUC", name, *_parted(found[-1]))
    ours, peers = _parted(means(found))
    yield Figure("Anomaly AUC", "mean of the three", ours, peers, least=peers[FOREST] - 0.015)


def local(splits: Splits) -> Iterator[Figure]:
    real = [(split, split.fresh, split.truth > 0) for split in splits.of("vowels")]
    yield Figure("Real local anomalies, AUC", "vowels", *_parted(_aucs(real)), least=0.90)
    for name in ("satellite", "breast cancer", "diabetes", "wine"):
        planted = [_planted(split) for split in splits.of(name)]
        yield Figure("Planted local anomalies, AUC", name, *_parted(_aucs(planted)), least=0.95)


def rate(splits: Splits) -> Iterator[Figure]:
    for name, rows in (
        ("mixed", 300),
        ("diabetes", None),
        ("breast cancer", None),
        ("wine", None),
        ("adult", None),
    ):
        runs = list(splits.of(name, rows))
        shares = [np.mean(trials.scores(split.engine, split.fresh) > 1) for split in runs]
        beside = {"least": min(shares), "most": max(shares)}
        title = f"{name}, {len(runs[0].training):,} rows"
        yield Figure("Fresh rows over 1.0", title, float(np.mean(shares)), beside, 0.003, 0.03, ".1%")


def explain(splits: Splits) -> Iterator[Figure]:
    for name in ("penguins", "wine", "satellite"):
        shares = [
            trials.faults_named(run.engine, run.space, run.ordinary, run.random()) for run in splits.of(name)
        ]
        yield Figure("Faulty column named", name, float(np.mean(shares)), least=0.9, style=".1%")


def _planted(split: Split) -> Case:
    rows = np.vstack([split.ordinary, trials.mismatched(split.ordinary, split.random())])
    return split, rows, np.arange(len(rows)) >= len(split.ordinary)


def _aucs(cases: list[Case]) -> dict[str, float]:
    runs = []
    for (split, rows, odd), pyod in zip(cases, _pyod_scores(cases), strict=True):
        training, given = split.for_peers(split.training), split.for_peers(rows)
        scores = {
            "ours": trials.scores(split.engine, rows),
            FOREST: -IsolationForest(random_state=split.seed).fit(training).score_samples(given),
            "5-NN": NearestNeighbors(n_neighbors=5).fit(training).kneighbors(given)[0][:, -1],
            "PyOD AutoEncoder": pyod,
        }
        runs.append({name: roc_auc(own[~odd], own[odd]) for name, own in scores.items()})
    return means(runs)


def _parted(aucs: dict[str, float]) -> tuple[float, dict[str, float]]:
    return aucs["ours"], {name: auc for name, auc in aucs.items() if name != "ours"}


def _pyod_scores(cases: list[Case]) -> list[np.ndarray]:
    python = peer_python("pyod", "pyod==3.6.10", "torch==2.13.0", "tqdm")
    arrays = {}
    for at, (split, rows, _) in enumerate(cases):
        arrays |= {f"training{at}": split.for_peers(split.training), f"rows{at}": split.for_peers(rows)}
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.npz")
        np.savez(file, **arrays)
        subprocess.run(
            [python, "-P", Path(__file__).with_name("pyod_peer.py"), file], check=True, env=ENVIRONMENT
        )
        with np.load(file) as scores:
            return list(scores.values())
