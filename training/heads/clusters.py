"""The cluster head: the nearest of some centres, and soft memberships."""

import torch
from torch import Tensor, nn

from ..kinds import Cells
from ..prototypes import squared_distances


class Centres(nn.Module):
    points: Tensor  # (clusters, width), float64
    softness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("points", torch.empty(0))
        self.register_buffer("softness", torch.ones((), dtype=torch.float64))

    def place(self, points: Tensor, cells: Cells) -> None:
        """Take `points` as the centres of `cells`, numbered from the largest cluster down."""
        distances, winners = squared_distances(cells, points).min(1)
        sizes = winners.bincount(minlength=len(points))
        self.points = points[sizes.argsort(descending=True, stable=True)].double()
        self.softness = (distances.mean().double() / 2).clamp(min=1e-6)

    def squared_distances(self, cells: Cells) -> Tensor:
        return squared_distances(cells, self.points)

    def assign(self, squares: Tensor) -> dict[str, Tensor]:
        """The fields of `cluster`, from each row's squared distance to each cluster."""
        nearest = squares.amin(1, keepdim=True)
        return {
            "clusters": squares.argmin(1),
            "distances": nearest[:, 0].sqrt().float(),
            "memberships": ((nearest - squares) / self.softness).float().softmax(1),
        }
