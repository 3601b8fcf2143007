"""The stretch of the calendar that a date column covers, and the grid that its dates lie on."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...data.schema import Column
from ...data.schema.dates import DAY, MONTH
from ..onnx_ops import look_up
from .calendar import WEEK, civil_date
from .common_values import MIN_ROWS
from .grid import find_grid
from .marginals import Marginal

_INTERVALS = 64
_OUTER_SHARE, _STRAY_DISTANCE = 0.005, 5  # a stray lies so many times the range of the rest beyond it


def without_strays(values: Tensor) -> Tensor:
    """`values`, `(rows, columns)`, with NaN for the few that lie so far out that they would spoil a scale."""
    kept = values.clone()
    for column in kept.T:
        if len(given := column[~column.isnan()].sort().values) > 2 * MIN_ROWS:
            outer = max(min(MIN_ROWS - 1, len(given) // 5), int(_OUTER_SHARE * len(given)))
            low, high = given[outer], given[-1 - outer]
            margin = _STRAY_DISTANCE * (high - low)
            column[(column < low - margin) | (column > high + margin)] = torch.nan
    return kept


class DateRange(nn.Module):
    """Draws local times, and rounds them to each column's grid. A buffer has a value for each column."""

    low: Tensor  # the ends of `Marginal`, which are not the real extremes
    high: Tensor
    knots: Tensor  # (columns, intervals + 1): its quantiles
    step: Tensor  # in seconds
    start: Tensor  # of the steps, within the first one since 1970
    is_monthly: Tensor  # if so, `step` and `start` are in average months
    day_of_month: Tensor  # then the seconds from the start of a month; negative for its last day

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.resolutions = [column.resolution for column in columns]
        for name in DateRange.__annotations__:
            self.register_buffer(name, torch.zeros(len(columns)))

    def fit(self, local: Tensor, holders: Tensor | None) -> None:
        """Learn from `local` times, `(rows, columns)`."""
        grids = torch.tensor(list(map(_find_date_grid, local.T, self.resolutions)), dtype=local.dtype).T
        self.step, self.start, self.day_of_month = (row.clone() for row in grids[:3])
        self.is_monthly = grids[3] > 0
        marginals = (
            Marginal.fit(own, None if holders is None else holders.numpy()) for own in local.T.numpy()
        )
        probabilities = np.linspace(0, 1, _INTERVALS + 1)
        self.knots = torch.from_numpy(np.stack([own.quantiles(probabilities) for own in marginals]))
        self.low, self.high = self.round(self.knots[:, 0]), self.round(self.knots[:, -1])

    def quantiles(self, probabilities: Tensor) -> Tensor:
        """Local times for `probabilities`, `(rows, columns)`."""
        places = probabilities * _INTERVALS
        passed = places.floor().clamp(max=_INTERVALS - 1)
        at = torch.arange(len(self.knots), device=places.device) * (_INTERVALS + 1) + passed.long()
        starts, ends = look_up(self.knots.flatten(), at), look_up(self.knots.flatten(), at + 1)
        return starts + (places - passed).double() * (ends - starts)

    def round(self, local: Tensor) -> Tensor:
        """The nearest times on the grid."""
        rounded = ((local - self.day_of_month - self.start) / self.step).round() * self.step + self.start
        if not self.is_monthly.any():
            return rounded
        return torch.where(self.is_monthly, _month_start(rounded + MONTH / 2) + self.day_of_month, rounded)


def _month_start(local: Tensor) -> Tensor:
    days = (local / DAY).floor()
    return (days + 1 - civil_date(days)[2]) * DAY


def _find_date_grid(column: Tensor, resolution: float) -> tuple[float, float, float, bool]:
    """The `step`, `start`, `day_of_month` and `is_monthly` of a column's local times."""
    distinct, counts = column[~column.isnan()].unique(return_counts=True)
    if not len(distinct):
        return resolution, 0, 0, False
    for shift in (0, DAY) if len(distinct) > 2 or resolution >= MONTH else ():  # the latter for months' ends
        starts = _month_start(distinct + shift)
        if len(offsets := (distinct - starts).unique()) == 1:
            months = (starts / MONTH).round().long().numpy()
            step = math.gcd(12, *(np.diff(months) if len(months) > 2 else [round(resolution / MONTH)]))
            return step * MONTH, months[0] % step * MONTH, float(offsets), True
    scale, start, step = find_grid(distinct.numpy(), counts.numpy())
    # Later rows must lie on it too, which a step that does not divide a week cannot promise.
    step = math.gcd(int(step), int(WEEK * scale)) if step else min(resolution, DAY) * scale
    return step / scale, start % step / scale, 0, False
