"""The rules about values, applied together: which a row breaks, which cell is at fault, and what fills a gap.

Each rule gives each of its columns an interval, and perhaps a value, once its other cells are known. Gaps are
filled one at a time within those intervals, so a sample, which starts with no cell at all, obeys every rule.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from math import inf, nan
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from ..features.grid import NO_GRID, find_grid
from ..layers import FittedModule
from ..onnx_ops import repeat
from .dates import Dates
from .equations import Equations
from .mappings import Mappings
from .rules import Sign
from .tensors import any_of, constants, fill_nan, flags, gather, indices, is_finite, padded

_TINY = 1e-300  # the least positive number, for a strict sign
_GRID_SLACK = 1e-4  # of a step
_LATE = 2.0**20  # more than any column's turn
_END_SHARE = 0.015  # of the rows at each end of a column's range, which may be faults
_USUAL, _POSSIBLE = 3, 10  # how many times that range a sound cell may lie outside it, usually and at most


class Bounds(NamedTuple):
    """What the rules say of each cell, given the row's others. Each is `(columns + date parts, rows)`."""

    lows: Tensor
    highs: Tensor
    values: Tensor  # NaN where no rule gives one
    is_exact: Tensor  # whether that value rests on no guess


class Solver(FittedModule):
    """Takes cells `(columns, rows)`. Equations and mappings also read parts of dates, as more columns."""

    # For each column
    placeholders: Tensor  # or NaN
    floors: Tensor  # from its sign
    ceilings: Tensor
    signed_ends: Tensor  # (2, columns, 1): the same, but a whole step from 0 if the sign is strict
    grids: Tensor  # (3, columns, 1): see `find_grid`
    ranges: Tensor  # (2, 2, columns, 1): the ends of its usual range, and then of its possible one
    turns: Tensor  # see `Dependencies.turns`
    is_addend: Tensor  # whether it is a part of a formula that has a remainder
    rules_of: Tensor  # the rules that it stands in
    # For each rule: the signs, the equations and then the mappings
    signed: Tensor  # the column of each sign
    columns_of: Tensor
    handicaps: Tensor  # (rules, most columns, 1): for a look-up's key, which is less often at fault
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
        groups: Sequence[Sequence[int]],
        turns: list[int],
        listed: Mapping[int, Sequence[float]],
    ) -> None:
        """Fit to `numbers`, once `placeholders`, the dates, the equations and the mappings are fitted.

        `groups` has the columns of each equation and mapping. `listed` has the values of look-ups' targets.
        """
        count, equations, mappings = len(numbers), self.equations, self.mappings
        self.floors, self.ceilings = constants([-inf] * count), constants([inf] * count)
        for rule in signs:
            (self.floors if rule.sign > 0 else self.ceilings)[rule.column] = rule.sign * _TINY * rule.strict
        self.signed = indices(rule.column for rule in signs)

        groups = [*(rule.columns for rule in signs), *groups]
        self.columns_of, rules_of = padded(groups), defaultdict(list)
        for at, group in enumerate(groups):
            for column in group:
                rules_of[column].append(at)
        self.rules_of = padded(rules_of[column] for column in range(count))
        self.handicaps = torch.zeros(*self.columns_of.shape, 1)
        self.handicaps[len(groups) - len(mappings) :, 0, 0] = 0.5 * mappings.is_many_to_one
        self.turns = constants(turns, torch.float32)

        is_exact = (equations.lows == equations.highs)[:, 0]
        solved = [*equations.solved_columns, *mappings.solved_columns]
        exact = [*is_exact[equations.solved_formulas].tolist(), *[True] * 2 * len(mappings)]
        exact += [False] * 2 * len(mappings)  # their suggestions
        rows_of = defaultdict(list)
        for row, column in enumerate([*solved, *mappings.solved_columns]):
            rows_of[column].append(row)
        places = {column: at for at, column in enumerate(rows_of)}
        self.places = indices(places.get(at, -1) for at in range(count + len(self.dates.part_rows)))
        self.interval_rows = padded([row for row in own if row < len(solved)] for own in rows_of.values())
        self.value_rows = padded(sorted(own, key=lambda row: not exact[row]) for own in rows_of.values())
        self.exact_counts = constants(
            (sum(exact[row] for row in own) for own in rows_of.values()), torch.int64
        )
        has_remainder = (is_finite(equations.highs)[:, 0] & ~is_exact)[equations.formula_of]
        addends = set(equations.columns[has_remainder].tolist())
        self.is_addend = flags(at in addends for at in range(count))

        grids, self.ranges = (
            [NO_GRID] * count,
            torch.tensor([-inf, inf]).double().repeat(2, count, 1).mT[..., None],
        )
        strict = {
            rule.column for rule in signs if rule.strict and (rule.sign * numbers[rule.column] <= 0).any()
        }
        for at in {*rows_of, *self.dates.columns, *strict} & set(np.flatnonzero(self.is_number).tolist()):
            if len(given := np.append(numbers[at][~np.isnan(numbers[at])], listed.get(at, ()))):
                grids[at] = _grid(given)
                self.ranges[:, :, at, 0] = _ranges(given)
        self.grids = torch.tensor(grids, dtype=torch.float64).T[..., None].contiguous()
        ends = torch.stack([self.floors, self.ceilings])
        steps = (self.grids[2] / self.grids[0]).clamp(min=_TINY)
        self.signed_ends = torch.where(ends.abs() == _TINY, ends.sign() * steps, ends)

    @property
    def solves(self) -> bool:
        """Whether any rule ties columns together."""
        return bool(len(self.equations) or len(self.mappings))

    def numbers(self, cells: Tensor) -> Tensor:
        """`cells` with NaN for a placeholder."""
        return (
            cells if self.placeholders.isnan().all() else cells.masked_fill(cells == self.placeholders, nan)
        )

    def operands(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """What the equations read, and what the mappings do: `numbers` or `cells`, and the parts of dates."""
        numbers = self.numbers(cells)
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

    def at_fault(self, cells: Tensor) -> Tensor:
        """`(columns, rows)`: the cells that break a rule, where no other is as likely to be the cause."""
        numbers = self.numbers(cells)
        has_wrong_sign = (numbers < self.floors) | (numbers > self.ceilings)
        if not self.solves:
            return has_wrong_sign

        def suspect(at: Tensor, _: Tensor) -> list[Tensor]:
            return [self._blame(cells + at).float()]

        is_any_broken = (
            torch.cat(self.broken(cells)).long().amax()
        )  # mostly none is, and the search is skipped
        return has_wrong_sign | (repeat(suspect, is_any_broken, has_wrong_sign.float())[0] > 0)

    def _blame(self, cells: Tensor) -> Tensor:
        """A suspect is a cell for which some possible value would mend all of its rules.

        It gets a vote for each broken rule that it stands in, and one if its own value is unusual. Of a
        broken rule's suspects, one with more votes than any other is at fault.
        """
        broken, count = torch.cat(self.broken(cells)), len(self.is_number)
        bounds = self._bounds(cells, cells, self.equations.lows * nan)
        usual, possible = self.ranges[0], self.ranges[1]
        lows, highs = self._inwards(
            bounds.lows[:count].maximum(self.signed_ends[0].maximum(possible[0])),
            bounds.highs[:count].minimum(self.signed_ends[1].minimum(possible[1])),
        )
        votes = (
            gather(broken.float(), self.rules_of, 0).sum(1)
            + ((cells < usual[0]) | (cells > usual[1])).float()
        )
        votes = gather(votes * (lows <= highs).float(), self.columns_of, 0) - self.handicaps
        is_top = (votes == votes.amax(1, keepdim=True)) & (votes > 0)
        is_alone = broken & (is_top.float().sum(1) == 1)
        slots = self.columns_of.flatten()
        slots_of = padded((slots == at).nonzero()[:, 0].tolist() for at in range(count))
        blamed = any_of((is_top & is_alone[:, None]).flatten(0, 1), slots_of)
        # A key has no one right value, and so cannot be mended.
        mended = torch.where(blamed, cells.maximum(lows).minimum(highs), cells)
        return blamed & ~any_of(torch.cat(self.broken(mended)), self.rules_of)

    def complete(self, cells: Tensor, guesses: Tensor, remainders: Tensor) -> Tensor:
        """`cells` with each NaN replaced by what the rules give, or else by the guess that they allow.

        `guesses` has no NaN. `remainders` is `(equations, rows)`, with NaN where there is no guess at one.
        """
        count, dates = len(self.is_number), self.dates
        if not (self.solves or len(dates)):
            return fill_nan(cells, self._signed(guesses))

        def fill_next(_: Tensor, cells: Tensor) -> list[Tensor]:
            bounds = self._bounds(cells, fill_nan(cells, guesses), remainders)
            lows, highs, given, is_exact = (own[:count] if len(dates.part_rows) else own for own in bounds)
            values = fill_nan(given, guesses)
            if self.is_addend.any():  # an error in the remainder must not make a small toll of none
                is_zero = self.is_addend & (guesses == 0) & (lows <= 0) & (highs >= 0) & ~is_exact
                values = values.masked_fill(is_zero, 0)
            values = self._on_grid(values)
            if dates.adjusts:
                parts = bounds.values[count:].masked_fill(~bounds.is_exact[count:], nan)
                moved = dates.adjust(
                    values.index_select(0, dates.at), guesses.index_select(0, dates.at), parts
                )
                values = torch.where(is_exact, values, values.index_put((dates.at,), moved))
            lows, highs = self._inwards(lows, highs)
            values = torch.where(lows <= highs, values.maximum(lows).minimum(highs), values)
            values = self._signed(values)
            # First all exact values, then those that follow from a remainder, and then the guesses.
            ranks = (self.turns + _LATE * given.isnan().float()).masked_fill(is_exact, -1)
            ranks = ranks.masked_fill(~cells.isnan(), inf)
            return [torch.where(cells.isnan() & (ranks == ranks.amin(0, keepdim=True)), values, cells)]

        return repeat(fill_next, torch.tensor(count), cells, while_any=torch.isnan)[0]

    def _bounds(self, cells: Tensor, trial: Tensor, remainders: Tensor) -> Bounds:
        """The bounds from the `cells` that are known. `trial` also has guesses, for mappings to correct."""
        numbers, results = self.operands(cells)[0], []
        if not self.solves:
            unknown = numbers * nan
            return Bounds(
                torch.zeros_like(numbers) - inf, torch.zeros_like(numbers) + inf, unknown, unknown > 0
            )
        if len(self.equations):
            results.append(self.equations.solve(numbers, remainders))
        if len(self.mappings):
            forced, suggested = self.mappings.solve(self.operands(trial)[1], ~self.operands(cells)[1].isnan())
            results.append((forced, forced, torch.cat([forced, suggested])))
        lows, highs, values = (torch.cat(own) for own in zip(*results, strict=True))
        lows = gather(lows.masked_fill(lows.isnan(), -inf), self.interval_rows, -inf).amax(1)
        highs = gather(highs.masked_fill(highs.isnan(), inf), self.interval_rows, inf).amin(1)
        values = gather(values.masked_fill(~is_finite(values), nan), self.value_rows, nan)
        first = (~values.isnan()).float().argmax(1, keepdim=True)
        values = values.gather(1, first)[:, 0]
        is_exact = (first[:, 0] < self.exact_counts) & ~values.isnan()
        return Bounds(
            gather(lows, self.places, -inf),
            gather(highs, self.places, inf),
            gather(values, self.places, nan),
            gather(is_exact.float(), self.places, 0) > 0,
        )

    def _signed(self, values: Tensor) -> Tensor:
        if not len(self.signed):
            return values
        values = torch.where(values < self.floors, self.signed_ends[0], values)
        return torch.where(values > self.ceilings, self.signed_ends[1], values)

    def _on_grid(self, values: Tensor, rounding: Callable[[Tensor], Tensor] = torch.round) -> Tensor:
        scale, start, step = self.grids[0], self.grids[1], self.grids[2]
        return torch.where(
            step > 0, (rounding((values * scale - start) / step) * step + start) / scale, values
        )

    def _inwards(self, lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
        """An interval's first and last values on the grid."""
        lows = self._on_grid(lows, lambda steps: (steps - _GRID_SLACK).ceil())
        return lows, self._on_grid(highs, lambda steps: (steps + _GRID_SLACK).floor())


def _grid(values: np.ndarray) -> tuple[float, float, float]:
    scale, start, step = find_grid(*np.unique(values, return_counts=True))
    return scale, start % step if step else 0.0, step


def _ranges(values: np.ndarray) -> Tensor:
    low, high = np.quantile(values, [_END_SHARE, 1 - _END_SHARE])
    margins = np.array([[_USUAL], [_POSSIBLE]]) * (high - low or inf)
    return torch.from_numpy([low, high] + margins * [-1, 1])
