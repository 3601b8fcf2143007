"""Label spreading (Zhou et al., 2004): a few rows' classes flow along the neighbour graph of the codes."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

_NEIGHBOURS = 10
_ROUNDS, _REACH = 40, 0.98
_FOLDS = 5
_WIDE = 16  # from this many numbers, a code's direction says more than its length
_FEWEST_UNLABELLED, _MOST_CLASSES = 200, 100
_RIDGE = 0.05  # of the codes' mean squared length


def spread(codes: Tensor, labels: Tensor, count: int) -> Tensor:
    """`labels`, `(rows,)` of `count` classes, with a guess in each gap that the graph reaches.

    Classes need not follow the codes' clumps. So nothing is guessed unless the graph finds labels that
    are hidden from it more often than a linear model of the same `codes`, `(rows, width)`, does.
    """
    known = (~labels.isnan()).nonzero()[:, 0]
    if len(labels) - len(known) < max(_FEWEST_UNLABELLED, len(known)) or count > _MOST_CLASSES:
        return labels
    codes, classes = codes - codes.mean(0), labels[known].long()
    answers = one_hot(classes, count).float()  # (known, count)
    folds = classes.argsort(stable=True).argsort() % _FOLDS  # each has its share of every class
    shown = folds[:, None] != torch.arange(_FOLDS + 1)  # the last fold hides nothing

    sources = torch.zeros(len(codes), _FOLDS + 1, count)
    sources[known] = shown[:, :, None] * answers[:, None]
    flow = _flowed(normalize(codes) if codes.shape[1] >= _WIDE else codes, sources.flatten(1)).view_as(
        sources
    )
    flow = normalize(flow, p=1, dim=0) * answers.mean(0)  # each class keeps its share of the labels

    by_graph = flow[known, folds].argmax(1)
    by_line = torch.empty_like(by_graph)
    for fold in range(_FOLDS):
        seen = shown[:, fold]
        by_line[~seen] = _linear(codes[known[seen]], answers[seen], codes[known[~seen]])
    if (by_graph == classes).sum() <= (by_line == classes).sum():
        return labels
    strength, guesses = flow[:, -1].max(1)
    return labels.where(~labels.isnan() | (strength == 0), guesses.to(labels))


def _flowed(points: Tensor, sources: Tensor) -> Tensor:
    """F = α D^-½ A D^-½ F + Y, for the graph A that joins each point to its nearest ones, both ways."""
    nearest = [
        torch.cdist(own, points).topk(_NEIGHBOURS + 1, largest=False).indices for own in points.split(512)
    ]
    ends = torch.cat(nearest)[:, 1:].flatten()
    starts = torch.arange(len(points)).repeat_interleave(_NEIGHBOURS)
    starts, ends = torch.cat([starts, ends]), torch.cat([ends, starts])
    degrees, ends = starts.bincount(), ends[starts.argsort(stable=True)]
    scale, offsets, flow = degrees.rsqrt()[:, None], degrees.cumsum(0) - degrees, sources
    for _ in range(_ROUNDS):
        flow = _REACH * scale * embedding_bag(ends, scale * flow, offsets, mode="sum") + sources
    return flow


def _linear(codes: Tensor, answers: Tensor, others: Tensor) -> Tensor:
    """The classes of `others`, by ridge regression of `answers` on `codes`."""
    centre, shares = codes.mean(0), answers.mean(0)
    centred = (codes - centre).double()
    ridge = (_RIDGE * centred.square().sum(1).mean()).clamp(min=1e-12) * torch.eye(len(centre))
    weights = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ (answers - shares).double())
    return ((others - centre).double() @ weights + shares).argmax(1)
