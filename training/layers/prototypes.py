"""Nearest prototypes and Lloyd's algorithm: the ground of k-means, the SOM and the cluster head."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ..features import Cells

_MOST_CLUSTERS = 12
_SILHOUETTE_ROWS = 1500
_RESTART_WORK = 4e7  # rows times clusters times width, over all restarts
_SETTLED = 1e-4  # the share of the loss that a step must gain


def squared_distances(cells: Cells, prototypes: Tensor) -> Tensor:
    """`(rows, prototypes)`, over each row's given cells, in the prototypes' precision.

    The expansion |x|² - 2x·c + |c|² is one matrix product, but cancels badly near a prototype. Fits
    can bear that in float32; whatever is served passes float64 prototypes.
    """
    points, lengths = cells.features.to(prototypes.dtype), _lengths(cells, prototypes)
    return ((points * points).sum(1, keepdim=True) + lengths - 2 * (points @ prototypes.T)).clamp(min=0)


def nearest(cells: Cells, prototypes: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's squared distance to its nearest prototype, and which that is. For fits, not for graphs."""
    points, lengths = cells.features.to(prototypes.dtype), _lengths(cells, prototypes)
    costs = torch.addmm(lengths, points, prototypes.T, alpha=-2)
    # numpy's argmin is vectorised and torch's is not. On a map, torch's takes longer than the product.
    winners = costs.argmin(1) if costs.is_cuda else torch.from_numpy(costs.numpy().argmin(1))
    return (costs.gather(1, winners[:, None])[:, 0] + points.norm(dim=1).square()).clamp(min=0), winners


def _lengths(cells: Cells, prototypes: Tensor) -> Tensor:
    """Each prototype's squared length, over each row's given cells."""
    squares = prototypes * prototypes
    return squares.sum(1) if cells.given is None else cells.given.to(prototypes.dtype) @ squares.T


class Tally(NamedTuple):
    """The rows that each prototype won."""

    sums: Tensor  # (prototypes, width)
    counts: Tensor  # (prototypes, width): given cells only
    loss: float  # the mean squared distance to the winner
    farthest: Tensor  # (width,): the row that was served worst

    def means(self, otherwise: Tensor) -> Tensor:
        return torch.where(self.counts > 0, self.sums / self.counts, otherwise)


def tally(chunks: Iterable[Cells], prototypes: Tensor) -> Tally:
    sums, counts = torch.zeros_like(prototypes), torch.zeros_like(prototypes)
    total, rows, worst, farthest = 0.0, 0, -1.0, prototypes[0]
    for cells in chunks:
        distances, winners = nearest(cells, prototypes)
        sums += summed(cells.features, winners, len(prototypes))
        if cells.given is None:
            counts += winners.bincount(minlength=len(prototypes))[:, None]
        else:
            counts += summed(cells.given, winners, len(prototypes))
        total, rows = total + float(distances.sum()), rows + len(winners)
        if (distance := float(distances.max())) > worst:
            worst, farthest = distance, cells.features[distances.argmax()]
    return Tally(sums, counts, total / rows, farthest)


def summed(values: Tensor, groups: Tensor, count: int) -> Tensor:
    if values.is_cuda:  # there index_add sums in any order, and a seed would not repeat
        with torch.autocast(values.device.type, enabled=False):  # bfloat16 cannot count past 256
            return torch.nn.functional.one_hot(groups, count).T.to(values.dtype) @ values
    # index_add makes a call for each row; this adds a group's rows in one.
    order, sizes = groups.argsort(stable=True), groups.bincount(minlength=count)
    return torch.nn.functional.embedding_bag(order, values, sizes.cumsum(0) - sizes, mode="sum")


def lloyd_step(chunks: Iterable[Cells], centres: Tensor) -> tuple[Tensor, float]:
    """Move each centre to the mean of its rows. Returns the centres, and the loss before they moved."""
    won = tally(chunks, centres)
    centres = won.means(centres)
    if len(empty := (won.counts.sum(1) == 0).nonzero()):
        centres[empty[0]] = won.farthest
    return centres, won.loss


def has_settled(before: float, after: float) -> bool:
    return after >= before * (1 - _SETTLED)


def plus_plus(points: Tensor, count: int) -> Tensor:
    """Greedy k-means++: each next centre is the best of a few rows drawn by squared distance."""
    lengths = points.square().sum(1)
    least, odds = torch.full_like(lengths, math.inf), torch.ones_like(lengths)
    chosen = []
    for _ in range(count):
        drawn = torch.multinomial(odds, 2 + int(math.log(count)), replacement=True)
        distances = (
            (lengths[drawn, None] + lengths - 2 * points[drawn] @ points.T).clamp(min=0).minimum(least)
        )
        best = distances.sum(1).argmin()
        chosen.append(drawn[best])
        least = distances[best]
        odds = least + 1e-30
    return points[torch.stack(chosen)]


def kmeans(cells: Cells, count: int, restarts: int = 10) -> Tensor:
    """Centres `(count, width)` for rows that fit in memory: the best of as many starts as come cheap."""
    fits = []
    for _ in range(max(1, min(restarts, int(_RESTART_WORK / count / cells.features.numel())))):
        fits.append(lloyd(cells, plus_plus(cells.features, count), 50))
    return min(fits, key=lambda fit: fit[1])[0]


def lloyd(cells: Cells, centres: Tensor, most_steps: int) -> tuple[Tensor, float]:
    """The centres once they have settled, and their loss."""
    loss = math.inf
    for _ in range(most_steps):
        before = loss
        centres, loss = lloyd_step([cells], centres)
        if has_settled(before, loss):
            break
    return centres, loss


def best_count(cells: Cells) -> int:
    """The number of clusters with the best silhouette, on a sample."""
    cells = cells.take(torch.randperm(len(cells.features))[:_SILHOUETTE_ROWS])
    apart = torch.cdist(cells.features, cells.features)

    def score(count: int) -> float:
        return silhouette(apart, nearest(cells, kmeans(cells, count, restarts=3))[1])

    most = min(_MOST_CLUSTERS, len(apart) // 2, count_distinct(cells.features))
    return max(range(2, max(2, most) + 1), key=score)


def silhouette(apart: Tensor, clusters: Tensor) -> float:
    """Rousseeuw's mean silhouette, from the distances `(rows, rows)` between rows."""
    members = torch.nn.functional.one_hot(clusters.unique(return_inverse=True)[1]).to(apart.dtype)
    sizes, totals = members.sum(0), apart @ members
    peers = members @ sizes - 1
    within = (totals * members).sum(1) / peers
    between = (totals / sizes).masked_fill(members > 0, math.inf).amin(1)
    scores = ((between - within) / between.maximum(within)).nan_to_num(0)
    return float(torch.where(peers > 0, scores, 0).mean())


def count_distinct(points: Tensor) -> int:
    """How many rows differ, told by one number a row rather than by sorting whole rows."""
    weights = torch.linspace(1, 2, points.shape[1], dtype=torch.float64, device=points.device).log1p()
    return len(torch.cat([(chunk * weights).sum(1) for chunk in points.split(1024)]).unique())


def leading_axes(features: Tensor, most: int) -> tuple[Tensor, Tensor, float]:
    """Of centred `features`: principal axes `(width, axes)`, their variances, and the mean of the others'."""
    rows, width = features.shape
    if width <= most:
        variances, axes = torch.linalg.eigh((features.T @ features).double() / rows)
        return axes.float(), variances.clamp(min=0).float(), 0.0
    _, singular, axes = torch.svd_lowrank(features, q=min(most, rows), niter=2)
    variances = singular.square() / rows
    rest = float(features.square().sum() / rows - variances.sum())
    return axes, variances, max(0.0, rest) / (width - len(variances))
