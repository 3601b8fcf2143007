"""Telling samples from real rows, on tables whose differences are known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from latentry.data.readers.training_set import load_dataset
from latentry.metrics.boosting import cross_validate
from latentry.metrics.calendar import Calendar
from latentry.metrics.detection import detect_samples
from latentry.metrics.predictions import roc_auc


def rides(count, seed, start="2024-01-01"):
    """Rides by day in New York over 90 days, with a month, a meter, and an open end of the rider's pass."""
    random = np.random.default_rng(seed)
    hours = 24 * random.integers(90, size=count) + random.uniform(9, 12, count)
    pickup = pd.Series(pd.Timestamp(start) + pd.to_timedelta((3600 * hours).round(), "s"))
    minutes = pd.to_timedelta(random.integers(3, 40, count), "min")
    expires = (pickup.dt.floor("D") + pd.Timedelta(days=30)).dt.strftime("%Y-%m-%d")
    return pd.DataFrame(
        {
            "expires": expires.mask(random.random(count) < 0.4, "9999-12-31"),
            "pickup": pickup.dt.tz_localize("America/New_York").astype(str),
            "dropoff": (pickup + minutes).dt.tz_localize("America/New_York").astype(str),
            "month": pickup.dt.month,
            "meter": (pickup - pd.Timestamp("2020-01-01")).dt.days * 1.5,
            "fare": random.gamma(3, 4, count).round(2),
        }
    )


SCHEMA = load_dataset(rides(400, 0)).schema


def detect(real, samples):
    real, samples = (SCHEMA.encode(rows).values for rows in (real, samples))
    calendar = Calendar.of(SCHEMA, ["expires", "pickup", "dropoff", "meter"], real)
    return detect_samples(calendar, real, samples, str.upper)


def test_the_trees_do_as_well_as_scikit_learns():
    random = np.random.default_rng(0)
    features = random.normal(size=(1500, 5))
    features[random.random(1500) < 0.2, 2] = np.nan
    truth = features[:, 0] * features[:, 1] + np.isnan(features[:, 2]) + random.normal(0, 0.5, 1500) > 0
    logits, gains = cross_validate(features, truth)
    peer = HistGradientBoostingClassifier(max_iter=30)
    reference = cross_val_predict(peer, features, truth, cv=3, method="decision_function")
    ours, theirs = (roc_auc(scores[~truth], scores[truth]) for scores in (logits, reference))
    assert ours == pytest.approx(theirs, abs=0.03)
    assert set(gains.argsort()[-3:]) == {0, 1, 2}


@pytest.mark.parametrize("start", ["2024-01-01", "2024-07-01"])
def test_rows_of_one_source_look_alike_whatever_their_time(start):
    assert detect(rides(400, 1, start), rides(800, 2)).cannot_tell


def test_it_sees_rides_that_end_before_they_start():
    samples = rides(800, 2)
    samples.loc[::2, ["pickup", "dropoff"]] = samples.loc[::2, ["dropoff", "pickup"]].to_numpy()
    detection = detect(rides(400, 1, "2024-07-01"), samples)
    assert detection.can_tell and detection.clue == "the time from PICKUP to DROPOFF"


def test_it_sees_rides_at_night():
    detection = detect(rides(200, 1), rides(400, 2, "2024-01-01 12:00"))
    assert detection.can_tell and detection.clue.startswith("the time")


def test_it_sees_a_spike_or_blanks_that_the_samples_lack():
    real = rides(400, 1)
    for value in (10.0, np.nan):
        detection = detect(real.assign(fare=real.fare.mask(real.index % 5 < 2, value)), rides(800, 2))
        assert detection.can_tell and detection.clue == "FARE"


def test_luck_on_few_rows_is_no_detection():
    detections = [detect(rides(20, seed), rides(80, seed + 100)) for seed in range(20, 32)]
    assert not any(each.can_tell for each in detections)
    assert not all(each.cannot_tell for each in detections)
    assert detect(rides(19, 1), rides(80, 2)) is None
