"""New cluster centres for groups that the promoted version never saw."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..data.examples import Examples
from ..features import Cells
from ..heads.clusters import Centres
from ..layers.prototypes import kmeans, squared_distances
from .novelty import min_group_size
from .reference import ReferenceSet

_MAX_SPREAD = 1.25  # a new cluster is split if its squared distances pass the old clusters' by this factor
_MAX_TAKEN = 0.02  # the share of the old clusters' rows that all new centres together may take
_MAX_SHIFT = 0.4  # of the way to the next centre: an old cluster that moved less is still the same one
_MIN_GAIN = 0.15  # the share by which a new centre must lower its rows' squared distances


def find_novel_clusters(
    reference: ReferenceSet, centres: Centres, embed: Callable[[Examples], Cells] = Examples.cells
) -> tuple[Tensor, Tensor]:
    """The points `(new clusters, width)` and distance offsets of the centres to add, often none.

    `embed` takes rows to the space of `centres`.
    """
    if not reference.has_novel_group:
        return centres.points[:0], torch.empty(0)
    novel, old = embed(reference.novel), embed(reference.validation.examples)
    novel_costs, old_costs = (
        centres.add_handicaps(centres.squared_distances(cells)).amin(1) for cells in (novel, old)
    )
    least = min_group_size(len(reference.sample))
    # One more than the novel rows' fair share of the centres.
    fair = math.ceil(len(centres.points) * len(reference.novel) / len(reference.known.examples)) + 1
    most = min(fair, len(novel_costs) // least)
    points = _fewest_centres(novel, novel_costs, _MAX_SPREAD * old_costs.median(), most)
    count, (squares, winners) = len(points), squared_distances(novel, points).min(1)

    # An old row goes to a new centre that is nearer than its own by more than the handicap.
    margins = old_costs[:, None] - squared_distances(old, points)  # (rows, count)
    handicaps = margins.quantile(1 - _MAX_TAKEN / count, dim=0).clamp(min=0)
    won = torch.nn.functional.one_hot(winners, count) * (squares + handicaps[winners] < novel_costs)[:, None]
    before, after = novel_costs @ won.double(), squares @ won.double()
    is_group = (won.sum(0) >= least) & (after < (1 - _MIN_GAIN) * before)
    is_group &= ~_is_shifted_cluster(reference, centres, points, won.sum(0) / len(reference.sample))
    return points[is_group], handicaps[is_group]


def _fewest_centres(novel: Cells, costs: Tensor, target: Tensor, most: float) -> Tensor:
    """Enough centres, up to `most`, to bring the median of the rows' `costs` down to `target`."""
    points = kmeans(novel, 1).double()
    while len(points) < most and squared_distances(novel, points).amin(1).minimum(costs).median() > target:
        points = kmeans(novel, len(points) + 1).double()
    return points


def _is_shifted_cluster(reference: ReferenceSet, centres: Centres, points: Tensor, shares: Tensor) -> Tensor:
    """Whether each of `points` is only an old cluster that moved: it is near one that lost as many rows."""
    count, known = len(centres.points), len(reference.known.clusters)
    squares, nearest = centres.squared_distances(Cells(points)).min(1)
    spacing = centres.squared_distances(Cells(centres.points)).fill_diagonal_(math.inf).amin(1)
    before, after = reference.validation.clusters[known:], reference.known.clusters
    lost = before.bincount(minlength=count) / len(before)
    lost -= after.bincount(minlength=count) / len(reference.sample)
    return (squares < _MAX_SHIFT**2 * spacing[nearest]) & (lost[nearest] > shares / 2)
