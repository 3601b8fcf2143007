"""Fits the sampler: bins, then a linear regression, then the network, then each column's shares."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..features import DataKind
from ..features.categories import choose
from .bins import KNOTS, Bins, category_bins, grain, number_bins
from .budget import TrainingBudget
from .sampler import NO_SLOT, Odds, Sampler
from .sampler_descent import train_sampler

_HIDDEN = 96
_MATCHED_ROWS = 2000
_REGRESSED_VALUES = 40  # a category with more is left to the network
_COMPARED_ROWS, _PROBES = 5000, 400
_MARGIN = 1.03
_NEVER = -1e9


def fit_sampler(
    sampler: Sampler, rows: Examples, filled: Tensor, held_out: int, effort: TrainingBudget
) -> None:
    """`filled` is `rows` with no gaps. The last `held_out` rows only tell when to stop."""
    given, count = ~rows.inputs.isnan() & (rows.kind.excess(rows.inputs) == 0), len(rows) - held_out
    keeps_away = _distance_check(sampler, rows.kind, filled[:count])
    if sampler.classes:
        filled = torch.cat([filled, rows.classes[:, None]], 1)
        given = torch.cat([given, rows.classes[:, None] >= 0], 1)
    cuts = _cut(sampler, filled[:count], given[:count])
    # The fewest values first: a class is easier to draw, and to be drawn from, than what describes it.
    order = sorted(range(sampler.turns), key=lambda at: (at < sampler.columns, len(cuts[at].counts)))
    cuts = [cuts[at] for at in order]
    _lay_out(sampler, cuts, order)

    odds = sampler.odds
    bins = [
        torch.bucketize(filled[:, at].contiguous(), torch.tensor(cut.fences))
        for at, cut in zip(order, cuts, strict=True)
    ]
    slots, given = torch.stack(bins, 1) + odds.slots[:, 0], given[:, order]
    if sampler.classes:
        slots[~given[:, 0], 0] = NO_SLOT
    shares = torch.tensor(np.concatenate([[0], *(cut.counts / cut.counts.sum() for cut in cuts)])).float()
    _regress(odds, slots[:count], shares)
    _match_shares(odds, shares)
    train_sampler(sampler, slots, given, count, keeps_away, effort)
    _match_shares(odds, shares)


def _distance_check(sampler: Sampler, kind: DataKind, rows: Tensor) -> Callable[[], bool]:
    """A test of whether samples lie further from the training `rows` than those do from each other."""
    known, noise = kind.cells(rows[:_COMPARED_ROWS]).features, torch.randn(_PROBES, sampler.noise_width)
    usual = torch.cdist(known[:_PROBES], known).topk(2, largest=False).values[:, 1].median()

    def keeps_away() -> bool:
        samples = kind.cells(sampler(noise, None)).features
        # The constant is past rounding: where rows repeat, no distance is left to keep.
        return bool(torch.cdist(samples, known).amin(1).median() > _MARGIN * usual + 0.01)

    return keeps_away


def _cut(sampler: Sampler, rows: Tensor, given: Tensor) -> list[Bins]:
    """Each column's bins, and then the class's. Sets the sampler's grains."""
    most_exact = max(24, min(128, len(rows) // 100, 2048 // sampler.columns))
    cuts, grains = [], []
    for at, number in enumerate(sampler.is_number):
        seen = (rows[given[:, at], at] if given[:, at].any() else rows[:1, at].clamp(min=0)).numpy()
        cuts.append(number_bins(seen, most_exact) if number else category_bins(seen))
        grains.append(grain(seen))
    sampler.grains = torch.tensor(grains, dtype=torch.float64).T
    if sampler.classes:  # each has a slot, even if the sample missed it
        cuts.append(category_bins(np.append(rows[given[:, -1], -1], np.arange(sampler.classes))))
    return cuts


def _lay_out(sampler: Sampler, cuts: list[Bins], order: list[int]) -> None:
    odds, sizes = sampler.odds, torch.tensor([len(cut.counts) for cut in cuts])
    sampler.sizes, sampler.turn_of = sizes, torch.tensor(order).argsort()[: sampler.columns]
    sampler.knots = torch.tensor(np.concatenate([np.zeros(KNOTS), *(cut.knots.ravel() for cut in cuts)]))
    sampler.spans = torch.tensor(np.concatenate([np.zeros(KNOTS), *(cut.spans.ravel() for cut in cuts)]))
    bins = torch.arange(int(sizes.max()))
    odds.slots = torch.where(bins < sizes[:, None], (1 + sizes.cumsum(0) - sizes)[:, None] + bins, NO_SLOT)
    odds.bounds = torch.stack([odds.slots[:, 0], odds.slots[:, 0] + sizes], 1)
    odds.scores = torch.tensor(np.concatenate([[0], *(cut.scores for cut in cuts)])).float()
    odds.writes, odds.reads = torch.zeros(2, len(odds.scores), _HIDDEN)
    odds.offsets, odds.bells = torch.zeros(len(cuts), _HIDDEN), torch.zeros(len(cuts), _HIDDEN, 2)


def _regress(odds: Odds, slots: Tensor, shares: Tensor) -> None:
    """Centre each number's bell by a ridge regression on the earlier turns, and set its width."""
    terms, numbers = [], {}  # each term has a value for every slot
    for turn, own in enumerate(odds.slots):
        own = own[own != NO_SLOT]
        mine = torch.zeros_like(shares).index_fill_(0, own, 1)
        if odds.scores[own].any():
            numbers[turn] = len(terms)
            terms.append(odds.scores * mine)
        elif len(own) <= _REGRESSED_VALUES:
            terms += [2 * ((torch.arange(len(shares)) == slot).float() - shares[slot] * mine) for slot in own]
    odds.pulls, odds.sharpness = torch.zeros(len(shares), len(odds.slots)), torch.zeros(len(odds.slots))
    odds.biases = shares.log().clamp(min=_NEVER)
    if not numbers:
        return
    basis = torch.stack(terms[: max(numbers.values()) + 1], 1)  # (slots, terms)
    design = nn.functional.embedding_bag(slots, basis, mode="sum").double()
    rows, count = design.shape
    ridge = 1e-3 + (1 + count**2 / rows / 4) / rows
    # Row j of the inverse Cholesky factor regresses term j on all the terms before it.
    inverse = torch.linalg.cholesky(design.T @ design / rows + ridge * torch.eye(count)).inverse()
    for turn, term in numbers.items():
        odds.pulls[:, turn] = -basis[:, :term] @ (inverse[term, :term] / inverse[term, term]).float()
        odds.sharpness[turn] = (inverse[term, term] / math.sqrt(2)).log()
    odds.biases += odds.scores.square().clamp(max=9) / 2


def _match_shares(odds: Odds, shares: Tensor) -> None:
    """Draw rows, and at each turn shift the biases until the bins are drawn as often as they were seen."""
    context, centres = (
        odds.writes[NO_SLOT].expand(_MATCHED_ROWS, -1),
        odds.pulls[NO_SLOT].expand(_MATCHED_ROWS, -1),
    )
    for turn in torch.arange(len(odds.slots)):
        slots, logits = odds.at(turn[None], context, centres)
        chances = logits.softmax(1) + 1e-20
        for _ in range(8):
            factors = (shares[slots] / chances.mean(0)).clamp(0.5, 2)
            odds.biases[slots] += factors.log()
            chances = chances * factors / (chances @ factors)[:, None]
        chosen = choose(chances.cumsum(1), torch.rand(_MATCHED_ROWS, 1)).clamp(max=len(slots) - 1)
        context, centres = odds.after(slots[chosen], context, centres)
