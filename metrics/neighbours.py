"""Which rows lie near which, and what that says of a code space."""

import numpy as np

from .agreement import UNLABELLED

MOST_POINTS = 3000  # every pair's distance is held at once


def nearest(points: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
    """For each point, the indices `(points, count)` of its nearest others, the nearest first."""
    others = points if among is None else among
    centre = others.mean(0)
    own, others = (points - centre).astype(np.float32), (others - centre).astype(np.float32)
    apart = np.square(others).sum(1) - 2 * own @ others.T  # a squared distance, less the point's own length
    if among is None:
        np.fill_diagonal(apart, np.inf)
    found = apart.argpartition(count - 1, axis=1)[:, :count]
    return np.take_along_axis(found, np.take_along_axis(apart, found, 1).argsort(1, kind="stable"), 1)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """The share of neighbours that two answers of `nearest` have in common."""
    return float((first[:, :, None] == second[:, None]).any(2).mean())


def same_class(points: np.ndarray, classes: np.ndarray) -> float:
    """The share of labelled points whose nearest labelled one is of their own class."""
    known = classes != UNLABELLED
    return float(np.mean(classes[known][nearest(points[known], 1)[:, 0]] == classes[known]))
