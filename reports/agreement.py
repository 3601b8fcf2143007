"""How well scores and clusters agree with labels."""

from typing import Any

import numpy as np

UNLABELLED = -1
MOST_CLASSES = 256


def classes_of(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """A column's sorted classes, and each row's index among them. None and NaN are unlabelled."""
    cells = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in labels.tolist()]
    values = sorted({cell for cell in cells if cell is not None and cell == cell}, key=_order)
    index = {value: at for at, value in enumerate(values)}
    return values, np.array([index.get(cell, UNLABELLED) for cell in cells], dtype=np.int64)


def _order(value: Any) -> tuple[bool, Any]:
    return isinstance(value, str), value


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
