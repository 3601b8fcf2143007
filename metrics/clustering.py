"""Measures of a clustering: silhouette, agreement with labels, and the columns that set clusters apart."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from .embeddings import nearest_neighbours
from .kmeans import ClusterSums, lloyd
from .labels import MAX_CLASSES, UNLABELLED, encode_labels

_NULL_STEPS = 15
_MIN_EFFECT = 0.2  # of a contrast, from 0 to 1
_MIN_Z_SCORE = 3.0

_Kind = Literal["number", "value", "blank"]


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


class Contrast(NamedTuple):
    """How one column differs between a cluster and the other rows.

    `effect` is from -1 to 1, which puts all columns on one scale. For a number it is Cliff's delta, and for a
    category's value or a missing cell it is the difference in the share of rows.
    """

    cluster: int
    column: int
    kind: _Kind
    value: int  # the category's index
    effect: float
    inside: float  # a typical number, or a share of the rows
    outside: float

    def salience(self) -> float:
        """The effect's size, discounted for a value that the cluster lacks, which says less about it."""
        return abs(self.effect) * (0.8 if self.kind != "number" and self.effect < 0 else 1)


def cluster_profiles(
    rows: np.ndarray, is_number: np.ndarray, clusters: np.ndarray, count: int, limit: int
) -> list[list[Contrast]]:
    """For each of `count` clusters, find up to `limit` columns that differ beyond chance, clearest first.

    `clusters` is each row's, or `count` for a row that only serves for comparison.
    """
    best: list[dict[int, Contrast]] = [{} for _ in range(count)]
    for column, cells in enumerate(rows.T):
        given, kind = ~np.isnan(cells), "number" if is_number[column] else "value"
        blanks = _contrasts(column, "blank", np.where(given, -1, 0), clusters, count)
        values = _contrasts(column, kind, cells[given], clusters[given], count)
        for contrast in sorted(chain(blanks, values), key=Contrast.salience):
            best[contrast.cluster][column] = contrast
    return [
        [_in_units(contrast, rows, clusters) for contrast in nlargest(limit, own.values(), Contrast.salience)]
        for own in best
    ]


def _contrasts(
    column: int, kind: _Kind, cells: np.ndarray, clusters: np.ndarray, count: int
) -> Iterator[Contrast]:
    """Test each cluster's mean rank, or its share of each value that is not -1, against the other rows'."""
    if kind == "number" and len(cells):
        # With ranks from 0 to 2, the difference in means is twice the ROC AUC, less 1.
        _, indices, repeats = np.unique(cells, return_inverse=True, return_counts=True)
        ranks = (2 * repeats.cumsum() - repeats)[indices] / len(cells)
        sums, deviations = np.bincount(clusters, ranks, count + 1)[:, None], ranks.std()
    elif (known := cells >= 0).any():
        sums = np.zeros((count + 1, int(cells.max()) + 1))
        np.add.at(sums, (clusters[known], cells[known].astype(np.intp)), 1)
        shares = sums.sum(0) / len(cells)
        deviations = np.sqrt(shares * (1 - shares))
    else:
        return
    sizes = np.bincount(clusters, minlength=count + 1)[:-1, None]
    sizes = np.where((sizes > 0) & (sizes < len(cells)), sizes, np.nan)  # NaN fails the test below
    inside, outside = sums[:-1] / sizes, (sums.sum(0) - sums[:-1]) / (len(cells) - sizes)
    noise = _MIN_Z_SCORE * deviations * np.sqrt(1 / sizes + 1 / (len(cells) - sizes))
    for cluster, value in np.argwhere(np.abs(inside - outside) > np.maximum(_MIN_EFFECT, noise)):
        own, others = inside.item(cluster, value), outside.item(cluster, value)
        yield Contrast(cluster, column, kind, value, own - others, own, others)


def _in_units(contrast: Contrast, rows: np.ndarray, clusters: np.ndarray) -> Contrast:
    """Replace a number's mean ranks by medians or, where those tie as in a column of many zeros, by means."""
    if contrast.kind != "number":
        return contrast
    cells, members = rows[:, contrast.column], clusters == contrast.cluster
    inside, outside = (float(np.nanmedian(cells[side])) for side in (members, ~members))
    if (inside - outside) * contrast.effect <= 0:
        inside, outside = (float(np.nanmean(cells[side])) for side in (members, ~members))
    return contrast._replace(inside=inside, outside=outside)
