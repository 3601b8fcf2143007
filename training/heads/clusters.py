"""The cluster head, which assigns a code to its nearest centre, by a mixture or by spectral clustering."""

import torch
from torch import Tensor, nn

from ..features import Cells
from ..layers.prototypes import squared_distances
from .mixture import MAX_COMPONENTS, MAX_WIDTH, Mixture, keeps_every_cluster
from .spectral import SpectralClusters


class Centres(nn.Module):
    """Cluster centres, and soft memberships from them. The attributes' names are those of stored weights."""

    def __init__(self) -> None:
        super().__init__()
        self.points: Tensor = nn.Buffer(torch.empty(0))  # (clusters, width), float64
        # (clusters,): offsets to squared distances; empty until a retrain adds a cluster.
        self.handicaps: Tensor = nn.Buffer(torch.empty(0, dtype=torch.float64))
        self.softness: Tensor = nn.Buffer(torch.ones((), dtype=torch.float64))  # the memberships' temperature
        self.landmarks = SpectralClusters()
        self.mixture = Mixture()

    def place(self, points: Tensor, cells: Cells) -> None:
        """Take `points` as the centres of `cells`, numbered from the largest cluster down."""
        distances, winners = squared_distances(cells, points).min(1)
        sizes = winners.bincount(minlength=len(points))
        self.points = points[sizes.argsort(descending=True, stable=True)].double()
        self.handicaps = self.points.new_empty(0)
        self.softness = _temperature(distances)

    def place_by_groups(self, codes: Tensor, groups: Tensor, count: int) -> None:
        """Learn `groups` that were found elsewhere: their mean `codes` are the centres of a mixture."""
        members = nn.functional.one_hot(groups, count).float()
        means = nn.functional.normalize(members.T, p=1) @ codes
        self.place(means, Cells(codes))
        if count > MAX_COMPONENTS or codes.shape[1] > MAX_WIDTH:
            return
        clusters = Mixture.fit(codes, members)(codes).argmax(1)
        if keeps_every_cluster(groups, clusters, count):
            order = clusters.bincount(minlength=count).argsort(descending=True, stable=True)
            self.points, self.mixture = means[order].double(), Mixture.fit(codes, members[:, order])

    def place_by_graph(self, codes: Tensor, count: int | None) -> bool:
        """Cluster `codes` spectrally, with the clusters' means as centres. False if they are too few."""
        if (landmarks := SpectralClusters.fit(codes, count)) is None:
            return False
        votes, self.landmarks = landmarks(codes), landmarks
        self.points = (nn.functional.normalize(votes.T, p=1) @ codes).double()
        self.softness = _temperature(self.squared_distances(Cells(codes)).amin(1))
        return True

    def inherit(self, earlier: "Centres") -> None:
        """Keep an earlier version's clusters."""
        self.landmarks, self.mixture = earlier.landmarks, earlier.mixture
        self.points, self.softness, self.handicaps = earlier.points, earlier.softness, earlier.handicaps

    def add(self, points: Tensor, handicaps: Tensor) -> None:
        """Append clusters at `points`. Their `handicaps` keep them from taking the old clusters' rows."""
        if len(points):
            before = self.add_handicaps(self.points.new_zeros(len(self.points)))
            self.points = torch.cat([self.points, points.double()])
            self.handicaps = torch.cat([before, handicaps.double()])

    def add_handicaps(self, squares: Tensor) -> Tensor:
        """Add each cluster's offset to squared distances `(rows, clusters)`."""
        return squares + self.handicaps if len(self.handicaps) else squares

    def squared_distances(self, cells: Cells) -> Tensor:
        """Return each row's squared distance to each centre, `(rows, clusters)`."""
        return squared_distances(cells, self.points)

    def forward(self, codes: Tensor) -> dict[str, Tensor]:
        """Return the fields of the `cluster` operation."""
        squares = self.squared_distances(Cells(codes))
        if len(self.landmarks.points):
            votes = self.landmarks(codes)
            log_ratios = (votes.amax(1, keepdim=True) / (votes + 1e-30)).log()
        elif len(self.mixture.log_weights):
            logits = self.mixture(codes)
            log_ratios = logits.amax(1, keepdim=True) - logits
        else:
            return self.assign(squares)
        # Those odds decide among the first fit's clusters. One that a retrain added competes by distance.
        costs, count = self.add_handicaps(squares), log_ratios.shape[1]
        voted = costs[:, :count].amin(1, keepdim=True) + self.softness * log_ratios.double()
        return self.assign(squares, torch.cat([voted, costs[:, count:]], 1) if len(self.handicaps) else voted)

    def assign(self, squares: Tensor, costs: Tensor | None = None) -> dict[str, Tensor]:
        """Return those fields from squared distances `(rows, clusters)`. A row joins its cheapest cluster."""
        costs = self.add_handicaps(squares) if costs is None else costs
        clusters, least = costs.argmin(1), costs.amin(1, keepdim=True)
        own = least if costs is squares else squares.gather(1, clusters[:, None])
        return {
            "clusters": clusters,
            "distances": own[:, 0].sqrt().float(),
            "memberships": ((least - costs) / self.softness).float().softmax(1),
        }


def _temperature(squares: Tensor) -> Tensor:
    """Half the rows' mean squared distance to their nearest centre."""
    return (squares.mean().double() / 2).clamp(min=1e-6)
