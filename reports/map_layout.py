"""Lays codes (embeddings) out on a plane, for the report's map and the console's."""

import numpy as np

from ..metrics.embeddings import nearest_neighbours
from ..models.formatting import percent

_MIN_PCA_VARIANCE = 0.75  # with less, the projection piles unlike rows on one another
_MIN_LARGEVIS_POINTS = 100  # with fewer, a neighbour embedding shows no more than PCA
_LARGEVIS_STEPS, _NEIGHBOURS, _NEGATIVE_SAMPLES = 200, 10, 10


def lay_out(codes: np.ndarray) -> tuple[np.ndarray, str]:
    """Return a point for each code, `(rows, 2)`, and a caption that says how to read their places."""
    points, variance = project_to_plane(codes)
    if variance is None:
        caption = "Dots with like codes are drawn together; the sizes of groups and of gaps mean nothing."
    else:
        pca = f"the first two principal components, with {percent(variance)} of the codes' variance"
        axes = "the code's own numbers" if codes.shape[1] <= 2 else pca
        caption = f"The axes are {axes}. Any that lie far out are drawn at the edge."
    if len(np.unique(points, axis=0)) < 0.7 * len(points):
        points = points + np.random.default_rng(0).normal(0, 0.012, points.shape) * np.ptp(points, axis=0)
        caption += " Many share a code, so all are shaken a little."
    return points, caption


def project_to_plane(codes: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Return points `(rows, 2)` and PCA's explained variance, or None for that if LargeVis was used."""
    points, variance = _pca(codes.astype(np.float32))
    if variance < _MIN_PCA_VARIANCE and len(codes) >= _MIN_LARGEVIS_POINTS:
        points, variance = _largevis(points, nearest_neighbours(codes, _NEIGHBOURS)), None
    # Outliers are drawn at the edge, or the rest would be a speck.
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    margin = np.where(high > low, (high - low) / 4, np.inf)
    return points.clip(low - margin, high + margin), variance


def _pca(codes: np.ndarray) -> tuple[np.ndarray, float]:
    """The first two principal components, which subspace iteration finds without a wide covariance."""
    codes = np.pad(codes - codes.mean(0), ((0, 0), (0, int(codes.shape[1] == 1))))
    total = np.square(codes).sum()
    if codes.shape[1] == 2 or not total:
        return codes[:, :2], 1.0
    basis = np.random.default_rng(0).standard_normal((codes.shape[1], 8), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(codes.T @ (codes @ basis)).Q
    left, singular, _ = np.linalg.svd(codes @ basis, full_matrices=False)
    return left[:, :2] * singular[:2], float(np.square(singular[:2]).sum() / total)


def _largevis(start: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Neighbours attract and random others repel, by the Cauchy kernel of LargeVis (Tang et al. 2016)."""
    random, count = np.random.default_rng(0), len(start)
    points = (4 * start / start[:, 0].std() @ [1, 1j]).astype(np.complex64)  # one array for both axes
    for rate in np.linspace(0.4, 0, _LARGEVIS_STEPS, dtype=np.float32):
        towards = points[neighbours] - points[:, None]
        pulls = towards / (1 + np.square(np.abs(towards)))
        pulled = [np.bincount(neighbours.ravel(), part.ravel(), count) for part in (pulls.real, pulls.imag)]
        away = points[:, None] - points[random.integers(count, size=(count, _NEGATIVE_SAMPLES))]
        squares = np.square(np.abs(away))
        pushes = 5 * away / ((0.1 + squares) * (1 + squares))
        points += rate * (pulls.sum(1) - (pulled[0] + 1j * pulled[1]) + pushes.sum(1))
    return np.stack([points.real, points.imag], 1)
