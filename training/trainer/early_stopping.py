"""Descent on labels that keeps the weights which did best on some labelled rows that it held back."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..data.examples import Batch, Examples
from ..data.labels import scarce_rows
from ..layers.targets import Targets
from .loop import Objective, Trainer

if TYPE_CHECKING:
    from ..options import EncoderOptions

_SHARE = 0.12
_FEWEST, _MOST = 10, 2000  # rows to hold back
_SPACING = 1.12  # between the steps that are checked: a small table can be overfitted within twenty


def train_with_early_stopping(
    trainer: Trainer,
    options: "EncoderOptions",
    objective: Objective,
    examples: Examples,
    targets: Targets,
    scores: Callable[[Batch], Tensor],
    *,
    steps: int,
    share: float = 1.0,
) -> None:
    """As `trainer.train` on `examples`. Images are all learned from: their views keep a fit in bounds."""
    is_scarce = torch.from_numpy(scarce_rows(targets.columns, examples.labels.numpy()))
    spare = ~examples.labels.isnan().all(1) & ~is_scarce
    places = spare.nonzero()[:, 0]
    count = min(_MOST, round(_SHARE * len(places)))
    if examples.kind.shape or count < _FEWEST:
        trainer.train(options, objective, steps=steps, share=share, examples=examples)
        return

    held = places[torch.randperm(len(places))[:count]]
    rest = examples.take(torch.ones_like(spare).index_fill(0, held, False))
    objective = objective._replace(parameters=list(objective.parameters))
    checks = examples.batch(held)
    keeper = _Keeper(objective, lambda: targets.loss(scores(checks), checks.labels))
    watched = objective._replace(loss=keeper.loss)
    trainer.train(options, watched, steps=steps, share=share, examples=rest, state=keeper.state)
    keeper.check()
    for at, weights in enumerate(objective.parameters):
        weights.copy_(keeper.state.get(f"best.{at}", weights))


class _Keeper:
    """Early stopping. All that it knows is in `state`, so that a resumed fit keeps the best weights."""

    def __init__(self, objective: Objective, judge: Callable[[], Tensor]) -> None:
        self._objective, self._judge = objective, judge
        start = {"least": math.inf, "step": 0, "next": 4}
        self.state = {name: torch.tensor(value, dtype=torch.float64) for name, value in start.items()}

    def loss(self, batch: Batch) -> Tensor:
        step = self.state["step"].add_(1)
        if step >= self.state["next"]:
            self.state["next"] = step * _SPACING + 2
            self.check()
        return self._objective.loss(batch)

    def check(self) -> None:
        with torch.no_grad():
            if (loss := float(self._judge())) <= self.state["least"]:
                self.state["least"].fill_(loss)
                for at, weights in enumerate(self._objective.parameters):
                    self.state[f"best.{at}"] = weights.clone()
