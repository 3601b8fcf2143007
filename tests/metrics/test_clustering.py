"""The measures of a clustering, against scikit-learn's or a known answer."""

import numpy as np
import pytest
from sklearn import metrics

from latentry.metrics.clustering import (
    cluster_profiles,
    euclidean_distances,
    null_silhouette,
    silhouette_score,
)


def test_the_silhouette_is_scikit_learns_and_one_cloud_scores_as_its_baseline():
    points = np.random.default_rng(0).normal(size=(600, 2)) * [3, 1]
    distances = euclidean_distances(points)
    clusters = np.append(points[:-1, 0] > 0, 7)  # the last is alone
    assert silhouette_score(distances, clusters) == pytest.approx(metrics.silhouette_score(points, clusters))
    assert silhouette_score(distances, points[:, 0] > 0) == pytest.approx(
        null_silhouette(points, 2), abs=0.04
    )


def test_a_contrast_is_a_real_difference_on_one_scale_and_never_chance():
    random = np.random.default_rng(0)
    clusters = random.integers(2, size=400)
    mostly_zero = clusters * (random.random(400) < 0.4) * 50.0
    rows = np.stack(
        [random.normal(clusters), random.normal(size=400), mostly_zero, np.where(clusters, np.nan, 0)], 1
    )
    (found,) = cluster_profiles(rows, np.array([True, True, True, False]), 1 - clusters, count=1, limit=4)
    blank, shifted, skewed = found
    assert (blank.column, blank.kind, blank.inside, blank.outside) == (3, "blank", 1, 0)
    assert shifted.column == 0 and shifted.effect == pytest.approx(
        2 * metrics.roc_auc_score(clusters, rows[:, 0]) - 1
    )
    assert skewed.inside == pytest.approx(mostly_zero[clusters == 1].mean())  # both medians are 0
