"""Chooses the number of k-means clusters, by their stability and their separation.

Stability is the agreement between clusterings of random halves of the rows (Ben-Hur et al., 2002). Alone it
favours two clusters. Separation is the gap statistic (Tibshirani et al., 2001): how much tighter the clusters
are than those of the same cells with each column shuffled, so a skewed column or independent categories earn
nothing. Alone it seldom stops growing.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ...metrics.clustering import silhouette_score
from ..features import Cells
from ..layers.prototypes import count_distinct, kmeans, nearest_prototype, principal_axes

MAX_AUTO_CLUSTERS = 12

_ROWS, _NULL_ROWS, _AXES = 1200, 600, 32
_HALVES, _NULL_HALVES, _RESTARTS, _STEPS = 10, 2, 3, 12
_MIN_ROWS_EACH = 3
_SEED_DRAWS = 3
_LOSS_FLOOR = 0.01  # of the variance, so that a table of a few distinct rows has no infinite gap
_CLUSTER_COST = 0.0025  # times the count squared, since categories can be split ever finer, and stably
_SILHOUETTE_ROWS = 1500


@contextmanager
def fixed_draws() -> Iterator[None]:
    """Draw the same random numbers whatever the run's seed, so that the same rows get the same clusters."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


@fixed_draws()
def count_by_stability(points: Tensor, null: Tensor | None = None) -> int:
    """Return the best number of clusters for `points`, from 2 to 12.

    `null` has as many rows with no clusters. By default each feature of `points` is shuffled.
    """
    points = points[torch.randperm(len(points))[:_ROWS]].float().cpu()
    limit = min(MAX_AUTO_CLUSTERS, len(points) // _MIN_ROWS_EACH, count_distinct(points))
    if limit <= 2:
        return 2
    null = shuffle_columns(points, torch.arange(points.shape[1])) if null is None else null
    real = _fit_halves(points, _HALVES, limit)
    by_chance = _fit_halves(null[torch.randperm(len(null))[:_NULL_ROWS]], _NULL_HALVES, limit)
    scores = {}
    for count, (clusters, loss), (_, null_loss) in zip(range(2, limit + 1), real, by_chance, strict=True):
        gap = math.log((null_loss + _LOSS_FLOOR) / (loss + _LOSS_FLOOR))
        scores[count] = _mean_agreement(clusters, count) + gap - _CLUSTER_COST * count**2
    return max(scores, key=scores.__getitem__)


def count_by_silhouette(cells: Cells) -> int:
    """Return the number with the best silhouette. It suits images, of whose many classes few are stable."""
    cells = cells.take(torch.randperm(len(cells.features))[:_SILHOUETTE_ROWS])
    distances = torch.cdist(cells.features, cells.features).cpu().numpy()

    def score(count: int) -> float:
        _, clusters = nearest_prototype(cells, kmeans(cells, count, restarts=3))
        return silhouette_score(distances, clusters.cpu().numpy())

    limit = min(MAX_AUTO_CLUSTERS, len(distances) // 2, count_distinct(cells.features))
    return max(range(2, max(2, limit) + 1), key=score)


def shuffle_columns(features: Tensor, columns: Tensor) -> Tensor:
    """Shuffle the rows of each column apart. `columns` is each feature's, so a one-hot stays whole."""
    orders = torch.rand(len(features), int(columns.max()) + 1).argsort(0)
    return features.gather(0, orders[:, columns])


def _fit_halves(points: Tensor, halves: int, limit: int) -> Iterator[tuple[Tensor, float]]:
    """For each count from 2 to `limit`, fit k-means to some random halves of `points`, all in one batch.

    Yields the clusters `(halves, rows)` that each fit gives to all rows, and the best fit's share of the
    variance that is left.
    """
    points = points - points.mean(0)
    if points.shape[1] > _AXES:
        points = points @ principal_axes(points, _AXES)[0]
    norms = points.square().sum(1)
    is_drawn = torch.rand(halves, len(points)).argsort(1) < (len(points) + 1) // 2
    weights = is_drawn.float().repeat_interleave(_RESTARTS, 0)  # (fits, rows)
    seeds = _seed_centres(points, weights, limit)
    for count in range(2, limit + 1):
        centres = seeds[:, :count]  # (fits, count, width)
        for _ in range(_STEPS):
            costs = _costs(points, centres)
            # A comparison with the minimum, since argmin over a middle axis is several times slower.
            members = (costs == costs.amin(1, keepdim=True)) * weights[:, None]
            sizes = members.sum(2, keepdim=True)
            centres = torch.where(sizes > 0, members @ points / sizes.clamp(min=1), centres)
        costs, clusters = _costs(points, centres).min(1)
        errors = (costs + norms).clamp(min=0)
        best = (errors * weights).sum(1).view(halves, _RESTARTS).argmin(1) + _RESTARTS * torch.arange(halves)
        yield clusters[best], float(errors.sum(1).min() / norms.sum().clamp(min=1e-30))


def _costs(points: Tensor, centres: Tensor) -> Tensor:
    """Squared distances `(fits, centres, rows)`, less each row's squared norm."""
    flat = centres.flatten(0, 1)
    costs = torch.addmm(flat.square().sum(1, keepdim=True), flat, points.T, alpha=-2)
    return costs.view(*centres.shape[:2], -1)


def _seed_centres(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """Greedy k-means++ for each fit's rows, `(fits, count, width)`. Any prefix seeds a smaller count."""
    norms, fits = points.square().sum(1), torch.arange(len(weights))
    closest, odds, chosen = torch.full_like(weights, norms.max().item() * 4), weights, []
    for _ in range(count):
        drawn = torch.multinomial(odds, _SEED_DRAWS, replacement=True)
        squares = (_costs(points, points[drawn]) + norms).clamp(min=0).minimum(closest[:, None])
        best = (squares * weights[:, None]).sum(2).argmin(1)
        chosen.append(drawn[fits, best])
        closest = squares[fits, best]
        odds = (closest + 1e-20) * weights
    return points[torch.stack(chosen, 1)]


def _mean_agreement(clusters: Tensor, count: int) -> float:
    """The mean adjusted Rand index between each two of the clusterings `(fits, rows)`."""
    fits, rows = clusters.shape
    members = torch.nn.functional.one_hot(clusters.T, count).flatten(1).float()
    shared = (members.T @ members).double().view(fits, count, fits, count)
    together = (shared * (shared - 1)).sum((1, 3))  # pairs of rows that both clusterings put together
    own = together.diagonal()
    expected = own[:, None] * own / (rows * (rows - 1))
    scores = (together - expected) / ((own[:, None] + own) / 2 - expected).clamp(min=1e-9)
    return float(scores.triu(1).sum() * 2 / (fits * (fits - 1)))
