"""A wide dense layer as a product of two thin matrices, for the length of a brief fit.

An autoencoder's first and last layers are nearly all of a step's work, and a few hundred steps learn little
more than their leading directions. Afterwards each is multiplied out, so the stored network is the usual one.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from torch import Tensor, nn
from torch.nn.functional import linear

from ..data.examples import Examples
from .prototypes import leading_axes

_AXES, _AXIS_ROWS = 96, 1024
_RANK = 128


def on_leading_axes(encoder: nn.Sequential, examples: Examples) -> AbstractContextManager[None]:
    """Meanwhile the first layer reads only the rows' leading principal axes, which stay fixed."""
    axes, variances, _ = leading_axes(examples.sample(_AXIS_ROWS).cells().features, _AXES)
    scale = variances.mean().sqrt().clamp(min=1e-6)
    return _factored(encoder, 0, nn.Parameter(axes.T / scale, requires_grad=False))


def of_low_rank(decoder: nn.Sequential) -> AbstractContextManager[None]:
    """Meanwhile the last dense layer has two factors, both of which learn."""
    weights = decoder[-2].get_parameter("weight")
    start = nn.Linear(weights.shape[1], _RANK, device=weights.device)
    return _factored(decoder, -2, start.get_parameter("weight"))


@contextmanager
def _factored(network: nn.Sequential, place: int, inner: nn.Parameter) -> Iterator[None]:
    layer = network[place]
    assert isinstance(layer, nn.Linear)
    network[place] = product = _Product(layer, inner)
    yield
    layer.weight.data = product.outer @ inner
    network[place] = layer


class _Product(nn.Module):
    """Stands in for `layer`, with its bias and the weights `outer @ inner`."""

    def __init__(self, layer: nn.Linear, inner: nn.Parameter) -> None:
        super().__init__()
        self.layer = layer  # whole, since the loop goes by the size of the network that is stored
        self.inner = inner  # (rank, inputs)
        self.outer = nn.Linear(len(inner), layer.out_features, device=inner.device).weight

    def forward(self, values: Tensor) -> Tensor:
        return linear(linear(values, self.inner), self.outer, self.layer.bias)
