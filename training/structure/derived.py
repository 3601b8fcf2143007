"""The reversible step between the user's columns and those that the default model's heads learn.

In the user's table                     The heads learn
a total and its parts                   the parts, and the remainder if there is one
a date                                  its day, season, weekday and time of day
a date or number that follows another   the gap
a number that a category all but fixes  its offset from that category's centre
a blank or a placeholder                whether the cell is one
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from math import nan
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..features.common_values import common_values
from ..layers import FittedModule
from .dates import DateFields
from .offsets import Offsets
from .rules import DatePart, Lookup
from .states import BLANK, ORDINARY
from .statistics import explained_shares
from .structure import Guess, Structure
from .tensors import constants, fill_nan, gather, indices

_FIT_ROWS = 5000
_MIN_EXPLAINED = 0.1  # the share of another column's variance that makes a blank or a weekday informative
_MAX_COMPARED = 64  # columns
_REMAINDER_STEPS = 100  # within one step of its formula's target


class HeadColumn(NamedTuple):
    """A column as the heads see it, and which of them read it. These are stored with the weights."""

    sources: tuple[int, ...]  # the user's columns without any one of which it is missing; first, its own
    size: int = 0  # how many values it has, if it is a category
    is_whole: bool = False
    is_imputed: bool = True
    is_scored: bool = True
    is_sampled: bool = True
    is_state: bool = False  # whether it says that a cell is blank or a placeholder

    @property
    def is_judged(self) -> bool:
        """Whether it is compared with the row's other cells. One that follows from them would excuse them."""
        return self.is_scored and self.is_sampled


class DerivedColumns(FittedModule):
    """Chooses among the candidates: each column, each remainder, each date's fields and each cell's state."""

    chosen: Tensor  # each derived column's row among the candidates
    places: Tensor  # the inverse, with -1 for a candidate that is not chosen
    remainder_scales: Tensor  # (equations, 1): rounding to these takes float64's noise away; or NaN
    blank_shares: Tensor  # (columns, 1), or 0 where blanks are too rare to be generated

    def __init__(self) -> None:
        super().__init__()
        self.offsets = Offsets()

    def fit(self, structure: Structure, inputs: Tensor, holders: Tensor | None) -> list[HeadColumn]:
        """Choose the columns for a table's training rows, and describe them."""
        equations = structure.solver.equations
        scale, _, step = structure.solver.grids[:, equations.targets]
        has_grid = (step > 0) & ~equations.is_relative
        self.remainder_scales = (scale * _REMAINDER_STEPS).masked_fill(~has_grid, nan)
        masks, owners = inputs.isnan().T.numpy(), None if holders is None else holders.numpy()
        self.blank_shares = constants(
            mask.mean() if mask.any() and 1 in common_values(mask.astype(float), owners)[0] else 0
            for mask in masks
        )
        # Columns that are always blank together share the state of the first of them.
        firsts: dict[bytes, int] = {}
        leaders = [firsts.setdefault(mask.tobytes(), at) for at, mask in enumerate(masks)]

        self._fit_offsets(structure, inputs[:_FIT_ROWS], None if owners is None else owners[:_FIT_ROWS])
        described = list(self._describe(structure, self._candidates(structure, inputs[:_FIT_ROWS]), leaders))
        self.chosen = indices(at for at, column in enumerate(described) if column)
        self.places = torch.full((len(described),), -1)
        self.places[self.chosen] = torch.arange(len(self.chosen))
        *_, blanks, _ = self._blocks(structure, self.places)
        blanks.copy_(blanks[leaders])
        return [column for column in described if column]

    def _fit_offsets(self, structure: Structure, inputs: Tensor, holders: np.ndarray | None) -> None:
        looked_up = {rule.target for rule in structure.rules if isinstance(rule, Lookup | DatePart)}
        taken = {*structure.linked.tolist(), *looked_up, *structure.sizes, *structure.solver.dates.columns}
        numbers = [
            at for at in range(inputs.shape[1]) if at not in taken and not structure.horizon.is_advancing[at]
        ]
        self.offsets.fit(structure.solver.numbers(inputs.T).numpy(), numbers, structure.sizes, holders)

    def _describe(
        self, structure: Structure, candidates: Tensor, leaders: list[int]
    ) -> Iterator[HeadColumn | None]:
        """Each candidate as a column, or None if it is of no use."""
        solver, dates, columns = structure.solver, structure.solver.dates, structure.schema.columns
        linked = set(structure.linked.tolist())
        computed = linked | {rule.target for rule in structure.rules if isinstance(rule, DatePart)}
        computed.update(self.offsets.columns.tolist())
        others, *_, weekdays, _, blanks, _ = (own.numpy() for own in self._blocks(structure, candidates))

        for at, column in enumerate(columns):
            size, is_date = structure.sizes.get(at, 0), at in dates.columns
            own = HeadColumn((at,), size, column.kind == "integer" or is_date)
            own = own._replace(
                is_scored=not structure.horizon.is_advancing[at], is_sampled=at not in computed
            )
            yield None if is_date and at in linked else own
        for at, sources in enumerate(solver.equations.columns_of):
            is_learned = structure.linked[at] >= 0 and solver.equations.lows[at] < solver.equations.highs[at]
            own = tuple(sorted(sources, key=int(structure.linked[at]).__ne__))
            yield HeadColumn(own, is_scored=bool(structure.is_steady[at])) if is_learned else None
        for sources in zip(self.offsets.columns.tolist(), self.offsets.keys.tolist(), strict=True):
            yield HeadColumn(sources)
        for row, at in enumerate(dates.columns):
            yield HeadColumn((at,), is_whole=True) if dates.cycles[0, row] and at not in linked else None
        for row, at in enumerate(dates.columns):
            is_informative = dates.cycles[1, row] and _is_informative(weekdays[row], others, at)
            own = HeadColumn((at,), 7, is_scored=bool(is_informative), is_sampled=at not in linked)
            yield own if is_informative or (dates.cycles[1, row] and at not in linked) else None
        for row, at in enumerate(dates.columns):
            has_time = dates.has_own_time[row] if at in linked else dates.cycles[2, row]
            yield HeadColumn((at,), is_scored=dates.shows_whole_days[row]) if has_time else None
        for at, share in enumerate(self.blank_shares[:, 0].tolist()):
            is_scored = 0.05 < share < 0.95 and _explains(blanks[at], others, at)
            yield (
                HeadColumn((at,), 2, is_imputed=False, is_scored=is_scored, is_state=True)
                if share and leaders[at] == at
                else None
            )
        for at, count in enumerate(solver.placeholders.isfinite().sum((0, 2)).tolist()):
            yield HeadColumn((at,), 1 + count, is_state=True) if count else None

    def split(self, structure: Structure, inputs: Tensor) -> Tensor:
        """The derived columns of encoded rows, `(rows, derived)`."""
        if self._is_identity(structure):
            return structure.horizon.hold(inputs)
        return self._candidates(structure, inputs).index_select(0, self.chosen).T

    def split_given(self, structure: Structure, inputs: Tensor) -> Tensor:
        """`split`, for rows in which NaN is a cell that is yet to be drawn, and may or may not be blank."""
        derived, blanks = self.split(structure, inputs), self._blocks(structure, self.places)[-2]
        stands_for = (blanks[:, None] == torch.arange(len(self.chosen))).double()  # (columns, derived)
        if not stands_for.any():
            return derived
        states = (derived * 0).masked_fill((~inputs.isnan()).double() @ stands_for == 0, nan)
        return torch.where(stands_for.any(0), states, derived)

    def own_places(self, structure: Structure) -> Tensor:
        """For each of the user's columns, the derived one that holds its value, or -1."""
        return self._blocks(structure, self.places)[0]

    def join(self, structure: Structure, derived: Tensor, inputs: Tensor | None) -> Guess:
        """What rows of `derived` columns say of the user's cells, for the gaps in `inputs` if given."""
        dates, candidates = structure.solver.dates, gather(derived.T, self.places, nan)
        values, remainders, offsets, *cycles, blanks, placeholders = self._blocks(structure, candidates)
        if len(self.offsets):
            values = self.offsets.join(values, offsets)
        if len(dates):
            positions = fill_nan(values.index_select(0, dates.at), dates.first_days)
            found = dates.join(DateFields(positions, *cycles))
            if inputs is not None:  # a date is as much later than in training as the row's others are
                is_advancing = structure.horizon.is_advancing.index_select(0, dates.at)[:, None]
                given = structure.solver.numbers(inputs.T).index_select(0, dates.at)
                found = found + (dates.lateness(given) * is_advancing).amax(0, keepdim=True) * is_advancing
            values = values.index_put((dates.at,), found)
        states = placeholders.masked_fill(placeholders.isnan(), ORDINARY).float()
        return Guess(values, remainders, states.masked_fill(blanks == 1, BLANK))

    def _is_identity(self, structure: Structure) -> bool:
        return not len(structure.solver.dates) and self.chosen.tolist() == list(range(structure.schema.width))

    def _candidates(self, structure: Structure, inputs: Tensor) -> Tensor:
        """`(candidates, rows)`, in the order of `_blocks`."""
        solver, cells = structure.solver, inputs.T
        values = solver.numbers(structure.horizon.hold(inputs).T)
        remainders, cycles = structure.remainders(cells), []
        if len(solver.equations):
            rounded = (remainders * self.remainder_scales).round() / self.remainder_scales
            remainders = fill_nan(rounded, remainders)
        if len(solver.dates):
            positions, *cycles = solver.dates.split(values.index_select(0, solver.dates.at))
            values = values.index_put((solver.dates.at,), positions)
        offsets = self.offsets.split(values) if len(self.offsets) else cells[:0]
        placeholders = solver.placeholder_states(cells).double().masked_fill(cells.isnan(), nan)
        return torch.cat([values, remainders, offsets, *cycles, cells.isnan().double(), placeholders])

    def _blocks(self, structure: Structure, candidates: Tensor) -> list[Tensor]:
        """Values, remainders, offsets, seasons, weekdays, times of day, blanks and placeholders."""
        width, dates = structure.schema.width, len(structure.solver.dates)
        sizes = width, len(structure.solver.equations), len(self.offsets), dates, dates, dates, width, width
        ends = accumulate(sizes, initial=0)
        return [candidates[start:end] for start, end in pairwise(ends)]


def _is_informative(weekdays: np.ndarray, others: np.ndarray, own: int) -> bool:
    """Whether some weekday is rare, or the weekday says something of another column."""
    counts = np.bincount(weekdays[~np.isnan(weekdays)].astype(int), minlength=7)
    return bool(counts.min() < 0.3 * counts.mean()) or _explains(weekdays, others, own)


def _explains(classes: np.ndarray, others: np.ndarray, own: int) -> bool:
    """Whether any of `others`, but that at `own`, differs much between `classes`, `(rows,)`."""
    compared = [at for at in range(len(others)) if at != own][:_MAX_COMPARED]
    return bool((explained_shares(classes, others[compared]) > _MIN_EXPLAINED).any())
