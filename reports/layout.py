"""Codes of any width as points on a plane."""

from typing import NamedTuple

import numpy as np

_FAITHFUL = 0.75  # of the variance: with less, a projection piles unlike rows on one another
_FEWEST_POINTS = 100  # for neighbours to say more than a projection does
_STEPS = 200
_STRANGERS = 10  # that push each point at each step


class Layout(NamedTuple):
    points: np.ndarray  # (rows, 2)
    kept: float | None  # a projection's share of the variance; None where only neighbours are kept


def lay_out(codes: np.ndarray, neighbours: np.ndarray) -> Layout:
    """`neighbours` is `(rows, count)`: each code's nearest."""
    points, kept = _projected(codes.astype(np.float32))
    if kept >= _FAITHFUL or len(codes) < _FEWEST_POINTS:
        return Layout(_framed(points), kept)
    return Layout(_framed(_settled(points, neighbours)), None)


def _framed(points: np.ndarray) -> np.ndarray:
    """With the few that lie far out brought in to the edge, or the rest would be a speck."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    margin = np.where(high > low, (high - low) / 4, np.inf)
    return points.clip(low - margin, high + margin)


def _projected(codes: np.ndarray) -> tuple[np.ndarray, float]:
    """On the first two principal axes, which subspace iteration finds without a wide covariance."""
    codes = np.pad(codes - codes.mean(0), ((0, 0), (0, int(codes.shape[1] == 1))))
    total = np.square(codes).sum()
    if codes.shape[1] == 2 or not total:
        return codes[:, :2], 1.0
    basis = np.random.default_rng(0).standard_normal((codes.shape[1], 8), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(codes.T @ (codes @ basis)).Q
    left, sizes, _ = np.linalg.svd(codes @ basis, full_matrices=False)
    return left[:, :2] * sizes[:2], float(np.square(sizes[:2]).sum() / total)


def _settled(start: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Neighbours pull and random others push, by the Cauchy kernel of LargeVis (Tang et al. 2016)."""
    random, count = np.random.default_rng(0), len(start)
    points = (4 * start / start[:, 0].std() @ [1, 1j]).astype(np.complex64)  # one array for both axes
    for rate in np.linspace(0.4, 0, _STEPS, dtype=np.float32):
        towards = points[neighbours] - points[:, None]
        pulls = towards / (1 + np.square(np.abs(towards)))
        pulled = [np.bincount(neighbours.ravel(), part.ravel(), count) for part in (pulls.real, pulls.imag)]
        away = points[:, None] - points[random.integers(count, size=(count, _STRANGERS))]
        squares = np.square(np.abs(away))
        pushes = 5 * away / ((0.1 + squares) * (1 + squares))
        points += rate * (pulls.sum(1) - (pulled[0] + 1j * pulled[1]) + pushes.sum(1))
    return np.stack([points.real, points.imag], 1)
