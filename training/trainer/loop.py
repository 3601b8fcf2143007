"""The one training loop: a schedule that fits the time limit, and gradient descent along it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...api.errors import TrainingFailed
from ..data.examples import Batch, Examples
from ..options import EncoderOptions
from ..progress import Progress
from .checkpoints import Checkpoints, Place
from .devices import has_bfloat16
from .distributed import ALONE, Ranks
from .optimiser import Optimiser, rate_at
from .whitening import Whitener

_REPORT_EVERY = 0.02  # of the schedule
_WARM_RATE = 0.5  # of the learning rate, when the weights are an earlier version's
_UPDATE_SECONDS = 0.2
_LARGE = 200_000  # parameters; on fewer, bfloat16's casts and whitening cost more than they save

Penalty = Callable[[Sequence[nn.Parameter]], Callable[[], Tensor] | None]
"""Given the parameters of an optimiser, returns the term to add to its loss, if there is one."""


class Objective(NamedTuple):
    """One optimiser: the parameters that it moves, and the mean loss that it lowers."""

    parameters: Iterable[nn.Parameter]
    loss: Callable[[Batch], Tensor]
    momentum: float = 0.9
    weight_decay: float = 0.01
    matrices: Sequence[nn.Parameter] = ()  # those of the parameters that Muon moves, and not AdamW
    whitens: bool = False  # whether a large network's gradients are whitened first


def fractions(steps: int, seconds: float, start: float = 0.0, ranks: Ranks = ALONE) -> Iterator[float]:
    """Yield how far along each step is, from `start` to under 1.

    The fraction follows the clock whenever the clock is ahead, so a shortened fit still ends its decay.
    """
    begun = time.perf_counter()
    yield start
    for step in range(round(start * steps) + 1, steps):
        fraction = step / steps
        if seconds < math.inf:  # every rank must take the same steps, whatever its own clock says
            spent = (time.perf_counter() - begun) / max(1e-9, seconds)
            fraction = ranks.leaders_number(max(fraction, start + (1 - start) * spent))
        if fraction >= 1:
            return
        yield fraction


@dataclass
class Trainer:
    """What a method's `fit` works with."""

    examples: Examples
    progress: Progress
    time_limit: float | None = None
    curve: list[float] = field(default_factory=list)  # the training loss along the way
    started: float = field(default_factory=time.perf_counter)
    stability: Penalty | None = None  # in a retrain, it holds the codes in place
    checkpoints: Checkpoints | None = None
    ranks: Ranks = ALONE
    passes: float = 0  # over the rows, that the present descent will have made if it keeps its pace

    def schedule(self, steps: int, share: float = 1.0, start: float = 0.0) -> Iterator[float]:
        """`fractions`, with progress. Under a time limit this stage may use `share` of what is left."""
        updated = time.perf_counter()
        seconds = (self.started + (self.time_limit or math.inf) - updated) * share
        for fraction in fractions(steps, seconds, start, self.ranks):
            if (now := time.perf_counter()) - updated > _UPDATE_SECONDS:
                self.progress.update("fit", fraction, self.curve[-1] if self.curve else None)
                updated = now
            yield fraction

    def record(self, loss: Tensor | float) -> None:
        if not math.isfinite(loss):
            raise TrainingFailed("The loss is no longer finite; train again with a lower learning_rate.")
        self.curve.append(float(loss))

    def train(
        self,
        options: EncoderOptions,
        *objectives: Objective,
        steps: int,
        share: float = 1.0,
        examples: Examples | None = None,
        state: dict[str, Tensor] | None = None,
    ) -> None:
        """Step each objective in turn on each batch. `steps` holds unless the options give `epochs`.

        `state` holds any tensors that the losses keep between steps, which a checkpoint saves and restores.
        """
        examples, device = examples or self.examples, self.examples.device
        size = min(options.batch_size, len(examples))
        steps = options.steps(steps, len(examples))
        movers = [_Mover(objective, self, steps) for objective in objectives]
        optimisers = [mover.optimiser for mover in movers]
        if (start := self._resume(optimisers, {} if state is None else state)) >= 1:
            return
        if self.ranks.count > 1:
            self.ranks.follow(weights for mover in movers for weights in mover.group)
            torch.manual_seed(int(torch.randint(2**62, ())) + self.ranks.own)  # its own rows and noise
        narrow = has_bfloat16(device) and movers[0].is_large
        peak = options.learning_rate * (_WARM_RATE if self.stability else 1)
        batches = examples.shuffled(math.ceil(size / self.ranks.count))
        recent: list[Tensor] = []
        reported = start

        for taken, fraction in enumerate(self.schedule(steps, share, start)):
            self.passes = round(taken / (fraction - start) if taken else steps) * size / len(examples)
            if self.checkpoints and self.checkpoints.is_due() and self.ranks.leads:
                self.checkpoints.save(Place(fraction, time.perf_counter() - self.started, self.curve))
            batch = examples.batch(next(batches), fraction)
            rate = peak * rate_at(fraction, steps)
            recent.append([mover.step(batch, rate, narrow) for mover in movers][-1])
            # Reading a loss makes the CPU wait for a GPU, so it is not done at every step.
            if fraction - reported >= _REPORT_EVERY:
                self.record(torch.stack(recent).mean())
                recent, reported = [], fraction
        if recent:
            self.record(torch.stack(recent).mean())
        if self.checkpoints:
            self.checkpoints.finish()

    def _resume(self, optimisers: Sequence[Optimiser], state: dict[str, Tensor]) -> float:
        """How much of this descent an earlier attempt has done, from 0 to 1."""
        if not self.checkpoints or not (place := self.checkpoints.resume(optimisers, state)):
            return 0.0
        self.started, self.curve = time.perf_counter() - place.seconds, list(place.curve)
        if place.fraction < 1:
            self.progress.note(f"Resuming from a checkpoint, {place.fraction:.0%} of the way through.")
        return place.fraction


class _Mover:
    """An objective with its optimiser."""

    def __init__(self, objective: Objective, trainer: Trainer, steps: int) -> None:
        self.loss, self.ranks, self.device = objective.loss, trainer.ranks, trainer.examples.device
        self.optimiser = Optimiser(
            objective.parameters, objective.momentum, objective.weight_decay, objective.matrices
        )
        self.group = self.optimiser.group
        self.is_large = sum(weights.numel() for weights in self.group) >= _LARGE
        self.whiteners: list[Whitener] = []
        if objective.whitens and self.is_large:
            self.whiteners = [Whitener(weights) for weights in self.group if Whitener.suits(weights)]
            # Whitened steps are long, and in a short fit the gradient of ten steps ago is out of date.
            self.optimiser.momentum = min(objective.momentum, max(0.5, 1 - 3 / math.sqrt(steps)))
        self.pull = trainer.stability and trainer.stability(self.group)

    def step(self, batch: Batch, rate: float, narrow: bool) -> Tensor:
        """Take one step, in bfloat16 if `narrow`, and return the objective's loss before it."""
        # Older PyTorch caches a cast that was made under `no_grad`, and that weight then gets no gradient.
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=narrow, cache_enabled=False)
        with torch.enable_grad(), autocast:
            loss = self.loss(batch)
            total = loss + self.pull() if self.pull else loss
        total.backward(inputs=self.group)
        # What DDP does, without its wrapper, which allows one forward pass for each backward one.
        self.ranks.average([weights.grad for weights in self.group if weights.grad is not None])
        for whitener in self.whiteners:
            whitener.whiten()
        self.optimiser.step(rate)
        return loss.detach()
