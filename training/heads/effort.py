"""How much work a head's network gets, and the descent that spends it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..descent.loop import fractions
from ..descent.optimiser import Optimiser, rate_at
from ..progress import Progress

_CHECKS = 20


@dataclass(frozen=True)
class Effort:
    """The user's bounds on a fit, as they apply to each head."""

    progress: Progress
    epochs: float | None = None
    seconds: float = math.inf

    def steps(self, wanted: float, batches: float) -> int:
        """`wanted`, or fewer if `epochs` of that many `batches` are."""
        return math.ceil(wanted if self.epochs is None else min(wanted, self.epochs * batches))

    def turns(self, count: int) -> Iterator[int]:
        """Count to `count`, or until the time is up."""
        return (turn for turn, _ in enumerate(fractions(count, self.seconds)))

    def descend(
        self, head: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float
    ) -> Iterator[None]:
        """Lower `loss`, which draws its own batch. Pauses `_CHECKS` times, so the caller can look or stop."""
        optimiser = Optimiser(head.parameters(), 0.9, decay)
        checks = 1
        for fraction in fractions(steps, self.seconds):
            if fraction * _CHECKS >= checks:
                checks = math.floor(fraction * _CHECKS) + 1
                self.progress.update("heads", fraction, None)
                yield
            with torch.enable_grad():
                loss().backward()
            optimiser.step(rate * rate_at(fraction, steps))
        yield
