"""Trains the sampler's network, until its samples would begin to creep toward the training rows."""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, embedding, embedding_bag

from .budget import Head, TrainingBudget
from .sampler import NO_SLOT, Odds, Sampler

_BATCH = 256
_STEPS = 800
_EPOCHS = 100
_WORK = 3e6  # steps times the values that a row takes up in one
# The regression that it starts from has only the numbers' dependence. The first steps learn the categories'.
_HEAD = Head("sampler", rate=1e-2, least_steps=150)
_NOISE = 0.5  # on the context
_READ_GAIN = 0.15  # a gain under 1 makes those weights learn more slowly
_BELL_GAIN = 0.1
_FREEDOM_ROWS = 3000  # at which a number's bins have half of their freedom from the bell curve
_CHECKED_ROWS = 1500
_CHECKS, _PATIENCE = 20, 3
_AVERAGING = 15  # the average spans this part of the descent: a fifteenth


def train_sampler(
    sampler: Sampler,
    slots: Tensor,
    given: Tensor,
    count: int,
    keeps_away: Callable[[], bool],
    effort: TrainingBudget,
) -> None:
    """Learn from the first `count` rows of `slots`, `(rows, turns)`.

    New weights are kept if they make the other rows likelier, or if the sampler still `keeps_away` from its
    training rows. By likelihood alone, a small table stops while its samples are far vaguer than real rows.
    """
    odds, size = sampler.odds, min(_BATCH, count // 4 + 1)
    cost = (len(odds.scores) + odds.offsets.numel()) * size / _BATCH
    steps = effort.steps(min(_STEPS, _EPOCHS * count / size, _WORK / cost), count / size)
    checked = slots[count:][:_CHECKED_ROWS], given[count:][:_CHECKED_ROWS]
    learner = _Learner(sampler, count)
    # An average of recent weights, since a small table stops while its steps are still long.
    average = deepcopy(learner).eval()

    def loss() -> Tensor:
        batch = torch.randint(count, (size,))
        return learner(slots[batch], given[batch])

    best, waited, unchecked = average(*checked), 0, 0.0
    for share in effort.train(_HEAD, loss, learner.parameters(), steps):
        for mean, weights in zip(average.parameters(), learner.parameters(), strict=True):
            mean.lerp_(weights, min(1, _AVERAGING * share))
        if (unchecked := unchecked + share * _CHECKS) < 1 - 1e-6:
            continue
        unchecked %= 1 - 1e-6
        kept = _swapped(odds, average.weights())
        if (now := average(*checked)) < best or keeps_away():
            best, waited = now.minimum(best), 0
            continue
        _swapped(odds, kept)
        if (waited := waited + 1) == _PATIENCE:
            break


def _swapped(odds: Odds, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give `odds` these `weights`, and return the ones that it had."""
    before = {name: getattr(odds, name) for name in weights}
    for name, values in weights.items():
        setattr(odds, name, values.detach().clone())
    return before


class _Learner(nn.Module):
    """The sampler's weights in the form that learns well: a number's bins share one direction."""

    def __init__(self, sampler: Sampler, rows: int) -> None:
        super().__init__()
        odds, sizes, turns = sampler.odds, sampler.sizes, sampler.turns
        self.odds, self.sizes = odds, sizes
        self.turn_of = nn.functional.pad(torch.arange(turns).repeat_interleave(sizes), (1, 0))  # each slot's
        is_category = ~odds.scores[odds.slots].any(1)[self.turn_of, None]
        self.freedom = torch.where(is_category, 1, rows / (rows + _FREEDOM_ROWS))
        self.freedom[NO_SLOT] = 0
        self.directions = nn.Parameter(torch.randn_like(odds.offsets) / math.sqrt(turns))
        self.writes = nn.Parameter(torch.randn_like(odds.writes) * is_category / math.sqrt(turns))
        self.reads = nn.Parameter(torch.zeros_like(odds.reads))
        self.offsets = nn.Parameter(torch.zeros_like(odds.offsets))
        self.bells = nn.Parameter(torch.zeros_like(odds.bells))
        # Turns of like size are worked out together, so that one long column does not pad them all.
        groups = groupby(range(turns), lambda turn: max(-1, math.ceil(math.log(sizes[turn] / 44, 3))))
        self.groups = [torch.tensor(list(group)) for _, group in groups]
        self.earlier = torch.ones(turns, turns).tril(-1)

    def weights(self) -> dict[str, Tensor]:
        """As `Odds` holds them."""
        along = self.odds.scores[:, None] * self.directions.index_select(0, self.turn_of)
        return {
            "writes": along + self.freedom * self.writes,
            "reads": _READ_GAIN * self.freedom * self.reads,
            "offsets": self.offsets,
            "bells": _BELL_GAIN * self.bells,
        }

    def forward(self, slots: Tensor, given: Tensor) -> Tensor:
        """The mean negative log-likelihood of rows of `slots`, `(rows, turns)`, over their `given` cells."""
        odds, weights, rows = self.odds, self.weights(), len(slots)
        written = embedding(slots.T, weights["writes"]).flatten(1)  # (turns, rows * hidden)
        centres = embedding_bag(slots, odds.pulls, mode="sum").T[:, :, None]
        targets = torch.where(given, slots - odds.slots[:, 0], -1).T
        noise = torch.randn(written.shape[1]) * (_NOISE if self.training else 0)
        loss = torch.zeros(())
        for turns in self.groups:
            context = torch.addmm(noise, self.earlier[turns], written).view(len(turns), rows, -1)
            own = odds.slots[turns, : self.sizes[turns].max()]
            logits = functional_call(odds, weights, (turns[:, None], own, context, centres[turns]))
            wanted = targets[turns].flatten()
            loss = loss + cross_entropy(logits.flatten(0, 1), wanted, ignore_index=-1, reduction="sum")
        return loss / rows
