"""Nearest neighbours and cosine similarity: the measures of an embedding (a model's codes)."""

import numpy as np

from .labels import UNLABELLED
from .predictions import accuracy_score

MAX_POINTS = 3000  # for `nearest_neighbours`, which holds every pair's distance at once


def nearest_neighbours(points: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
    """Return each point's nearest others as indices `(points, count)`, the nearest first."""
    others = points if among is None else among
    centre = others.mean(0)
    points, others = (points - centre).astype(np.float32), (others - centre).astype(np.float32)
    costs = np.square(others).sum(1) - 2 * points @ others.T  # squared distances, less the point's own norm
    if among is None:
        np.fill_diagonal(costs, np.inf)
    nearest = costs.argpartition(count - 1, axis=1)[:, :count]
    return np.take_along_axis(nearest, np.take_along_axis(costs, nearest, 1).argsort(1, kind="stable"), 1)


def neighbour_overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Return the share of neighbours that two results of `nearest_neighbours` have in common."""
    return float((first[:, :, None] == second[:, None]).any(2).mean())


def nearest_neighbour_accuracy(points: np.ndarray, classes: np.ndarray) -> float:
    """Return the leave-one-out accuracy of a 1-NN classifier on the labelled points."""
    points, classes = points[classes != UNLABELLED], classes[classes != UNLABELLED]
    return accuracy_score(classes, classes[nearest_neighbours(points, 1)[:, 0]])


def mean_cosine_similarity(before: np.ndarray, after: np.ndarray) -> float:
    """Return the mean cosine between each row's two codes `(rows, code size)`, after centring each set."""
    before, after = (codes.astype(np.float64) - codes.mean(0) for codes in (before, after))
    norms = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    unmoved = np.isclose(before, after, atol=1e-6).all(1)  # a row at the very mean has no direction
    return float(np.where(unmoved, 1, (before * after).sum(1) / np.maximum(norms, 1e-30)).mean())
