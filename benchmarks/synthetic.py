"""Seeded synthetic rows, and the three models that the speed benchmarks train on them.

M is an MLP 784-512-256-32 on images, T is 30-64-32-8 on numbers, and `mixed` reads `mixed_table`.
"""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from latentry.models import Store
from latentry.training import train

_BLOCK_ROWS = 100_000


def images(count: int, seed: int = 0) -> np.ndarray:
    """Rows for M, `(count, 784)`. They are random floats, so their JSON has its full length."""
    return np.random.default_rng(seed).random((count, 784), dtype=np.float32)


def numbers(count: int, seed: int = 0) -> np.ndarray:
    """Rows for T, `(count, 30)`."""
    return np.random.default_rng(seed).standard_normal((count, 30))


def mixed_table(count: int, seed: int = 0) -> pd.DataFrame:
    """Six numbers, three integers, five categories and a boolean, with 3% of the numbers missing."""
    random = np.random.default_rng(seed)
    cells = random.standard_normal((count, 3)) @ np.random.default_rng(0).standard_normal((3, 15))
    cells += 0.3 * random.standard_normal(cells.shape)
    columns = {
        f"amount_{at}": np.where(random.random(count) < 0.03, np.nan, (100 + 20 * cells[:, at]).round(2))
        for at in range(6)
    }
    columns |= {f"count_{at}": (40 + 8 * cells[:, 6 + at]).astype(int) for at in range(3)}
    for at, size in enumerate((3, 5, 8, 12, 20)):
        names = np.array([f"kind-{chr(97 + index)}" for index in range(size)])
        columns[f"group_{at}"] = names[np.digitize(cells[:, 9 + at], np.linspace(-1.5, 1.5, size - 1))]
    return pd.DataFrame(columns | {"active": np.where(cells[:, 14] > 0, "yes", "no")})


def wide_table(rows: int, columns: int) -> pd.DataFrame:
    """Numbers that mix ten factors, with noise."""
    random = np.random.default_rng(0)
    cells = random.standard_normal((rows, 10)) @ random.standard_normal((10, columns))
    cells += random.standard_normal(cells.shape)
    return pd.DataFrame(cells.round(3)).add_prefix("x")


def write_long_table(path: Path, rows: int) -> Path:
    """Write a CSV file of 50 mixed columns. Past a million rows its blocks repeat, which changes no cost."""
    if not path.exists():
        count = math.ceil(rows / _BLOCK_ROWS)
        frames = (fifty_columns(min(rows, _BLOCK_ROWS), seed) for seed in range(min(10, count)))
        blocks = [pa.Table.from_pandas(frame, preserve_index=False) for frame in frames]
        with csv.CSVWriter(path, blocks[0].schema) as writer:
            for block in range(count):
                writer.write_table(blocks[block % len(blocks)])
    return path


def fifty_columns(rows: int, seed: int) -> pd.DataFrame:
    """Several of `mixed_table` side by side, cut to 50 columns."""
    parts = [mixed_table(rows, 4 * seed + part).add_suffix(f"_{part}") for part in range(4)]
    return pd.concat(parts, axis=1).iloc[:, :50]


# Each model's training data and sizes.
MODELS = {
    "M": (lambda: images(2048).reshape(-1, 28, 28), {"backbone": "mlp", "hidden": "512,256", "latent": 32}),
    "T": (lambda: numbers(2048), {"hidden": "64,32", "latent": 8}),
    "mixed": (lambda: mixed_table(4096), {"hidden": "64,32", "latent": 8}),
}


def ensure_model(store: Store, name: str) -> None:
    """Train one of `MODELS` unless it is stored. Speed depends only on sizes, so two epochs are enough."""
    if not store.versions(name):
        data, options = MODELS[name]
        train(data(), name=name, method="ae", store=store, epochs=2, clusters=10, **options)


def copy_model(store: Store, model: str, name: str) -> int:
    """Store a copy of `model` as the next version of `name`, and return that version."""
    manifest = store.manifest(model)
    return store.publish(manifest.model_copy(update={"name": name}), store.files(manifest)).version
