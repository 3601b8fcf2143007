"""From predicted gaps and phases to local times, for new rows and for rows that were given."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...data.schema.dates import DAY
from ..onnx_ops import clamp
from .calendar import WEEK, modulo
from .date_cycles import CLOCK, PERIODS, SEASON, WEEKDAY, DateCycles, phases_of
from .date_range import DateRange
from .date_tree import DateTree

ROOMY = DAY / 4  # the spread of a gap that leaves room to move a date to its usual hours and days

Bounds = tuple[Tensor, Tensor]


class DatePlacement(NamedTuple):
    """The fitted parts that say where a date may lie. Times are local, and `(rows, columns)`."""

    range: DateRange
    tree: DateTree
    cycles: DateCycles

    def place(self, roots: Tensor, gaps: Tensor, gap_bounds: Bounds, phases: Tensor) -> Tensor:
        """Put each root near its time in `roots`, and then each level of the tree after its parents."""
        tree, depths = self.tree, self.tree.depths.repeat(len(PERIODS))
        margin = (tree.is_time_of_day & (self.range.high > self.range.low)).double() * DAY
        bounds = self.range.low - margin, self.range.high + margin
        local = self._settle(clamp(roots, *bounds), phases, bounds, depths == 0)
        for depth in range(1, int(tree.depths.max()) + 1):
            parents = local.index_select(1, tree.parents)
            bounds = parents + gap_bounds[0], parents + gap_bounds[1]
            children = self._settle(parents + gaps, phases, bounds, depths == depth)
            local = torch.where(tree.depths == depth, children, local)
        return local

    def align(self, predicted: Tensor, given: Tensor) -> Tensor:
        """Move each tree with its root, which takes the `given` day and keeps its `predicted` time of day.

        A missing date lies at its predicted gap from the nearest relative that is given. With none, it
        moves as far as the row's other dates lie after those of training.
        """
        tree, exact, is_filled = self.tree, given - predicted, given.isnan() & ~predicted.isnan()
        borrowed = anchor = room = torch.full_like(exact, torch.nan)
        is_anchor = torch.zeros_like(is_filled)
        for relative, spread in zip(tree.relatives.flip(0), tree.relative_spreads.flip(0), strict=True):
            is_known = ~exact.index_select(1, relative).isnan()
            borrowed = torch.where(is_known, exact.index_select(1, relative), borrowed)
            anchor = torch.where(is_known, given.index_select(1, relative), anchor)
            room = torch.where(is_known, spread.double(), room)
            is_anchor = is_anchor | is_filled.index_select(1, relative)

        late = torch.where((given > self.range.high) & ~tree.is_time_of_day, given - self.range.high, 0)
        to_given_day = torch.where(self.cycles.gain[self.cycles.span(CLOCK)] > 0, _whole_days(exact), exact)
        as_root = torch.where(tree.advances, to_given_day, _whole_days(late))
        own = torch.where(exact.isnan(), borrowed, torch.where(is_anchor, exact, as_root))
        shift = torch.where(is_filled, own, own.index_select(1, tree.roots))
        advances = tree.advances.double()
        drift = ((late * advances).amax(1, keepdim=True) / WEEK).round() * WEEK * advances
        local = predicted + torch.where(shift.isnan(), torch.where(exact.isnan(), drift, exact), shift)

        if (tree.relative_spreads > ROOMY).any():  # a filled date stays on its side of the given one
            is_after = local >= anchor
            bounds = anchor.masked_fill(~is_after, -math.inf), anchor.masked_fill(is_after, math.inf)
            clocks = torch.arange(self.cycles.count, device=local.device) < self.cycles.columns
            settled = self._settle(local, self.cycles.phases(predicted), bounds, clocks)
            local = torch.where(is_filled & (room > ROOMY), settled, local)
        return self.range.round(local)

    def _settle(self, local: Tensor, phases: Tensor, bounds: Bounds, wanted: Tensor) -> Tensor:
        """Move `local` times to the nearest on the grid, within `bounds`, that have these `phases`.

        `wanted` is the mask of the cycles to follow. Any other weekday is only made a usual one.
        """
        cycles, to_grid = self.cycles, self.range.round
        local = to_grid(_towards(bounds, to_grid(local), self.range.step))
        is_followed = wanted & (cycles.gain > 0)
        has_days_off = cycles.has_unusual_bins[cycles.span(WEEKDAY)] & (self.tree.spreads > ROOMY)
        for cycle in (CLOCK, SEASON, WEEKDAY):  # each may change those after it
            span, period = cycles.span(cycle), PERIODS[cycle]
            moves, turn = is_followed[span], modulo(phases[:, span] - phases_of(local, cycle) + 0.5, 1) - 0.5
            if cycle == WEEKDAY and (has_days_off & ~moves).any():
                detour = cycles.detour(cycles.phases(local))[:, span].double()
                moves, turn = moves | has_days_off, torch.where(moves, turn, detour)
            if moves.any():
                seconds = turn * period if cycle == CLOCK else _whole_days(turn * period)
                moved = to_grid(_towards(bounds, to_grid(local + seconds), period // DAY * DAY))
                local = torch.where(moves & (moved >= bounds[0]) & (moved <= bounds[1]), moved, local)
        return local


def _towards(bounds: Bounds, values: Tensor, period: float | Tensor) -> Tensor:
    """`values`, moved by a `period` towards `bounds` if they lie outside them."""
    return values + ((values < bounds[0]).double() - (values > bounds[1]).double()) * period


def _whole_days(seconds: Tensor) -> Tensor:
    return (seconds / DAY).round() * DAY
