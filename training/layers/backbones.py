"""Encoders and decoders between features `(rows, width)` and codes `(rows, latent)`.

No layer mixes rows, so a row's result never depends on its batch. Encoders use ReLU, which ONNX
Runtime fuses into the layer before it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..features import DataKind

Activation = Callable[[], nn.Module]

_MAX_DENSE_IMAGE = 4096  # pixels times channels
_MAX_FEATURE_MAP = 8  # the side of the last feature map
_RESIDUAL_WIDTHS = (256, 256, 256)
_BLOCK_INIT_SCALE = 0.1  # of a block's usual initial weights, so that the network starts nearly linear
_MAX_STEPS = 3000
_MAX_WEIGHTS = 100_000_000  # so that a model's networks fit in ONNX's 2 GB


def mlp(widths: Sequence[int], activation: Activation = nn.ReLU) -> nn.Sequential:
    """Dense layers through `widths`, with no activation after the last."""
    check_size(sum(before * after for before, after in pairwise(widths)))
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def check_size(weights: int) -> None:
    """Refuse a network of so many `weights` that it could not be exported."""
    if weights > _MAX_WEIGHTS:
        raise InvalidOption(
            f"A network would have {weights / 1e6:,.0f} million weights, past the limit of "
            f"{_MAX_WEIGHTS / 1e6:.0f} million; ask for a smaller hidden or latent, or smaller images."
        )


@dataclass(frozen=True)
class Backbone:
    """An architecture, from which a method builds its encoder and its decoder.

    `hidden` is the widths of dense layers or, with `conv`, the channels of stride-2 convolutions. With
    `residual` it is the widths of gated blocks, which add to a stream that is as wide as the first.
    """

    kind: DataKind
    hidden: tuple[int, ...]
    conv: bool = False
    residual: bool = False

    @classmethod
    def choose(
        cls, kind: DataKind, name: str, hidden: Sequence[int] | str, small: bool = False
    ) -> "Backbone":
        """The architecture for the options `backbone` and `hidden`, either of which may be "auto"."""
        if kind.shape is None and name == "conv":
            raise InvalidOption("The option backbone=conv needs images; use backbone=mlp for a table.")
        conv = name == "conv" or (name == "auto" and kind.shape is not None and kind.width > _MAX_DENSE_IMAGE)
        if name == "residual":
            return cls(kind, _RESIDUAL_WIDTHS if isinstance(hidden, str) else tuple(hidden), residual=True)
        if not isinstance(hidden, str):
            return cls(kind, tuple(hidden), conv)
        if kind.shape and conv:
            stages = max(2, math.ceil(math.log2(max(kind.shape[:2]) / _MAX_FEATURE_MAP)))
            widths = [min(128, (32 if stages == 2 else 16) * 2**stage) for stage in range(stages)]
        else:
            widths = [128, 128] if kind.width <= 256 else [512, 256] if kind.shape else [192, 128]
        return cls(kind, tuple(width // 2 if small else width for width in widths), conv)

    def steps(self, rows: int, batch_size: int, timed: bool = False) -> int:
        """The default length of a fit: 100 epochs, within bounds that fall as each step costs more.

        A fit that is `timed` has the user's time limit, and needs no upper bound.
        """
        cost = self.kind.width / 784 * (3 if self.residual else 2 if self.conv else 1)
        most = math.inf if timed else max(400, _MAX_STEPS / max(1, cost))
        return round(min(most, max(600, 100 * rows / batch_size)))

    def encoder(self, latent: int, activation: Activation = nn.ReLU, extra: int = 0) -> nn.Sequential:
        """A new encoder, whose last layer is linear. A dense one reads `extra` inputs after the features."""
        if not self.conv:
            return self._dense(self.kind.width + extra, self.hidden, latent, activation)
        shape, last_map = self._shapes()
        check_size(math.prod(last_map) * latent + sum(16 * a * b for a, b in pairwise(self.hidden)))
        layers: list[nn.Module] = [_Unflatten(shape)]
        for before, after in pairwise([shape[2], *self.hidden]):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), activation()]
        return nn.Sequential(*layers, _Flatten(last_map), nn.Linear(math.prod(last_map), latent))

    def trunk(self) -> tuple[nn.Sequential, int]:
        """An encoder without its last layer, for several heads to share, and the width of its output."""
        *layers, last = self.encoder(1)
        assert isinstance(last, nn.Linear)
        return nn.Sequential(*layers), last.in_features

    def decoder(self, latent: int, activation: Activation = nn.SiLU) -> nn.Sequential:
        """A new decoder, the encoder's mirror. It starts from the mean row, and learns what differs."""
        if not self.conv:
            dense = self._dense(latent, self.hidden[::-1], self.kind.width, activation)
            return dense.append(_MeanRowBias(self.kind))
        shape, last_map = self._shapes()
        layers: list[nn.Module] = [nn.Linear(latent, math.prod(last_map)), _Unflatten(last_map)]
        for before, after in pairwise([*reversed(self.hidden), shape[2]]):
            layers += [activation(), nn.ConvTranspose2d(before, after, 4, stride=2, padding=1)]
        return nn.Sequential(*layers, _Flatten(shape), _MeanRowBias(self.kind))

    def init_he(self, *networks: nn.Sequential) -> None:
        """Rescale the inner layers of image `networks`, which run in turn, to He initialisation (2015).

        PyTorch's default shrinks a signal at each layer, and much of a short fit is spent growing it back.
        """
        if self.kind.shape and not self.residual:
            layers = [layer for network in networks for layer in network if hasattr(layer, "weight")]
            for layer in layers[1:-1]:
                layer.get_parameter("weight").data *= math.sqrt(6)

    def _dense(
        self, inputs: int, hidden: Sequence[int], outputs: int, activation: Activation
    ) -> nn.Sequential:
        if not self.residual:
            return mlp([inputs, *hidden, outputs], activation)
        stream = self.hidden[0]
        check_size(stream * (inputs + 3 * sum(hidden) + outputs))
        blocks = (_GatedBlock(stream, width) for width in hidden)
        return nn.Sequential(nn.Linear(inputs, stream), *blocks, nn.Linear(stream, outputs))

    def _shapes(self) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        """The height, width and channels of the image, and of the last feature map."""
        assert self.kind.shape is not None
        height, width = (math.ceil(side / 2 ** len(self.hidden)) for side in self.kind.shape[:2])
        return self.kind.shape, (height, width, self.hidden[-1])


class _MeanRowBias(nn.Module):
    """Adds the prediction of the mean row."""

    def __init__(self, kind: DataKind) -> None:
        super().__init__()
        self.bias = nn.Buffer(kind.mean_prediction()[0])

    def forward(self, prediction: Tensor) -> Tensor:
        return prediction.float() + self.bias


class TiedLinear(nn.Module):
    """A dense layer that is tied to another: it uses that one's weights, transposed."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = nn.Parameter(torch.zeros(layer.in_features))

    def forward(self, values: Tensor) -> Tensor:
        return torch.addmm(self.bias, values, self.weight)


class _GatedBlock(nn.Module):
    """x + W (SiLU(A n) ⊙ B n), where n is x normalised: Shazeer's (2020) SwiGLU."""

    def __init__(self, stream: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(stream)
        self.gate, self.value = nn.Linear(stream, width), nn.Linear(stream, width)
        self.out = nn.Linear(width, stream)
        self.out.weight.data *= _BLOCK_INIT_SCALE

    def forward(self, stream: Tensor) -> Tensor:
        normed = self.norm(stream)
        return stream + self.out(nn.functional.silu(self.gate(normed)) * self.value(normed))


class _Unflatten(nn.Module):
    """`(rows, H * W * C)` to `(rows, C, H, W)`. Memory stays channels-last, which is the fast layout."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, rows: Tensor) -> Tensor:
        return rows.reshape(-1, *self.shape).permute(0, 3, 1, 2)


class _Flatten(_Unflatten):
    """The inverse of `_Unflatten`. It first crops what doubling has added to an odd side."""

    def forward(self, rows: Tensor) -> Tensor:
        height, width, _ = self.shape
        return rows[:, :, :height, :width].permute(0, 2, 3, 1).contiguous().view(-1, math.prod(self.shape))


@contextmanager
def count_cost(network: nn.Module) -> Iterator[list[int]]:
    """List the multiply-adds of each dense layer and convolution of `network` that runs in the block."""
    costs: list[int] = []

    def count(layer: nn.Module, _: object, output: Tensor) -> None:
        costs.append(output.numel() * layer.get_parameter("weight")[0].numel())

    layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    hooks = [layer.register_forward_hook(count) for layer in layers]
    try:
        yield costs
    finally:
        for hook in hooks:
            hook.remove()
