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

ORDINARY, BLANK = 0.0, -1.0  # and 1 or 2 for a column's first or second placeholder
_STATES = (BLANK, 1.0, 2.0)
_MEANT_SHARE = 0.1  # of a column's cells. Rarer blanks are more likely to be gaps


class States(FittedModule):
    """Takes cells `(columns, rows)`. A buffer has a value, or a padded list of rules, for each column."""

    state_rules: Tensor  # (3, columns, most): those that put it in each of `_STATES`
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
        placeholders: Tensor,
    ) -> None:
        """Lay out `rules`, with their `sides`. Each one's value is a blank or its column's placeholder."""
        self.rules.fit(sides, sizes)
        by_state, conditions = [[[] for _ in cells] for _ in _STATES], [[] for _ in cells]
        for at, rule in enumerate(rules):
            by_state[[None, *placeholders[:, rule.column, 0].tolist()].index(rule.value)][rule.column].append(
                at
            )
            conditions[rule.other].append(at)
        self.state_rules = padded(own for state in by_state for own in state).view(
            len(_STATES), len(cells), -1
        )
        self.condition_rules = padded(conditions)
        leading = {rule.other for rule in rules if None in rule.values}
        self.is_blank_condition = flags(at in leading for at in range(len(cells)))
        self.is_meant = flags(
            bool((by_state[0][at] or at in leading) and np.isnan(own).mean() >= _MEANT_SHARE)
            for at, own in enumerate(cells)
        )

    @property
    def gives_blanks(self) -> bool:
        return bool((self.state_rules[0] >= 0).any())

    def meant_blanks(self, cells: Tensor) -> Tensor:
        """Where a blank stays because the columns that are blank with it are so here too."""
        is_contradicted = any_of(self.rules.broken(cells), self.condition_rules)
        return cells.isnan() & self.is_meant & self.is_blank_condition & ~is_contradicted

    def correct(self, cells: Tensor, guesses: Tensor, *, trusts_blanks: bool) -> Tensor:
        """`guesses`, with each condition agreeing with the state of the `cells` that it explains."""
        # A blank may yet be a gap, so the cells that are given have the last word.
        given = [~cells.isnan()]
        if trusts_blanks and self.is_meant.any():
            given.insert(0, given[0] | self.is_meant)
        for is_given in given:
            _, suggested = self.rules.solve(torch.where(is_given, cells, guesses), is_given)
            suggested = suggested[len(self.rules) :]  # those for the conditions
            for rules in self.condition_rules.T:
                guesses = fill_nan(gather(suggested, rules, nan), guesses)
        return guesses

    def settle(self, cells: Tensor, values: Tensor, states: Tensor, placeholders: Tensor) -> Tensor:
        """`cells` with each NaN in the state that a rule gives it, or else that `states` does.

        An ordinary cell takes its value from `values`.
        """

        def in_states() -> Tensor:
            own = values.masked_fill(states == BLANK, nan)
            for state, placeholder in enumerate(placeholders, 1):
                own = own if placeholder.isnan().all() else torch.where(states == state, placeholder, own)
            return fill_nan(cells, own)

        # A blank that one rule gives may be the condition of another.
        for _ in range(bool(len(self.rules)) + bool(self.is_blank_condition.any())):
            conditions = self.rules.conditions(in_states())
            for state, rules in zip(_STATES, self.state_rules, strict=True):
                if (rules >= 0).any():
                    states = states.masked_fill(any_of(conditions == 0, rules) & (states == state), ORDINARY)
                    states = states.masked_fill(any_of(conditions == 1, rules), state)
        return in_states()
