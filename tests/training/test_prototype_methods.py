"""k-means, PCA and the SOM, each against an independent reference."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import subspace_angles
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score

from latentry.training.examples import split
from latentry.training.prototypes import silhouette


def training_pixels(model):
    return model.rows[split(*model.rows.shape)[0]] / 255


def test_kmeans_fills_every_cluster_and_matches_scikit_learns_loss(fit, digits):
    model = fit(digits, "kmeans", clusters=10)
    pixels = training_pixels(model)
    answer = model.run("cluster", pixels * 255)
    reference = KMeans(10, n_init=10, random_state=0).fit(pixels)
    assert set(answer["clusters"]) == set(range(10))
    assert np.square(answer["distances"]).sum() < 1.01 * reference.inertia_


def test_kmeans_distances_are_exact_even_at_a_centre(fit, digits):
    model = fit(np.repeat(digits[:3], 20, axis=0), "kmeans", clusters=3)
    assert model.run("cluster")["distances"].max() < 1e-5


def test_kmeans_compares_a_row_with_gaps_on_its_given_cells(fit):
    rows, groups = make_blobs(300, centers=[[-9, -9, -9], [0, 0, 0], [9, 9, 9]], random_state=0)
    model = fit(rows, "kmeans", clusters=3)
    rows[:, 1:] = np.nan
    assert adjusted_rand_score(groups, model.run("cluster", rows)["clusters"]) == 1


@pytest.mark.parametrize("count", [2, 4, 7])
def test_auto_finds_the_number_of_blobs(fit, count):
    rows, groups = make_blobs(500, n_features=8, centers=count, random_state=1)
    model = fit(rows, "kmeans")
    assert model.method.options.clusters == count
    assert adjusted_rand_score(groups, model.run("cluster")["clusters"]) == 1


def test_silhouette_equals_scikit_learns():
    rows, groups = make_blobs(80, centers=3, cluster_std=3, random_state=0)
    groups[0] = 7  # a cluster of one
    points = torch.tensor(rows)
    ours = silhouette(torch.cdist(points, points), torch.tensor(groups))
    assert ours == pytest.approx(silhouette_score(rows, groups))


def test_pca_spans_scikit_learns_subspace(fit, digits):
    model = fit(digits, "pca", latent=10)
    reference = PCA(10, svd_solver="full").fit(training_pixels(model))
    assert subspace_angles(model.method.axes.numpy().T, reference.components_.T).max() < 1e-3


def test_pca_keeps_a_share_of_the_variance(fit, digits):
    model = fit(digits, "pca", latent=0.9)
    assert model.codes().shape[1] == PCA(0.9).fit(training_pixels(model)).n_components_


def test_pca_of_rows_too_wide_for_a_covariance_finds_their_plane(fit):
    random = np.random.default_rng(0)
    patterns = random.uniform(-30, 30, (3, 50 * 50))
    images = (128 + random.uniform(-1, 1, (80, 3)) @ patterns).round().astype(np.uint8)
    model = fit(images.reshape(-1, 50, 50), "pca", latent=3)
    assert subspace_angles(model.method.axes.numpy().T, patterns.T).max() < 0.01


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
@pytest.mark.parametrize("grid", [[11, 7], [7, 11]])
def test_som_errors_equal_brute_force(fit, digits, grid, topology):
    model = fit(digits, "som", grid=grid, topology=topology, clusters=4)
    nodes = list(itertools.product(range(grid[0]), range(grid[1])))
    prototypes = model.network.run("decode", {"codes": np.array(nodes)})["outputs"]
    distances = np.linalg.norm(model.held_out[:, None] - prototypes, axis=2) / 255
    ranked = [(nodes[best], nodes[second]) for best, second in distances.argsort(1)[:, :2]]

    def touch(one, other):
        down, across = other[0] - one[0], other[1] - one[1]
        if topology == "hexagonal" and down:
            return abs(down) == 1 and across in ((0, 1) if one[0] % 2 else (-1, 0))
        return max(abs(down), abs(across)) == 1

    assert model.codes(model.held_out).tolist() == [list(best) for best, _ in ranked]
    assert model.metrics["quantisation_error"] == pytest.approx(distances.min(1).mean(), rel=1e-4)
    torn = np.mean([not touch(*pair) for pair in ranked])
    assert model.metrics["topographic_error"] == pytest.approx(torn, abs=1e-5)
    assert torn < 0.25


def test_som_clusters_are_groups_of_nodes(fit, digits):
    answer = fit(digits, "som", grid=[6, 6], clusters=5).run("cluster")
    pairs = {(*node, cluster) for node, cluster in zip(answer["nodes"], answer["clusters"], strict=True)}
    assert len(pairs) == len({pair[:2] for pair in pairs})
    assert set(answer["clusters"]) == set(range(5))


def test_som_separates_the_parties_of_the_house(fit, real_data):
    votes = pd.read_csv(real_data / "house-votes-84.csv")
    right = []
    for seed in range(8):  # one split holds out too few members to tell 88% from 92%
        model = fit(votes.sample(frac=1, random_state=seed), "som", label=["party"], clusters=2)
        kept, held = split(*model.rows.shape)
        nodes, democrat = model.codes(), model.labels["party"] == "democrat"
        apart = np.linalg.norm(nodes[held, None] - nodes[kept], axis=2)
        neighbours = apart == apart.min(1, keepdims=True)  # the same node, or the nearest that won a row
        majority = (neighbours & democrat[kept]).sum(1) > neighbours.sum(1) / 2
        right.append((majority == democrat[held]).mean())
    assert np.mean(right) >= 0.9


@pytest.mark.parametrize("method", ["kmeans", "pca", "som"])
def test_a_chain_learns_from_its_sources_codes_and_answers_in_pixels(fit, digits, method):
    source = fit(digits, "pca", latent=12, clusters=2)
    chain = fit(digits, method, source=source.method, clusters=10)
    assert chain.method.kind.width == 12
    assert source.metrics["loss"] < chain.metrics["loss"] < 0.8 * chain.metrics["baseline_loss"]
