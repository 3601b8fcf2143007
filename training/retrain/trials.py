"""For a method that does not descend: try several fits, and keep the one that is best for callers."""

import math
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from ...metrics.agreement import cosine
from .reference import Answers, ReferenceSet

if TYPE_CHECKING:
    from ..methods import Method

STEPS = (0, 0.1, 0.25, 0.5, 1)  # shares of the way from the old fit to one that ignores it


class _Terms(NamedTuple):
    price: float  # each 1% of rows that change cluster, or of cosine lost, must buy this many percent of loss
    most_moved: float
    least_cosine: float


_USUAL, _WITH_NEWS = _Terms(4, 0.025, 0.99), _Terms(1, 0.06, 0.85)  # both well inside what the gate allows


class Trials:
    """Put the method in each state, the most cautious first, and `consider` it."""

    def __init__(self, method: "Method", anchor: ReferenceSet, least_cosine: float = 0) -> None:
        """`least_cosine` is for a method that can make room for a new group without moving the codes."""
        self._method, self._anchor, self._least_cosine = method, anchor, least_cosine
        self._best: dict[str, Tensor] = {}
        self._least_cost = math.inf

    def consider(self) -> None:
        method, anchor, before = self._method, self._anchor, self._anchor.steady
        now = Answers.of(method, before.examples)
        moved = float((now.clusters != before.clusters).float().mean()) if anchor.keeps_clusters else 0
        likeness = cosine(before.codes.numpy(), now.codes.numpy())
        terms = _WITH_NEWS if anchor.has_news else _USUAL
        if self._best and (
            moved > terms.most_moved or likeness < max(terms.least_cosine, self._least_cosine)
        ):
            return
        cost = math.log(self._loss() + 1e-9) + terms.price * (moved + 1 - likeness)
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
