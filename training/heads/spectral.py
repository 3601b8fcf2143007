"""Spectral clustering (Ng, Jordan and Weiss, 2001) of a neighbour graph, in a form that serves new rows.

The graph links each code to its nearest ones. It is then coarsened to a thousand landmarks, each the mean
of several codes, which makes the eigenproblem small. A new row is placed by the landmarks near it, so
neither the size of the head nor the cost of a row grows with the data, and no row's own code is kept.
"""

from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from ...metrics.clustering import silhouette_score
from ..features import Cells
from ..layers import FittedModule
from ..layers.prototypes import (
    cluster_sums,
    kmeans,
    nearest_prototype,
    principal_axes,
    squared_distances,
)
from .cluster_count import MAX_AUTO_CLUSTERS

_NEIGHBOURS = 20
_MIN_LANDMARKS, _MAX_LANDMARKS = 24, 1024
_MIN_ROWS_EACH, _MEAN_ROWS_EACH = 3, 8  # of a landmark
_LLOYD_STEPS = 3
_MAX_AXES = 256
_WHITENING = 0.7  # 1 would give every axis the same variance
_COSINE_FROM = 16  # from this code size, a code's direction says more than its length
_ONE_WAY_WEIGHT = 0.1  # of an edge between rows that are not mutual neighbours, or hubs would join clusters
_BANDWIDTH = 0.12  # of the voting kernel, as a share of the mean squared distance from a code to its landmark
_BRIDGE_WEIGHT = 1e-3  # of the weak edges that connect the graph's components


class SpectralClusters(FittedModule):
    """Landmarks among the codes, each with a cluster."""

    mean: Tensor  # (code_size,)
    lens: Tensor  # (code_size, axes): the whitening projection
    points: Tensor  # (landmarks, axes); empty where there is no graph
    homes: Tensor  # (landmarks, clusters): each landmark's cluster, one-hot
    reach: Tensor  # the voting kernel's bandwidth

    @classmethod
    def fit(cls, codes: Tensor, count: int | None) -> Self | None:
        """Find `count` clusters, or the best number. None if too few of `codes` differ to make a graph."""
        head, needed = cls(), max(_MIN_LANDMARKS, 2 * (count or 0))
        if (limit := min(_MAX_LANDMARKS, len(codes) // _MEAN_ROWS_EACH)) < needed:
            return None
        head._fit_projection(codes)
        rows = head._project(codes)
        head.points = head._find_landmarks(rows, limit)
        if len(head.points) < needed:
            return None
        squares, owners = nearest_prototype(rows, head.points)
        head.reach = (_BANDWIDTH * squares.mean()).clamp(min=1e-4 * rows.features.var(0).sum())
        affinities = _affinities(rows.features, owners, head.points)
        scale = affinities.sum(1).rsqrt()
        eigenvectors = torch.linalg.eigh(scale[:, None] * affinities * scale)[1].flip(1).float()  # top first

        def cut(count: int) -> Tensor:
            embedded = Cells(normalize(eigenvectors[:, :count]))
            return nearest_prototype(embedded, kmeans(embedded, count))[1]

        if count is None:
            distances, counts = torch.cdist(head.points, head.points).numpy(), range(2, MAX_AUTO_CLUSTERS + 1)
            count = max(counts, key=lambda count: silhouette_score(distances, cut(count).numpy()))
        members = one_hot(cut(count), count).float()
        head.homes = members[:, members[owners].sum(0).argsort(descending=True, stable=True)]
        return head

    def forward(self, codes: Tensor) -> Tensor:
        """Return each cluster's share of the nearby landmarks' votes, `(rows, clusters)`."""
        return (squared_distances(self._project(codes), self.points) / -self.reach).softmax(1) @ self.homes

    def _fit_projection(self, codes: Tensor) -> None:
        """Partly whiten wide codes, so that a few axes of high variance do not decide the neighbours."""
        self.mean = codes.mean(0)
        axes, variances, _ = principal_axes(codes - self.mean, _MAX_AXES)
        gains = (variances + 1e-3 * variances.mean()) ** (-_WHITENING / 2)
        self.lens = axes * gains if len(axes) >= _COSINE_FROM else axes

    def _project(self, codes: Tensor) -> Cells:
        return Cells(self._normalise((codes - self.mean) @ self.lens))

    def _normalise(self, points: Tensor) -> Tensor:
        return normalize(points) if len(self.lens) >= _COSINE_FROM else points

    def _find_landmarks(self, rows: Cells, limit: int) -> Tensor:
        """Means of neighbouring rows. They start at random rows, and so stand for about as many each."""
        points = rows.features[torch.randperm(len(rows.features))[:limit]].unique(dim=0)
        for _ in range(_LLOYD_STEPS):
            points = self._normalise(cluster_sums([rows], points).means(points))
        totals = cluster_sums([rows], points)
        return self._normalise(totals.means(points))[totals.counts[:, 0] >= _MIN_ROWS_EACH]


def _affinities(rows: Tensor, owners: Tensor, landmarks: Tensor) -> Tensor:
    """The weight of the rows' k-NN graph between each two landmarks. `owners` is each row's landmark."""
    count, norms = len(landmarks), rows.square().sum(1)
    costs = (torch.addmm(norms, chunk, rows.T, alpha=-2) for chunk in rows.split(256))
    neighbours = torch.cat([chunk.topk(_NEIGHBOURS + 1, largest=False).indices[:, 1:] for chunk in costs])
    is_mutual = (neighbours[neighbours] == torch.arange(len(rows))[:, None, None]).any(2)
    weights = torch.where(is_mutual, 1, _ONE_WAY_WEIGHT) / (2 + torch.arange(_NEIGHBOURS))  # less by rank
    pairs = owners[:, None] * count + owners[neighbours]
    edges = pairs.flatten().bincount(weights.flatten(), minlength=count**2).view(count, count).double()
    squares = squared_distances(Cells(landmarks), landmarks.double())
    return edges + edges.T + _BRIDGE_WEIGHT * edges.mean() * (-squares / squares.mean() * 4).exp()
