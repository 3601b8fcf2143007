"""Keeps the columns that advance with the calendar within what a network saw in training."""

from math import inf, nan

import numpy as np
import torch
from torch import Tensor

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from ..features.calendar import WEEK
from ..layers import FittedModule
from ..onnx_ops import clamp
from .advancing import Advancing

_MARGIN = 0.02  # of a range


class Horizon(FittedModule):
    """Takes encoded rows, `(rows, columns)`. A buffer has a value for each column."""

    is_advancing: Tensor
    is_unscored: Tensor  # whether it advances and is read as a plain number, whose error means nothing
    is_category: Tensor  # whether it advances and is one, as the name of a month is
    held: Tensor  # (2, columns): the range within which a year or a counter is read
    last_dates: Tensor  # of training, for a date that is read as a plain number; otherwise infinity
    plausible: Tensor  # (2, columns): outside which a date or a counter is an anomaly

    def fit(
        self,
        schema: TableSchema,
        advancing: Advancing,
        numbers: np.ndarray,
        earlier: np.ndarray | None,
        dates_are_numbers: bool,
    ) -> None:
        """Fit to `numbers`, `(columns, rows)`. `earlier` rows of the version before must not be held."""
        kinds = np.array([column.kind for column in schema.columns])
        is_advancing = np.isin(np.arange(len(kinds)), advancing.columns)
        is_date, is_category = (
            is_advancing & (kinds == "datetime"),
            is_advancing & np.isin(kinds, CHOICE_KINDS),
        )
        (held, plausible), last_dates = np.tile([-inf, inf], (2, len(kinds), 1)), np.full(len(kinds), inf)
        for at, ends in advancing.plausible.items():
            plausible[at] = ends
        for at in np.flatnonzero(is_advancing & ~is_category & (~is_date | dates_are_numbers)):
            seen = numbers[at] if earlier is None else np.append(numbers[at], earlier[:, at])
            seen = seen[(seen >= plausible[at, 0]) & (seen <= plausible[at, 1])]
            if len(seen) and is_date[at]:
                last_dates[at] = seen.max() // WEEK * WEEK + WEEK
            elif len(seen):
                held[at] = seen.min() - _MARGIN * np.ptp(seen), seen.max() + _MARGIN * np.ptp(seen)
        self.is_advancing, self.is_category = torch.tensor(is_advancing), torch.tensor(is_category)
        self.is_unscored = torch.tensor(is_advancing & (~is_date | dates_are_numbers))
        self.held, self.plausible = torch.tensor(held.T), torch.tensor(plausible.T)
        self.last_dates = torch.tensor(last_dates)

    def hold(self, inputs: Tensor) -> Tensor:
        """`inputs` with a later year or counter as the last one seen, and a month not yet seen as missing."""
        if self.held.isfinite().any():
            inputs = clamp(inputs, self.held[0], self.held[1])
        return inputs.masked_fill(self.is_category & (inputs < 0), nan) if self.is_category.any() else inputs

    def for_network(self, inputs: Tensor) -> Tensor:
        """`hold`, with dates that a network reads as plain numbers moved back together, by whole weeks."""
        held = self.hold(inputs)
        return self._shift(held, -self._lateness(inputs)) if self.last_dates.isfinite().any() else held

    def from_network(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """A network's `outputs` for `inputs`, with what `for_network` moved put back."""
        if self.last_dates.isfinite().any():
            outputs = self._shift(outputs, self._lateness(inputs))
        if not self.held.isfinite().any():
            return outputs
        return torch.where((inputs < self.held[0]) | (inputs > self.held[1]), inputs, outputs)

    def scored(self, inputs: Tensor) -> Tensor:
        """`inputs` with NaN in the columns that have no reconstruction error."""
        return inputs.masked_fill(self.is_unscored, nan) if self.is_unscored.any() else inputs

    def is_implausible(self, numbers: Tensor) -> Tensor:
        """For each cell. A placeholder is implausible too, unless it is NaN in `numbers`."""
        return (numbers < self.plausible[0]) | (numbers > self.plausible[1])

    def _lateness(self, inputs: Tensor) -> Tensor:
        """`(rows, 1)`, in seconds."""
        is_late = (inputs > self.last_dates) & ~self.is_implausible(inputs)
        return (
            (inputs - self.last_dates).masked_fill(~is_late, 0).amax(1, keepdim=True) / WEEK
        ).ceil() * WEEK

    def _shift(self, rows: Tensor, seconds: Tensor) -> Tensor:
        return torch.where((self.last_dates < inf) & ~self.is_implausible(rows), rows + seconds, rows)
