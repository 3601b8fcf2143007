"""How much work a head's network gets, and the descent that spends it."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch import Tensor, nn

from ..optimiser import Optimiser, rate_at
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
        begun = time.perf_counter()
        return takewhile(lambda _: time.perf_counter() - begun < self.seconds, range(count))

    def descend(
        self, head: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float
    ) -> Iterator[None]:
        """Lower `loss`, which draws its own batch. Pauses `_CHECKS` times, so the caller can look or stop."""
        optimiser = Optimiser(head.parameters(), 0.9, decay)
        begun, checks = time.perf_counter(), 1
        for step in range(steps):
            fraction = max(step / steps, (time.perf_counter() - begun) / self.seconds)
            if fraction >= 1:
                break
            if fraction * _CHECKS >= checks:
                checks = math.floor(fraction * _CHECKS) + 1
                self.progress.update("heads", fraction, None)
                yield
            with torch.enable_grad():
                loss().backward()
            optimiser.step(rate * rate_at(fraction, steps))
        yield
