"""Label spreading (Zhou et al., 2004): a few rows' classes flow along the neighbour graph of the codes."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

_NEIGHBOURS = 10
_ITERATIONS, _ALPHA = 40, 0.98
_FOLDS = 5
_COSINE_WIDTH = 16  # from this many numbers, a code's direction says more than its length
_MIN_UNLABELLED, _MAX_CLASSES = 200, 100
_RIDGE = 0.05  # of the codes' mean squared length


def spread_labels(codes: Tensor, labels: Tensor, count: int) -> Tensor:
    """`labels`, `(rows,)` of `count` classes, with a pseudo-label for each row that the graph reaches.

    Classes need not follow the codes' clusters. So no label is added unless, in cross-validation, the graph
    beats a linear model of the same `codes`, `(rows, width)`.
    """
    known = (~labels.isnan()).nonzero()[:, 0]
    if len(labels) - len(known) < max(_MIN_UNLABELLED, len(known)) or count > _MAX_CLASSES:
        return labels
    codes, classes = codes - codes.mean(0), labels[known].long()
    one_hots = one_hot(classes, count).float()  # (known, count)
    folds = classes.argsort(stable=True).argsort() % _FOLDS  # each has its share of every class
    shown = folds[:, None] != torch.arange(_FOLDS + 1)  # the last fold hides nothing

    sources = torch.zeros(len(codes), _FOLDS + 1, count)
    sources[known] = shown[:, :, None] * one_hots[:, None]
    points = normalize(codes) if codes.shape[1] >= _COSINE_WIDTH else codes
    flow = _propagate(points, sources.flatten(1)).view_as(sources)
    flow = normalize(flow, p=1, dim=0) * one_hots.mean(0)  # each class keeps its share of the labels

    by_graph = flow[known, folds].argmax(1)
    by_ridge = torch.empty_like(by_graph)
    for fold in range(_FOLDS):
        seen = shown[:, fold]
        by_ridge[~seen] = _ridge_predict(codes[known[seen]], one_hots[seen], codes[known[~seen]])
    if (by_graph == classes).sum() <= (by_ridge == classes).sum():
        return labels
    strength, guesses = flow[:, -1].max(1)
    return labels.where(~labels.isnan() | (strength == 0), guesses.to(labels))


def _propagate(points: Tensor, sources: Tensor) -> Tensor:
    """F = α D^-½ A D^-½ F + Y, for the graph A that joins each point to its nearest ones, both ways."""
    nearest = [
        torch.cdist(own, points).topk(_NEIGHBOURS + 1, largest=False).indices for own in points.split(512)
    ]
    ends = torch.cat(nearest)[:, 1:].flatten()
    starts = torch.arange(len(points)).repeat_interleave(_NEIGHBOURS)
    starts, ends = torch.cat([starts, ends]), torch.cat([ends, starts])
    degrees, ends = starts.bincount(), ends[starts.argsort(stable=True)]
    scale, offsets, flow = degrees.rsqrt()[:, None], degrees.cumsum(0) - degrees, sources
    for _ in range(_ITERATIONS):
        flow = _ALPHA * scale * embedding_bag(ends, scale * flow, offsets, mode="sum") + sources
    return flow


def _ridge_predict(codes: Tensor, one_hots: Tensor, others: Tensor) -> Tensor:
    """The classes of `others`, by ridge regression of `one_hots` on `codes`."""
    centre, shares = codes.mean(0), one_hots.mean(0)
    centred = (codes - centre).double()
    ridge = (_RIDGE * centred.square().sum(1).mean()).clamp(min=1e-12) * torch.eye(len(centre))
    weights = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ (one_hots - shares).double())
    return ((others - centre).double() @ weights + shares).argmax(1)
