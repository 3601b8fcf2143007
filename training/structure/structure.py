"""`Structure`: all that a table's graphs know of its rules, dates, blanks and placeholders."""

from collections.abc import Sequence
from itertools import compress
from math import nan
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from ..layers import FittedModule
from .repair import Repair
from .rules import Rule
from .solver import Solver
from .states import BLANK, PLACEHOLDER, States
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
    is_advancing: Tensor
    held: Tensor  # (2, columns): the range within which a network reads it
    plausible: Tensor  # (2, columns)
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
        self.sizes = {
            at: max(1, len(c.values)) for at, c in enumerate(schema.columns) if c.kind in CHOICE_KINDS
        }

    @property
    def advancing(self) -> tuple[str, ...]:
        """The names of the columns that advance with the calendar."""
        return tuple(compress(self.schema.names, self.is_advancing[:, 0].tolist()))

    def shares(self, values: np.ndarray) -> list[float]:
        """For each rule, the share of the encoded rows that obey it."""
        chunks = (
            torch.from_numpy(values).split(max(1, _CHUNK_CELLS // self.schema.width)) if self.rules else ()
        )
        broken = sum((self.broken(chunk).sum(0).double() for chunk in chunks), torch.zeros(len(self.rules)))
        return (1 - broken / len(values)).tolist()

    def remainders(self, cells: Tensor) -> Tensor:
        """Each equation's remainder, `(equations, rows)`, from `cells`, `(columns, rows)`."""
        equations = self.solver.equations
        return equations.remainders(self.solver.operands(cells)[0]) if len(equations) else cells[:0]

    def hold(self, inputs: Tensor) -> Tensor:
        """`inputs` with a later year or counter as the last one seen, and a month not yet seen as missing."""
        if self.held.isfinite().any():
            inputs = torch.where(inputs < self.held[0], self.held[0], inputs)
            inputs = torch.where(inputs > self.held[1], self.held[1], inputs)
        is_category = self.is_advancing.T & ~torch.tensor(self.solver.is_number)
        return inputs.masked_fill(is_category & (inputs < 0), nan) if is_category.any() else inputs

    def without_counters(self, inputs: Tensor) -> Tensor:
        """`inputs` with NaN in the columns that advance and are not dates, whose errors mean nothing."""
        is_counter = self.is_advancing[:, 0] & torch.tensor(
            [c.kind != "datetime" for c in self.schema.columns]
        )
        return inputs.masked_fill(is_counter, nan) if is_counter.any() else inputs

    def release(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """A model's `outputs` for `inputs`, with the cells that `hold` moved put back."""
        if not self.held.isfinite().any():
            return outputs
        return torch.where((inputs < self.held[0]) | (inputs > self.held[1]), inputs, outputs)

    def broken(self, inputs: Tensor) -> Tensor:
        """`(rows, rules)`: 1 where a row breaks a rule, and otherwise 0."""
        return torch.cat(self._broken(inputs.T)).float().index_select(0, self.order).T

    def _broken(self, cells: Tensor) -> list[Tensor]:
        of_states = [self.states.rules.broken(cells)] if len(self.states.rules) else []
        return self.solver.broken(cells) + of_states

    def penalties(self, inputs: Tensor) -> Tensor:
        """`(rows,)`: what to add to an anomaly score, for broken rules and for dates beyond belief."""
        faults = self._broken(inputs.T)
        if self.plausible.isfinite().any():
            numbers = self.solver.numbers(inputs.T)
            faults.append((numbers < self.plausible[0, :, None]) | (numbers > self.plausible[1, :, None]))
        return (
            _RULE_SCORE * (1 + torch.cat(faults).float().sum(0)).log()
            if faults
            else inputs.new_zeros(()).float()
        )

    def without_faults(self, inputs: Tensor) -> Tensor:
        """`inputs` with NaN for each cell that breaks a rule and is plainly the one at fault."""
        return inputs.masked_fill(self.repair(self.solver, inputs.T).T, nan) if self.rules else inputs

    def guess_from(self, outputs: Tensor) -> Guess:
        """The guess of a model that has predicted the user's columns. Its gaps count; its totals do not."""
        cells, equations = outputs.T, self.solver.equations
        gaps = self.remainders(cells)
        if len(equations):  # one on the wrong side is reflected, so that they do not pile up at 0
            gaps = torch.where(gaps < equations.lows, 2 * equations.lows - gaps, gaps).masked_fill(
                ~self.is_gap, nan
            )
        return Guess(
            self.solver.numbers(cells), gaps, PLACEHOLDER * (cells == self.solver.placeholders).float()
        )

    def complete(self, inputs: Tensor | None, guess: Guess) -> tuple[Tensor, Tensor]:
        """The rows that keep the cells of `inputs`, if any, obey the rules, and otherwise follow `guess`.

        The first result has blanks where a rule or the guess puts them. The second has none.
        """
        states, (values, remainders, guessed_states) = self.states, guess
        cells, values = values * nan if inputs is None else inputs.T, fill_nan(values, self.typical)
        if inputs is not None and len(states.rules):
            values = states.correct(cells, values)
            guessed_states = guessed_states.masked_fill(states.meant_blanks(cells), BLANK)
        values = self.solver.complete(cells, values, fill_nan(remainders, self.typical_remainders))
        cells = states.apply(cells, values, guessed_states, self.solver.placeholders)
        return cells.T, fill_nan(cells, values).T
