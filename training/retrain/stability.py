"""A penalty that holds a descending method's codes, on familiar rows, to the promoted version's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ..network import ForwardPass
from .reference import ReferenceSet

if TYPE_CHECKING:
    from ..methods import Method

# Moving the codes by a share of their variance costs this many times that share of the loss's scale.
# To make room for a new group, the network needs more slack.
_STRENGTH, _STRENGTH_WITH_NEWS = 30.0, 2.5
_LOOSEST = 0.35
_ROWS = 128


class StabilityPenalty:
    def __init__(self, method: "Method", anchor: ReferenceSet, device: torch.device) -> None:
        self._method = method
        self._examples = replace(anchor.recalled.examples, device=device)
        self._codes = anchor.recalled.codes.to(device)
        self._weight = _STRENGTH_WITH_NEWS if anchor.has_news else _STRENGTH
        if method.decodes:  # any other loss is a few nats, however large the rows are
            familiar = replace(anchor.familiar.examples, device=device).cells()  # its kind has gone there too
            self._weight *= float(familiar.features.var(0, correction=0).sum())
            self._weight *= _looseness(anchor) if anchor.has_news else 1

    def pull_on(self, group: Sequence[nn.Parameter]) -> Callable[[], Tensor] | None:
        """The penalty for an optimiser that moves `group`, if any.

        A decoder that trains with its encoder follows it. One that trains apart, as a GAN's does, is held
        to what it made of the old codes.
        """
        few = torch.arange(2)
        if _depends(lambda: self._encoded(few), group):
            return partial(self._penalty, self._encoded, self._codes)
        if self._method.decodes and _depends(lambda: self._decoded(few), group):
            decoded = [self._decoded(index) for index in torch.arange(len(self._codes)).split(_ROWS)]
            return partial(self._penalty, self._decoded, torch.cat(decoded))
        return None

    def _encoded(self, index: Tensor) -> Tensor:
        return self._method.encode(self._examples.cells(index))

    def _decoded(self, index: Tensor) -> Tensor:
        return self._method.decode(self._codes[index])

    def _penalty(self, answer: Callable[[Tensor], Tensor], old: Tensor) -> Tensor:
        index = torch.randint(len(old), (_ROWS,))
        misses = (answer(index).float() - old[index]).square().sum(1).mean()
        return self._weight * misses / old[index].var(0).sum().clamp(min=1e-12)


def _looseness(anchor: ReferenceSet) -> float:
    """Under 1 where the old model rebuilds most of the rows' variance, which then overstates its loss."""
    kind, rows = anchor.earlier.kind, anchor.familiar.examples.sample(4 * _ROWS).inputs
    loss, baseline = ForwardPass(anchor.earlier, rows[:, : kind.columns].to(kind.dtype)).signals.mean(0)
    return float((2 * (loss / (baseline + 1e-12)).sqrt()).clamp(_LOOSEST, 1))


def _depends(compute: Callable[[], Tensor], group: Sequence[nn.Parameter]) -> bool:
    with torch.enable_grad():
        total = compute().sum()
    moved = [weights for weights in group if weights.requires_grad]
    return (
        total.requires_grad
        and bool(moved)
        and any(slope is not None for slope in torch.autograd.grad(total, moved, allow_unused=True))
    )
