"""Measures of a clustering: silhouette, agreement with labels, and the columns that set clusters apart."""

from collections.abc import Iterator, Mapping
from heapq import nlargest
from typing import Literal, NamedTuple

import numpy as np

from .embeddings import nearest_neighbours
from .kmeans import ClusterSums, lloyd
from .labels import MAX_CLASSES, UNLABELLED, encode_labels

_NULL_STEPS = 15
_MIN_EFFECT = 0.2  # of a contrast, from 0 to 1
_MIN_Z_SCORE = 3.0

_Kind = Literal["number", "middle", "value", "blank"]


def euclidean_distances(points: np.ndarray) -> np.ndarray:
    """Return the distances `(points, points)` between all pairs."""
    points = (points - points.mean(0)).astype(np.float64)
    norms = np.square(points).sum(1)
    return np.sqrt((norms[:, None] + norms - 2 * points @ points.T).clip(min=0))


def silhouette_score(distances: np.ndarray, clusters: np.ndarray) -> float:
    """Return Rousseeuw's mean silhouette, from -1 to 1. A point that is alone in its cluster counts as 0."""
    members = clusters[:, None] == np.unique(clusters)  # (points, clusters)
    if members.shape[1] < 2:
        return 0.0
    sizes = members.sum(0)
    totals = np.stack([distances[own].sum(0) for own in members.T], 1)
    means = totals / (sizes - members).clip(min=1)  # to each cluster's other points
    within, between = means[members], np.where(members, np.inf, means).min(1)
    scores = (between - within) / np.maximum(within, between).clip(min=1e-12)
    return float(np.mean(scores * (members @ sizes > 1)))


def null_silhouette(points: np.ndarray, count: int) -> float:
    """Return the silhouette that k-means gets with no clusters: on one Gaussian with the points' covariance.

    It is the baseline for `silhouette_score`, and is far from 0: about 0.33 in two dimensions.
    """
    mixing = np.random.default_rng(0).standard_normal((len(points), len(points)), np.float32)
    cloud = mixing @ (points - points.mean(0))

    def assign(centres: np.ndarray) -> ClusterSums[np.ndarray]:
        members = (nearest_neighbours(cloud, 1, centres) == np.arange(count)).astype(cloud.dtype)
        errors = np.square(cloud - members @ centres).sum(1)
        return ClusterSums(members.T @ cloud, members.sum(0)[:, None], errors.mean(), cloud[errors.argmax()])

    centres, _ = lloyd(assign, cloud[:count], _NULL_STEPS)
    return silhouette_score(euclidean_distances(cloud), nearest_neighbours(cloud, 1, centres)[:, 0])


def nmi_and_purity(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float] | None:
    """Return the clusters' normalised mutual information and purity. None with one class, or too many."""
    values, classes = encode_labels(labels)
    if not 2 <= len(values) <= MAX_CLASSES:
        return None
    known = classes != UNLABELLED
    joint = np.zeros((len(values), clusters.max() + 1))
    np.add.at(joint, (classes[known], clusters[known]), 1 / known.sum())
    marginal = _entropy(joint.sum(0)) + _entropy(joint.sum(1))
    return {"nmi": max(0.0, 2 * (marginal - _entropy(joint)) / marginal), "purity": float(joint.max(0).sum())}


def _entropy(shares: np.ndarray) -> float:
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum())


def differs_by_cluster(values: np.ndarray, clusters: np.ndarray, *, is_number: bool) -> bool:
    """Whether numbers, or class indices, differ between clusters by more than chance would make them.

    The tests are Kruskal and Wallis's and Pearson's, at a level of about 0.1%.
    """
    clusters = np.unique(clusters, return_inverse=True)[1]
    sizes = np.bincount(clusters)
    if is_number:
        ranks, freedom = _ranks(values), len(sizes) - 1
        statistic = np.sum(np.square(np.bincount(clusters, ranks - 1)) / sizes) / max(ranks.var(), 1e-12)
    else:
        _, classes, totals = np.unique(values, return_inverse=True, return_counts=True)
        expected, freedom = np.outer(sizes, totals) / len(values), (len(sizes) - 1) * (len(totals) - 1)
        counts = np.bincount(clusters * len(totals) + classes, minlength=expected.size)
        # Yates's correction, without which one row of a rare class in a small cluster would be a finding.
        gaps = (np.abs(counts - expected.ravel()) - 0.5).clip(min=0)
        statistic = np.sum(np.square(gaps) / expected.ravel())
    if freedom < 1:
        return False
    variance = 2 / (9 * freedom)  # the cube root of chi-squared is nearly normal (Wilson and Hilferty)
    return bool(np.cbrt(statistic / freedom) > 1 - variance + _MIN_Z_SCORE * np.sqrt(variance))


class Contrast(NamedTuple):
    """How one column differs between a cluster and the other rows.

    `effect` is from -1 to 1, which puts all columns on one scale. For a number it is Cliff's delta. For a
    category's value, a missing cell or a range in the `middle`, it is the difference in the share of rows.
    """

    cluster: int
    column: int
    kind: _Kind
    value: int  # the category's index
    effect: float

    def salience(self) -> float:
        """The effect's size, discounted by how little the sort of contrast says about the cluster."""
        is_vague = self.kind == "middle" or (self.kind != "number" and self.effect < 0)
        discount = 0.8 if is_vague else 0.9 if self.kind == "number" else 1
        return round(abs(self.effect), 9) * discount  # rounded, so that columns that repeat each other tie


def cluster_profiles(
    rows: np.ndarray, is_number: Mapping[int, bool], clusters: np.ndarray, count: int, limit: int
) -> list[list[Contrast]]:
    """For each of `count` clusters, find up to `limit` columns that differ beyond chance, clearest first.

    `is_number` has the position of each column to look at, and says whether it holds numbers or indices.
    """
    best: list[dict[int, Contrast]] = [{} for _ in range(count)]
    for column, holds_numbers in is_number.items():
        cells = rows[:, column]
        given = ~np.isnan(cells)
        found = [] if given.all() else [*_contrasts(column, "blank", np.where(given, -1, 0), clusters, count)]
        if not holds_numbers:
            found += _contrasts(column, "value", np.where(given, cells, -1), clusters, count)
        elif given.any():
            ranks, own = _ranks(cells[given]), clusters[given]
            found += _middles(column, ranks, own, count)
            found += _contrasts(column, "number", ranks, own, count)
        for contrast in sorted(found, key=Contrast.salience):
            best[contrast.cluster][column] = contrast
    return [nlargest(limit, own.values(), Contrast.salience) for own in best]


def _ranks(numbers: np.ndarray) -> np.ndarray:
    """Mid-ranks from 0 to 2, with which a difference in means is twice the ROC AUC, less 1."""
    _, indices, repeats = np.unique(numbers, return_inverse=True, return_counts=True)
    return (2 * repeats.cumsum() - repeats)[indices] / len(numbers)


def _middles(column: int, ranks: np.ndarray, clusters: np.ndarray, count: int) -> Iterator[Contrast]:
    """Find the clusters that keep to a range of a number, with many of the other rows on each side of it."""
    sizes = np.bincount(clusters, minlength=count).clip(min=1)
    means = np.bincount(clusters, ranks, count) / sizes
    # Half the width of an even spread with the cluster's variance.
    reach = np.sqrt(3 * np.bincount(clusters, np.square(ranks - means[clusters]), count) / sizes) + 1e-9
    low, high, ordered = means - reach, means + reach, np.sort(ranks)
    own_below = np.bincount(clusters, ranks < low[clusters], count)
    own_above = np.bincount(clusters, ranks > high[clusters], count)
    others = (len(ranks) - sizes).clip(min=1)
    below = (ordered.searchsorted(low) - own_below) / others
    above = (len(ranks) - ordered.searchsorted(high, "right") - own_above) / others
    effects = below + above - (own_below + own_above) / sizes
    is_clear = effects > np.maximum(2 * _MIN_EFFECT, _MIN_Z_SCORE / np.sqrt(sizes))
    for cluster in np.flatnonzero(is_clear & (np.minimum(below, above) > _MIN_EFFECT)).tolist():
        yield Contrast(cluster, column, "middle", 0, effects.item(cluster))


def _contrasts(
    column: int, kind: _Kind, cells: np.ndarray, clusters: np.ndarray, count: int
) -> Iterator[Contrast]:
    """Test each cluster's mean rank, or its share of each value that is not -1, against the other rows'."""
    if kind == "number":
        sums, deviations = np.bincount(clusters, cells, count)[:, None], cells.std()
    elif (known := cells >= 0).any():
        width = int(cells.max()) + 1
        pairs = clusters[known] * width + cells[known].astype(np.intp)
        sums = np.bincount(pairs, minlength=count * width).reshape(count, width)
        shares = sums.sum(0) / len(cells)
        deviations = np.sqrt(shares * (1 - shares))
    else:
        return
    sizes = np.bincount(clusters, minlength=count)[:, None]
    sizes = np.where((sizes > 0) & (sizes < len(cells)), sizes, np.nan)  # NaN fails the test below
    effects = sums / sizes - (sums.sum(0) - sums) / (len(cells) - sizes)
    noise = _MIN_Z_SCORE * deviations * np.sqrt(1 / sizes + 1 / (len(cells) - sizes))
    for cluster, value in np.argwhere(np.abs(effects) > np.maximum(_MIN_EFFECT, noise)).tolist():
        yield Contrast(cluster, column, kind, value, effects.item(cluster, value))
