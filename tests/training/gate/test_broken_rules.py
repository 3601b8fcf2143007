"""A retrain's rows against the rules of the stored version: a new tariff passes, and a fault does not."""

import numpy as np
import pandas as pd
import pytest

from latentry.models.store import Store
from latentry.training import train
from latentry.training.gate.broken_rules import find_broken_rule
from latentry.training.gate.contender import Contender


def sales(seed, start="2024-01-01", prices=(4.0, 9.5, 21.0), tax=0.2, count=800):
    """Sales that obey look-ups, a product, a factor, a sum, a date's part and a rule on blanks."""
    random = np.random.default_rng(seed)
    product, units, shop = (
        random.integers(3, size=count),
        random.integers(1, 30, count),
        random.integers(8, size=count),
    )
    sold = pd.Timestamp(start) + pd.to_timedelta(random.integers(360, size=count), "D")
    net, freight = units * np.take(prices, product), random.uniform(5, 90, count).round(2)
    return pd.DataFrame(
        {
            "sold": sold,
            "month": sold.month,
            "product": np.take(["pen", "pad", "ink"], product),
            "price": np.take(prices, product),
            "units": units,
            "net": net,
            "tax": (tax * net).round(2),
            "freight": freight,
            "total": net + freight,
            "shop": [f"shop {at}" for at in shop],
            "region": np.take(["east", "north", "south", "west"], shop % 4),
            "courier": np.where(product == 0, None, random.choice(["van", "bike"], count)),
        }
    )


@pytest.fixture(scope="module")
def broken_rule(tmp_path_factory):
    """A function that says which of a stored version's rules some rows break."""
    store = Store(tmp_path_factory.mktemp("sales"))
    train(sales(0), "sales", method="pca", store=store)
    old = Contender.load(store, store.manifest("sales"), 1000)
    return lambda rows: find_broken_rule(old, old.holding(old.schema.encode(rows).values))


NEXT = sales(1, "2025-01-01")


@pytest.mark.parametrize(
    "rows",
    [
        NEXT,
        sales(1, prices=(5.5, 9.5, 30.0), tax=0.3),
        NEXT.assign(net=NEXT.net * 1.1, freight=NEXT.freight * 1.03),
        NEXT.assign(region=NEXT.region.mask(NEXT.shop == "shop 0", "west")),
        NEXT.assign(courier=NEXT.courier.fillna("van")),
    ],
    ids=["next year", "prices and tax", "some sums", "one shop moves", "every sale is sent"],
)
def test_ordinary_change_breaks_no_rule_that_counts(broken_rule, rows):
    assert broken_rule(rows) is None


@pytest.mark.parametrize("column", ["month", "total", "region", "courier"])
def test_a_fault_in_part_of_the_rows_breaks_one(broken_rule, column):
    cells = NEXT[column].where(NEXT.index % 3 == 0, np.roll(NEXT[column], 1))
    assert f"'{column}'" in broken_rule(NEXT.assign(**{column: cells}))
