"""The clusters of a table's default model: their number, their shapes, and what does not sway them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from latentry.data.readers.training_set import load_dataset
from latentry.models import Store
from latentry.training import train
from latentry.training.data.examples import Examples
from latentry.training.features import kind_of
from latentry.training.heads.cluster_count import count_by_stability
from latentry.training.heads.clusters import Centres
from latentry.training.heads.segments import find_segments


def segments(table, count=None):
    """Each row's cluster."""
    dataset = load_dataset(pd.DataFrame(table).rename(columns=str))
    found = find_segments(Examples.of(kind_of(dataset.schema), dataset.values).with_fitted_kind(), count)
    return found.clusters[found.rows.argsort()].numpy()


@pytest.mark.parametrize("count", [2, 3, 6, 10])
def test_the_number_of_clear_groups_is_found(count):
    points, _ = make_blobs(800, 8, centers=count, random_state=count)
    assert count_by_stability(torch.tensor(points)) == count


def test_two_groups_that_lie_close_are_told_apart_beside_a_far_one():
    points, _ = make_blobs(600, centers=[[0, 0, 0], [4, 4, 4], [30, 30, 30]], random_state=0)
    assert count_by_stability(torch.tensor(points)) == 3


@pytest.mark.parametrize("points", [torch.eye(4), torch.eye(2).repeat(50, 1), torch.ones(50, 3)])
def test_a_few_distinct_rows_get_two_clusters(points):
    assert count_by_stability(points) == 2


def test_a_long_tail_is_not_a_segment():
    random, group = np.random.default_rng(0), np.arange(1500) % 2
    size = random.lognormal(0, 1.2, 1500)
    money = {name: size * random.lognormal(0, 0.1, 1500) for name in ("fare", "distance", "total")}
    habits = {name: random.normal(4 * group) for name in ("hour", "stops", "rating")}
    assert adjusted_rand_score(group, segments(money | habits, 2)) > 0.95


def test_independent_categories_do_not_multiply_the_segments():
    random = np.random.default_rng(0)
    points, group = make_blobs(900, centers=6 * np.eye(3), random_state=0)
    table = pd.DataFrame(points).assign(**{name: random.choice(["a", "b"], 900) for name in "uvw"})
    assert adjusted_rand_score(group, segments(table)) > 0.98


def test_rows_with_the_same_gaps_are_not_a_segment():
    points, group = make_blobs(600, centers=[[0] * 6, [8] * 6], random_state=0)
    points[::3, :3] = np.nan
    assert adjusted_rand_score(group, segments(points)) > 0.98


def test_a_tight_group_and_a_broad_one_get_their_own_borders():
    points, group = make_blobs(900, centers=[[0, 0, 0], [3, 3, 3]], cluster_std=[0.3, 2], random_state=0)
    codes, centres = torch.tensor(points, dtype=torch.float32), Centres()
    centres.place_by_groups(codes, torch.tensor(segments(points, 2)), 2)
    fields = centres(codes)
    assert adjusted_rand_score(group, fields["clusters"]) > 0.97
    assert adjusted_rand_score(group, torch.cdist(codes, centres.points.float()).argmin(1)) < 0.85
    assert torch.equal(fields["memberships"].argmax(1), fields["clusters"])
    torch.testing.assert_close(centres(codes * 1e6)["memberships"].sum(1), torch.ones(900))


def test_the_seed_does_not_change_the_segments_even_of_one_cloud():
    cloud, found = np.random.default_rng(0).normal(size=(400, 5)), []
    for seed in (1, 2):
        torch.manual_seed(seed)
        found.append(segments(cloud))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("count", [7, 30])
def test_a_number_that_is_asked_for_is_honoured_largest_first(tmp_path, count):
    points, _ = make_blobs(600, 4, centers=3, random_state=0)
    train(points, "m", store=(store := Store(tmp_path)), clusters=count, epochs=20)
    sizes = np.bincount(store.load("m").cluster(points).clusters)
    assert len(sizes) == count and sizes.min() > 0 and sizes[0] > sizes[-1]
