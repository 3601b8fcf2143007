"""How well scores and clusters agree with labels, and codes with codes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

UNLABELLED = -1
MOST_CLASSES = 256

_MOST_NUMBERED_CLASSES = 20


def classes_of(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """A column's sorted classes, and each row's index among them. None and NaN are unlabelled."""
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in labels.tolist()]
    values = sorted({cell for cell in cells if cell is not None and cell == cell}, key=_order)
    index = {value: at for at, value in enumerate(values)}
    return values, np.array([index.get(cell, UNLABELLED) for cell in cells], dtype=np.int64)


def _order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


def is_quantity(values: list[Any]) -> bool:
    """Whether a label's distinct values are amounts, not classes."""
    is_numeric = bool(values) and all(type(value) in (int, float) for value in values)
    return is_numeric and (
        len(values) > _MOST_NUMBERED_CLASSES or any(type(value) is float for value in values)
    )


def with_classes(labels: Mapping[str, np.ndarray]) -> Iterator[tuple[str, list[Any], np.ndarray]]:
    """The name and the `classes_of` each label whose values are classes: neither amounts nor identifiers."""
    for column, cells in labels.items():
        values, classes = classes_of(cells)
        if 2 <= len(values) <= (classes != UNLABELLED).sum() / 2 and not is_quantity(values):
            yield column, values, classes


def agreement(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float] | None:
    """Normalised mutual information and purity of clusters. None for a label that has no classes."""
    values, classes = classes_of(labels)
    if not 2 <= len(values) <= MOST_CLASSES:
        return None
    known = classes != UNLABELLED
    joint = np.zeros((len(values), clusters.max() + 1))
    np.add.at(joint, (classes[known], clusters[known]), 1 / known.sum())
    apart = _entropy(joint.sum(0)) + _entropy(joint.sum(1))
    return {"nmi": max(0.0, 2 * (apart - _entropy(joint)) / apart), "purity": float(joint.max(0).sum())}


def _entropy(shares: np.ndarray) -> float:
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum())


def roc_auc(ordinary: np.ndarray, odd: np.ndarray) -> float:
    """The chance that one of the `odd` scores is above one of the `ordinary` ones. A tie counts half."""
    ordinary = np.sort(ordinary)
    below = np.searchsorted(ordinary, odd, "left") + np.searchsorted(ordinary, odd, "right")
    return float(below.mean() / 2 / len(ordinary))


def cosine(before: np.ndarray, after: np.ndarray) -> float:
    """The mean cosine between each row's two codes `(rows, code size)`, each set less its own mean."""
    before, after = (codes.astype(np.float64) - codes.mean(0) for codes in (before, after))
    lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    unmoved = np.isclose(before, after, atol=1e-6).all(1)  # a row at the very mean has no direction
    return float(np.where(unmoved, 1, (before * after).sum(1) / np.maximum(lengths, 1e-30)).mean())
