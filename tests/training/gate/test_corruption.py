"""Ordinary change and corruption in a business table, judged on its rows alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.data.readers.training_set import load_dataset
from latentry.training.gate.corruption import detect_corruption, is_out_of_scale

DAY, EPOCH, OPEN_END = pd.Timedelta(days=1), pd.Timestamp(0).as_unit("s"), pd.Timestamp("9999-12-31")
MONEY = ["fare", "toll", "fee", "licence"]


def rides(seed, start="2024-03-01", days=31, count=300, open_share=0.3, airport_share=0.15):
    """A period's rides, with spiky prices, a placeholder, and columns that advance or wander with time."""
    random = np.random.default_rng(seed)
    seconds = np.sort(random.integers(days * 86400, size=count))
    pickup = pd.Series(pd.Timestamp(start) + pd.to_timedelta(seconds, "s"))
    to_airport, day = random.random(count) < airport_share, (pickup - pd.Timestamp("2024")) / DAY
    miles = (random.lognormal(0.5, 0.8, count) * (1 + 5 * to_airport)).round(2)
    zone = random.integers(12, size=count)
    settled = (pickup + random.integers(1, 9, count) * DAY).dt.floor("D").dt.as_unit("s")
    return pd.DataFrame(
        {
            "pickup": pickup,
            "dropoff": pickup + pd.to_timedelta((120 + 200 * miles).round(), "s"),
            "settled": settled.mask(random.random(count) < open_share, OPEN_END),
            "month": pickup.dt.month,
            "period": pickup.dt.strftime("%B"),
            "odometer": (50_000 + 300 * day).round(1),
            "temperature": (14 - 12 * np.cos(day / 58) + 2 * np.sin(day) + random.normal(0, 1, count)).round(
                1
            ),
            "route": np.where(to_airport, "airport", "town"),
            "miles": miles,
            "fare": (2.5 + 2.7 * miles * random.lognormal(0, 0.1, count)).round(2),
            "toll": np.where(random.random(count) < 0.15, 5.76, 0),
            "fee": random.choice([0.5, 2.5, 4.25], count, p=[0.1, 0.8, 0.1]),
            "licence": 0.3,
            "zone": [f"zone {at}" for at in zone],
            "borough": np.array(["east", "north", "west"])[zone % 3],
        }
    )


MARCH, APRIL = rides(0), rides(1, "2024-04-01", 30)


def corruption(after, before=MARCH, check=detect_corruption):
    """What the gate finds wrong with the rows `after`, if it knows only which dates advance."""
    old = load_dataset(before)
    new = load_dataset(after, schema=old.schema, grow=True)
    return check(new.schema, old.values, new.values, ["pickup", "dropoff", "settled"])


@settings(max_examples=15)
@given(st.integers(1, 999), st.integers(31, 800), st.dictionaries(st.sampled_from(MONEY), st.floats(1, 1.1)))
def test_any_later_period_with_any_small_rises_passes(seed, wait, rises):
    rows = rides(seed, pd.Timestamp("2024-03-01") + wait * DAY).assign(temperature=MARCH.temperature)
    dearer = {name: (rows[name] * factor).round(2) for name, factor in rises.items()}
    assert corruption(rows.assign(**dearer)) is None


@pytest.mark.parametrize(
    "rows",
    [
        APRIL.assign(fee=APRIL.fee.map({0.5: 0.6, 2.5: 2.75, 4.25: 4.5})),
        rides(1, "2024-06-01"),
        rides(1, "2024-04-01", open_share=0.9),
        rides(1, "2024-04-01", airport_share=0.7),
        rides(1, "2024-04-01", days=1),
        rides(1, "2024-03-01", days=400),
    ],
    ids=["price list", "summer", "open ends", "mix", "one day", "a year"],
)
def test_ordinary_change_passes(rows):
    assert corruption(rows) is None


def exchanged(date):
    return date.replace(month=date.day, day=date.month) if date.day <= 12 else date


def shuffled(cells):
    return np.random.default_rng(0).permutation(cells.to_numpy())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"toll": APRIL.toll * 100}, "'toll' has moved from about 5.76 to about 576"),
        ({"licence": 30.0}, "'licence' has moved"),
        ({"fee": APRIL.fee * 2.2}, "'fee' has moved"),
        ({"miles": APRIL.miles * 1.609}, "'miles'"),
        ({"temperature": APRIL.temperature * 1.8 + 32}, "'temperature' has moved"),
        ({"toll": -APRIL.toll}, "signs of the column 'toll'"),
        ({"pickup": APRIL.dropoff, "dropoff": APRIL.pickup}, "'dropoff' seem to have been swapped"),
        ({"dropoff": APRIL.dropoff + DAY / 4}, "'dropoff' is far longer after the column 'pickup'"),
        ({"dropoff": shuffled(APRIL.dropoff)}, "'dropoff' is before the column 'pickup' in"),
        ({"pickup": EPOCH + (APRIL.pickup - EPOCH) / 1000}, "'pickup' have collapsed to 1970"),
        ({"pickup": APRIL.pickup - 36524 * DAY}, "'pickup' is dated around 1924"),
        ({"pickup": APRIL.pickup.map(exchanged)}, "days and months of the column 'pickup'"),
        ({"fare": shuffled(APRIL.fare)}, "'fare' no longer goes with the column 'miles'"),
        ({"borough": shuffled(APRIL.borough)}, "'borough'"),
        ({"odometer": shuffled(APRIL.odometer)}, "'odometer' no longer goes with the dates"),
        ({"odometer": np.nan}, "'odometer' is 100% blank"),
    ],
)
def test_corruption_is_named(changes, words):
    assert words in corruption(APRIL.assign(**changes))


def test_exchanged_days_of_whole_years_show_in_their_weekdays():
    def hires(seed):
        random = np.random.default_rng(seed)
        return pd.DataFrame(
            {"hired": random.choice(pd.bdate_range("1990", "2024"), 500), "grade": range(500)}
        )

    rows = hires(1).assign(grade=shuffled(hires(1).grade))
    before = hires(0).assign(grade=rows.grade)
    assert corruption(rows, before) is None
    assert "days and months" in corruption(rows.assign(hired=rows.hired.map(exchanged)), before)


def test_a_price_that_overtakes_its_neighbour_is_no_swap():
    before, after = (rows.assign(gross=rows.fare + rows.toll / 5) for rows in (MARCH, APRIL))
    assert corruption(after.assign(fare=after.fare * 1.1), before) is None


def test_a_counter_that_has_run_far_on_keeps_its_scale():
    later = rides(1, "2029-03-01")
    assert not corruption(later, check=is_out_of_scale)
    assert corruption(later.assign(fare=later.fare * 1000), check=is_out_of_scale)
