"""Blanks and placeholders as states of a cell, and the rules that say when a cell is in one."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np
import torch
from torch import Tensor

from ..layers import FittedModule
from .mappings import Mappings, Side
from .rules import Implication
from .tensors import any_of, fill_nan, flags, gather, padded

ORDINARY, BLANK, PLACEHOLDER = 0.0, 1.0, 2.0
_MEANT_SHARE = 0.1  # of a column's cells. Rarer blanks are more likely to be gaps


class States(FittedModule):
    """Takes cells `(columns, rows)`. A buffer has a value, or a padded list of rules, for each column."""

    blank_rules: Tensor  # those that make it blank
    placeholder_rules: Tensor
    condition_rules: Tensor  # those whose condition it is
    is_meant: Tensor  # whether it stands in a rule as a blank, and is so often one that a blank is evidence
    is_blank_condition: Tensor  # whether another column is blank whenever it is

    def __init__(self) -> None:
        super().__init__()
        self.rules = Mappings()

    def fit(
        self,
        cells: np.ndarray,
        rules: Sequence[Implication],
        sides: Sequence[tuple[Side, Side]],
        sizes: Mapping[int, int],
    ) -> None:
        """Lay out `rules`, with their `sides`. Each one's value is a blank or its column's placeholder."""
        self.rules.fit(sides, sizes)
        blank, placeholder, condition = ([[] for _ in cells] for _ in range(3))
        for at, rule in enumerate(rules):
            (blank if rule.value is None else placeholder)[rule.column].append(at)
            condition[rule.other].append(at)
        self.blank_rules, self.placeholder_rules, self.condition_rules = map(
            padded, (blank, placeholder, condition)
        )
        leading = {rule.other for rule in rules if None in rule.values}
        self.is_blank_condition = flags(at in leading for at in range(len(cells)))
        self.is_meant = flags(
            bool((blank[at] or at in leading) and np.isnan(own).mean() >= _MEANT_SHARE)
            for at, own in enumerate(cells)
        )

    @property
    def gives_blanks(self) -> bool:
        return bool((self.blank_rules >= 0).any())

    def meant_blanks(self, cells: Tensor) -> Tensor:
        """Where a blank stays because the columns that are blank with it are so here too."""
        is_contradicted = any_of(self.rules.broken(cells), self.condition_rules)
        return cells.isnan() & self.is_meant & self.is_blank_condition & ~is_contradicted

    def correct(self, cells: Tensor, guesses: Tensor) -> Tensor:
        """`guesses`, with each condition agreeing with the state of the `cells` that it explains."""
        # A blank may yet be a gap, so the cells that are given have the last word.
        for is_given in [~cells.isnan() | self.is_meant, ~cells.isnan()][not self.is_meant.any() :]:
            suggested = self.rules.solve(torch.where(is_given, cells, guesses), is_given)[1][
                len(self.rules) :
            ]
            for rules in self.condition_rules.T:
                guesses = fill_nan(gather(suggested, rules, nan), guesses)
        return guesses

    def apply(self, cells: Tensor, values: Tensor, states: Tensor, placeholders: Tensor) -> Tensor:
        """`cells` with each NaN in the state that a rule gives it, or else that `states` does.

        An ordinary cell takes its value from `values`.
        """

        def in_states() -> Tensor:
            return fill_nan(
                cells,
                torch.where(states == PLACEHOLDER, placeholders, values.masked_fill(states == BLANK, nan)),
            )

        # A blank that one rule gives may be the condition of another.
        for _ in range(bool(len(self.rules)) + bool(self.is_blank_condition.any())):
            conditions = self.rules.conditions(in_states())
            for state, rules in ((BLANK, self.blank_rules), (PLACEHOLDER, self.placeholder_rules)):
                if (rules >= 0).any():
                    states = states.masked_fill(any_of(conditions == 0, rules) & (states == state), ORDINARY)
                    states = states.masked_fill(any_of(conditions == 1, rules), state)
        return in_states()
