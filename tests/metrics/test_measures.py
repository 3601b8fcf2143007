"""Each measure against a slow reference or a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from latentry.data.readers import load_dataset
from latentry.metrics.agreement import roc_auc
from latentry.metrics.memorisation import copy_measures
from latentry.metrics.table_space import TableSpace
from latentry.reports import sample_quality, trials


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    size = random.normal(size=900)
    frame = {"size": size, "twin": 50 * size + random.normal(size=900), "side": np.where(size > 0, "a", "b")}
    dataset = load_dataset(pd.DataFrame(frame))
    return dataset.schema, TableSpace.of(dataset.schema, dataset.values), np.split(dataset.values, 3)


def test_auc_equals_scikit_learns_with_ties():
    scores, odd = np.random.default_rng(0).integers(6, size=100), np.arange(100) < 30
    assert roc_auc(scores[~odd], scores[odd]) == pytest.approx(roc_auc_score(odd, scores))


def test_the_nearest_row_is_brute_forces(data):
    _, space, (first, second, _) = data
    differences = first[:, None] - second
    squares = np.square(differences / space.spread)[:, :, :2].sum(2) + (differences[:, :, 2] != 0)
    assert space.nearest(first, second) == pytest.approx(np.sqrt(squares.min(1)), abs=1e-5)


def test_a_copier_is_told_from_an_honest_sampler(data):
    schema, _, (training, fresh, honest) = data
    copier = copy_measures(schema, training, np.vstack([training, honest[:100]]), fresh)
    assert (copier["distance_ratio"], copier["exact"], copier["held_out_exact"]) == (0, 0.75, 0)
    assert copy_measures(schema, training, honest, fresh)["distance_ratio"] == pytest.approx(1, abs=0.2)


def test_column_gaps_are_kolmogorov_smirnov_and_total_variation(data):
    _, space, (first, second, _) = data
    gaps = sample_quality.column_gaps(space, first, second)
    assert gaps[0] == pytest.approx(ks_2samp(first[:, 0], second[:, 0]).statistic)
    assert gaps[2] == pytest.approx(abs(first[:, 2].mean() - second[:, 2].mean()))


def test_mismatched_rows_lose_their_correlations_and_teach_nothing(data):
    _, space, (first, second, third) = data
    mismatched = trials.mismatched(second, np.random.default_rng(0))
    assert sample_quality.correlation_gap(space, first, second) < 0.05
    assert sample_quality.correlation_gap(space, first, mismatched) > 0.5
    assert sample_quality.learned_auc(second, third, target=2) > 0.99
    assert sample_quality.learned_auc(mismatched, third, target=2) < 0.75
