"""How a Kohonen map is retrained: it keeps its orientation, and makes room for a new group."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ..features import Cells
from ..layers.prototypes import squared_distances
from ..trainer.loop import Trainer
from .novel_clusters import find_newcomers
from .reference import ReferenceSet
from .trials import STEPS, Trials

if TYPE_CHECKING:
    from ..methods.som import SOM

_PATCHES = (0.03, 0.06, 0.12, 0.2)  # shares of the nodes
_PATCH_RADIUS = 0.3  # a few nodes cannot afford the smoothing of a whole map
_NEAREST = 8  # of a row's nodes, among which it looks for one outside a patch
_DISPLACED = 0.2  # what it costs that a row changes node, where a change of cluster costs 1


def refit_map(som: "SOM", trainer: Trainer, anchor: ReferenceSet) -> None:
    earlier = cast("SOM", anchor.earlier)
    old, groups = anchor.widened(earlier.prototypes), earlier.groups()
    som.centres.inherit(earlier.centres)
    som.centres.points = anchor.widened(som.centres.points)
    som.centres.add(*find_newcomers(anchor, som.centres))
    count, som.centres.handicaps = som.cluster_count, earlier.centres.handicaps  # nodes draw the borders

    novel = anchor.novel.cells()
    nearest = som.centres.squared_distances(novel).argmin(1)
    is_new = nearest >= earlier.cluster_count
    voters = [(anchor.steady.examples.cells(), anchor.steady.clusters), (novel.take(is_new), nearest[is_new])]
    trials = Trials(som, anchor)
    for prototypes in _maps(som, trainer, anchor, old, groups):
        som.prototypes = prototypes
        # A node joins the cluster of most of its rows. One with none follows the likest old node.
        votes = 0.5 * one_hot(groups[squared_distances(Cells(prototypes), old).argmin(1)], count)
        for cells, clusters in voters:
            winners = squared_distances(cells, prototypes).argmin(1)
            votes.index_add_(0, winners, one_hot(clusters, count).float())
        som.group(votes.argmax(1))
        trials.consider()
    trials.keep_best()


def _maps(
    som: "SOM", trainer: Trainer, anchor: ReferenceSet, old: Tensor, groups: Tensor
) -> Iterator[Tensor]:
    """The prototypes to try, from the old ones on."""
    apart, radius = som.grid_distances(), som.options.radius
    settled = som.organised(trainer, trainer.examples, old, apart, (radius, radius))
    yield from (old.lerp(settled, step) for step in STEPS)
    if not anchor.has_news:
        return
    # A wide kernel draws the map over the new group, but moves the old clusters' borders a little.
    yield som.organised(
        trainer, trainer.examples, old, apart, (max(radius, max(som.options.grid) / 4), radius)
    )
    # A patch of nodes that is handed to the new group leaves all others where they were.
    for share in _PATCHES:
        patch = _cheapest_patch(anchor, old, groups, apart, math.ceil(share * len(old)))
        start = anchor.novel.cells(torch.randint(len(anchor.novel), (len(patch),))).features
        radii = (math.sqrt(len(patch)) / 2, _PATCH_RADIUS)
        yield old.index_copy(
            0, patch, som.organised(trainer, anchor.novel, start, apart[patch][:, patch], radii)
        )


def _cheapest_patch(anchor: ReferenceSet, old: Tensor, groups: Tensor, apart: Tensor, size: int) -> Tensor:
    """The `size` neighbouring nodes that the old rows will miss least."""
    squares = squared_distances(anchor.steady.examples.cells(), old)
    choices = squares.topk(min(_NEAREST, len(old)), largest=False).indices  # (rows, nearest)

    def cost(patch: Tensor) -> float:
        taken = torch.zeros(len(old)).index_fill(0, patch, 1)[choices]
        winners = choices.gather(1, taken.argmin(1, keepdim=True))[:, 0]
        lost = (groups[winners] != anchor.steady.clusters) | taken.bool().all(1)
        return float(lost.sum() + _DISPLACED * taken[:, 0].sum())

    return min(apart.topk(size, largest=False).indices, key=cost)
