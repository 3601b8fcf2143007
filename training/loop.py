"""The one training loop: a schedule that fits the time limit, and gradient descent along it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch._dynamo  # the first optimiser would import this, slowly, on the fit's clock
from torch import Tensor, nn

from ..api.errors import TrainingFailed
from .devices import has_bfloat16
from .examples import Examples
from .kinds import Cells
from .progress import Progress
from .teacher import Teacher

if TYPE_CHECKING:
    from .methods.options import DescentOptions

_WARM_UP = 0.05
_REPORT_EVERY = 0.02  # of the schedule
_UPDATE_SECONDS = 0.2
_BFLOAT16_FROM = 200_000  # parameters; on fewer, the casts cost more than they save


class Batch(NamedTuple):
    cells: Cells
    classes: Tensor  # (rows,)
    places: Tensor  # (rows,), among the examples
    fraction: float  # how much of the schedule has passed


class Objective(NamedTuple):
    """One optimiser: the parameters that it moves, and the mean loss that it lowers."""

    parameters: Iterable[nn.Parameter]
    loss: Callable[[Batch], Tensor]
    momentum: float = 0.9
    weight_decay: float = 0.01


@dataclass
class Trainer:
    """What a method's `fit` works with."""

    examples: Examples
    progress: Progress
    time_limit: float | None = None
    teacher: Teacher | None = None
    curve: list[float] = field(default_factory=list)  # the training loss along the way
    started: float = field(default_factory=time.perf_counter)

    def schedule(self, steps: int, share: float = 1.0) -> Iterator[float]:
        """Yield how far along each step is, from 0 to under 1.

        Under a time limit this stage may use `share` of the time that is left. The fraction then
        follows the clock whenever the clock is ahead, so a shortened fit still ends its decay.
        """
        begun = updated = time.perf_counter()
        seconds = max(1e-9, (self.started + (self.time_limit or math.inf) - begun) * share)
        yield 0.0
        for step in range(1, steps):
            now = time.perf_counter()
            fraction = max(step / steps, (now - begun) / seconds)
            if fraction >= 1:
                return
            if now - updated > _UPDATE_SECONDS:
                self.progress.update("fit", fraction, self.curve[-1] if self.curve else None)
                updated = now
            yield fraction

    def record(self, loss: Tensor | float) -> None:
        if not math.isfinite(loss):
            raise TrainingFailed("The loss is no longer finite; train again with a lower learning_rate.")
        self.curve.append(float(loss))

    def descend(
        self, options: "DescentOptions", *objectives: Objective, steps: int, share: float = 1.0
    ) -> None:
        """Step each objective in turn on each batch. `steps` holds unless the options give `epochs`."""
        examples, device = self.examples, self.examples.device
        size = min(options.batch_size, len(examples))
        if options.epochs != "auto":
            steps = math.ceil(options.epochs * len(examples) / size)
        groups = [list(objective.parameters) for objective in objectives]
        optimisers = [
            torch.optim.AdamW(
                group, betas=(objective.momentum, 0.95), weight_decay=objective.weight_decay, fused=True
            )
            for group, objective in zip(groups, objectives, strict=True)
        ]
        narrow = has_bfloat16(device) and sum(weights.numel() for weights in groups[0]) >= _BFLOAT16_FROM
        recent: list[Tensor] = []
        reported = 0.0

        for fraction, index in zip(self.schedule(steps, share), examples.shuffled(size), strict=False):
            batch = Batch(examples.cells(index), examples.classes[index].to(device), index, fraction)
            rate = options.learning_rate * min((fraction + 1 / steps) / _WARM_UP, 1 - fraction)
            for objective, group, optimiser in zip(objectives, groups, optimisers, strict=True):
                with torch.enable_grad(), torch.autocast(device.type, torch.bfloat16, enabled=narrow):
                    loss = objective.loss(batch)
                optimiser.zero_grad()
                loss.backward(inputs=group)
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
                if objective is objectives[-1]:
                    recent.append(loss.detach())
            # Reading a loss makes the CPU wait for a GPU, so it is not done at every step.
            if fraction - reported >= _REPORT_EVERY:
                self.record(torch.stack(recent).mean())
                recent, reported = [], fraction
        if recent:
            self.record(torch.stack(recent).mean())
