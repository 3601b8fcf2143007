"""AdamW (Loshchilov and Hutter, 2019), and the schedule of its rate.

It calls PyTorch's function and not its class, whose first use imports the compiler: seconds of a small run.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_WARM_UP = 0.05


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], momentum: float, weight_decay: float) -> None:
        self.group = [weights for weights in parameters if weights.requires_grad]
        self.momentum, self.weight_decay = momentum, weight_decay
        self.states: list[dict[str, Tensor]] = [
            {"mean": torch.zeros_like(own), "square": torch.zeros_like(own), "step": own.new_zeros(())}
            for own in self.group
        ]

    def step(self, rate: float) -> None:
        """Move each parameter that has a gradient, and clear that."""
        moved = [
            (own, state) for own, state in zip(self.group, self.states, strict=True) if own.grad is not None
        ]
        adamw(
            [own for own, _ in moved],
            [own.grad for own, _ in moved if own.grad is not None],
            [state["mean"] for _, state in moved],
            [state["square"] for _, state in moved],
            [],
            [state["step"] for _, state in moved],
            fused=True,
            amsgrad=False,
            beta1=self.momentum,
            beta2=0.95,
            lr=rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for own, _ in moved:
            own.grad = None


def rate_at(fraction: float, steps: int) -> float:
    """The share of the peak rate, `fraction` of the way through `steps`: a warm-up, then a linear decay."""
    return min((fraction + 1 / steps) / _WARM_UP, 1 - fraction)
