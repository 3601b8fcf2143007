"""Small encoded tables with known rules, for the tests of finding and stating rules."""

import numpy as np

from latentry.data.schema import Column, TableSchema

DAY = 86400.0
START = 19723 * DAY  # 2024-01-01, a Monday
OPEN_END = 253402214400.0  # 9999-12-31


def days(values):
    """A column of dates."""
    return {"kind": "datetime", "resolution": DAY, "date_format": "%Y-%m-%d"}, values


def times(values, **format):
    """A column of dates with times."""
    return {"kind": "datetime", **format}, values


def category(codes, labels="abcdefghijklmnopqrstuvwxyz"):
    """A column of categories."""
    return {"kind": "category", "values": list(labels)[: int(np.nanmax(codes)) + 1]}, codes


def table(columns):
    """The schema and the encoded rows of these columns, by name. A bare array is one of numbers."""
    pairs = [own if isinstance(own, tuple) else ({"kind": "number"}, own) for own in columns.values()]
    schema = TableSchema(
        columns=[Column(name=name, **own) for name, (own, _) in zip(columns, pairs, strict=True)]
    )
    return schema, np.column_stack([values for _, values in pairs]).astype(np.float64)


def money(random, count, size=3.0):
    """Skewed amounts, to the cent."""
    return random.lognormal(size, 0.8, count).round(2)


def shop(count=600, seed=0, names=None):
    """Orders with a rule of each kind. `names` replace the columns' own, in order."""
    random = np.random.default_rng(seed)
    ordered, city = START + DAY * random.integers(900, size=count), random.integers(9, size=count)
    qty, price = random.integers(1, 10, count), money(random, count)
    discount, shipping = random.choice([0, 5, 20], count), random.integers(3, size=count)
    net, tip = (qty * price * (1 - discount / 100)).round(2), money(random, count, 2)
    columns = {
        "ordered": days(ordered),
        "shipped": days(ordered + DAY * random.geometric(0.2, count) - DAY),
        "year": ordered.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970,
        "weekday": category((ordered - START) // DAY % 7),
        "qty": qty,
        "price": price,
        "discount": discount,
        "net": net,
        "tip": tip,
        "total": (net + tip + random.choice([0.5, 1, 2.5], count)).round(2),
        "city": category(city),
        "country": category(city // 3),
        "shipping": category(shipping, ["standard", "air, or sea", "blank"]),
        "courier": category(np.where(shipping == 0, np.nan, random.integers(3, size=count))),
    }
    return table(dict(zip(names or columns, columns.values(), strict=True)))
