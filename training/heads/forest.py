"""An isolation forest (Liu, Ting and Zhou, 2008): odd rows are cut off from the rest by few random splits.

All trees grow together, a level at a time. The roots are the nodes `trees` to `2 * trees - 1`, and the
children of node n are 2n and 2n + 1. A node that cannot be split sends every row to its first child.
"""

import math

import torch
from torch import Tensor, nn

from ..export.looping import repeat
from ..nets.lookups import looked_up

_TREES = 128
_ROWS = 256
_DEPTH = 8
_EULER = 0.5772156649
_TRIES = 3  # to find a feature that varies within a node


class Forest(nn.Module):
    features: Tensor  # (nodes,): which one each node splits on
    thresholds: Tensor  # (nodes,)
    depths: Tensor  # (leaves,): as a share of an ordinary row's

    def __init__(self) -> None:
        super().__init__()
        for name in Forest.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, features: Tensor) -> Tensor:
        """The paper's score `(rows,)`, from 0 to 1."""
        roots = (features[:, :1] * 0).long() + torch.arange(_TREES, 2 * _TREES)
        (leaves,) = repeat(lambda _, nodes: [self._children(features, nodes)], torch.tensor(_DEPTH), roots)
        return (looked_up(self.depths, leaves % len(self.features)).mean(1) * -math.log(2)).exp()

    def _children(self, features: Tensor, nodes: Tensor) -> Tensor:
        values = features.gather(1, looked_up(self.features, nodes))
        return nodes + nodes + (values > looked_up(self.thresholds, nodes)).long()

    def fit(self, features: Tensor, odds: Tensor) -> None:
        """`odds`, `(width,)`, is how often to try each feature."""
        size, count = min(_ROWS, len(features)), _TREES * 2**_DEPTH
        rows = torch.cat([torch.randperm(len(features))[:size] for _ in range(_TREES)])
        nodes = torch.arange(_TREES, 2 * _TREES).repeat_interleave(size)
        self.features = torch.zeros(count, dtype=torch.int64)
        self.thresholds = torch.full((count,), math.inf)
        depths = torch.zeros(_TREES)
        for first in (_TREES * 2**level for level in range(_DEPTH)):
            chosen, thresholds = self.features[first : 2 * first], self.thresholds[first : 2 * first]
            for _ in range(_TRIES):
                tried = odds.multinomial(first, replacement=True)
                values = features[rows, tried[nodes - first]]
                low, high = (
                    torch.zeros(first).scatter_reduce(0, nodes - first, values, end, include_self=False)
                    for end in ("amin", "amax")
                )
                splits = (low < high) & thresholds.isinf()
                chosen[splits], thresholds[splits] = tried[splits], low.lerp(high, torch.rand(first))[splits]
            depths = (depths + thresholds.isfinite()).repeat_interleave(2)
            nodes = 2 * nodes + (features[rows, self.features[nodes]] > self.thresholds[nodes])
        left = (nodes - count).bincount(minlength=count)
        self.depths = (depths + _mean_depth(left)) / _mean_depth(torch.tensor(max(2, size)))


def _mean_depth(rows: Tensor) -> Tensor:
    """Of a row in a full random tree of that many `rows`."""
    rows = rows.float().clamp(min=1)
    return 2 * (rows.digamma() + _EULER) - 2 * (rows - 1) / rows
