"""The one training loop, for methods and for heads, and the schedule that fits it into a time limit."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ...api.errors import TrainingFailed
from ..data.examples import Batch, Examples
from ..options import EncoderOptions
from ..progress import Progress
from .checkpoints import Checkpointer, Position
from .devices import has_bfloat16
from .distributed import SINGLE_PROCESS, Ranks
from .optimiser import Optimiser, Whitener

_WARM_UP = 0.05  # share of the schedule over which the learning rate rises
_RECORD_EVERY = 0.02  # share of the schedule between points of the loss curve
_WARM_START_RATE = 0.5  # learning-rate multiplier when the weights are an earlier version's
_PROGRESS_SECONDS = 0.2
_LARGE = 200_000  # parameters; on fewer, bfloat16's casts and whitening cost more than they save

B = TypeVar("B")  # what a loss takes: a `Batch` for a method, and its own tensors for a head

Penalty = Callable[[Sequence[nn.Parameter]], Callable[[], Tensor] | None]
"""Given the parameters of an optimiser, returns the term to add to its loss, if there is one."""


class Objective(NamedTuple, Generic[B]):
    """A mean loss, the parameters that minimise it, and the settings of their optimiser."""

    parameters: Iterable[nn.Parameter]
    loss: Callable[[B], Tensor]
    momentum: float = 0.9
    weight_decay: float = 0.01
    muon_parameters: Sequence[nn.Parameter] = ()  # the parameters that Muon updates; AdamW updates the rest
    soap_parameters: Sequence[Tensor] = ()  # stacks of matrices that SOAP updates, and that alone decay
    whiten_gradients: bool = False  # whether a large network's gradients go through a `Whitener`


@dataclass
class Trainer:
    """Runs the stages of one fit within its time limit, and keeps its loss curve."""

    examples: Examples
    progress: Progress
    time_limit: float | None = None  # seconds
    curve: list[float] = field(default_factory=list)  # the training loss along the way
    started: float = field(default_factory=time.perf_counter)
    stability: Penalty | None = None  # in a retrain, it holds the codes in place
    checkpoints: Checkpointer | None = None
    ranks: Ranks = SINGLE_PROCESS
    phase: Literal["fit", "heads"] = "fit"  # as progress names it; heads stay in float32 and have no curve
    expected_steps: int = 0  # that the current stage will have taken if it keeps its pace
    expected_epochs: float = 0  # the same, in epochs

    def train(
        self,
        options: EncoderOptions,
        *objectives: Objective[Batch],
        steps: int,
        share: float = 1.0,
        examples: Examples | None = None,
        state: dict[str, Tensor] | None = None,
    ) -> None:
        """`optimise` on shuffled batches of `examples`. `steps` holds unless the options give `epochs`."""
        examples = examples or self.examples
        size = min(options.batch_size, len(examples))
        indices = examples.shuffled(math.ceil(size / self.ranks.count))

        def next_batch(fraction: float) -> Batch:
            self.expected_epochs = self.expected_steps * size / len(examples)
            return examples.batch(next(indices), fraction)

        rate = options.learning_rate * (_WARM_START_RATE if self.stability else 1)
        steps = options.steps(steps, len(examples))
        self.optimise(objectives, next_batch, steps=steps, learning_rate=rate, share=share, state=state)

    def optimise(
        self,
        objectives: Sequence[Objective[B]],
        next_batch: Callable[[float], B],
        *,
        steps: int,
        learning_rate: float,
        share: float = 1.0,
        min_steps: int = 1,
        state: dict[str, Tensor] | None = None,
        should_stop: Callable[[float], bool] | None = None,
    ) -> int:
        """Run a stage of gradient descent, each objective in turn on each batch, and count its steps.

        The learning rate warms up, then decays linearly. `next_batch` and `should_stop` are called before
        each step with the fraction of the schedule that has passed. `state` holds any tensors that the
        losses keep between steps, which a checkpoint saves and restores.
        """
        updates = [_OptimiserStep(objective, self, steps) for objective in objectives]
        optimisers = [update.optimiser for update in updates]
        if (start := self._resume(optimisers, {} if state is None else state)) >= 1:
            return 0
        if self.ranks.count > 1:
            self.ranks.broadcast(weights for optimiser in optimisers for weights in optimiser.parameters)
            torch.manual_seed(int(torch.randint(2**62, ())) + self.ranks.rank)  # its own rows and noise
        in_bfloat16 = self.phase == "fit" and updates[0].is_large and has_bfloat16(self.examples.device)
        losses: list[Tensor] = []
        taken, recorded_at = 0, start

        for fraction in self.schedule(steps, share, start, min_steps):
            if should_stop and should_stop(fraction):
                break
            if self.checkpoints and self.checkpoints.is_due() and self.ranks.is_leader:
                self.checkpoints.save(Position(fraction, time.perf_counter() - self.started, self.curve))
            self.expected_steps = round(taken / (fraction - start)) if taken else steps
            batch = next_batch(fraction)
            rate = learning_rate * min((fraction + 1 / steps) / _WARM_UP, 1 - fraction)
            losses.append([update(batch, rate, in_bfloat16) for update in updates][-1])
            taken += 1
            # Reading a loss makes the CPU wait for a GPU, so it is not done at every step.
            if fraction - recorded_at >= _RECORD_EVERY:
                self.record(torch.stack(losses).mean())
                losses, recorded_at = [], fraction
        if losses:
            self.record(torch.stack(losses).mean())
        if self.checkpoints:
            self.checkpoints.finish_stage()
        return taken

    def schedule(
        self, steps: int, share: float = 1.0, start: float = 0.0, min_steps: int = 1
    ) -> Iterator[float]:
        """Yield the fraction of a stage that has passed before each step, from `start` to under 1.

        Under a time limit the stage may use `share` of the time that is left, though it takes at least
        `min_steps`. The fraction follows the clock whenever the clock is ahead of the steps, so a shortened
        stage still finishes its learning-rate decay.
        """
        begun = updated = time.perf_counter()
        seconds = (self.started + (self.time_limit or math.inf) - begun) * share
        yield start
        for step in range(round(start * steps) + 1, steps):
            fraction, now = step / steps, time.perf_counter()
            if seconds < math.inf:  # every rank must take the same steps, whatever its own clock says
                by_clock = start + (1 - start) * (now - begun) / max(1e-9, seconds)
                fraction = self.ranks.broadcast_number(max(fraction, min(by_clock, step / min_steps)))
            if fraction >= 1:
                return
            if now - updated > _PROGRESS_SECONDS:
                self.progress.update(self.phase, fraction, self.curve[-1] if self.curve else None)
                updated = now
            yield fraction

    def record(self, loss: Tensor | float) -> None:
        """Add a point to the loss curve, or fail if training has diverged."""
        if self.phase != "fit":
            return
        if not math.isfinite(loss):
            raise TrainingFailed("The loss is no longer finite; train again with a lower learning_rate.")
        self.curve.append(float(loss))

    def _resume(self, optimisers: Sequence[Optimiser], state: dict[str, Tensor]) -> float:
        """Restore this stage from a checkpoint, and return the fraction of it that is already done."""
        if not self.checkpoints or not (position := self.checkpoints.begin_stage(optimisers, state)):
            return 0.0
        self.started, self.curve = time.perf_counter() - position.seconds, list(position.curve)
        if position.fraction < 1:
            self.progress.note(f"Resuming from a checkpoint, {position.fraction:.0%} of the way through.")
        return position.fraction


class _OptimiserStep(Generic[B]):
    """The forward pass, backward pass and update of one objective."""

    def __init__(self, objective: Objective[B], trainer: Trainer, steps: int) -> None:
        self.loss, self.ranks, self.device = objective.loss, trainer.ranks, trainer.examples.device
        self.optimiser = Optimiser(
            objective.parameters,
            objective.momentum,
            objective.weight_decay,
            objective.muon_parameters,
            objective.soap_parameters,
        )
        parameters = self.optimiser.parameters
        self.is_large = sum(weights.numel() for weights in parameters) >= _LARGE
        self.whiteners: list[Whitener] = []
        if objective.whiten_gradients and self.is_large:
            self.whiteners = [Whitener(weights) for weights in parameters if Whitener.supports(weights)]
            # Whitened steps are long, and in a short fit the gradient of ten steps ago is out of date.
            self.optimiser.momentum = min(objective.momentum, max(0.5, 1 - 3 / math.sqrt(steps)))
        self.penalty = trainer.stability and trainer.stability(parameters)

    def __call__(self, batch: B, rate: float, in_bfloat16: bool) -> Tensor:
        """Take one step, and return the loss before it, without the penalty."""
        parameters = self.optimiser.parameters
        # Older PyTorch caches a cast that was made under `no_grad`, and that weight then gets no gradient.
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=in_bfloat16, cache_enabled=False)
        with torch.enable_grad(), autocast:
            loss = self.loss(batch)
            total = loss + self.penalty() if self.penalty else loss
        total.backward(inputs=parameters)
        # What DDP does, without its wrapper, which allows one forward pass for each backward one.
        self.ranks.average([weights.grad for weights in parameters if weights.grad is not None])
        for whitener in self.whiteners:
            whitener.whiten()
        self.optimiser.step(rate)
        return loss.detach()
