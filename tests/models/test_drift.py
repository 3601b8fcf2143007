"""Drift detection, on rows with and without a known shift."""

import numpy as np
import pytest

from latentry.models import Store
from latentry.models.drift import BASELINE, Baseline, detect_drift
from latentry.training import train
from support import samples


def drift_of(store, name, rows):
    """Compare rows with a stored model's baseline."""
    engine = store.load(name).engine
    baseline = Baseline.model_validate_json(engine.read(BASELINE))
    return detect_drift(name, 1, baseline, baseline.count(engine, engine.schema.encode(rows).values))


@pytest.mark.parametrize("count", [100, 500, 5000])
def test_fresh_rows_from_the_same_source_raise_no_alarm(shared_store, count):
    for seed in range(1, 16):
        assert drift_of(shared_store, "customers", samples.customers(count, seed)).status == "stable"
        assert drift_of(shared_store, "readings", samples.readings(count, seed)).status == "stable"


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("spend", lambda cells: cells * 100),
        ("spend", lambda cells: cells.where(cells.index % 2 == 0)),
        ("age", lambda cells: cells + 8),
        ("plan", lambda cells: cells.replace("pro", "gold")),
        ("active", lambda _: "yes"),
    ],
)
def test_a_shifted_column_is_named_and_no_other(shared_store, column, change):
    frame = samples.customers(1000, seed=1)
    drift = drift_of(shared_store, "customers", frame.assign(**{column: change(frame[column])}))
    assert (drift.status, drift.drifted_columns) == ("drifted", [column])


def test_a_new_mix_shows_in_the_clusters_and_not_in_the_anomalies(shared_store):
    drift = drift_of(shared_store, "customers", samples.customers(3000, seed=1).query("plan == 'pro'"))
    assert drift.clusters.drifted and max(drift.clusters.shares) > 0.95 and not drift.anomalies.drifted


def test_columns_that_no_longer_go_together_show_in_the_anomalies_alone(shared_store):
    shuffled = np.random.default_rng(0).permuted(samples.readings(1000, seed=1), axis=0)
    drift = drift_of(shared_store, "readings", shuffled)
    assert drift.anomalies.drifted and drift.drifted_columns == []


def test_darker_images_are_noticed(shared_store):
    assert "brightness" in drift_of(shared_store, "digits", samples.digits() // 2).drifted_columns


def test_a_handful_of_rows_is_no_evidence(shared_store):
    assert drift_of(shared_store, "readings", samples.readings(20) * 5).status == "too few rows"


def test_images_with_a_missing_pixel_are_judged_by_their_given_pixels(shared_store):
    images = samples.digits().astype(float)
    images[:, 0, 0] = np.nan
    assert drift_of(shared_store, "digits", images).drifted_columns == []


def test_a_shift_among_many_categories_is_named(tmp_path):
    def shops(count, step):
        cities = [f"city {at:02}" for at in np.random.default_rng(step).choice(range(0, 60, step), count)]
        return samples.customers(count, seed=step)[["age", "spend"]].assign(city=cities)

    train(shops(3000, 1), "shops", method="pca", store=tmp_path)
    assert drift_of(Store(tmp_path), "shops", shops(1000, 3)).drifted_columns == ["city"]


def test_a_model_that_scores_no_anomalies_has_no_rate_of_them(tmp_path):
    train(
        samples.readings(), "views", method="simclr", epochs=1, clusters=2, store=(store := Store(tmp_path))
    )
    assert drift_of(store, "views", samples.readings(200, seed=1)).anomalies.rate is None
