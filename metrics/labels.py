"""A label column as class indices, which is how the measures take it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

UNLABELLED = -1
MAX_CLASSES = 256

_MAX_INTEGER_CLASSES = 20  # with more distinct integers, a label is continuous


def encode_labels(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return a column's sorted distinct values, and each row's index among them. None and NaN get -1."""
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in labels.tolist()]
    distinct = {cell for cell in cells if cell is not None and cell == cell}
    values = sorted(distinct, key=lambda value: (isinstance(value, str), value))
    index = {value: at for at, value in enumerate(values)}
    return values, np.array([index.get(cell, UNLABELLED) for cell in cells], dtype=np.int64)


def label_objects(labels: np.ndarray) -> np.ndarray:
    """Return a column's labels as plain objects, with None for a row that has none."""
    values, classes = encode_labels(labels)
    return np.array([*values, None], object)[classes]


def is_continuous(values: list[Any]) -> bool:
    """Whether a label's distinct values are amounts, not classes."""
    is_numeric = bool(values) and all(type(value) in (int, float) for value in values)
    return is_numeric and (len(values) > _MAX_INTEGER_CLASSES or float in map(type, values))


def categorical_labels(labels: Mapping[str, np.ndarray]) -> Iterator[tuple[str, list[Any], np.ndarray]]:
    """Yield the name and `encode_labels` of each label that is neither continuous nor an identifier."""
    for column, cells in labels.items():
        values, classes = encode_labels(cells)
        if 2 <= len(values) <= (classes != UNLABELLED).sum() / 2 and not is_continuous(values):
            yield column, values, classes


def value_counts(indices: np.ndarray, size: int = 0) -> np.ndarray:
    """Count the rows of each of at least `size` classes. Negative and NaN indices are left out."""
    return np.bincount(indices[indices >= 0].astype(np.intp), minlength=size)


def top_indices(values: np.ndarray, count: int | None = None) -> np.ndarray:
    """Return the indices of the `count` largest values, largest first. Ties keep their order."""
    return np.argsort(-values, kind="stable")[:count]
