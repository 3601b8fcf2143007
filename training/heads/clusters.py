"""The cluster head: the nearest of some centres, and soft memberships."""

import torch
from torch import Tensor, nn

from ..kinds import Cells
from ..prototypes import squared_distances


class Centres(nn.Module):
    points: Tensor  # (clusters, width), float64
    softness: Tensor
    handicaps: Tensor  # (clusters,), added to squared distances; empty until a retrain adds a cluster

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("points", torch.empty(0))
        self.register_buffer("handicaps", torch.empty(0, dtype=torch.float64))
        self.register_buffer("softness", torch.ones((), dtype=torch.float64))

    def place(self, points: Tensor, cells: Cells) -> None:
        """Take `points` as the centres of `cells`, numbered from the largest cluster down."""
        distances, winners = squared_distances(cells, points).min(1)
        sizes = winners.bincount(minlength=len(points))
        self.points = points[sizes.argsort(descending=True, stable=True)].double()
        self.handicaps = self.points.new_empty(0)
        self.softness = (distances.mean().double() / 2).clamp(min=1e-6)

    def inherit(self, earlier: "Centres") -> None:
        self.points, self.softness, self.handicaps = earlier.points, earlier.softness, earlier.handicaps

    def add(self, points: Tensor, handicaps: Tensor) -> None:
        """Give `points` the next numbers. Their `handicaps` keep them from taking the old clusters' rows."""
        if len(points):
            before = self.handicapped(self.points.new_zeros(len(self.points)))
            self.points = torch.cat([self.points, points.double()])
            self.handicaps = torch.cat([before, handicaps.double()])

    def handicapped(self, squares: Tensor) -> Tensor:
        return squares + self.handicaps if len(self.handicaps) else squares

    def squared_distances(self, cells: Cells) -> Tensor:
        return squared_distances(cells, self.points)

    def assign(self, squares: Tensor) -> dict[str, Tensor]:
        """The fields of `cluster`, from each row's squared distance to each cluster."""
        costs = self.handicapped(squares)
        clusters, least = costs.argmin(1), costs.amin(1, keepdim=True)
        own = squares.gather(1, clusters[:, None]) if len(self.handicaps) else least
        return {
            "clusters": clusters,
            "distances": own[:, 0].sqrt().float(),
            "memberships": ((least - costs) / self.softness).float().softmax(1),
        }
