"""A prior p(z) on codes, which gives each class of `condition` a place of its own."""

import math

import torch
from torch import Tensor, nn

_CLASS_DISTANCE = 4  # of a class's prior mean from the origin, in standard deviations


class ClassPrior(nn.Module):
    """A prior on codes of N(μ_class, I). Labels are never an input, so a class is a place among the codes."""

    def __init__(self, classes: int, latent: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.randn(classes, latent) * _CLASS_DISTANCE / math.sqrt(latent))

    def forward(self, classes: Tensor) -> Tensor:
        """Each row's prior mean, `(rows, latent)`: 0 for a row with no class."""
        members = classes[:, None] == torch.arange(len(self.means), device=classes.device)
        return (members.float() @ self.means).float()  # or draws around it would be in bfloat16 too
