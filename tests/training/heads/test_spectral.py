"""The cluster head with spectral clustering."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score

from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity
from latentry.training.features import Cells
from latentry.training.heads.clusters import Centres
from latentry.training.layers.prototypes import kmeans
from support.versions import Version


def rings(count, seed):
    """Points on two concentric rings, and the ring of each."""
    points, ring = make_circles(count, noise=0.04, factor=0.5, random_state=seed)
    return torch.tensor(points, dtype=torch.float32), ring


def spectral_head(codes, count):
    """A cluster head fitted to `codes` by spectral clustering."""
    torch.manual_seed(0)
    centres = Centres()
    assert centres.place_by_graph(codes, count)
    return centres


def test_new_rows_follow_rings_that_k_means_cuts_across():
    (codes, _), (fresh, ring) = rings(1000, 0), rings(300, 1)
    fields = spectral_head(codes, 2)(fresh)
    plain = Centres()
    plain.place(kmeans(Cells(codes), 2), Cells(codes))
    assert adjusted_rand_score(ring, fields["clusters"]) > 0.98
    assert adjusted_rand_score(ring, plain(fresh)["clusters"]) < 0.1


def test_distances_and_memberships_go_with_the_clusters():
    codes, group = make_blobs([500, 300, 200], 32, random_state=0)
    centres = spectral_head(codes := torch.tensor(codes, dtype=torch.float32), None)
    fields = centres(codes)
    np.testing.assert_array_equal(fields["clusters"], group)  # the largest first
    means = torch.stack([codes[group == number].mean(0) for number in range(3)])
    torch.testing.assert_close(fields["distances"], (codes - means[group]).norm(dim=1), atol=1e-3, rtol=0)
    assert torch.equal(fields["memberships"].argmax(1), fields["clusters"])
    far = centres(codes * 1e6)
    torch.testing.assert_close(far["memberships"].sum(1), torch.ones(1000))


def test_its_size_is_bounded_and_it_keeps_no_rows_code():
    codes = torch.randn(9000, 4, generator=torch.Generator().manual_seed(0)) ** 3  # with lone rows far out
    landmarks = spectral_head(codes, 3).landmarks
    assert len(landmarks.points) <= 1024
    kept = landmarks.points @ landmarks.lens.inverse() + landmarks.mean
    assert torch.cdist(kept.double(), codes.double()).min() > 1e-4


@pytest.mark.parametrize("codes", [torch.arange(100.0).view(50, 2), torch.eye(5).repeat(200, 1)])
def test_too_few_distinct_rows_make_no_graph(codes):
    assert not Centres().place_by_graph(codes, 3)


def test_a_retrain_keeps_its_numbers_and_gives_a_new_group_the_next():
    def blobs(groups, seed):
        places = np.random.default_rng(0).normal(0, 5, (4, 6))[groups]
        return make_blobs(150 * len(places), centers=places, random_state=seed)[0]

    options, set_apart = {"clusters": 3, "cluster_by": "graph", "epochs": 15, "hidden": [32]}, []
    for seed in range(0, 40, 10):  # one draw's share of the new group varies from 0.93 to 0.99
        old = Version(blobs([0, 1, 2], seed + 1), "simclr", **options)
        new, rows = old.then(blobs([0, 1, 2, 3], seed + 2)), blobs([0, 1, 2], seed + 3)
        assert len(new.method.centres.landmarks.points)
        assert np.mean(old.clusters(rows) == new.clusters(rows)) >= 0.98
        set_apart.append(new.clusters(blobs([3], seed + 4)) >= 3)
    assert np.mean(set_apart) >= 0.95
    check_parity(new.fit.network, export(new.fit.network), new.fit.held_out)
