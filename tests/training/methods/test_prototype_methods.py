"""k-means, PCA and the SOM, each against an independent reference."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import subspace_angles
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA, sparse_encode
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from latentry.api.errors import TrainingFailed
from latentry.training.data.examples import Examples
from latentry.training.data.splits import holdout_split
from support import samples


def training_pixels(model):
    """The model's training images, scaled from 0 to 1."""
    return model.rows[holdout_split(*model.rows.shape)[0]] / 255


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


def test_kmeans_on_rows_wide_enough_for_a_sketch_matches_scikit_learns_loss(fit, digits):
    model = fit(digits.repeat(2, 1).repeat(2, 2), "kmeans", clusters=10)
    pixels = training_pixels(model)
    reference = KMeans(10, n_init=10, random_state=0).fit(pixels)
    assert np.square(model.run("cluster", pixels * 255)["distances"]).sum() < 1.01 * reference.inertia_


@pytest.mark.parametrize("kernel", ["rank", "gaussian"])
def test_from_a_bad_start_wtm_leaves_no_dead_unit_where_wta_does(fit, digits, kernel):
    hard, soft = (
        fit(digits, "kohonen", clusters=20, start="random", rule=rule, kernel=kernel)
        for rule in ("wta", "wtm")
    )
    assert len(set(hard.run("cluster")["clusters"])) < 15
    assert len(set(soft.run("cluster")["clusters"])) == 20
    assert torch.pdist(soft.method.centres.points).min() > 0.5
    assert (
        soft.metrics["mean_squared_distance"]
        < 1.05 * fit(digits, "kmeans", clusters=20).metrics["mean_squared_distance"]
    )


@pytest.mark.parametrize("method", ["kmeans", "kohonen"])
def test_generated_images_are_not_just_the_centres(fit, digits, method):
    model = fit(digits[:600], method, clusters=4, epochs=10)
    made, real = model.generate(300), model.rows
    apart = [model.run("cluster", rows)["distances"].mean() for rows in (made, real)]
    assert apart[0] == pytest.approx(apart[1], rel=0.2)
    noise = np.random.default_rng(0).standard_normal((20, model.method.noise_width))
    varied = model.network.run("vary", {"inputs": real[[0] * 20], "noise": noise})["outputs"]
    assert len(np.unique(varied, axis=0)) == 20


def test_kohonen_codes_are_memberships(fit, customers):
    model = fit(customers, "kohonen", clusters=3)
    np.testing.assert_allclose(model.codes(), model.run("cluster")["memberships"], atol=1e-6)
    np.testing.assert_allclose(model.codes().sum(1), 1, atol=1e-5)
    assert adjusted_rand_score(customers.group, model.codes().argmax(1)) == 1


def test_kohonen_stops_once_its_moving_average_settles(fit, digits, monkeypatch):
    batches, cells = [], Examples.cells
    monkeypatch.setattr(Examples, "cells", lambda *given: batches.append(1) or cells(*given))
    fit(digits[:301], "kohonen", clusters=5, epochs=1000)  # 2,000 steps, half of them with a kernel
    assert 1100 < len(batches) < 1700


def test_sparse_codes_solve_the_lasso_as_scikit_learn_does(fit, digits):
    model = fit(digits, "sparse-coding", latent=96, clusters=2, epochs=10)
    atoms, alpha = model.method.atoms.double().numpy(), model.method.options.alpha
    rows = model.held_out / 255 - model.method.kind.mean.numpy()
    reference = sparse_encode(rows, atoms, algorithm="lasso_lars", alpha=alpha)

    def objective(codes):
        return np.square(rows - codes @ atoms).sum() / 2 + alpha * np.abs(codes).sum()

    assert objective(model.codes(model.held_out)) < 1.01 * objective(reference)
    assert (model.codes() == 0).mean() > 0.75


def test_sparse_coding_recovers_the_atoms_that_made_the_rows(fit):
    random = np.random.default_rng(0)
    atoms = normalize(random.normal(size=(24, 16)))
    rows = (random.normal(size=(4000, 24)) * (random.random((4000, 24)) < 0.1)) @ atoms
    model = fit(rows, "sparse-coding", latent=24, alpha=0.6, clusters=2)
    found = normalize(model.method.atoms.numpy() * rows.std(0))
    assert np.mean(np.abs(atoms @ found.T).max(1) > 0.97) > 0.9


def test_sparse_coding_fills_a_gap_from_the_other_cells(fit):
    rows = samples.readings(600)
    model, holed = fit(rows, "sparse-coding", clusters=2), rows * [np.nan, 1, 1, 1, 1]
    assert np.std(model.run("denoise", holed)["outputs"][:, 0] - rows[:, 0]) < 0.5 * rows[:, 0].std()


def test_an_alpha_that_zeroes_every_code_is_a_failure_with_a_fix(fit, digits):
    with pytest.raises(TrainingFailed, match="lower alpha"):
        fit(digits, "sparse-coding", alpha=100, epochs=1)


def test_pca_spans_scikit_learns_subspace(fit, digits):
    model = fit(digits, "pca", latent=10)
    reference = PCA(10, svd_solver="full").fit(training_pixels(model))
    assert subspace_angles(model.method.axes.numpy().T, reference.components_.T).max() < 1e-3


def test_pca_keeps_a_share_of_the_variance(fit, digits):
    model = fit(digits, "pca", latent=0.9)
    assert model.codes().shape[1] == PCA(0.9).fit(training_pixels(model)).n_components_


def test_pca_takes_a_float_of_one_for_all_of_the_variance_and_a_whole_one_for_a_count(fit):
    rows = samples.readings()
    rows[:, 4] = rows[:, 0] + rows[:, 1]
    assert [fit(rows, "pca", latent=latent, clusters=2).method.code_size for latent in (1.0, 1)] == [4, 1]


def test_pca_fills_a_gap_better_than_it_rebuilds_one_from_the_mean(fit):
    rows = samples.readings()
    model, holed = fit(rows, "pca", latent=2, clusters=2), rows * [np.nan, 1, 1, 1, 1]
    filled, rebuilt = (model.run(graph, holed)["outputs"][:, 0] for graph in ("denoise", "reconstruct"))
    assert np.std(filled - rows[:, 0]) < 0.7 * np.std(rebuilt - rows[:, 0])


def test_pca_of_rows_too_wide_for_a_covariance_finds_their_plane(fit):
    random = np.random.default_rng(0)
    patterns = random.uniform(-30, 30, (3, 50 * 50))
    images = (128 + random.uniform(-1, 1, (80, 3)) @ patterns).round().astype(np.uint8)
    model = fit(images.reshape(-1, 50, 50), "pca", latent=3)
    assert subspace_angles(model.method.axes.numpy().T, patterns.T).max() < 0.01


@pytest.mark.parametrize("latent", [4, 300])
def test_pca_of_more_wide_rows_than_fit_in_memory_learns_from_them_all(fit, digits, monkeypatch, latent):
    monkeypatch.setattr("latentry.training.data.examples._SAMPLE_CELLS", 2**14)  # so a sample is 256 rows
    monkeypatch.setattr("latentry.training.methods.pca._WIDEST_COVARIANCE", 0)
    model = fit(
        np.concatenate([np.roll(digits, at, 0) for at in range(5)], 2), "pca", latent=latent, clusters=2
    )
    assert model.codes().shape[1] == latent
    best = PCA(latent, svd_solver="full").fit(pixels := training_pixels(model)).explained_variance_.sum()
    assert (pixels @ model.method.axes.numpy().T).var(0, ddof=1).sum() > 0.99 * best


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
        kept, held = holdout_split(*model.rows.shape)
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
