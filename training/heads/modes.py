"""A number's modes: its few values or its spike, which the imputer predicts as classes.

A mean would fill a refund that is mostly 0 with a small sum, and a plan of 30 or 90 days with 60.
"""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from ..features.common_values import common_values
from ..structure.derived import HeadColumn
from ..structure.tensors import fill_nan, gather

_MAX_MODES = 6
_MAX_COLUMNS = 64  # each adds to the imputer's width
_MIN_ODDS = 2  # how many times as likely a mode must be as the one that is nearest the mean
_FEW_VALUES_SHARE = 0.9  # of the cells, that the modes hold
_SPIKE_SHARE, _SPIKE_LEAD = 0.3, 3  # of the cells, and times the next value's count


def with_modes(columns: Sequence[HeadColumn], rows: Tensor, holders: Tensor | None) -> list[HeadColumn]:
    """`columns` with the modes that they have in `rows`, `(rows, columns)`."""
    found, left = [], _MAX_COLUMNS
    for column, cells in zip(columns, rows.T.numpy(), strict=True):
        is_open = left and column.is_imputed and not column.size
        modes = _find_modes(cells, None if holders is None else holders.numpy()) if is_open else ()
        found.append(column._replace(modes=modes))
        left -= bool(modes)
    return found


def _find_modes(cells: np.ndarray, holders: np.ndarray | None) -> tuple[float, ...]:
    (values, counts), given = common_values(cells, holders), cells[~np.isnan(cells)]
    if not len(values) or np.isin(given, (0, 1)).all() or not np.ptp(given):
        return ()
    order = np.argsort(-counts)[:_MAX_MODES]
    first, second = np.append(counts[order], 0)[:2]
    # On a scale such as 1 to 5, rounding the mean does as well, unless it gives a rare value.
    is_scale = len(values) > 1 and np.diff(values).min() == np.median(np.diff(values)) == 1
    if is_scale and _MIN_ODDS * np.count_nonzero(given == given.mean().round()) >= first:
        return ()
    if counts[order].sum() >= _FEW_VALUES_SHARE * len(given):
        return tuple(values[order].tolist())
    return (float(values[order[0]]),) if first >= max(_SPIKE_SHARE * len(given), _SPIKE_LEAD * second) else ()


class Modes(nn.Module):
    """Appends a category to rows for each column that has modes: which of them its cell is, or none."""

    def __init__(self, columns: Sequence[HeadColumn]) -> None:
        super().__init__()
        own = {at: column for at, column in enumerate(columns) if column.modes}
        self.width = len(columns)
        self.columns = [HeadColumn(column.sources, len(column.modes) + 1) for column in own.values()]
        # Class 0 is for any other value.
        values = [
            [torch.nan, *column.modes, *[torch.nan] * (_MAX_MODES - len(column.modes))]
            for column in own.values()
        ]
        self.values = nn.Buffer(torch.tensor(values, dtype=torch.float64), persistent=False)
        self.at = nn.Buffer(torch.tensor(list(own), dtype=torch.int64), persistent=False)
        sizes = [column.size for column in self.columns]
        self.classes, starts = sum(sizes), accumulate(sizes, initial=0)
        spans = [
            [*range(start, start + size), *[-1] * (1 + _MAX_MODES - size)]
            for start, size in zip(starts, sizes, strict=False)
        ]
        self.logits_at = nn.Buffer(torch.tensor(spans, dtype=torch.int64), persistent=False)

    def append(self, rows: Tensor) -> Tensor:
        """`(rows, columns)` followed by their classes."""
        if not self.columns:
            return rows
        cells = rows.index_select(1, self.at)
        classes = (cells[:, :, None] == self.values).float() @ torch.arange(_MAX_MODES + 1.0)
        return torch.cat([rows, classes.double().masked_fill(cells.isnan(), torch.nan)], 1)

    def choose(self, rows: Tensor, prediction: Tensor) -> Tensor:
        """The imputer's `rows` without the classes, and with a mode wherever its `prediction` favours one.

        Where a few values are about as likely, the one nearest the mean is the least wrong, and so it stays.
        """
        if not self.columns:
            return rows
        cells, logits = (
            rows[:, : self.width].T,
            gather(prediction[:, -self.classes :].T, self.logits_at, -torch.inf),
        )
        means, values = cells.index_select(0, self.at), self.values[:, :, None]
        distances = (means[:, None] - values).abs().masked_fill(values.isnan(), torch.inf)
        is_near = (distances == distances.amin(1, keepdim=True)) | values.isnan()  # (columns, classes, rows)
        modes = self.values.gather(1, (logits + is_near.float() * math.log(_MIN_ODDS)).argmax(1))
        return cells.index_put((self.at,), fill_nan(modes, means)).T
