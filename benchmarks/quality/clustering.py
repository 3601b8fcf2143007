"""`clusters=auto`, scored against labels that no model saw."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

from ..datasets import LABELLED_TABLES, read_labelled
from .metric import OURS, Metric, mean_of_runs, split_ours
from .models import ModelCache
from .splits import Splits

_MAX_ROWS = 3000
_ROWS_PER_HDBSCAN_CLUSTER = 50  # its default of 5 rows for a cluster shatters a large table


def clusters(splits: Splits) -> Iterator[Metric]:
    """The adjusted Rand index of the default model's clusters, beside k-means by silhouette and HDBSCAN."""
    models, means = ModelCache(splits.store), []
    for name in LABELLED_TABLES:
        runs = [_run(models, name, seed) for seed in splits.seeds]
        means.append(mean_of_runs(scores for scores, _ in runs))
        counts = ", ".join(str(count) for _, count in runs)
        yield Metric("Clusters, ARI", f"{name} ({counts} clusters)", *split_ours(means[-1]))
    ours, peers = split_ours(mean_of_runs(means))
    yield Metric("Clusters, ARI", f"mean of {len(means)} tables", ours, peers, max(peers.values()))


def _run(models: ModelCache, name: str, seed: int) -> tuple[dict[str, float], int]:
    """Each method's score on the rows that it was given, and our number of clusters."""
    table, labels = read_labelled(name)
    # In a new order for each seed, so that other rows are held out.
    table = table.sample(min(len(table), _MAX_ROWS), random_state=seed)
    model = models.train(f"clusters-{name.replace(' ', '-')}-{seed}", table, "denoising-ae", seed=seed)
    points = _standard_features(table)
    distances = pairwise_distances(points)
    fits = [KMeans(count, n_init=10, random_state=seed).fit_predict(points) for count in range(2, 13)]
    larger = max(5, len(points) // _ROWS_PER_HDBSCAN_CLUSTER)
    assigned = {
        OURS: model.cluster(table).clusters,
        "k-means": max(fits, key=lambda fit: silhouette_score(distances, fit, metric="precomputed")),
        "HDBSCAN": HDBSCAN(copy=True).fit_predict(points),
        "HDBSCAN with clusters of 2%": HDBSCAN(larger, min_samples=5, copy=True).fit_predict(points),
    }
    scores = {method: adjusted_rand_score(labels[table.index], found) for method, found in assigned.items()}
    return scores, model.manifest.metrics["clusters"]


def _standard_features(table: pd.DataFrame) -> np.ndarray:
    """The usual preprocessing: standardised numbers with the mean for a gap, and one-hot categories."""
    numbers = table.select_dtypes("number")
    standardised = ((numbers - numbers.mean()) / numbers.std().replace(0, 1)).fillna(0)
    others = [pd.get_dummies(table[column]) for column in table if column not in numbers]
    return pd.concat([standardised, *others], axis=1).to_numpy(np.float64)
