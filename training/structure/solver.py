"""The rules about values, applied together: which of them a row breaks, and what fills its gaps.

Each rule gives each of its columns an interval, and perhaps a value, once its other cells are known. Gaps are
filled one at a time within those intervals, so a sample, which starts with no cell at all, obeys every rule.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress, count
from math import inf, nan
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from ...data.schema.dates import DAY
from ..features.grid import NO_GRID, find_grid
from ..layers import FittedModule
from ..onnx_ops import repeat
from .dates import Dates, usual_time
from .equations import Equations
from .mappings import Mappings
from .rules import Sign
from .tensors import constants, fill_nan, flags, gather, indices, is_finite, padded

_TINY = 1e-300  # the least positive number, for a strict sign
_GRID_SLACK = 1e-4  # of a step
_LATE = 2.0**20  # more than any column's level


class Bounds(NamedTuple):
    """What the rules say of each cell, given the row's others. Each is `(columns, rows)`."""

    lows: Tensor
    highs: Tensor
    values: Tensor  # NaN where no rule gives one
    is_exact: Tensor  # whether that value rests on no guess
    parts: Tensor  # (date parts, rows): the value that each must have, or NaN


class Solver(FittedModule):
    """Takes cells `(columns, rows)`. Equations and mappings also read parts of dates, as more columns."""

    # For each column
    placeholders: Tensor  # (2, columns, 1), with NaN for none
    floors: Tensor  # from its sign
    ceilings: Tensor
    signed_ends: Tensor  # (2, columns, 1): the same, but a whole step from 0 if the sign is strict
    grids: Tensor  # (3, columns, 1): see `find_grid`
    is_coarse: Tensor  # whether it is a number in a formula, with a step of more than its last decimal
    levels: Tensor  # see `Dependencies.levels`
    is_addend: Tensor  # whether it is a part of a formula that has a remainder
    # For each sign
    signed: Tensor  # its column
    # For each column that some equation or mapping solves
    places: Tensor  # (columns + date parts,): its place among them, or -1
    interval_rows: Tensor  # the rows of the rules' results that bound it
    value_rows: Tensor  # and those that give it a value, the exact ones first
    exact_counts: Tensor

    def __init__(self, schema: TableSchema) -> None:
        super().__init__()
        self.dates, self.equations, self.mappings = Dates(schema), Equations(), Mappings()
        self.is_number = [column.kind not in CHOICE_KINDS for column in schema.columns]

    def fit(
        self,
        numbers: np.ndarray,
        signs: Sequence[Sign],
        levels: list[int],
        listed: Mapping[int, Sequence[float]],
    ) -> None:
        """Fit to `numbers`, once the rules are laid out. `listed` has look-ups' values, by column."""
        self.levels = constants(levels, torch.float32)
        solved = self._index_results(len(numbers))
        strict = {
            rule.column for rule in signs if rule.strict and (rule.sign * numbers[rule.column] <= 0).any()
        }
        grids = [NO_GRID] * len(numbers)
        for at in {*solved, *self.dates.columns, *strict} & set(compress(count(), self.is_number)):
            if len(given := np.append(numbers[at][~np.isnan(numbers[at])], listed.get(at, ()))):
                grids[at] = _grid(given, is_date=at in self.dates.columns)
        switches = sorted({at for at in self.equations.columns.tolist() if self._is_switch(at)})
        for at in switches:
            grids[at] = 1.0, 0.0, 1.0
        self.grids = torch.tensor(grids, dtype=torch.float64).T[..., None].contiguous()
        in_formulas = set(self.equations.solved_columns) - set(self.dates.columns)
        self.is_coarse = flags(at in in_formulas and step > 1 for at, (_, _, step) in enumerate(grids))

        self.signed = indices(rule.column for rule in signs)
        self.floors, self.ceilings = constants([-inf] * len(numbers)), constants([inf] * len(numbers))
        self.floors[switches], self.ceilings[switches] = 0, 1
        for rule in signs:
            (self.floors if rule.sign > 0 else self.ceilings)[rule.column] = rule.sign * _TINY * rule.strict
        ends = torch.stack([self.floors, self.ceilings])
        steps = (self.grids[2] / self.grids[0]).clamp(min=_TINY)
        self.signed_ends = torch.where(ends.abs() == _TINY, ends.sign() * steps, ends)

    def _is_switch(self, at: int) -> bool:
        """Whether an equation's operand is a boolean of 0 and 1, and no number or part of a date."""
        return at < len(self.is_number) and not self.is_number[at]

    def _index_results(self, width: int) -> list[int]:
        """List the rules' results that are about each column, and return the columns that have any."""
        equations, mappings = self.equations, self.mappings
        is_exact = (equations.lows == equations.highs)[:, 0]
        bounded = [*equations.solved_columns, *mappings.solved_columns]
        # A mapping's forced values are exact. After them come its suggestions, which bound nothing.
        exact = [
            *is_exact[equations.solved_formulas].tolist(),
            *[True] * 2 * len(mappings),
            *[False] * 2 * len(mappings),
        ]
        rows_of = defaultdict(list)
        for row, column in enumerate([*bounded, *mappings.solved_columns]):
            rows_of[column].append(row)
        places = {column: at for at, column in enumerate(rows_of)}
        self.places = indices(places.get(at, -1) for at in range(width + len(self.dates.part_rows)))
        self.interval_rows = padded([row for row in own if row < len(bounded)] for own in rows_of.values())
        self.value_rows = padded(sorted(own, key=lambda row: not exact[row]) for own in rows_of.values())
        self.exact_counts = constants(
            (sum(exact[row] for row in own) for own in rows_of.values()), torch.int64
        )
        has_remainder = is_finite(equations.highs)[:, 0] & ~is_exact
        addends = equations.columns[has_remainder[equations.formula_of]].tolist()
        self.is_addend = flags(at in addends for at in range(width))
        return list(rows_of)

    @property
    def solves(self) -> bool:
        """Whether any rule ties columns together."""
        return bool(len(self.equations) or len(self.mappings))

    def numbers(self, cells: Tensor) -> Tensor:
        """`cells` with NaN for a placeholder."""
        for placeholder in self.placeholders:
            cells = cells if placeholder.isnan().all() else cells.masked_fill(cells == placeholder, nan)
        return cells

    def placeholder_states(self, cells: Tensor) -> Tensor:
        """1 or 2 for a column's first or second placeholder, and otherwise 0."""
        return (cells == self.placeholders[0]).float() + 2 * (cells == self.placeholders[1]).float()

    def operands(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """What the equations read, and what the mappings do: `numbers` or `cells`, and the parts of dates."""
        numbers = self.numbers(cells)
        if any(map(self._is_switch, self.equations.columns.tolist())):  # an unknown value is no number
            numbers = numbers.masked_fill((self.ceilings == 1) & (numbers < 0), nan)
        if not len(self.dates.part_rows):
            return numbers, cells
        parts = self.dates.parts(numbers.index_select(0, self.dates.at))
        return torch.cat([numbers, parts]), torch.cat([cells, parts])

    def broken(self, cells: Tensor) -> list[Tensor]:
        """`(rules, rows)` for the signs, the equations and the mappings, if there are any of each."""
        (numbers, cells), found = self.operands(cells), []
        if len(self.signed):
            own, floors, ceilings = (
                x.index_select(0, self.signed) for x in (numbers, self.floors, self.ceilings)
            )
            found.append((own < floors) | (own > ceilings))
        if len(self.equations):
            found.append(self.equations.broken(numbers))
        if len(self.mappings):
            found.append(self.mappings.broken(cells))
        return found

    def complete(self, cells: Tensor, guesses: Tensor, remainders: Tensor) -> Tensor:
        """`cells` with each NaN replaced by what the rules give, or else by the guess that they allow.

        `guesses` has no NaN. `remainders` is `(equations, rows)`, with NaN where there is no guess at one.
        """
        dates = self.dates

        def adjusted(values: Tensor, parts: Tensor) -> Tensor:
            own = dates.adjust(values.index_select(0, dates.at), guesses.index_select(0, dates.at), parts)
            return values.index_put((dates.at,), own)

        def fill_next(_: Tensor, cells: Tensor) -> list[Tensor]:
            lows, highs, given, is_exact, parts = self.bounds(cells, fill_nan(cells, guesses), remainders)
            values = fill_nan(given, guesses)
            if self.is_addend.any():  # an error in the remainder must not make a small toll of none
                is_zero = self.is_addend & (guesses == 0) & (lows <= 0) & (highs >= 0) & ~is_exact
                values = values.masked_fill(is_zero, 0)
            rounded = self._on_grid(values)
            values = torch.where(is_exact, rounded, adjusted(rounded, parts)) if dates.adjusts else rounded
            if dates.counts_months:  # an equation knows only the average month
                own = dates.to_whole_months(
                    values.index_select(0, dates.at), self.numbers(cells).index_select(0, dates.at)
                )
                values = values.index_put((dates.at,), own)
            if self.is_coarse.any():  # a formula overrules a step such as 500, but not the decimals
                is_off = self.is_coarse & is_exact & ((values < lows) | (values > highs))
                values = torch.where(is_off, (given * self.grids[0]).round() / self.grids[0], values)
            lows, highs = self.inwards(lows, highs)
            held = values.maximum(lows).minimum(highs)  # infinite where a factor of 0 leaves no solution
            values = self._signed(torch.where((lows <= highs) & is_finite(held), held, values))
            # First all exact values, then those that follow from a remainder, and then the guesses.
            ranks = (self.levels + _LATE * given.isnan().float()).masked_fill(is_exact, -1)
            ranks = ranks.masked_fill(~cells.isnan(), inf)
            return [torch.where(cells.isnan() & (ranks == ranks.amin(0, keepdim=True)), values, cells)]

        if not self.solves:
            rounded = self._on_grid(guesses) if len(dates) else guesses
            return fill_nan(cells, self._signed(adjusted(rounded, rounded[:0]) if dates.adjusts else rounded))
        return repeat(fill_next, torch.tensor(len(self.levels)), cells, while_any=torch.isnan)[0]

    def bounds(self, cells: Tensor, trial: Tensor, remainders: Tensor) -> Bounds:
        """The bounds from the `cells` that are known. `trial` also has guesses, for mappings to correct."""
        (numbers, known), results = self.operands(cells), []
        if len(self.equations):
            results.append(self.equations.solve(numbers, remainders))
        if len(self.mappings):
            forced, suggested = self.mappings.solve(self.operands(trial)[1], ~known.isnan())
            results.append((forced, forced, torch.cat([forced, suggested])))
        lows, highs, values = (torch.cat(own) for own in zip(*results, strict=True))
        lows = gather(lows.masked_fill(lows.isnan(), -inf), self.interval_rows, -inf).amax(1)
        highs = gather(highs.masked_fill(highs.isnan(), inf), self.interval_rows, inf).amin(1)
        values = gather(values.masked_fill(~is_finite(values), nan), self.value_rows, nan)
        first = (~values.isnan()).float().argmax(1, keepdim=True)
        values = values.gather(1, first)[:, 0]
        is_exact = (first[:, 0] < self.exact_counts) & ~values.isnan()
        of_columns, of_parts = self.places[: len(self.levels)], self.places[len(self.levels) :]
        return Bounds(
            gather(lows, of_columns, -inf),
            gather(highs, of_columns, inf),
            gather(values, of_columns, nan),
            gather(is_exact.float(), of_columns, 0) > 0,
            gather(values.masked_fill(~is_exact, nan), of_parts, nan),
        )

    def _signed(self, values: Tensor) -> Tensor:
        if not (len(self.signed) or (self.ceilings == 1).any()):
            return values
        values = torch.where(values < self.floors, self.signed_ends[0], values)
        return torch.where(values > self.ceilings, self.signed_ends[1], values)

    def _on_grid(self, values: Tensor, rounding: Callable[[Tensor], Tensor] = torch.round) -> Tensor:
        scale, start, step = self.grids[0], self.grids[1], self.grids[2]
        return torch.where(
            step > 0, (rounding((values * scale - start) / step) * step + start) / scale, values
        )

    def inwards(self, lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
        """An interval's first and last values on the grid."""
        lows = self._on_grid(lows, lambda steps: (steps - _GRID_SLACK).ceil())
        return lows, self._on_grid(highs, lambda steps: (steps + _GRID_SLACK).floor())


def _grid(values: np.ndarray, is_date: bool) -> tuple[float, float, float]:
    # A few stray times must not spoil a column of days.
    if is_date and (time := usual_time(values)) is not None:
        values = values[values % DAY == time]
    scale, start, step = find_grid(*np.unique(values, return_counts=True))
    return scale, start % step if step else 0.0, step
