"""Clusters as a Gaussian mixture with full covariances, so that they may differ in size, spread and shape."""

from typing import Self

import torch
from torch import Tensor, nn

MAX_COMPONENTS = 24  # more, or wider codes, would slow both training and serving
MAX_WIDTH = 64

_RIDGE = 0.025  # of the mean variance
_PRIOR_ROWS = 2  # for each dimension: the weight of the pooled covariance in each cluster's own


class Mixture(nn.Module):
    """A Gaussian for each cluster, in float64. Its buffers are empty where clusters are only centres."""

    added_buffers = ("whitenings", "offsets", "log_weights")

    def __init__(self) -> None:
        super().__init__()
        self.whitenings: Tensor = nn.Buffer(torch.empty(0))  # (width, clusters * width): side by side
        self.offsets: Tensor = nn.Buffer(torch.empty(0))  # (clusters * width,): each one's whitened mean
        self.log_weights: Tensor = nn.Buffer(torch.empty(0))  # (clusters,), less half the log determinants

    @classmethod
    def fit(cls, points: Tensor, memberships: Tensor) -> Self:
        """Take the maximisation step of EM, from each point's `memberships`, `(rows, clusters)`."""
        mixture, points, memberships = cls(), points.double(), memberships.double()
        sizes, width = memberships.sum(0).clamp(min=1e-9), points.shape[1]
        means = memberships.T @ points / sizes[:, None]
        scatters = torch.stack([(points.T * own) @ points for own in memberships.T])
        scatters -= sizes[:, None, None] * means[:, :, None] * means[:, None]
        prior, ridge = _PRIOR_ROWS * width, _RIDGE * points.var(0).mean().clamp(min=1e-12)
        covariances = (scatters + prior * scatters.sum(0) / len(points)) / (sizes + prior)[:, None, None]
        roots = torch.linalg.cholesky(covariances + ridge * torch.eye(width))
        whitenings = roots.inverse().mT  # (clusters, width, width)
        mixture.whitenings = whitenings.transpose(0, 1).flatten(1).contiguous()
        mixture.offsets = (means[:, None] @ whitenings).flatten()
        mixture.log_weights = sizes.log() - roots.diagonal(dim1=1, dim2=2).log().sum(1)
        return mixture

    def forward(self, points: Tensor) -> Tensor:
        """Return the logits of each point's cluster, `(rows, clusters)`."""
        whitened = points.double() @ self.whitenings - self.offsets
        squares = (whitened * whitened).view(-1, len(self.log_weights), len(self.whitenings)).sum(2)
        return self.log_weights - squares / 2


def keeps_every_cluster(before: Tensor, after: Tensor, count: int) -> bool:
    """Whether no cluster lost over two thirds of its rows, as when one Gaussian swallows another."""
    return bool((3 * after.bincount(minlength=count) >= before.bincount(minlength=count)).all())
