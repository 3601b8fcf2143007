"""`clusters=auto`, scored against groups that no model saw."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from latentry.metrics.agreement import agreement

from .figure import Figure, means
from .splits import Split, Splits

_LEVEL = 0.01  # about one fresh row in another cluster


def clusters(splits: Splits) -> Iterator[Figure]:
    for name in ("unlabelled penguins", "blobs"):
        scores = means(map(_scores, splits.of(name)))
        yield Figure("Clusters, NMI", name, scores.pop("ours"), scores, max(scores.values()) - _LEVEL)


def _scores(split: Split) -> dict[str, float]:
    found = {"ours": split.engine.infer("cluster", ["clusters"], split.fresh)["clusters"]}
    training, fresh = split.for_peers(split.training), split.for_peers(split.fresh)
    views = {"KMeans": training.shape[1], "KMeans on the numbers alone": split.space.is_number.sum()}
    for name, width in views.items():
        rows = training[:, :width]
        fits = [KMeans(count, n_init=10, random_state=split.seed).fit(rows) for count in range(2, 13)]
        best = np.argmax([silhouette_score(rows, fit.labels_) for fit in fits])
        found[name] = fits[best].predict(fresh[:, :width])
    return {name: agreement(split.truth, own)["nmi"] for name, own in found.items()}
