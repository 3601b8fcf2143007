"""Spectral clustering (Ng, Jordan and Weiss, 2001) of a neighbour graph, in a form that serves new rows.

The graph links each code to its nearest ones. It is then coarsened to a thousand landmarks, each the mean
of several codes, which makes the eigenproblem small. A new row is placed by the landmarks near it, so
neither the size of the head nor the cost of a row grows with the data, and no row's own code is kept.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from ..features import Cells
from ..layers.prototypes import kmeans, leading_axes, nearest, silhouette, squared_distances, tally

_COUNTS = range(2, 13)
_NEIGHBOURS = 20
_LANDMARKS = 1024
_ROWS_EACH, _FEWEST_EACH = 8, 3  # of a landmark: on average, and at the least
_FEWEST_LANDMARKS = 24
_STEPS = 3
_AXES = 256
_WHITENING = 0.7  # 1 would give every axis the same variance
_WIDE = 16  # from this many numbers, a code's direction says more than its length
_ONE_SIDED = 0.1  # the weight of an edge to a row that has nearer ones: hubs would join the groups
_REACH = 0.12  # of a vote, as a share of the mean squared distance from a code to its landmark
_FAINT = 1e-3  # the weight of the links that join the graph's separate pieces, the nearer the more


class Landmarks(nn.Module):
    mean: Tensor  # (code_size,)
    lens: Tensor  # (code_size, axes)
    points: Tensor  # (landmarks, axes); empty where there is no graph
    homes: Tensor  # (landmarks, clusters), one-hot
    reach: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "lens", "points", "homes", "reach"):
            self.register_buffer(name, torch.empty(0))

    @classmethod
    def fitted(cls, codes: Tensor, count: int | None) -> "Landmarks | None":
        """For `count` clusters, or the best number. None if too few of `codes` differ to make a graph."""
        own, fewest = cls(), max(_FEWEST_LANDMARKS, 2 * (count or 0))
        if (most := min(_LANDMARKS, len(codes) // _ROWS_EACH)) < fewest:
            return None
        own._focus(codes)
        seen = own._seen(codes)
        own.points = own._spread(seen, most)
        if len(own.points) < fewest:
            return None
        squares, owners = nearest(seen, own.points)
        own.reach = (_REACH * squares.mean()).clamp(min=1e-4 * seen.features.var(0).sum())
        vectors = _eigenvectors(_links(seen, owners, own.points))

        def groups(count: int) -> Tensor:
            places = Cells(normalize(vectors[:, :count]))
            return nearest(places, kmeans(places, count))[1]

        if count is None:
            apart = torch.cdist(own.points, own.points)
            count = max(_COUNTS, key=lambda count: silhouette(apart, groups(count)))
        homes = one_hot(groups(count), count).float()
        own.homes = homes[:, homes[owners].sum(0).argsort(descending=True, stable=True)]
        return own

    def forward(self, codes: Tensor) -> Tensor:
        """Each cluster's share of the nearby landmarks' votes, `(rows, clusters)`."""
        return (squared_distances(self._seen(codes), self.points) / -self.reach).softmax(1) @ self.homes

    def _focus(self, codes: Tensor) -> None:
        """Wide codes are mostly whitened, so that their few loudest axes do not pick the neighbours."""
        self.mean = codes.mean(0)
        axes, variances, _ = leading_axes(codes - self.mean, _AXES)
        gains = (variances + 1e-3 * variances.mean()) ** (-_WHITENING / 2)
        self.lens = axes * gains if len(axes) >= _WIDE else axes

    def _seen(self, codes: Tensor) -> Cells:
        return Cells(self._scaled((codes - self.mean) @ self.lens))

    def _scaled(self, points: Tensor) -> Tensor:
        return normalize(points) if len(self.lens) >= _WIDE else points

    def _spread(self, seen: Cells, most: int) -> Tensor:
        """Means of neighbouring rows. They start at random rows, and so stand for about as many each."""
        points = seen.features[torch.randperm(len(seen.features))[:most]].unique(dim=0)
        for _ in range(_STEPS):
            points = self._scaled(tally([seen], points).means(points))
        won = tally([seen], points)
        return self._scaled(won.means(points))[won.counts[:, 0] >= _FEWEST_EACH]


def _links(seen: Cells, owners: Tensor, points: Tensor) -> Tensor:
    """The weight of the rows' neighbour graph between each two landmarks, `(landmarks, landmarks)`."""
    rows, count = seen.features, len(points)
    lengths = rows.square().sum(1)
    costs = (torch.addmm(lengths, chunk, rows.T, alpha=-2) for chunk in rows.split(256))
    neighbours = torch.cat([chunk.topk(_NEIGHBOURS + 1, largest=False).indices[:, 1:] for chunk in costs])
    is_mutual = (neighbours[neighbours] == torch.arange(len(rows))[:, None, None]).any(2)
    weights = torch.where(is_mutual, 1, _ONE_SIDED) / (2 + torch.arange(_NEIGHBOURS))  # less with each rank
    pairs = owners[:, None] * count + owners[neighbours]
    edges = pairs.flatten().bincount(weights.flatten(), minlength=count**2)
    links, apart = edges.view(count, count).double(), squared_distances(Cells(points), points.double())
    return links + links.T + _FAINT * links.mean() * (-apart / apart.mean() * 4).exp()


def _eigenvectors(links: Tensor) -> Tensor:
    """Of the normalised graph, as columns, the smoothest first."""
    scale = links.sum(1).rsqrt()
    return torch.linalg.eigh(scale[:, None] * links * scale)[1].flip(1).float()
