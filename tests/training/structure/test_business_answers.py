"""Stored models answer rightly on a table with dates, rules and blanks, with default options."""

import numpy as np
import pandas as pd
import pytest

from latentry.models import Store
from latentry.training import restore, train
from latentry.training.features import kind_of

CITIES = pd.DataFrame(
    {"lat": [38.7, 41.1, 45.8, 47.1, 48.3, 52.5], "country": ["PT", "PT", "FR", "AT", "AT", "DE"]},
    index=["Lisbon", "Porto", "Lyon", "Graz", "Linz", "Berlin"],
)


def rides(count, seed, start="2024-03-01"):
    """Rides in office hours. The total has a surcharge, and the meter only rises."""
    random = np.random.default_rng(seed)
    day = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(60, size=count)), "D")
    pickup = day + pd.to_timedelta(random.integers(9 * 3600, 17 * 3600, count), "s")
    miles, city = random.gamma(3, 1, count).round(1) + 0.1, random.choice(CITIES.index, count)
    fare, is_card = (3 + 2.5 * miles + random.random(count)).round(2), random.random(count) < 0.6
    tip = (fare * random.uniform(0.1, 0.3, count) * is_card).round(2)
    return pd.DataFrame(
        {
            "pickup": pickup,
            "dropoff": pickup + pd.to_timedelta((200 * miles * random.uniform(0.8, 1.2, count)).round(), "s"),
            "meter": (pickup - pd.Timestamp("2020-01-01")).total_seconds() // 500,
            "miles": miles.round(1),
            "fare": fare,
            "tip": tip,
            "total": (fare + tip + random.choice([0.3, 0.8], count)).round(2),
            "payment": np.where(is_card, "card", "cash"),
            "network": pd.Series(random.choice(["red", "blue"], count)).where(is_card),
            "city": city,
            "country": CITIES.country[city].to_numpy(),
            "lat": (CITIES.lat[city].to_numpy() + random.normal(0, 0.02, count)).round(4),
            "plan": random.choice([30, 60, 90], count, p=[0.55, 0.1, 0.35]),
            "rating": pd.Series(random.uniform(1, 5, count).round(1)).where(random.random(count) < 0.6),
        }
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    train(rides(1000, 0), "default", store=store, epochs=30)
    train(rides(1000, 0), "pca", store=store, method="pca")
    return store


@pytest.fixture(scope="module", params=["default", "pca"])
def model(request, store):
    return store.load(request.param)


def flagged(model, rows):
    return (model.reconstruct(rows).anomaly_scores > 1).mean()


def without(rows, column):
    return rows.assign(**{column: rows[column].where(np.zeros(len(rows), bool))})


def at_night(rows):
    shift = pd.to_timedelta(rows.pickup.dt.hour - 2, "h")
    return rows.assign(pickup=rows.pickup - shift, dropoff=rows.dropoff - shift)


def test_samples_obey_the_rules_and_the_clock(model):
    for source in (
        {"count": 1000},
        {"inputs": rides(300, 1)},
        {"codes": np.asarray(model.encode(rides(300, 1)))},
    ):
        rows = model.generate(seed=0, form="pandas", **source).outputs

        assert (rows.dropoff >= rows.pickup).all() and rows.pickup.dt.hour.between(9, 16).mean() > 0.98
        assert (rows.total - rows.fare - rows.tip).between(0, 1.1).all()
        assert (rows.country == CITIES.country[rows.city].to_numpy()).all()
        assert (rows.network.isna() == rows.payment.eq("cash")).all()
        assert not rows.tip[rows.payment == "cash"].any()


def test_the_default_models_samples_have_blanks_and_places_as_the_real_rows_do(store):
    model = store.load("default")

    rows, filled = (model.generate(2000, seed=0, gaps=gaps, form="pandas").outputs for gaps in (True, False))

    assert rows.rating.isna().mean() == pytest.approx(0.4, abs=0.06) and filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.where(rows.notna()), rows)
    assert (rows.lat - CITIES.lat[rows.city].to_numpy()).abs().max() < 0.2
    assert (rows.dropoff - rows.pickup).rank().corr(rows.miles.rank()) > 0.9


def test_later_rows_are_ordinary_and_come_back_untouched(model):
    later = rides(1000, 1, start="2029-10-01")

    reply = model.denoise(later)

    assert flagged(model, later) < 0.03
    assert {name for names in reply.changed for name in names} == {"rating"}
    pd.testing.assert_frame_equal(reply.outputs.drop(columns="rating"), later.drop(columns="rating"))


@pytest.mark.parametrize(
    "alter",
    [
        lambda rows: rows.assign(pickup=rows.dropoff, dropoff=rows.pickup),
        lambda rows: rows.assign(dropoff=rows.dropoff + pd.Timedelta(days=3)),
        at_night,
        lambda rows: rows.assign(total=rows.total + 4),
        lambda rows: rows.assign(country=rows.country.map({"PT": "FR", "FR": "AT", "AT": "DE", "DE": "PT"})),
        lambda rows: rows.assign(network=rows.network.isna().map({True: "red"})),
    ],
    ids=["swapped", "three days", "at night", "total", "country", "network"],
)
def test_an_altered_row_scores_over_one(model, alter):
    assert flagged(model, alter(rides(200, 2))) >= 0.95


def test_later_gaps_are_filled_relative_to_their_row(model):
    later = rides(300, 3, start="2026-01-01")

    for column, most in (
        ("pickup", pd.Timedelta(minutes=30)),
        ("dropoff", pd.Timedelta(minutes=30)),
        ("meter", 200),
        ("total", 0.51),
    ):
        assert (model.denoise(without(later, column)).outputs[column] - later[column]).abs().max() < most
    assert model.denoise(without(later, "country")).outputs.country.equals(later.country)


def test_a_gap_gets_the_likeliest_of_few_values_and_the_columns_decimals(model):
    rows = rides(300, 4)

    plans, fares = (model.denoise(without(rows, name)).outputs[name] for name in ("plan", "fare"))

    assert (plans == 60).mean() < 0.05 and fares.equals(fares.round(2))


def test_a_plain_fault_is_repaired_and_named_unless_only_gaps_are_asked_for(model):
    rows = rides(100, 5).assign(rating=3.0)
    faulty = rows.assign(fare=-rows.fare)

    reply = model.denoise(faulty)

    assert all(names == ["fare"] for names in reply.changed)
    assert (reply.outputs.fare - rows.fare).abs().max() < 0.51
    assert model.denoise(faulty, only_missing=True).outputs.fare.equals(faulty.fare)


def test_the_stored_weights_give_the_graphs_answers_and_a_student_keeps_the_rules(store):
    teacher = store.load("default")
    rows = teacher.schema.encode(rides(50, 6).assign(country="FR", tip=np.nan)).values
    outcome = train(rides(300, 7), "student", store=store, method="distill", source="default", epochs=1)

    for graph, field in (("denoise", "outputs"), ("rules", "broken")):
        expected = teacher.engine.infer(graph, [field], rows)[field]
        np.testing.assert_allclose(
            restore(store, "default").run(graph, {"inputs": rows})[field], expected, atol=0.011
        )
        np.testing.assert_array_equal(
            store.load("student").engine.infer(graph, [field], rows)[field], expected
        )
    assert [rule["text"] for rule in outcome.rules] == [rule.text for rule in teacher.manifest.rules]


def test_a_student_that_fits_its_own_heads_keeps_its_teachers_classes(store):
    rows = rides(400, 8)[["miles", "fare", "tip"]]
    labelled = rows.assign(length=np.where(rows.miles > 3, "long", "short"))
    train(labelled, "classes", store=store, condition="length", epochs=25)
    train(rows, "pupil", store=store, method="distill", source="classes", no_rule="all", epochs=25)

    long, short = (
        store.load("pupil").generate(200, condition=own, form="pandas").outputs.miles
        for own in ("long", "short")
    )

    assert (long > 3).mean() > 0.8 and (short > 3).mean() < 0.2


def test_a_network_that_reads_dates_as_numbers_still_takes_later_rows_as_ordinary(store, monkeypatch):
    """As the retrain of a version from 0.1.0 does."""
    monkeypatch.setattr(
        "latentry.training.methods.base.kind_of", lambda schema, _: kind_of(schema, "numbers")
    )
    train(rides(500, 0), "numbers", store=store, method="pca")
    model, later = store.load("numbers"), rides(500, 1, start="2029-10-01")

    filled = model.denoise(without(later, "dropoff")).outputs.dropoff

    assert flagged(model, later) < 0.03
    assert (filled - later.dropoff).abs().median() < pd.Timedelta(minutes=30)
