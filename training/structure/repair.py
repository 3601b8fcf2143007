"""Finds the cell that is plainly at fault in a row that breaks a rule.

A suspect is a cell for which some possible value would mend all of its rules. It gets a vote for each broken
rule that it stands in, and one if its own value is far out. Of a broken rule's suspects, one that has more
votes than any other is at fault. Two swapped times tie, and so both stay.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf, nan

import numpy as np
import torch
from torch import Tensor

from ..layers import FittedModule
from ..onnx_ops import repeat
from .advancing import END_SHARE
from .rules import DatePart, Lookup, Rule, Sign
from .solver import Solver
from .tensors import any_of, gather, padded

_USUAL, _POSSIBLE = (
    3,
    10,
)  # how many times its column's range a sound cell may lie outside it, usually and at most
_KEY_HANDICAP = 0.5  # votes: a zone says more than its borough does, and a date more than its year


class Repair(FittedModule):
    """Takes cells `(columns, rows)`. A member is one column of one rule."""

    usual: Tensor  # (2, columns, 1): the ends of each column's range
    possible: Tensor
    rules_of: Tensor  # for each column, padded
    members_of: Tensor
    columns_of: Tensor  # for each rule, padded
    handicaps: Tensor  # (rules, most columns, 1)

    def fit(
        self, numbers: np.ndarray, rules: Sequence[Rule], plausible: Mapping[int, tuple[float, float]]
    ) -> None:
        """`rules` are the solver's, in its order. A `plausible` range replaces that of `numbers`."""
        self.columns_of, members_of = padded(rule.columns for rule in rules), defaultdict(list)
        for member, column in enumerate(self.columns_of.flatten().tolist()):
            members_of[column].append(member)
        self.members_of = padded(members_of[column] for column in range(len(numbers)))
        self.rules_of = self.members_of // self.columns_of.shape[1]
        self.handicaps = torch.zeros(*self.columns_of.shape, 1)
        self.handicaps[:, 0, 0] = _KEY_HANDICAP * torch.tensor(list(map(_is_many_to_one, rules)))

        ranges = np.tile([-inf, inf], (len(numbers), 2, 1))
        for at in {column for rule in rules if not isinstance(rule, Sign) for column in rule.columns}:
            given = numbers[at][~np.isnan(numbers[at])]
            low, high = np.quantile(given, [END_SHARE, 1 - END_SHARE]) if len(given) else (0, 0)
            margins = np.array([[_USUAL], [_POSSIBLE]]) * (high - low or inf)
            ranges[at] = plausible.get(at) or [low, high] + margins * [-1, 1]
        self.usual, self.possible = (torch.tensor(ranges[:, at].T[..., None]) for at in range(2))

    def forward(self, solver: Solver, cells: Tensor) -> Tensor:
        """`(columns, rows)`: whether each cell is at fault. One with the wrong sign always is."""
        numbers = solver.numbers(cells)
        has_wrong_sign = (numbers < solver.floors) | (numbers > solver.ceilings)
        if not solver.solves:
            return has_wrong_sign
        is_any_broken = torch.cat(solver.broken(cells)).float().amax().long()  # mostly none is

        def blame(at: Tensor, _: Tensor) -> list[Tensor]:
            return [self._blame(solver, cells + at).float()]  # only what depends on `at` stays in the loop

        return has_wrong_sign | (repeat(blame, is_any_broken, has_wrong_sign.float())[0] > 0)

    def _blame(self, solver: Solver, cells: Tensor) -> Tensor:
        broken, numbers = torch.cat(solver.broken(cells)), solver.numbers(cells)
        bounds = solver.bounds(cells, cells, solver.equations.lows * nan)
        lows, highs = solver.inwards(
            bounds.lows.maximum(solver.signed_ends[0].maximum(self.possible[0])),
            bounds.highs.minimum(solver.signed_ends[1].minimum(self.possible[1])),
        )
        is_far = (numbers < self.usual[0]) | (numbers > self.usual[1])
        votes = (gather(broken.float(), self.rules_of, 0).sum(1) + is_far.float()) * (lows <= highs).float()
        votes = gather(votes, self.columns_of, 0) - self.handicaps  # (rules, most columns, rows)
        is_top = (votes == votes.amax(1, keepdim=True)) & (votes > 0)
        has_culprit = broken & (is_top.float().sum(1) == 1)
        blamed = any_of((is_top & has_culprit[:, None]).flatten(0, 1), self.members_of)
        # A key that is at fault has no one right value, and so its rules stay broken.
        mended = torch.where(blamed, cells.maximum(lows).minimum(highs), cells)
        return blamed & ~any_of(torch.cat(solver.broken(mended)), self.rules_of)


def _is_many_to_one(rule: Rule) -> bool:
    if isinstance(rule, Lookup):
        return bool(rule.part) or len(set(rule.values)) < len(rule.keys)
    return isinstance(rule, DatePart)
