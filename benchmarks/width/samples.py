"""Seeded rows and their classes, in shapes that no other benchmark has."""

import numpy as np
import pandas as pd

LABEL = "labels"
IMAGE_SHAPE = (16, 20, 3)  # 1,000 of them still fit in the Open Inference Protocol's JSON
_CLASSES = np.array(["alder", "birch", "cedar", "elm", "fir"])


def _factor_model(rows: int, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`(rows, columns)` cells of about unit variance, from five factors, and each row's largest factor."""
    random = np.random.default_rng(seed)
    factors = random.standard_normal((rows, 5))
    cells = factors @ np.random.default_rng(columns).standard_normal((5, columns)) / 2.3
    return cells + 0.2 * random.standard_normal(cells.shape), factors.argmax(axis=1)


def numeric(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """47 columns of numbers, with no gaps."""
    cells, classes = _factor_model(rows, 47, seed)
    return pd.DataFrame((50 + 10 * cells).round(4)).add_prefix("sensor_"), classes


def mixed(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Nine numbers with 4% gaps, four integers, six categories, two booleans and a date as text."""
    cells, classes = _factor_model(rows, 22, seed)
    gaps = np.random.default_rng(seed).random((rows, 9)) < 0.04
    columns = {
        f"price_{at}": np.where(gaps[:, at], np.nan, (900 + 150 * cells[:, at]).round(2)) for at in range(9)
    }
    columns |= {f"visits_{at}": (300 + 60 * cells[:, 9 + at]).astype(int) for at in range(4)}
    for at, size in enumerate((4, 6, 7, 11, 17, 26)):
        names = np.array([f"Zone {chr(65 + index)}" for index in range(size)])
        columns[f"place_{at}"] = names[np.digitize(cells[:, 13 + at], np.linspace(-1, 1, size - 1))]
    columns |= {f"flag_{at}": cells[:, 19 + at] > 0 for at in range(2)}
    days = np.datetime64("2021-06-01") + (400 * cells[:, 21]).astype(int)
    return pd.DataFrame(columns | {"joined": days.astype(str)}), _CLASSES[classes]


def images(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Colour images of bytes, in patches of 4 by 4."""
    height, width, channels = IMAGE_SHAPE
    cells, classes = _factor_model(rows, height * width * channels // 16, seed)
    patches = (128 + 50 * cells).clip(0, 255).astype(np.uint8).reshape(rows, height // 4, width // 4, -1)
    return patches.repeat(4, axis=1).repeat(4, axis=2), classes


def ratings(rows: int, seed: int) -> tuple[pd.DataFrame, None]:
    """A line for each rating, of `rows` users who have each rated about a fifth of 130 items."""
    cells, _ = _factor_model(rows, 130, seed)
    users, items = np.nonzero(np.random.default_rng(seed).random(cells.shape) < 0.2)
    stars = (3 + cells[users, items]).round().clip(1, 5).astype(int)
    return pd.DataFrame({"user": users, "item": items, "rating": stars}), None


SAMPLES = {"numeric": numeric, "mixed": mixed, "images": images, "ratings": ratings}
