"""What a retrain keeps and what it learns, on fitted networks that are never exported."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.decomposition import PCA

from latentry.metrics.embeddings import mean_cosine_similarity
from latentry.models import Store
from latentry.training import train
from latentry.training.retrain.novelty import find_novelty
from support.versions import Version

PLACES = np.random.default_rng(0).normal(0, 6, (5, 6))


def blobs(groups, count=900, seed=0):
    """Rows from Gaussian blobs at the places of these `groups`."""
    random = np.random.default_rng(seed)
    return PLACES[random.choice(groups, count)] + random.normal(size=(count, 6))


def test_only_rows_with_no_old_neighbours_are_novel():
    old, new = blobs([0, 1], 300), np.concatenate([blobs([0, 0, 0, 1], seed=1), blobs([2], 150, seed=2)])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        old, new, anomalies = torch.tensor(old), torch.tensor(new), torch.arange(1050) % 20 == 0
        novel, has_group = find_novelty(new, old, torch.zeros_like(anomalies))
        assert has_group
        assert not find_novelty(new[:900], old, anomalies[:900]).has_group, (
            "a new mix and scattered anomalies"
        )
    assert novel[900:].all()
    assert novel[:900].float().mean() < 0.03


@pytest.mark.parametrize(
    ("method", "options"), [("kmeans", {}), ("som", {}), ("pca", {"latent": 3}), ("ae", {"epochs": 30})]
)
def test_a_vanished_groups_number_is_never_reused(method, options):
    first = Version(blobs([0, 1, 2]), method, clusters=3, **options)
    (vanished,) = set(first.clusters(blobs([2], 50)))
    second = first.then(blobs([0, 1], seed=1))
    third = second.then(blobs([0, 1, 3], seed=2))
    assert np.mean(second.clusters(blobs([2], 50)) == vanished) > 0.95
    assert np.mean(third.clusters(blobs([3], 200, 3)) >= 3) > 0.95
    stayed = blobs([0, 1], 200, 4)
    assert np.mean(third.clusters(stayed) == first.clusters(stayed)) > 0.99


@pytest.mark.parametrize("shift", [1.0, 2.0, 4.0])
def test_a_group_that_only_moves_keeps_its_number_and_draws_its_centre_along(shift):
    old = Version(blobs([0, 1, 2]), "kmeans", clusters=3)
    moved, test = (blobs([2], 300, seed) + shift * np.eye(6)[0] for seed in (1, 2))
    new = old.then(np.concatenate([blobs([0, 1], 600, 3), moved]))
    assert new.method.cluster_count == 3
    assert (new.clusters(test) == old.clusters(blobs([2], 300))).all()
    assert new.ask("reconstruct", "outputs", test)[:, 0].mean() > PLACES[2, 0] + 0.45 * shift


def test_a_new_centre_leaves_the_size_of_kmeans_codes_alone():
    old = Version(blobs([0, 1, 2]), "kmeans", clusters=3)
    new, rows = old.then(blobs([0, 1, 2, 3, 4], seed=1)), blobs([0, 1, 2, 3, 4], 500, 2)
    assert (new.method.cluster_count, new.codes(rows).shape) == (5, (500, 3))
    rebuilt = new.ask("reconstruct", "outputs", rows)
    assert np.mean(np.square(rebuilt - rows).mean(1) < 4) > 0.98
    assert (new.decode(new.codes(rows)) == rebuilt).mean() > 0.95


def test_a_retrained_pca_is_the_new_rows_principal_subspace_with_the_old_codes():
    old, rows = Version(blobs([0, 1, 2]), "pca", latent=3), blobs([0, 1, 2, 3], seed=1)
    new = old.then(rows)
    features = new.method.kind.cells(torch.tensor(rows)).features.numpy()
    axes, best = new.method.axes.numpy(), PCA(3).fit(features).components_
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-5)
    assert np.linalg.svd(axes @ best.T)[1].min() > 0.99
    assert (
        mean_cosine_similarity(old.codes(blobs([0, 1, 2], seed=2)), new.codes(blobs([0, 1, 2], seed=2)))
        > 0.95
    )


def test_images_keep_their_codes_and_a_map_its_orientation(digits):
    for method, options in (("som", {"grid": [7, 9]}), ("ae", {"epochs": 20, "backbone": "conv"})):
        old = Version(digits[0::3], method, clusters=8, **options)
        new, rows = old.then(digits[1::3]), digits[2::3]
        assert np.mean(old.clusters(rows) == new.clusters(rows)) >= 0.95
        assert mean_cosine_similarity(old.codes(rows), new.codes(rows)) >= 0.98


def test_an_encoder_of_large_images_has_room_to_learn_a_new_kind(digits):
    images = digits.repeat(3, 1).repeat(3, 2)
    old = Version(images[:500], "simclr", backbone="mlp", hidden=[32], epochs=5, clusters=4)
    unseen, known = 255 - images[500:800], images[1300:]
    new = old.then(np.concatenate([images[800:1300], unseen]), epochs=10)
    assert mean_cosine_similarity(old.codes(unseen), new.codes(unseen)) < 0.95
    assert 0.98 < mean_cosine_similarity(old.codes(known), new.codes(known)) < 0.997, "held, but not frozen"


def test_a_new_category_moves_no_old_code_before_the_first_step(customers):
    frame = customers.drop(columns="group")
    old = Version(frame, "denoising-ae", epochs=5)
    grown = frame.assign(plan=frame.plan.mask(frame.index < 50, "basic"))
    new = old.then(grown, epochs=0.01, learning_rate=1e-9)
    assert new.method.kind.width == old.method.kind.width + 1
    np.testing.assert_allclose(new.codes(frame), old.codes(frame), atol=1e-4)


def test_a_column_that_was_constant_may_come_to_vary():
    rows = blobs([0, 1, 2], seed=1)
    old = Version(np.where(np.arange(6) == 5, 7.0, blobs([0, 1, 2])), "pca", latent=6)
    assert np.corrcoef(old.then(rows).ask("reconstruct", "outputs", rows)[:, 5], rows[:, 5])[0, 1] > 0.8


def test_a_new_class_comes_after_the_old_ones():
    def labelled(names):
        parts = [
            pd.DataFrame(blobs([at], 200, at)).add_prefix("x").assign(sort=name)
            for at, name in enumerate(names)
        ]
        return pd.concat(parts)

    new = Version(labelled("yz"), "vae", condition="sort", epochs=30).then(labelled("yza"))
    assert new.fit.condition.values == ("y", "z", "a")
    noise = np.random.default_rng(0).normal(size=(200, *new.fit.network.layouts()["generate"]["noise"][1]))
    for at in range(3):
        made = new.fit.network.run("generate", {"noise": noise, "condition": np.full(200, at)})["outputs"]
        np.testing.assert_allclose(np.median(made, 0), PLACES[at], atol=1.5)


def test_another_number_of_clusters_is_drawn_anew_on_the_old_codes():
    old, rows = Version(blobs([0, 1, 2]), "pca", clusters=2), blobs([0, 1, 2], seed=1)
    new = old.then(rows, clusters=3)
    assert len(set(new.clusters(rows))) == 3
    assert mean_cosine_similarity(old.codes(rows), new.codes(rows)) > 0.98


@pytest.mark.parametrize("method", ["kmeans", "pca", "som", "ae"])
def test_a_handful_of_rows_retrains(method):
    old = Version(blobs([0, 1], 6), method, **({"epochs": 3} if method == "ae" else {}))
    assert np.isfinite(old.then(blobs([0, 1, 2], 5, 1)).codes(blobs([0], 3))).all()


def test_kmeans_starts_over_when_an_almost_constant_price_rises(tmp_path):
    random, store = np.random.default_rng(0), Store(tmp_path)
    for prices in ([9.99, 10], [10.49, 10.5]):
        rows = pd.DataFrame({"price": random.choice(prices, 300), "size": random.normal(size=300).round(2)})
        train(rows, "prices", store=store, method="kmeans", clusters=2)
    model = store.load("prices@2")
    assert set(model.cluster(rows).clusters) == {0, 1}
    assert model.reconstruct(rows).outputs.price.between(10.48, 10.51).all()
