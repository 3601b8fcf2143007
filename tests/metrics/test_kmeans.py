"""Lloyd's step, on both kinds of array that it takes."""

import numpy as np
import pytest
import torch

from latentry.metrics.kmeans import ClusterSums


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_a_missing_feature_keeps_its_place_and_the_first_empty_cluster_restarts(array):
    sums, counts = array([[6.0, 0], [0, 0], [0, 0]]), array([[3.0, 0], [0, 0], [0, 0]])
    totals = ClusterSums(sums, counts, loss=1.0, farthest=array([8.0, 9]))
    assert totals.next_centres(array([[1.0, 5], [2, 3], [4, 7]])).tolist() == [[2, 5], [8, 9], [4, 7]]
