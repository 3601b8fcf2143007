"""The measures of synthetic rows, against a slow reference or a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from latentry.data.readers.training_set import load_dataset
from latentry.metrics.samples import (
    column_distances,
    correlation_distance,
    downstream_auc,
    memorisation_scores,
)
from latentry.metrics.tables import TableScaler, imputation_errors, means_and_modes


@pytest.fixture(scope="module")
def table():
    """A schema, its scaler, and three sets of rows from one source, whose columns are correlated."""
    random = np.random.default_rng(0)
    size = random.normal(size=900)
    frame = {"size": size, "twin": 50 * size + random.normal(size=900), "side": np.where(size > 0, "a", "b")}
    dataset = load_dataset(pd.DataFrame(frame))
    return dataset.schema, TableScaler.of(dataset.schema, dataset.values), np.split(dataset.values, 3)


def test_the_nearest_row_is_brute_forces(table):
    _, scaler, (first, second, _) = table
    differences = first[:, None] - second
    squares = np.square(differences / scaler.spread)[:, :, :2].sum(2) + (differences[:, :, 2] != 0)
    assert scaler.nearest_distances(first, second) == pytest.approx(np.sqrt(squares.min(1)), abs=1e-5)


def test_a_copier_is_told_from_an_honest_sampler(table):
    schema, _, (training, fresh, honest) = table
    copier = memorisation_scores(schema, training, np.vstack([training, honest[:100]]), fresh)
    assert (copier["distance_ratio"], copier["exact"], copier["held_out_exact"]) == (0, 0.75, 0)
    assert memorisation_scores(schema, training, honest, fresh)["distance_ratio"] == pytest.approx(1, abs=0.2)


def test_column_distances_are_kolmogorov_smirnov_and_total_variation(table):
    _, scaler, (first, second, _) = table
    distances = column_distances(scaler, first, second)
    assert distances[0] == pytest.approx(ks_2samp(first[:, 0], second[:, 0]).statistic)
    assert distances[2] == pytest.approx(abs(first[:, 2].mean() - second[:, 2].mean()))


def test_shuffled_rows_lose_their_correlations_and_train_no_classifier(table):
    _, scaler, (first, second, third) = table
    shuffled = np.random.default_rng(0).permuted(second, axis=0)
    assert correlation_distance(scaler, first, second) < 0.05
    assert correlation_distance(scaler, first, shuffled) > 0.5
    assert downstream_auc(second, third, target=2) > 0.99
    assert downstream_auc(shuffled, third, target=2) < 0.75


def test_a_number_left_blank_counts_as_the_mean_and_a_true_blank_does_not_count(table):
    _, scaler, (rows, _, _) = table
    rows = np.where([False, True, False], np.nan, rows)
    nothing = np.full_like(rows, np.nan)
    by_mean = imputation_errors(scaler, rows, nothing, means_and_modes(scaler, rows))["number_error"]
    assert imputation_errors(scaler, rows, nothing, nothing) == {
        "number_error": by_mean,
        "wrong_categories": 1,
    }
    assert imputation_errors(scaler, rows, nothing, rows) == {"number_error": 0, "wrong_categories": 0}
