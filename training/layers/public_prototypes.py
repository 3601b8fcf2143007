"""The prototypes that codes decode to. One that sits on a row or a holder would give it away."""

import numpy as np
import torch
from torch import Tensor, nn

from ...data.readers.dataset import has_many_holders
from ..data.examples import Examples
from ..features import Cells
from ..features.common_values import MIN_ROWS, in_common_group
from .prototypes import nearest_prototype, squared_distances

_NEIGHBOURS = 256
_NEARNESS = 0.25  # of squared distances: to a prototype's nearest row, over that to its fifth holder's


class PublicPrototypes(nn.Module):
    """Replaces each such prototype of a table by the mean of five holders' nearest rows."""

    added_buffers = ("points",)

    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Buffer(torch.empty(0))  # (prototypes, width); empty if none is replaced

    def forward(self, prototypes: Tensor) -> Tensor:
        """What to decode to in place of the model's own `prototypes`."""
        return self.points if len(self.points) else prototypes

    def fit(self, prototypes: Tensor, sample: Examples) -> None:
        """Check `prototypes`, `(prototypes, width)`, against a `sample` of the training rows."""
        if not sample.kind.noise_width:  # images
            return
        points = public_points(prototypes, sample.cells(), sample.holders, _NEARNESS)
        if not points.equal(prototypes):
            self.points = points


def public_points(
    prototypes: Tensor, cells: Cells, owners: Tensor | None, nearness: float, kept: Tensor | None = None
) -> Tensor:
    """`prototypes`, with each that has few rows, and one within `nearness`, moved to the mean of five.

    `owners` is `Examples.holders` for the rows of `cells`. The others become their part of `kept`, if given.
    """
    points, count = (prototypes if kept is None else kept).clone(), len(cells.features)
    holders = np.empty((count, 0), int) if owners is None else owners.numpy()
    holders = holders[:, has_many_holders(holders)]
    winners = nearest_prototype(cells, prototypes)[1].numpy()
    rare = np.setdiff1d(np.arange(len(points)), winners[in_common_group(winners, holders)])
    for group in torch.from_numpy(rare).split(_NEIGHBOURS):
        squares = squared_distances(cells, prototypes[group]).T
        nearest = squares.topk(min(_NEIGHBOURS, count), largest=False).indices.numpy()
        for at, own, rows in zip(group, squares.numpy(), nearest, strict=True):
            for holder in holders.T:  # keep each holder's nearest row
                rows = rows[np.sort(np.unique(holder[rows], return_index=True)[1])]
            rows = rows[:MIN_ROWS]
            if len(rows) < MIN_ROWS:
                points[at] = 0  # the mean of all rows
            elif own[rows[0]] < nearness * max(own[rows[-1]], 1e-30):
                points[at] = cells.features[rows].mean(0)
    return points
