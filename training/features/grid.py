"""The even steps that a column's values lie on, such as cents, halves or quarters of an hour."""

import numpy as np
import torch
from torch import Tensor

_MAX_DECIMALS = 9
_MAX_UNITS = 2**52
_NOISE = 1e-15  # relative, as in 0.30000000000000004
_MAX_STRAY_SHARE = 0.01
NO_GRID, WHOLE_NUMBERS = (1.0, 0.0, 0.0), (1.0, 0.0, 1.0)


def find_grid(distinct: np.ndarray, counts: np.ndarray) -> tuple[float, float, float]:
    """`(scale, start, step)` such that the `distinct` values are `(start + a whole number of steps) / scale`.

    So prices in cents give a scale of 100, and multiples of 25 a step of 25. With no grid the step is 0.
    A few values may have more decimals, if `counts` shows that few rows hold them.
    """
    few = distinct[:: len(distinct) // 100 + 1]  # which rule out most scales far sooner
    for scale in 10.0 ** np.arange(_MAX_DECIMALS + 1):
        if _are_off(few, scale).mean() > 0.5:
            continue
        strays = _are_off(distinct, scale)
        are_few = max(strays.mean(), counts[strays].sum() / counts.sum()) <= _MAX_STRAY_SHARE
        if are_few and np.abs(units := (distinct[~strays] * scale).round()).max() < _MAX_UNITS:
            step = float(np.gcd.reduce((units - units.min()).astype(np.int64))) or 1.0
            return scale, units.min() % step, step  # the least value itself is not to be stored
    return NO_GRID


def _are_off(values: np.ndarray, scale: float) -> np.ndarray:
    return np.abs((values * scale).round() / scale - values) > _NOISE * np.abs(values)


def round_to_grid(values: Tensor, grids: Tensor) -> Tensor:
    """Round float64 `(rows, columns)` to `grids`, `(3, columns)`. Dividing last gives the nearest float."""
    scale, start, step = grids[0], grids[1], grids[2]
    rounded = (((values * scale - start) / step).round() * step + start) / scale
    return torch.where(step > 0, rounded, values)
