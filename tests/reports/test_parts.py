"""A report's own arithmetic, against a reference or a known answer."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.metrics import roc_auc_score, silhouette_score
from sklearn.neighbors import NearestNeighbors

from latentry.metrics.clustering import silhouette, silhouette_of_one_cloud
from latentry.metrics.neighbours import nearest
from latentry.metrics.table_space import TableSpace
from latentry.reports.cluster_profiles import traits
from latentry.reports.layout import lay_out
from latentry.reports.page import colours, wording

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
BLINDNESS = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def least_difference(palette, blindness):
    """Between any two of its colours, in 8-bit levels."""
    seen = (np.array([to_rgb(colour) for colour in palette]) ** 2.2 @ np.transpose(blindness)).clip(0, 1)
    return min(255 * np.linalg.norm(one - other) for one, other in combinations(seen ** (1 / 2.2), 2))


def test_the_palette_survives_each_colour_blindness_as_matplotlibs_own_does_not():
    assert all(least_difference(colours.PALETTE, each) > 30 for each in BLINDNESS.values())
    assert min(least_difference([f"C{at}" for at in range(10)], each) for each in BLINDNESS.values()) < 30
    assert len({colours.key("", at) for at in range(colours.MOST_GROUPS)}) == colours.MOST_GROUPS


def test_neighbours_are_scikit_learns_even_far_from_the_origin():
    points = 1e6 + np.random.default_rng(0).normal(size=(200, 5))
    assert (nearest(points, 4) == NearestNeighbors(n_neighbors=4).fit(points).kneighbors()[1]).all()


def test_the_silhouette_is_scikit_learns_and_one_cloud_scores_as_its_baseline():
    points = np.random.default_rng(0).normal(size=(600, 2)) * [3, 1]
    clusters = np.append(points[:-1, 0] > 0, 7)  # the last is alone
    assert silhouette(points, clusters) == pytest.approx(silhouette_score(points, clusters))
    assert silhouette(points, points[:, 0] > 0) == pytest.approx(silhouette_of_one_cloud(points, 2), abs=0.04)


def test_wide_codes_are_laid_out_by_their_neighbours_and_flat_ones_projected():
    codes = load_digits().data[:500]
    layout = lay_out(codes, nearest(codes, 10))
    assert layout.kept is None and trustworthiness(codes, layout.points) > 0.96  # a projection gets 0.85

    flat = np.random.default_rng(0).uniform(size=(300, 2)) @ np.random.default_rng(1).normal(size=(2, 500))
    layout = lay_out(flat, nearest(flat, 10))
    assert layout.kept == pytest.approx(1, abs=1e-4)
    apart = [np.linalg.norm(points - points[0], axis=1) for points in (flat, layout.points)]
    np.testing.assert_allclose(*apart, atol=1e-3)


def test_a_trait_is_a_real_difference_on_one_scale_and_never_chance():
    random = np.random.default_rng(0)
    clusters = random.integers(2, size=400)
    mostly_zero = clusters * (random.random(400) < 0.4) * 50.0
    rows = np.stack(
        [random.normal(clusters), random.normal(size=400), mostly_zero, np.where(clusters, np.nan, 0)], 1
    )
    space = TableSpace(np.array([True, True, True, False]), np.zeros(4), np.ones(4))
    (found,) = traits(space, rows, 1 - clusters, count=1, most=4)
    blank, shifted, skewed = found
    assert (blank.column, blank.sort, blank.inside, blank.outside) == (3, "blank", 1, 0)
    assert shifted.column == 0 and shifted.strength == pytest.approx(
        2 * roc_auc_score(clusters, rows[:, 0]) - 1
    )
    assert skewed.inside == pytest.approx(mostly_zero[clusters == 1].mean())  # both medians are 0


@given(st.floats(0, 1))
def test_a_share_reads_as_none_or_all_only_if_it_is(share):
    assert (wording.percent(share).replace(".0%", "%") in ("0%", "100%")) == (share in (0, 1))


@given(st.floats(-1e12, 1e12))
def test_a_figure_keeps_three_digits(number):
    assert float(wording.figure(number).replace(",", "")) == pytest.approx(number, rel=0.0051, abs=1e-300)
