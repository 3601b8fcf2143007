"""A method reads dates by their cycles and gaps, and writes dates that could be real."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training.data.examples import Examples
from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity
from latentry.training.features import kind_of
from latentry.training.retrain.warm_start import inherit_scaling

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
START, OPEN_END = pd.Timestamp("2024-01-01"), 253402214400.0


def after(amounts, unit, start=START):
    return start + pd.to_timedelta(amounts, unit)


def weekdays(dates):
    return (dates // DAY + 3) % 7


def fitted_kind(table, layout="features"):
    dataset = load_dataset(pd.DataFrame(table), Recipe(method="pca"))
    kind, rows = kind_of(dataset.schema, layout), torch.from_numpy(dataset.values)
    kind.fit(rows)
    return kind, rows


def round_trip(kind, rows):
    return kind.align_dates(kind.outputs(kind.as_prediction(kind.cells(rows).features)), rows)


def draws(kind, count=2000):
    noise = torch.randn(count, kind.noise_width, generator=torch.Generator().manual_seed(0))
    prediction = kind.mean_prediction().expand(count, -1)
    return kind.valid_outputs(prediction, noise).numpy()


@pytest.fixture(scope="module")
def rides():
    """Rides of some minutes, on working days from 9 to 17 o'clock."""
    random = np.random.default_rng(0)
    days = pd.bdate_range(START, periods=60)[random.integers(60, size=800)]
    start, distance = after(random.integers(9 * HOUR, 17 * HOUR, 800), "s", days), random.uniform(1, 9, 800)
    end = after((120 * distance + random.uniform(0, 120, 800)).round(), "s", start)
    fare = 3 * distance + random.normal(size=800)
    return pd.DataFrame({"start": start, "distance": distance, "end": end, "fare": fare})


@pytest.fixture(scope="module", params=["pca", "som", "vae", "rbm"])
def model(request, fit, rides):
    options = {"epochs": 30} if request.param in ("vae", "rbm") else {}
    return fit(rides, request.param, clusters=3, **options)


@pytest.fixture(scope="module")
def rides_kind(rides):
    return fitted_kind(rides)


def test_later_rows_have_the_same_codes_clusters_and_scores(model):
    later = model.rows + 522 * WEEK * np.array([1, 0, 1, 0])
    assert model.codes(later) == pytest.approx(model.codes(), abs=1e-3)
    scores = [model.run("reconstruct", rows)["anomaly_scores"] for rows in (later, model.rows)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_a_weekday_that_explains_nothing_does_not_decide_the_cluster(model):
    rows = model.rows[weekdays(model.rows[:, 0]) < 2]
    moved = rows + 3 * DAY * np.array([1, 0, 1, 0])
    assert (model.run("cluster", moved)["clusters"] == model.run("cluster", rows)["clusters"]).mean() > 0.9


@pytest.mark.parametrize("change", ["three-day ride", "at night", "on Sunday"])
def test_an_odd_gap_hour_or_weekday_scores_over_one(model, change):
    rows = model.rows[:100].copy()
    shifts = {"at night": 3 * HOUR - rows[:, 0] % DAY, "on Sunday": (6 - weekdays(rows[:, 0])) * DAY}
    rows[:, 0] += shifts.get(change, 0)
    rows[:, 2] += shifts.get(change, 3 * DAY)
    assert (model.run("reconstruct", rows)["anomaly_scores"] > 1).all()


def test_samples_keep_the_hours_the_working_days_and_the_gap(model):
    start, distance, end, _ = model.generate(2000).T
    assert set(start % DAY // HOUR) == set(range(9, 17)) and set(weekdays(start)) == set(range(5))
    assert 120 <= (end - start).min() < (end - start).max() <= 1200
    assert np.corrcoef(distance, end - start)[0, 1] > 0.7
    assert model.rows[:, 0].min() < start.min() < start.max() < model.rows[:, 0].max()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(weeks=st.integers(-500, 5000), missing=st.sampled_from([None, 0, 2]))
def test_predicted_dates_lie_by_the_given_ones(rides_kind, weeks, missing):
    kind, rows = rides_kind
    rows = rows[:50] + weeks * WEEK * torch.tensor([1, 0, 1, 0])
    prediction, shown = kind.cells(rows).features, rows.clone()
    if missing is not None:
        shown[:, missing] = torch.nan
    aligned = kind.align_dates(kind.outputs(prediction), shown)
    assert (aligned - rows)[:, [0, 2]].abs().median() == 0
    assert (aligned - rows)[:, [0, 2]].abs().max() < 60


def test_a_cycle_weighs_by_what_it_explains_and_only_once_the_rows_show_it():
    def variance(days, effect):
        noise = np.random.default_rng(0).normal(size=700)
        dates = after(np.arange(700) % days, "D")
        kind, rows = fitted_kind({"day": dates, "sales": noise + effect * (dates.day_of_week > 4)})
        return float(kind.cells(rows).features[:, 1:].var(0).sum())

    assert variance(350, 5) == pytest.approx(1, abs=0.05)
    assert variance(350, 0) == pytest.approx(0.1, abs=0.01)
    assert variance(700, 0) == pytest.approx(0.2, abs=0.01)
    assert variance(7, 5) == 0


def test_a_growing_gap_and_a_later_birth_are_not_odd_but_an_ancient_one_is():
    random = np.random.default_rng(0)
    kind, rows = fitted_kind(
        {
            "born": after(-random.integers(7000, 25000, 500), "D"),
            "signed_up": after(-random.integers(3000, size=500), "D"),
            "ordered": after(random.integers(90, size=500), "D"),
        }
    )

    def errors(born=0, ordered=0):
        return kind.errors(kind.mean_prediction(), rows + 52 * WEEK * torch.tensor([born, 0, ordered]))

    assert errors(born=80, ordered=10).max() < 5
    assert errors(born=-400)[:, 0].min() > 100


def test_placeholders_are_a_state_and_spoil_no_scale():
    random = np.random.default_rng(0)
    start = after(random.integers(300, size=500), "D")
    end = after(random.integers(10, 40, 500), "D", start).strftime("%Y-%m-%d").to_numpy(copy=True)
    end[:150], end[150:170] = "9999-12-31", "1900-01-01"
    kind, rows = fitted_kind({"start": start, "end": end})
    assert (round_trip(kind, rows)[170:] == rows[170:]).all()
    assert (round_trip(kind, rows)[:150, 1] == OPEN_END).all()
    errors = kind.errors(kind.mean_prediction(), rows + torch.tensor([0, 300 * DAY]) * (rows < OPEN_END))
    assert errors[:150].max() < 2 and errors[170:, 1].min() > 100
    assert (draws(kind)[:, 1] == OPEN_END).mean() == pytest.approx(0.34, abs=0.04)


@pytest.mark.parametrize("frequency", ["15min", "D", "7D", "MS", "ME", "QS", "YS"])
def test_a_lone_column_trains_and_stays_on_its_grid(fit, frequency):
    dates = pd.date_range("1980-01-01", periods=60, freq=frequency)
    samples = fit(pd.DataFrame({"date": dates}), "pca", clusters=2).generate(300)[:, 0]
    assert len(set(samples)) > 20 and set(pd.to_datetime(samples, unit="s")) <= set(dates)


def test_a_constant_date_comes_back_and_is_no_anchor_for_another():
    kind, rows = fitted_kind({"export": [START] * 500, "time": after(np.arange(500), "h")})
    later = rows + torch.tensor([0, 100 * WEEK])
    assert torch.allclose(kind.cells(later).features, kind.cells(rows).features, atol=1e-4)
    assert (draws(kind)[:, 0] == rows[0, 0].item()).all()


def test_times_of_day_go_round_midnight():
    random = np.random.default_rng(0)
    start = after(15 * random.integers(88, 104, 400), "min")
    end = after(15 * random.integers(28, 36, 400), "min", start)
    kind, rows = fitted_kind({"start": start.strftime("%H:%M"), "end": end.strftime("%H:%M")})
    assert (round_trip(kind, rows) == rows).all()
    start, end = draws(kind).T
    assert ((start + 3 * HOUR) % DAY <= 6 * HOUR).all() and (
        abs((end - start) % DAY - 8 * HOUR) <= HOUR
    ).all()


def test_graphs_keep_local_hours_across_summer_time(fit, rides):
    opened = after(np.arange(800) // 3, "D") + (rides.start - rides.start.dt.normalize())
    text = [time.isoformat() for time in opened.dt.tz_localize("Europe/Berlin")]
    model = fit(pd.DataFrame({"opened": text, "fare": rides.fare}), "pca", clusters=2)
    hours = pd.to_datetime(model.generate(500)[:, 0], unit="s", utc=True).tz_convert("Europe/Berlin").hour
    assert set(hours) == set(range(9, 17))
    check_parity(model.network, export(model.network), np.vstack([model.rows[::20], [np.nan, 1]]))


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30"])
def test_a_typed_column_is_read_on_its_own_zones_clock(rides, zone):
    kind, rows = fitted_kind({"start": rides.start.dt.tz_localize(zone)})
    summer = (rides.start + pd.Timedelta(weeks=26)).dt.tz_localize(zone).map(pd.Timestamp.timestamp)
    features = kind.cells(torch.tensor(summer.to_numpy())[:, None]).features
    assert torch.allclose(features, kind.cells(rows).features, atol=1e-4)
    hours = pd.to_datetime(draws(kind)[:, 0], unit="s", utc=True).tz_convert(zone).hour
    assert set(hours) == set(range(9, 17))


def test_a_retrain_on_a_few_later_days_keeps_the_features_and_moves_the_range(rides, rides_kind):
    earlier, old_rows = rides_kind
    few = rides[rides.start < "2024-01-06"]
    kind, rows = fitted_kind(few.assign(**{at: few[at] + pd.Timedelta(weeks=30) for at in ("start", "end")}))
    inherit_scaling(kind, earlier, Examples.of(kind, rows))
    assert torch.equal(kind.cells(old_rows).features, earlier.cells(old_rows).features)
    assert draws(kind)[:, 0].min() >= rows[:, 0].min()
