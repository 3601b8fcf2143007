"""Nearest prototypes, k-means and principal axes on tensors, for the methods and the heads."""

import math
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from ...metrics.kmeans import ClusterSums, lloyd
from ..features import Cells

_MAX_RESTART_WORK = 4e7  # rows times clusters times width, over all restarts
_MAX_STEPS = 50


def squared_distances(cells: Cells, prototypes: Tensor) -> Tensor:
    """Return squared distances `(rows, prototypes)` over each row's observed cells, in the prototypes' dtype.

    The expansion |x|² - 2x·c + |c|² is one matrix product, but loses precision near a prototype. That is
    harmless to a fit in float32; a graph that is served passes float64 prototypes.
    """
    points, norms = cells.features.to(prototypes.dtype), _squared_norms(cells, prototypes)
    return ((points * points).sum(1, keepdim=True) + norms - 2 * (points @ prototypes.T)).clamp(min=0)


def nearest_prototype(cells: Cells, prototypes: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's squared distance to its nearest prototype, and its index. It cannot be exported."""
    points, norms = cells.features.to(prototypes.dtype), _squared_norms(cells, prototypes)
    costs = torch.addmm(norms, points, prototypes.T, alpha=-2)
    # numpy's argmin is vectorised and torch's is not. For a SOM, torch's takes longer than the product.
    winners = costs.argmin(1) if costs.is_cuda else torch.from_numpy(costs.numpy().argmin(1))
    return (costs.gather(1, winners[:, None])[:, 0] + points.norm(dim=1).square()).clamp(min=0), winners


def _squared_norms(cells: Cells, prototypes: Tensor) -> Tensor:
    """Each prototype's squared norm, over each row's observed cells."""
    squares = prototypes * prototypes
    return squares.sum(1) if cells.observed is None else cells.observed.to(prototypes.dtype) @ squares.T


def cluster_sums(chunks: Iterable[Cells], prototypes: Tensor) -> ClusterSums[Tensor]:
    """Assign each row to its nearest prototype, and sum each prototype's rows."""
    sums, counts = torch.zeros_like(prototypes), torch.zeros_like(prototypes)
    total, rows, worst, farthest = 0.0, 0, -1.0, prototypes[0]
    for cells in chunks:
        distances, winners = nearest_prototype(cells, prototypes)
        sums += segment_sum(cells.features, winners, len(prototypes))
        if cells.observed is None:
            counts += winners.bincount(minlength=len(prototypes))[:, None]
        else:
            counts += segment_sum(cells.observed, winners, len(prototypes))
        total, rows = total + float(distances.sum()), rows + len(winners)
        if (distance := float(distances.max())) > worst:
            worst, farthest = distance, cells.features[distances.argmax()]
    return ClusterSums(sums, counts, total / rows, farthest)


def segment_sum(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Sum the rows of `values` in each of `count` groups, reproducibly. `(count, width)`."""
    if values.is_cuda:  # there index_add sums in any order, so a seed would not repeat
        with torch.autocast(values.device.type, enabled=False):  # bfloat16 cannot count past 256
            return torch.nn.functional.one_hot(groups, count).T.to(values.dtype) @ values
    return values.new_zeros(count, values.shape[1]).index_add_(0, groups, values)


def kmeans_plusplus(points: Tensor, count: int) -> Tensor:
    """Pick centres by greedy k-means++: each is the best of a few rows drawn by squared distance."""
    norms = points.square().sum(1)
    closest, weights = torch.full_like(norms, math.inf), torch.ones_like(norms)
    chosen = []
    for _ in range(count):
        drawn = torch.multinomial(weights, 2 + int(math.log(count)), replacement=True)
        distances = (norms[drawn, None] + norms - 2 * points[drawn] @ points.T).clamp(min=0).minimum(closest)
        best = distances.sum(1).argmin()
        chosen.append(drawn[best])
        closest = distances[best]
        weights = closest + 1e-30
    return points[torch.stack(chosen)]


def kmeans(cells: Cells, count: int, restarts: int = 10) -> Tensor:
    """Return centres `(count, width)` for rows that fit in memory. Larger problems get fewer restarts."""
    restarts = max(1, min(restarts, int(_MAX_RESTART_WORK / count / cells.features.numel())))
    assign = partial(cluster_sums, [cells])
    fits = [lloyd(assign, kmeans_plusplus(cells.features, count), _MAX_STEPS) for _ in range(restarts)]
    return min(fits, key=lambda fit: fit[1])[0]


def count_distinct(points: Tensor) -> int:
    """Count the distinct rows, by one weighted sum of each, which is quicker than sorting whole rows."""
    weights = torch.linspace(1, 2, points.shape[1], dtype=torch.float64, device=points.device).log1p()
    return len(torch.cat([(chunk * weights).sum(1) for chunk in points.split(1024)]).unique())


def principal_axes(features: Tensor, limit: int) -> tuple[Tensor, Tensor, float]:
    """PCA of centred `features`: axes `(width, up to limit)`, their variances, and the others' mean one."""
    rows, width = features.shape
    if width <= limit:
        variances, axes = torch.linalg.eigh((features.T @ features).double() / rows)
        return axes.float(), variances.clamp(min=0).float(), 0.0
    _, singular, axes = torch.svd_lowrank(features, q=min(limit, rows), niter=2)
    variances = singular.square() / rows
    rest = float(features.square().sum() / rows - variances.sum())
    return axes, variances, max(0.0, rest) / (width - len(variances))
