"""A variational encoder's q(z|x): a Gaussian for each row, whose codes are independent."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class Posterior(NamedTuple):
    mean: Tensor  # (rows, latent)
    log_variance: Tensor  # the same

    @classmethod
    def of(cls, mean: Tensor, log_variance: Tensor) -> Self:
        """From a network's outputs, which may be in bfloat16, and far out."""
        return cls(mean.float(), log_variance.float().clamp(-12, 6))

    def drawn(self) -> Tensor:
        """A code for each row, by the reparametrisation."""
        return self.mean + (self.log_variance / 2).exp() * torch.randn_like(self.mean)

    def kl(self, prior_mean: Tensor) -> Tensor:
        """KL(q ‖ N(prior_mean, I)), `(rows,)`."""
        mean, log_variance = self
        return ((mean - prior_mean).square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
