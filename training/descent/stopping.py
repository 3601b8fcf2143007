"""Descent on labels that keeps the weights which did best on some labelled rows that it held back."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..data.examples import Batch, Examples
from ..data.labels import scarce_rows
from ..heads.targets import Targets
from .loop import Objective, Trainer

if TYPE_CHECKING:
    from ..methods.options import EncoderOptions

_SHARE = 0.12
_FEWEST, _MOST = 10, 2000  # rows to hold back
_SPACING = 1.12  # between the steps that are checked: a small table can be overfitted within twenty


def descend_and_keep_best(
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
    """As `trainer.descend` on `examples`. Images are all learned from: their views keep a fit in bounds."""
    is_scarce = torch.from_numpy(scarce_rows(targets.columns, examples.labels.numpy()))
    spare = ~examples.labels.isnan().all(1) & ~is_scarce
    places = spare.nonzero()[:, 0]
    count = min(_MOST, round(_SHARE * len(places)))
    if examples.kind.shape or count < _FEWEST:
        trainer.descend(options, objective, steps=steps, share=share, examples=examples)
        return

    held = places[torch.randperm(len(places))[:count]]
    rest = examples.take(torch.ones_like(spare).index_fill(0, held, False))
    objective = objective._replace(parameters=list(objective.parameters))
    checks = examples.batch(held)
    keeper = _Keeper(objective, lambda: targets.loss(scores(checks), checks.labels))
    trainer.descend(options, objective._replace(loss=keeper.loss), steps=steps, share=share, examples=rest)
    keeper.check()
    for weights, best in zip(objective.parameters, keeper.best, strict=False):
        weights.copy_(best)


class _Keeper:
    def __init__(self, objective: Objective, judge: Callable[[], Tensor]) -> None:
        self.best: list[Tensor] = []
        self._objective, self._judge = objective, judge
        self._least, self._step, self._next = math.inf, 0, 4.0

    def loss(self, batch: Batch) -> Tensor:
        self._step += 1
        if self._step >= self._next:
            self._next = self._step * _SPACING + 2
            self.check()
        return self._objective.loss(batch)

    def check(self) -> None:
        with torch.no_grad():
            if (loss := float(self._judge())) <= self._least:
                self._least, self.best = loss, [weights.clone() for weights in self._objective.parameters]
