"""Robust summaries of a column, `(rows,)`, that ignore its NaN."""

from math import inf

import numpy as np

from ..features.grid import find_grid

_CHANCE = 10  # degrees of freedom, beyond those of the classes


def spread(values: np.ndarray) -> float:
    """The width of the middle 90% of the values, or infinity if they are too few."""
    given = values[~np.isnan(values)]
    return float(np.ptp(np.quantile(given, [0.05, 0.95]))) if len(given) >= 5 else inf


def middle_mean(values: np.ndarray, default: float = 0.0) -> float:
    """The mean of the middle half of the values, which is no one row's value."""
    given = np.sort(values[~np.isnan(values)])
    return float(given[len(given) // 4 : len(given) - len(given) // 4].mean()) if len(given) else default


def grid_step(values: np.ndarray) -> float:
    """The even step that the values lie on, or 0."""
    if np.isnan(values).all():
        return 0.0
    scale, _, step = find_grid(*np.unique(values[~np.isnan(values)], return_counts=True))
    return step / scale


def top_share(values: np.ndarray) -> float:
    """The share of the commonest value."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return float(counts.max() / counts.sum()) if len(counts) else 1.0


def explained_shares(classes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `others`, `(columns, rows)`, the share of its variance that lies between `classes`.

    What chance alone would give is taken off.
    """
    order = np.argsort(classes)[: np.count_nonzero(~np.isnan(classes))]
    if not len(order):
        return np.zeros(len(others))
    starts, others = np.unique(classes[order], return_index=True)[1], others[:, order]
    is_given = ~np.isnan(others)
    counts = np.maximum(is_given.sum(1), 1)
    centred = np.where(is_given, others - (np.nansum(others, 1) / counts)[:, None], 0)
    centred *= (np.fmax.reduce(others, 1) > np.fmin.reduce(others, 1))[:, None]  # a constant's is rounding
    sums, sizes = (np.add.reduceat(own, starts, axis=1, dtype=float) for own in (centred, is_given))
    shares = (np.square(sums) / np.maximum(sizes, 1)).sum(1) / np.maximum(np.square(centred).sum(1), 1e-300)
    return shares - (1 - shares) * (len(starts) + _CHANCE) / np.maximum(counts - len(starts), 1)
