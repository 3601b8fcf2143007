"""Supervised training that ends with the weights that did best on a validation split."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..data.examples import Batch, Examples
from ..data.labels import scarce_rows
from ..layers.targets import Targets
from ..options import EncoderOptions
from .loop import Objective, Trainer

_VALIDATION_SHARE = 0.12
_MIN_VALIDATION_ROWS, _MAX_VALIDATION_ROWS = 10, 2000
_SPACING = 1.12  # ratio between the steps that are validated: a small table can be overfitted within twenty


def train_with_early_stopping(
    trainer: Trainer,
    options: EncoderOptions,
    objective: Objective[Batch],
    examples: Examples,
    targets: Targets,
    scores: Callable[[Batch], Tensor],
    *,
    steps: int,
    share: float = 1.0,
) -> None:
    """As `trainer.train` on `examples`. Images get no validation split: augmentation limits overfitting."""
    is_scarce = torch.from_numpy(scarce_rows(targets.columns, examples.labels.numpy()))
    is_spare = ~examples.labels.isnan().all(1) & ~is_scarce
    spare = is_spare.nonzero()[:, 0]
    count = min(_MAX_VALIDATION_ROWS, round(_VALIDATION_SHARE * len(spare)))
    if examples.kind.shape or count < _MIN_VALIDATION_ROWS:
        trainer.train(options, objective, steps=steps, share=share, examples=examples)
        return

    chosen = spare[torch.randperm(len(spare))[:count]]
    training = examples.take(torch.ones_like(is_spare).index_fill(0, chosen, False))
    validation = examples.batch(chosen)
    objective = objective._replace(parameters=list(objective.parameters))
    best = _BestWeights(objective, lambda: targets.loss(scores(validation), validation.labels))
    validated = objective._replace(loss=best.training_loss)
    trainer.train(options, validated, steps=steps, share=share, examples=training, state=best.state)
    best.validate()
    for at, weights in enumerate(objective.parameters):
        weights.copy_(best.state.get(f"best.{at}", weights))


class _BestWeights:
    """Keeps the weights with the lowest validation loss, all in `state`, which checkpoints save."""

    def __init__(self, objective: Objective[Batch], validation_loss: Callable[[], Tensor]) -> None:
        self.objective, self.validation_loss = objective, validation_loss
        start = {"lowest": math.inf, "step": 0, "next": 4}
        self.state = {name: torch.tensor(value, dtype=torch.float64) for name, value in start.items()}

    def training_loss(self, batch: Batch) -> Tensor:
        """The objective's loss, after a validation if one is due."""
        step = self.state["step"].add_(1)
        if step >= self.state["next"]:
            self.state["next"] = step * _SPACING + 2
            self.validate()
        return self.objective.loss(batch)

    @torch.no_grad()
    def validate(self) -> None:
        """Copy the current weights if they are the best so far."""
        if (loss := float(self.validation_loss())) <= self.state["lowest"]:
            self.state["lowest"].fill_(loss)
            for at, weights in enumerate(self.objective.parameters):
                self.state[f"best.{at}"] = weights.clone()
