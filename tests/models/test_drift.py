"""Drift detection, on rows with and without a known shift."""

import tarfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.schema.dates import DAY
from latentry.models import Store
from latentry.models.calendar_position import TrainingRange, in_training_period
from latentry.models.drift import Baseline, detect_drift
from latentry.models.held_out import held_out_rows
from latentry.models.manifest import BASELINE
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


def shifts(seed, start, days, count=1500, load=50):
    """A machine's log by day, with a meter, the month's name, and the birth of who ran it."""
    random = np.random.default_rng(seed)
    hours = np.sort(24 * random.integers(days, size=count) + random.uniform(8, 18, count))
    began = pd.Series(pd.Timestamp(start) + pd.to_timedelta((3600 * hours).round(), "s"))
    loads = random.normal(load, 10, count).round(1)
    return pd.DataFrame(
        {
            "began": began,
            "ended": began + pd.to_timedelta(random.integers(600, 3600, count), "s"),
            "month": began.dt.strftime("%B"),
            "meter": ((began - pd.Timestamp("2020")).dt.total_seconds() / 700).round(1),
            "born": (began - pd.to_timedelta(random.integers(20 * 365, 45 * 365, count), "D")).dt.date,
            "load": loads,
            "heat": (20 + loads / 2 + random.normal(size=count)).round(1),
        }
    )


@pytest.fixture(scope="module")
def log_store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("log"))
    train(shifts(0, "2024-01-01", 120), "log", method="pca", clusters=6, store=store)
    return store


@pytest.mark.parametrize(("start", "days"), [("2024-02-01", 1), ("2024-05-01", 30), ("2024-11-04", 1)])
def test_the_calendar_is_no_drift(log_store, start, days):
    assert drift_of(log_store, "log", shifts(1, start, days)).status == "stable"


def test_real_drift_shows_in_later_rows(log_store):
    later = shifts(1, "2024-11-01", 30, load=65)
    assert set(drift_of(log_store, "log", later).drifted_columns) == {"load", "heat"}
    later = shifts(1, "2024-11-01", 30)
    changes = {"ended": later.ended.where(later.index % 2 == 0), "born": later.born - timedelta(20 * 365)}
    assert set(drift_of(log_store, "log", later.assign(**changes)).drifted_columns) == {"ended", "born"}


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.booleans())
def test_rows_that_are_moved_to_the_training_period_keep_their_gaps(days_later, only_outside):
    edges, counts = 1.7e9 + DAY * np.arange(0.0, 101, 10), np.array([0, *[10] * 10])
    ranges = [TrainingRange(at, "datetime", edges + 3600 * at, counts) for at in (0, 1)]
    starts = edges[-1] + DAY * (1 + days_later + np.arange(50.0))
    rows = np.stack([starts, starts + 60 * np.arange(50), np.arange(50)], 1)
    rows[0, 1], rows[1, 1] = np.nan, 253402214400  # a blank, and 9999-12-31
    moved = in_training_period(rows, ranges, only_outside)
    assert ranges[0].covers(moved[:, 0]).all() and np.ptp(moved[:, 0]) > 50 * DAY
    np.testing.assert_allclose(np.diff(moved[2:, :2]), np.diff(rows[2:, :2]), atol=1e-3)
    np.testing.assert_array_equal(moved[:2, 1:], rows[:2, 1:])


def test_later_dates_are_no_drift_for_a_version_of_format_1(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0/store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store(tmp_path / "store")
    engine = store.load("customers@1").engine
    rows = np.tile(held_out_rows(store, engine.manifest), (10, 1))
    later = rows + 2000 * DAY * (np.array(engine.schema.names) == "joined")
    assert (engine.infer("reconstruct", ["anomaly_scores"], later)["anomaly_scores"] > 1).all()
    baseline = Baseline.model_validate_json(engine.read(BASELINE))
    then, now = (
        detect_drift("customers", 1, baseline, baseline.count(engine, each)) for each in (rows, later)
    )
    assert "joined" not in now.drifted_columns and now.anomalies.rate <= then.anomalies.rate
