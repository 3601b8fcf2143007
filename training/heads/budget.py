"""How much work a head's network gets, and the descent that spends it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..progress import Progress
from ..trainer.loop import fractions
from ..trainer.optimiser import Optimiser, rate_at

_DECAY = 0.05


class Head(NamedTuple):
    title: str
    rate: float
    least_steps: int = 1  # that it takes however short the time limit is, or busy the machine


@dataclass(frozen=True)
class TrainingBudget:
    """The user's bounds on a fit, as they apply to each head."""

    progress: Progress
    epochs: float | None = None
    seconds: float = math.inf

    def steps(self, wanted: float, batches: float) -> int:
        """`wanted`, or fewer if `epochs` of that many `batches` are."""
        return math.ceil(wanted if self.epochs is None else min(wanted, self.epochs * batches))

    def train(
        self, head: Head, loss: Callable[[], Tensor], weights: Iterable[nn.Parameter], steps: int
    ) -> Iterator[float]:
        """Lower `loss`, which draws its own batch. After each step, yields its share of the descent."""
        optimiser, least = Optimiser(weights, 0.9, _DECAY), min(steps, head.least_steps)
        clock, done, taken = islice(fractions(steps, self.seconds), 1, None), 0.0, 0
        while done < 1:
            self.progress.update("heads", done, None)
            with torch.enable_grad():
                loss().backward()
            optimiser.step(head.rate * rate_at(done, steps))
            taken += 1
            before, done = done, min(next(clock, 1), taken / least)
            yield done - before
        if taken < steps / 2:
            self.progress.note(
                f"The time limit left the {head.title} {taken:,} of its {steps:,} steps; with a longer one "
                "it would learn finer dependence between the columns."
            )
