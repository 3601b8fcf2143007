"""Spectral clustering (Ng, Jordan and Weiss, 2001) of a neighbour graph, in a form that serves new rows.

The graph links each code to its nearest ones. It is then coarsened to a few hundred landmarks, each the mean
of several codes, which makes the eigenproblem small. A new row is placed by the landmarks near it, so
neither the size of the head nor the cost of a row grows with the data, and no row's own code is kept.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from ..kinds import Cells
from ..prototypes import kmeans, leading_axes, lloyd, nearest, silhouette, squared_distances

_COUNTS = range(2, 13)
_NEIGHBOURS = 10
_LANDMARKS = 512
_ROWS_EACH, _FEWEST_EACH = 8, 3  # of a landmark: on average, and at the least
_FEWEST_LANDMARKS = 24
_AXES = 64
_WIDE = 16  # from this many numbers, a code's direction says more than its length
_REACH = 0.25  # of a vote, as a share of the mean squared distance from a code to its landmark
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
        own.points = _landmarks(seen, most)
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
        """Wide codes are half whitened, so that their few loudest axes do not pick the neighbours."""
        self.mean = codes.mean(0)
        axes, variances, _ = leading_axes(codes - self.mean, _AXES)
        self.lens = axes * (variances + 1e-3 * variances.mean()) ** -0.25 if len(axes) >= _WIDE else axes

    def _seen(self, codes: Tensor) -> Cells:
        points = (codes - self.mean) @ self.lens
        return Cells(normalize(points) if len(self.lens) >= _WIDE else points)


def _landmarks(seen: Cells, most: int) -> Tensor:
    """Means of neighbouring rows. They start at random rows, and so stand for about as many each."""
    points = seen.features[torch.randperm(len(seen.features))[:most]].unique(dim=0)
    members = one_hot(nearest(seen, lloyd(seen, points, 5)[0])[1]).T.float()
    members = members[members.sum(1) >= _FEWEST_EACH]
    return normalize(members, p=1) @ seen.features


def _links(seen: Cells, owners: Tensor, points: Tensor) -> Tensor:
    """How many edges of the rows' neighbour graph join each two landmarks, `(landmarks, landmarks)`."""
    rows, count = seen.features, len(points)
    lengths = rows.square().sum(1)
    costs = (torch.addmm(lengths, chunk, rows.T, alpha=-2) for chunk in rows.split(256))
    neighbours = torch.cat([chunk.topk(_NEIGHBOURS + 1, largest=False).indices[:, 1:] for chunk in costs])
    edges = (owners[:, None] * count + owners[neighbours]).flatten().bincount(minlength=count**2)
    links, apart = edges.view(count, count).double(), squared_distances(Cells(points), points.double())
    return links + links.T + _FAINT * links.mean() * (-apart / apart.mean() * 4).exp()


def _eigenvectors(links: Tensor) -> Tensor:
    """Of the normalised graph, as columns, the smoothest first."""
    scale = links.sum(1).rsqrt()
    return torch.linalg.eigh(scale[:, None] * links * scale)[1].flip(1).float()
