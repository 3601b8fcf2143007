"""Lloyd's algorithm for k-means, on numpy arrays or torch tensors.

The caller supplies the pass over the rows, since that takes all of the time. Training's handles missing
cells, chunks and GPUs (`training/layers/prototypes.py`); a report has only numpy (`null_silhouette`).
"""

import math
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

Array = TypeVar("Array", bound=Any)

_TOLERANCE = 1e-4  # the share of the loss that a step must gain


class ClusterSums(NamedTuple, Generic[Array]):
    """The result of assigning each row to its nearest centre."""

    sums: Array  # (centres, width)
    counts: Array  # (centres, width), of the cells that are not missing
    loss: float  # the mean squared distance to the nearest centre
    farthest: Array  # (width,): the row that is furthest from its centre

    def means(self, default: Array) -> Array:
        """Return each cluster's mean, with `default` for a feature that none of its rows has."""
        empty = self.counts == 0
        return (self.sums + default * empty) / (self.counts + empty)

    def next_centres(self, centres: Array) -> Array:
        """Take one Lloyd step from `centres`. The first empty cluster restarts at the farthest row."""
        centres, sizes = self.means(centres), self.counts.sum(1)
        if sizes.min() == 0:
            centres[sizes.argmin()] = self.farthest
        return centres


def has_converged(loss_before: float, loss_after: float) -> bool:
    """Whether a step gained too little to take another."""
    return loss_after >= loss_before * (1 - _TOLERANCE)


def lloyd(assign: Callable[[Array], ClusterSums[Array]], centres: Array, steps: int) -> tuple[Array, float]:
    """Take up to `steps` Lloyd steps. Return the centres, and the loss before the last step."""
    loss = math.inf
    for _ in range(steps):
        totals, before = assign(centres), loss
        centres, loss = totals.next_centres(centres), totals.loss
        if has_converged(before, loss):
            break
    return centres, loss
