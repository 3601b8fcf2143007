"""Centres for groups that the promoted version never saw."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..data.examples import Examples
from ..features import Cells
from ..heads.clusters import Centres
from ..layers.prototypes import kmeans, squared_distances
from .novelty import least_group
from .reference import ReferenceSet

_LOOSER = 1.25  # a new cluster may be this much looser than the old ones before it is split
_MOST_TAKEN = 0.02  # of the old clusters' rows, by all new centres together
_CLOSE = 0.4  # of the way to the next centre
_LEAST_GAIN = 0.15  # of its rows' squared distances


def find_newcomers(
    anchor: ReferenceSet, centres: Centres, place: Callable[[Examples], Cells] = Examples.cells
) -> tuple[Tensor, Tensor]:
    """The points `(new clusters, width)` and handicaps of the centres to add, which are often none.

    `place` takes rows to the space of `centres`.
    """
    if not anchor.has_news:
        return centres.points[:0], torch.empty(0)
    novel, steady = place(anchor.novel), place(anchor.steady.examples)
    novel_now, steady_now = (
        centres.handicapped(centres.squared_distances(cells)).amin(1) for cells in (novel, steady)
    )
    least = least_group(len(anchor.sample))
    # One more than the novel rows' fair share of the centres.
    fair = math.ceil(len(centres.points) * len(anchor.novel) / len(anchor.familiar.examples)) + 1
    points = _fewest_centres(
        novel, novel_now, _LOOSER * steady_now.median(), min(fair, len(novel_now) // least)
    )
    count, (squares, winners) = len(points), squared_distances(novel, points).min(1)

    # An old row goes to a new centre that is nearer than its own by more than the handicap.
    leads = steady_now[:, None] - squared_distances(steady, points)  # (rows, count)
    handicaps = leads.quantile(1 - _MOST_TAKEN / count, dim=0).clamp(min=0)
    won = torch.nn.functional.one_hot(winners, count) * (squares + handicaps[winners] < novel_now)[:, None]
    before, after = novel_now @ won.double(), squares @ won.double()
    is_group = (won.sum(0) >= least) & (after < (1 - _LEAST_GAIN) * before)
    is_group &= ~_has_only_moved(anchor, centres, points, won.sum(0) / len(anchor.sample))
    return points[is_group], handicaps[is_group]


def _fewest_centres(novel: Cells, now: Tensor, tight: Tensor, most: float) -> Tensor:
    """Enough centres to bring the rows' typical squared distance from `now` to `tight`, or else `most`."""
    points = kmeans(novel, 1).double()
    while len(points) < most and squared_distances(novel, points).amin(1).minimum(now).median() > tight:
        points = kmeans(novel, len(points) + 1).double()
    return points


def _has_only_moved(anchor: ReferenceSet, centres: Centres, points: Tensor, shares: Tensor) -> Tensor:
    """Whether each of `points` is an old cluster that has shifted: near one that lost as many rows."""
    count, known = len(centres.points), len(anchor.familiar.clusters)
    squares, nearest = centres.squared_distances(Cells(points)).min(1)
    spacing = centres.squared_distances(Cells(centres.points)).fill_diagonal_(math.inf).amin(1)
    before, after = anchor.steady.clusters[known:], anchor.familiar.clusters
    lost = before.bincount(minlength=count) / len(before)
    lost -= after.bincount(minlength=count) / len(anchor.sample)
    return (squares < _CLOSE**2 * spacing[nearest]) & (lost[nearest] > shares / 2)
