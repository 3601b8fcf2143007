"""`clusters=auto`, scored against groups that no model saw."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from latentry.metrics.clustering import nmi_and_purity

from .metric import Metric, mean_of_runs
from .splits import Split, Splits

_TOLERANCE = 0.01  # about one test row in another cluster


def clusters(splits: Splits) -> Iterator[Metric]:
    """Normalised mutual information with the true groups, against k-means chosen by silhouette."""
    for name in ("unlabelled penguins", "blobs"):
        scores = mean_of_runs(map(_scores, splits.of(name)))
        yield Metric("Clusters, NMI", name, scores.pop("ours"), scores, max(scores.values()) - _TOLERANCE)


def _scores(split: Split) -> dict[str, float]:
    assigned = {"ours": split.engine.infer("cluster", ["clusters"], split.test)["clusters"]}
    training, test = split.peer_features(split.training), split.peer_features(split.test)
    views = {"KMeans": training.shape[1], "KMeans on the numbers alone": split.space.is_number.sum()}
    for name, width in views.items():
        rows = training[:, :width]
        fits = [KMeans(count, n_init=10, random_state=split.seed).fit(rows) for count in range(2, 13)]
        best = np.argmax([silhouette_score(rows, fit.labels_) for fit in fits])
        assigned[name] = fits[best].predict(test[:, :width])
    return {name: nmi_and_purity(split.truth, labels)["nmi"] for name, labels in assigned.items()}
