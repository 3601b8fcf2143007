"""Distributions over codes: a variational encoder's posterior, and a class-conditional prior."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

_CLASS_DISTANCE = 4  # of a class's prior mean from the origin, in standard deviations


class Posterior(NamedTuple):
    """q(z|x): a diagonal Gaussian for each row."""

    mean: Tensor  # (rows, latent)
    log_variance: Tensor  # the same

    @classmethod
    def of(cls, mean: Tensor, log_variance: Tensor) -> Self:
        """The posterior for a network's outputs, which may be in bfloat16, and extreme."""
        return cls(mean.float(), log_variance.float().clamp(-12, 6))

    def sample(self) -> Tensor:
        """A code for each row, by the reparametrisation trick."""
        return self.mean + (self.log_variance / 2).exp() * torch.randn_like(self.mean)

    def kl(self, prior_mean: Tensor) -> Tensor:
        """KL(q ‖ N(prior_mean, I)), `(rows,)`."""
        mean, log_variance = self
        return ((mean - prior_mean).square() + log_variance.exp() - 1 - log_variance).sum(1) / 2


class ClassPrior(nn.Module):
    """A prior on codes of N(μ_class, I). Labels are never an input, so each class has a region of codes."""

    def __init__(self, classes: int, latent: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.randn(classes, latent) * _CLASS_DISTANCE / math.sqrt(latent))

    def forward(self, classes: Tensor) -> Tensor:
        """Each row's prior mean, `(rows, latent)`: 0 for a row with no class."""
        members = classes[:, None] == torch.arange(len(self.means), device=classes.device)
        return (members.float() @ self.means).float()  # or draws around it would be in bfloat16 too
