"""`Structure`: all that a table's graphs know of its rules, dates, blanks and placeholders."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from math import nan
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from ..features.text import MAX_TOPICS
from ..layers import FittedModule
from .horizon import Horizon
from .repair import Repair
from .rules import DatePart, Lookup, Rule
from .solver import Solver
from .states import BLANK, States
from .tensors import fill_nan

_CHUNK_CELLS = 2**17
_RULE_SCORE = 2.0  # times the logarithm of 1 + the number of broken rules, so that one gives over 1


class Guess(NamedTuple):
    """A model's guess at whole rows, before the rules are applied. Each is `(..., rows)`."""

    values: Tensor  # for each column; NaN if it has none
    remainders: Tensor  # for each equation; the same
    states: Tensor  # for each column: see `states.py`


class Structure(FittedModule):
    """Its methods take and give encoded rows, `(rows, columns)`. `building.py` fits it."""

    # For each column
    typical: Tensor  # an ordinary value
    is_zero_if_blank: Tensor  # whether a sum counts its blank as 0
    # For each equation. Some are links: see `dependencies.Link`
    typical_remainders: Tensor  # NaN unless it is exact or a link
    linked: Tensor  # the column that it derives, or -1
    is_gap: Tensor
    is_steady: Tensor
    # For each rule
    order: Tensor  # its row among the solver's and then the states'

    def __init__(self, schema: TableSchema, rules: Sequence[Rule]) -> None:
        super().__init__()
        self.schema, self.rules = schema, tuple(rules)
        self.solver, self.states, self.repair = Solver(schema), States(), Repair()
        self.horizon = Horizon()
        self.sizes = {
            at: MAX_TOPICS if column.kind == "text" else max(1, len(column.values))
            for at, column in enumerate(schema.columns)
            if column.kind in CHOICE_KINDS
        }

    @property
    def advancing(self) -> tuple[str, ...]:
        """The names of the columns that advance with the calendar."""
        return tuple(compress(self.schema.names, self.horizon.is_advancing.tolist()))

    @property
    def dependents(self) -> dict[str, tuple[str, ...]]:
        """By name, the columns that follow from each column, directly or through others."""
        links = zip(self.linked.tolist(), self.solver.equations.columns_of, strict=True)
        sources = {derived: set(columns) - {derived} for derived, columns in links if derived >= 0}
        for rule in self.rules:
            if isinstance(rule, Lookup | DatePart):
                sources.setdefault(rule.target, {rule.columns[0]})
        for own in list(sources.values()) * len(sources):
            own.update(*(sources.get(at, ()) for at in list(own)))
        names, found = self.schema.names, defaultdict[str, tuple[str, ...]](tuple)
        for derived, own in sorted(sources.items()):
            for source in own - {derived}:
                found[names[source]] += (names[derived],)
        return dict(found)

    def shares(self, values: np.ndarray) -> list[float]:
        """For each rule, the share of the encoded rows that obey it."""
        if not self.rules:
            return []
        chunks = torch.from_numpy(values).split(max(1, _CHUNK_CELLS // self.schema.width))
        broken = torch.stack([self.broken(chunk).sum(0) for chunk in chunks]).double().sum(0)
        return (1 - broken / len(values)).tolist()

    def remainders(self, cells: Tensor) -> Tensor:
        """Each equation's remainder, `(equations, rows)`, from `cells`, `(columns, rows)`."""
        equations = self.solver.equations
        return equations.remainders(self.solver.operands(cells)[0]) if len(equations) else cells[:0]

    def broken(self, inputs: Tensor) -> Tensor:
        """`(rows, rules)`: 1 where a row breaks a rule, and otherwise 0."""
        return torch.cat(self._broken(inputs.T)).float().index_select(0, self.order).T

    def _broken(self, cells: Tensor) -> list[Tensor]:
        of_states = [self.states.rules.broken(cells)] if len(self.states.rules) else []
        return self.solver.broken(cells) + of_states

    def penalties(self, inputs: Tensor) -> Tensor:
        """`(rows,)`: what to add to an anomaly score, for broken rules and for dates beyond belief."""
        faults = self._broken(inputs.T)
        if self.horizon.plausible.isfinite().any():
            faults.append(self.horizon.is_implausible(self.solver.numbers(inputs.T).T).T)
        count = torch.cat(faults).float().sum(0) if faults else torch.zeros_like(inputs[:, 0]).float()
        return _RULE_SCORE * (1 + count).log()

    def without_faults(self, inputs: Tensor) -> Tensor:
        """`inputs` with NaN for each cell that breaks a rule and is plainly the one at fault."""
        return inputs.masked_fill(self.repair(self.solver, inputs.T).T, nan) if self.rules else inputs

    def guess_from(self, outputs: Tensor) -> Guess:
        """The guess of a model that has predicted the user's columns. Its gaps count; its totals do not."""
        cells, equations = outputs.T, self.solver.equations
        gaps = self.remainders(cells)
        if len(equations):  # one on the wrong side is reflected, so that they do not pile up at 0
            gaps = torch.where(gaps < equations.lows, 2 * equations.lows - gaps, gaps)
            gaps = gaps.masked_fill(~self.is_gap, nan)
        return Guess(self.solver.numbers(cells), gaps, self.solver.placeholder_states(cells))

    def complete(
        self, inputs: Tensor | None, guess: Guess, *, is_sample: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The rows that keep the cells of `inputs`, if any, obey the rules, and otherwise follow `guess`.

        The first result has blanks where a rule or the guess puts them. The second has none. In a sample, a
        NaN among the `inputs` is never a blank that was meant.
        """
        states, (values, remainders, guessed_states) = self.states, guess
        is_sample = is_sample or inputs is None
        cells, values = values * nan if inputs is None else inputs.T, fill_nan(values, self.typical)
        if inputs is not None and len(states.rules):
            values = states.correct(cells, values, trusts_blanks=not is_sample)
            if not is_sample:
                guessed_states = guessed_states.masked_fill(states.meant_blanks(cells), BLANK)
        known = cells
        if is_sample and self.is_zero_if_blank.any():
            known = cells.masked_fill(self.is_zero_if_blank & (guessed_states == BLANK) & cells.isnan(), 0)
        values = self.solver.complete(known, values, fill_nan(remainders, self.typical_remainders))
        cells = states.settle(cells, values, guessed_states, self.solver.placeholders)
        return cells.T, fill_nan(cells, values).T
