"""An isolation forest (Liu, Ting and Zhou, 2008): few random splits isolate an outlier.

All trees grow together, a level at a time. A tree's root is its node 1, and the children of node n are
2n and 2n + 1. A node that cannot be split sends every row to its first child.
"""

import math

import torch
from torch import Tensor, nn

from ..layers import FittedModule

_TREES = 128
_ROWS_PER_TREE = 256
_DEPTH = 8
_EULER = 0.5772156649
_TRIES = 3  # to find a feature that varies within a node


class IsolationForest(FittedModule):
    """A forest of complete trees, in tensors."""

    features: Tensor  # (trees, nodes): which one each node splits on
    thresholds: Tensor  # (trees, nodes)
    depths: Tensor  # (trees, nodes and then leaves): a leaf's, as a share of an ordinary row's

    def forward(self, features: Tensor) -> Tensor:
        """The paper's score `(rows,)`, from 0 to 1."""
        # With a row of nodes for each tree, every look-up is a `gather`. ONNX Runtime runs that ten times as
        # fast as an index into one long table.
        columns = features.T
        nodes = (columns[:1] * 0).long() + torch.ones(_TREES, 1, dtype=torch.int64)
        for _ in range(_DEPTH):
            values = columns.gather(0, self.features.gather(1, nodes))
            nodes = nodes + nodes + (values > self.thresholds.gather(1, nodes)).long()
        return (self.depths.gather(1, nodes).mean(0) * -math.log(2)).exp()

    def fit(self, features: Tensor, weights: Tensor) -> None:
        """Grow the trees. `weights`, `(width,)`, is how often to try a split on each feature."""
        size = min(_ROWS_PER_TREE, len(features))
        rows = torch.stack([torch.randperm(len(features))[:size] for _ in range(_TREES)]) * features.shape[1]
        nodes = torch.zeros_like(rows)  # (trees, size): each row's, counted from the first of its level
        self.features = torch.zeros(_TREES, 2**_DEPTH, dtype=torch.int64)
        self.thresholds = torch.full((_TREES, 2**_DEPTH), math.inf)
        depths = torch.zeros(_TREES, 1)
        for count in (2**level for level in range(_DEPTH)):
            chosen, thresholds = self.features[:, count : 2 * count], self.thresholds[:, count : 2 * count]
            for _ in range(_TRIES):
                tried = weights.multinomial(_TREES * count, replacement=True).view(_TREES, count)
                values = features.take(rows + tried.gather(1, nodes))
                low = torch.full_like(thresholds, math.inf).scatter_reduce_(1, nodes, values, "amin")
                high = torch.full_like(thresholds, -math.inf).scatter_reduce_(1, nodes, values, "amax")
                splits = (low < high) & thresholds.isinf()
                chosen.copy_(tried.where(splits, chosen))
                thresholds.copy_(low.lerp(high, torch.rand_like(low)).where(splits, thresholds))
            depths = (depths + thresholds.isfinite()).repeat_interleave(2, 1)
            nodes = 2 * nodes + (features.take(rows + chosen.gather(1, nodes)) > thresholds.gather(1, nodes))
        left = torch.zeros_like(depths).scatter_add_(1, nodes, torch.ones(nodes.shape))
        depths = (depths + _mean_depth(left)) / _mean_depth(torch.tensor(max(2, size)))
        self.depths = nn.functional.pad(depths, (2**_DEPTH, 0))


def _mean_depth(rows: Tensor) -> Tensor:
    """The mean depth of a row in a full random tree of that many `rows`."""
    rows = rows.float().clamp(min=1)
    return 2 * (rows.digamma() + _EULER) - 2 * (rows - 1) / rows
