"""For a method that does not descend: try several fits, and keep the one that is best for callers."""

import math
from typing import TYPE_CHECKING

from torch import Tensor

from ..stability import cosine
from .anchor import Anchor, Answers

if TYPE_CHECKING:
    from ..methods import Method

STEPS = (0, 0.1, 0.25, 0.5, 1)  # shares of the way from the old fit to one that ignores it

# Each 1% of the rows that change cluster, or of cosine that is lost, must buy this many percent of loss.
_PRICE, _PRICE_WITH_NEWS = 4.0, 1.0
_MOST_MOVED = 0.06  # well inside what the gate allows
_LEAST_COSINE = 0.85


class Trials:
    """Put the method in each state, the most cautious first, and `consider` it."""

    def __init__(self, method: "Method", anchor: Anchor) -> None:
        self._method, self._anchor = method, anchor
        self._best: dict[str, Tensor] = {}
        self._least_cost = math.inf

    def consider(self) -> None:
        method, anchor, before = self._method, self._anchor, self._anchor.steady
        now = Answers.of(method, before.examples)
        moved = float((now.clusters != before.clusters).float().mean()) if anchor.keeps_clusters else 0
        likeness = cosine(before.codes.numpy(), now.codes.numpy())
        if self._best and (moved > _MOST_MOVED or likeness < _LEAST_COSINE):
            return
        price = _PRICE_WITH_NEWS if anchor.has_news else _PRICE
        cost = math.log(self._loss() + 1e-9) + price * (moved + 1 - likeness)
        if cost < self._least_cost:
            self._least_cost = cost
            self._best = {name: tensor.clone() for name, tensor in method.named_buffers()}

    def keep_best(self) -> None:
        for name, tensor in self._best.items():
            owner, _, buffer = name.rpartition(".")
            setattr(self._method.get_submodule(owner), buffer, tensor)

    def _loss(self) -> float:
        method, sample, total = self._method, self._anchor.sample, 0.0
        for span in sample.spans():
            cells = sample.cells(span)
            prediction = method.rebuild(cells, method.encode(cells))
            total += float(method.kind.errors(prediction, sample.inputs[span].to(method.kind.dtype)).sum())
        return total / len(sample)
