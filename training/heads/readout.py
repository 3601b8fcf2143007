"""A small network from codes to the scores of each target."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..nets.backbones import mlp

_LENGTH = 6.0  # of a standardised code, so that one rate and one penalty suit codes of any size


class Readout(nn.Module):
    """For each target a linear map, and beside it a layer of `hidden` units if that is not 0."""

    mean: Tensor
    gain: Tensor

    def __init__(self, latent: int, widths: Sequence[int], hidden: int = 0) -> None:
        super().__init__()
        self.linear = nn.ModuleList(nn.Linear(latent, width) for width in widths)
        self.bent = nn.ModuleList(mlp([latent, hidden, width]) for width in widths if hidden)
        self.register_buffer("mean", torch.zeros(latent))
        self.register_buffer("gain", torch.ones(latent))

    def restart(self, codes: Tensor) -> None:
        """Take the scale of `codes`, `(rows, latent)`, and forget the linear maps."""
        self.mean, variances = codes.mean(0), codes.var(0, correction=0)
        # Half of the way to equal variances: a unit that hardly varies is often only noise.
        gain = (variances + variances.mean()).clamp(min=1e-12).rsqrt()
        self.gain = gain * _LENGTH / (variances * gain**2).sum().sqrt().clamp(min=1e-6)
        for weights in self.linear.parameters():
            weights.zero_()

    def forward(self, codes: Tensor) -> Tensor:
        """`(rows, sum(widths))`."""
        standardised = (codes - self.mean) * self.gain
        scores = [layer(standardised) for layer in self.linear]
        for at, layers in enumerate(self.bent):
            scores[at] = scores[at] + layers(standardised)
        return torch.cat(scores, 1)

    def squared_weights(self) -> Tensor:
        """`(targets,)`."""
        heads = zip(self.linear, self.bent, strict=True) if self.bent else zip(self.linear)
        return torch.stack([squared_weights(nn.ModuleList(head)) for head in heads])


def squared_weights(layers: nn.Module) -> Tensor:
    return torch.stack([own.square().sum() for own in layers.parameters() if own.ndim > 1]).sum()
