"""The measures of a clustering, against scikit-learn's or a known answer."""

import numpy as np
import pytest
from sklearn import metrics

from latentry.metrics.clustering import (
    cluster_profiles,
    differs_by_cluster,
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
    found, _ = cluster_profiles(rows, {0: True, 1: True, 2: True, 3: False}, 1 - clusters, count=2, limit=4)
    blank, shifted, skewed = found
    assert (blank.column, blank.kind, blank.effect) == (3, "blank", 1)
    assert shifted.column == 0 and shifted.effect == pytest.approx(
        2 * metrics.roc_auc_score(clusters, rows[:, 0]) - 1
    )
    assert (skewed.column, skewed.kind) == (2, "number")


def test_a_cluster_between_two_others_stands_out_as_the_middle():
    clusters = np.repeat([0, 1, 2], 50)
    rows = np.random.default_rng(0).normal(10 * clusters)[:, None]
    (low,), (middle,), (high,) = cluster_profiles(rows, {0: True}, clusters, count=3, limit=4)
    assert (low.kind, middle.kind, high.kind) == ("number", "middle", "number")
    assert low.effect == pytest.approx(-1) and middle.effect > 0.95 and high.effect == pytest.approx(1)


@pytest.mark.parametrize("is_number", [False, True])
def test_a_label_differs_by_cluster_only_beyond_chance(is_number):
    random = np.random.default_rng(0)
    clusters = random.integers(4, size=1000)

    def differs(rates):
        return differs_by_cluster(random.random(1000) < rates, clusters, is_number=is_number)

    assert sum(differs(0.2) for _ in range(300)) <= 2
    assert all(differs(np.where(clusters, 0.15, 0.44)) for _ in range(20))
    assert not differs(0)
