"""The quality benchmark's protocols, on small generated tables and with no Latentry model."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.quality.anomalies import adbench_split, peer_scores, swap_cells
from benchmarks.quality.imputation import hide_cells
from benchmarks.quality.imputers import IMPUTERS
from benchmarks.quality.sampling import detection_score, nearer_share
from benchmarks.quality.tables import Table
from benchmarks.synthetic import mixed_table
from latentry.metrics.tables import imputation_errors, means_and_modes


@pytest.fixture(scope="module")
def table():
    return Table("mixed", mixed_table(600, 0), mixed_table(600, 1))


@pytest.fixture
def write_set(tmp_path, monkeypatch):
    """Writes an ADBench set whose only feature is the row's number. Every tenth row is an anomaly."""
    monkeypatch.setenv("LATENTRY_DATA", str(tmp_path))
    (tmp_path / "adbench").mkdir()

    def write(count):
        np.savez(tmp_path / "adbench/set.npz", X=np.arange(count)[:, None], y=np.arange(count) % 10 == 0)
        return "set"

    return write


def test_rows_are_encoded_alike_in_any_column_order_and_type():
    rows = pd.DataFrame({"kind": ["b", "a"], "code": [7, 3], "at": pd.to_datetime([0, 60], unit="s")})
    samples = pd.DataFrame({"at": ["1970-01-01 00:01:00", None], "code": [7.0, 5.0], "kind": ["a", None]})

    encoded = Table("rows", rows, rows[:0], ("code",)).encode(samples)

    np.testing.assert_array_equal(encoded, [[0, 1, 60], [np.nan, 2, np.nan]])


def test_fewer_training_rows_are_tested_on_the_others(table):
    part = table.with_training_rows(100)

    assert len(part.training) == 100
    assert sorted(part.rows.index) == list(table.training.index)


def test_the_nearer_share_is_a_half_for_fresh_rows_and_whole_for_copies(table):
    assert nearer_share(table, table.encode(mixed_table(600, 2))) == pytest.approx(0.5, abs=0.08)
    assert nearer_share(table, table.encoded) == 1


def test_detection_passes_fresh_rows_and_fails_independent_columns(table):
    pytest.importorskip("xgboost")
    fresh = table.encode(table.test)

    assert detection_score(table.encoded, fresh) > 0.9
    assert detection_score(table.encoded, np.random.default_rng(0).permuted(fresh, axis=0)) < 0.1


def test_a_swap_changes_only_the_named_cell_to_another_rows_value(table):
    rows = table.test.assign(constant=1)

    swapped, columns = swap_cells(rows)

    is_changed = (swapped != rows) & ~(swapped.isna() & rows.isna())
    assert (is_changed.sum(axis=1) == 1).all()
    assert list(is_changed.idxmax(axis=1)) == list(columns)
    assert set(columns) == set(table.test)
    assert swapped.isna().equals(rows.isna())
    assert all(swapped[name].isin(rows[name]).all() for name in rows)


def test_clean_training_has_no_anomaly_and_is_tested_on_every_other_row(write_set):
    split, is_anomaly = adbench_split(write_set(200), "clean")

    assert len(split.training) == 90
    assert sorted(split.rows.x0) == list(range(200))
    assert list(split.test.x0[is_anomaly]) == list(range(0, 200, 10))


def test_contaminated_training_keeps_its_share_of_anomalies(write_set):
    split, is_anomaly = adbench_split(write_set(1000), "contaminated")

    assert (len(split.training), len(split.test), is_anomaly.sum()) == (700, 300, 30)
    assert sorted(split.rows.x0) == list(range(1000))


def test_a_small_set_is_scored_on_its_training_rows_and_none_is_its_own_neighbour(write_set):
    split, _ = adbench_split(write_set(200), "contaminated")

    assert split.test.equals(split.training)
    assert peer_scores(split, split.test)["5-NN"][0] * split.scaler.spread[0] == pytest.approx(5)


@pytest.mark.parametrize("peer", IMPUTERS)
def test_a_peer_keeps_given_cells_and_imputes_far_better_than_means_and_modes(table, peer):
    truth, masked = map(table.encode, hide_cells(table))

    filled = IMPUTERS[peer](table, masked)

    errors, baseline = (
        imputation_errors(table.scaler, truth, masked, each)
        for each in (filled, means_and_modes(table.scaler, table.encoded))
    )
    assert not np.isnan(filled).any()
    assert (filled == masked)[~np.isnan(masked)].all()
    assert errors["number_error"] < 0.6 * baseline["number_error"]
    assert errors["wrong_categories"] < 0.8 * baseline["wrong_categories"]
