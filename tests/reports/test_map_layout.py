"""The projection of codes to a plane."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from latentry.reports.map_layout import project_to_plane


def test_wide_codes_are_projected_by_their_neighbours_and_flat_ones_by_pca():
    codes = load_digits().data[:500]
    points, variance = project_to_plane(codes)
    assert variance is None and trustworthiness(codes, points) > 0.96  # PCA gets 0.85

    flat = np.random.default_rng(0).uniform(size=(300, 2)) @ np.random.default_rng(1).normal(size=(2, 500))
    points, variance = project_to_plane(flat)
    assert variance == pytest.approx(1, abs=1e-4)
    distances = [np.linalg.norm(each - each[0], axis=1) for each in (flat, points)]
    np.testing.assert_allclose(*distances, atol=1e-3)
