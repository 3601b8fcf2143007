"""Small seeded data sets, and conversions to and from request bodies."""

import io
import json

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

CUSTOMER_COLUMNS = ["age", "plan", "spend", "active", "joined", "clock"]
CUSTOMER = {"age": 41, "plan": "pro", "spend": None, "active": "yes", "joined": "2021-03-04", "clock": 1.7e9}

RIDE = {
    "start": "2024-03-20 09:10",
    "end": "2024-03-20 09:30",
    "km": 6.0,
    "fare": "$15.00",
    "tip": 2.5,
    "total": 17.5,
    "payment": "card",
    "zone": "park",
    "borough": "north",
}


def customers(count=400, seed=0):
    """A table with every kind of column, missing values, an identifier and a label, in three clusters."""
    random = np.random.default_rng(seed)
    group = random.integers(3, size=count)
    days = pd.to_timedelta(400 * group + random.integers(200, size=count), "D")
    spend = (200 + 900 * group + 60 * random.standard_normal(count)).round(2)
    return pd.DataFrame(
        {
            "id": [f"c-{seed}-{number:05}" for number in range(count)],
            "age": 25 + 15 * group + random.integers(8, size=count),
            "plan": np.array(["free", "pro", "=team"])[group],
            "spend": np.where(random.random(count) < 0.1, np.nan, spend),
            "active": np.where(group > 0, "yes", "no"),
            "joined": (pd.Timestamp("2020-01-01") + days).strftime("%Y-%m-%d"),
            "clock": 1.7e9 + 100 * (group - 1) + 10 * random.standard_normal(count),
            "region": np.array(["north", "south", "west"])[group],
        }
    )


def orders(count):
    """A table as its file has it, with a column in each format."""
    random = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(random.integers(3e7, size=count), "s")
    return pd.DataFrame(
        {
            "fee": [f"${fee:.2f}" for fee in random.uniform(5, 200, count)],
            "size": random.normal(size=count).round(3),
            "count": random.integers(900, size=count),
            "plan": random.choice(["pro", "free"], count),
            "paid": random.choice(["yes", "no"], count),
            "children": random.integers(2, size=count),
            "day": times.strftime("%d/%m/%Y"),
            "at": [time.isoformat() for time in times.tz_convert("Europe/Berlin")],
            "booked_date": times.strftime("%Y%m%d"),
            "took": [f"{at // 60}h {at % 60}m" for at in random.integers(61, 900, size=count)],
            "volume": [f"{size:.2f}K" for size in random.uniform(1, 900, count)],
            "email_box": random.choice(["", "Email"], count),
            "phone_box": random.choice(["", "Phone"], count),
        }
    )


def rides(count=800, seed=0):
    """A table with an identifier, dates, a currency, a sum, a look-up, and no tips on cash."""
    random = np.random.default_rng(seed)
    start = pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(60 * 1440, size=count), "min")
    zone, is_cash = random.integers(6, size=count), random.random(count) < 0.4
    km = (1 + 2 * zone + random.uniform(0, 2, count)).round(1)
    fare = (3 + 2 * km + random.normal(0, 0.3, count)).round(2)
    tip = np.where(is_cash, 0, fare * random.uniform(0.1, 0.25, count)).round(2)
    minutes = pd.to_timedelta((3 * km + random.uniform(1, 4, count)).round(), "min")
    return pd.DataFrame(
        {
            "id": [f"r-{seed}-{number:05}" for number in range(count)],
            "start": start.strftime("%Y-%m-%d %H:%M"),
            "end": (start + minutes).strftime("%Y-%m-%d %H:%M"),
            "km": km,
            "fare": [f"${each:.2f}" for each in fare],
            "tip": tip,
            "total": (fare + tip).round(2),
            "payment": np.where(is_cash, "cash", "card"),
            "zone": np.array(["docks", "market", "park", "campus", "hills", "airport"])[zone],
            "borough": np.array(["east", "north", "west"])[zone // 2],
        }
    )


def readings(count=300, seed=0):
    """An array of five numeric columns, driven by two latent factors."""
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(9).standard_normal((2, 5))
    return 50 + 10 * random.standard_normal((count, 2)) @ mixing + random.standard_normal((count, 5))


def digits(count=500):
    """scikit-learn's 8x8 digits, in 0-255."""
    return (load_digits().images[:count] * 255 / 16).round().astype(np.uint8)


def records(frame):
    """A frame as JSON rows, with null for a missing value."""
    return json.loads(frame.to_json(orient="records", double_precision=15))


def npy(array):
    """An array as the bytes of an `.npy` file."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def png(pixels):
    """An image as the bytes of a PNG file."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def pixels_of(content):
    """The pixels of an image file, given its bytes."""
    return np.asarray(Image.open(io.BytesIO(content)))


def ratings(users=range(240), items=range(60), share=0.4):
    """Whole-star ratings in MovieLens' columns. A pair has the same rating, or none, in every call."""
    random = np.random.default_rng(0)
    user_factors, item_factors = random.normal(size=(500, 3)), random.normal(size=(100, 3))
    stars = (
        3.2
        + 0.4 * (user_factors[:, :1] + item_factors[:, 0])
        + 0.6 * user_factors[:, 1:] @ item_factors[:, 1:].T
    )
    stars = (stars + 0.4 * random.normal(size=stars.shape)).round().clip(1, 5)
    user, item = np.nonzero(random.random(stars.shape) < share)
    lines = pd.DataFrame(
        {"userId": user, "movieId": item, "rating": stars[user, item], "timestamp": 10**9 + 97 * user + item}
    )
    return lines[lines.userId.isin(users) & lines.movieId.isin(items)].reset_index(drop=True)


def by_user(lines):
    """Each user's `{item: rating}`, in order of appearance."""
    users = lines.groupby("userId", sort=False)
    return [dict(zip(rated.movieId.astype(str), rated.rating, strict=True)) for _, rated in users]


TITLES = {
    "Police Officer": 60,
    "Bus Operator": 45,
    "Senior Librarian": 70,
    "Firefighter Rescuer": 65,
    "Information Technology Specialist": 110,
    "Crossing Guard": 20,
}


def staff(count=500, seed=0):
    """A table whose pay follows from a title in free words, and whose notes no other row shares."""
    random = np.random.default_rng(seed)
    titles = random.choice(list(TITLES), count)
    suffixes = random.choice(["", " I", " II", " (nights)", " - north"], count)
    notes = [f"Spoke with zebra{random.integers(10**6)} about the rota" for _ in range(count)]
    return pd.DataFrame(
        {
            "title": np.char.add(titles, suffixes),
            "pay": (np.array([TITLES[title] for title in titles]) + random.normal(0, 2, count)).round(1),
            "site": random.choice(["east", "west"], count),
            "note": np.where(random.random(count) < 0.2, np.array(None), notes),
        }
    )
