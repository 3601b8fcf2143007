"""Nearest neighbours, against scikit-learn's."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from latentry.metrics.embeddings import nearest_neighbours


def test_neighbours_are_scikit_learns_even_far_from_the_origin():
    points = 1e6 + np.random.default_rng(0).normal(size=(200, 5))
    assert (
        nearest_neighbours(points, 4) == NearestNeighbors(n_neighbors=4).fit(points).kneighbors()[1]
    ).all()
