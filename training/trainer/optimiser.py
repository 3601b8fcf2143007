"""AdamW (Loshchilov and Hutter, 2019), Muon (Jordan et al., 2024), and the schedule of their rate.

It calls PyTorch's function and not its class, whose first use imports the compiler: seconds of a small run.
"""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_WARM_UP = 0.05
_ADAM_SIZE = 0.2  # the root mean square of AdamW's steps, which Muon's are given so that one rate suits both
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ROUNDS = 4


class Optimiser:
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        momentum: float,
        weight_decay: float,
        matrices: Iterable[nn.Parameter] = (),
    ) -> None:
        """Muon moves those of `parameters` that are among `matrices`, and AdamW the rest."""
        self.group = [weights for weights in parameters if weights.requires_grad]
        self.momentum, self.weight_decay, self.matrices = momentum, weight_decay, set(matrices)
        self.states: list[dict[str, Tensor]] = [
            {"mean": torch.zeros_like(own), "square": torch.zeros_like(own), "step": own.new_zeros(())}
            for own in self.group
        ]

    def step(self, rate: float) -> None:
        """Move each parameter that has a gradient, and clear that."""
        moved = []
        for own, state in zip(self.group, self.states, strict=True):
            if own.grad is not None and own in self.matrices:
                self._muon(own.data, own.grad, state["mean"], rate)
            elif own.grad is not None:
                moved.append((own, state))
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
        for own in self.group:
            own.grad = None

    def _muon(self, weights: Tensor, slope: Tensor, mean: Tensor, rate: float) -> None:
        ahead = slope.lerp_(mean.lerp_(slope, 1 - self.momentum), self.momentum).flatten(1)  # Nesterov's
        size = rate * _ADAM_SIZE * max(ahead.shape) ** 0.5
        weights.mul_(1 - rate * self.weight_decay).sub_(orthogonalised(ahead).view(weights.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values brought near 1, but for those that are tiny beside the largest.

    Each round of Newton-Schulz multiplies X by a polynomial in XXᵀ. Here the rounds run on that small
    square alone, so X itself is multiplied twice in all and not twice a round. That needs float32.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    gram = matrix @ matrix.T
    bound = gram.norm().clamp(min=1e-30)  # on the largest eigenvalue, and tighter than the trace
    gram, factors = gram / bound, []
    for _ in range(_ROUNDS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=_NEWTON_SCHULZ[1], alpha=_NEWTON_SCHULZ[2]))
        factors[-1].diagonal().add_(_NEWTON_SCHULZ[0])
    return (reduce(torch.mm, factors) * bound.rsqrt()) @ matrix


def rate_at(fraction: float, steps: int) -> float:
    """The share of the peak rate, `fraction` of the way through `steps`: a warm-up, then a linear decay."""
    return min((fraction + 1 / steps) / _WARM_UP, 1 - fraction)
