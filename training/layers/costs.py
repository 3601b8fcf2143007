"""What a network costs to run, in multiply-adds."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn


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
