"""Numbers that a category all but fixes, as a city does a latitude, and their offsets from its centre.

Such a number lies in a few narrow clumps, which a model of few rows would blur. Its offset has only one.
"""

from math import nan

import numpy as np
import torch
from torch import Tensor

from ..features.common_values import common_values
from ..features.grid import find_grid, round_to_grid
from ..layers import FittedModule
from ..onnx_ops import look_up
from .statistics import explained_shares, middle_mean, spread
from .tensors import constants, fill_nan, indices

_MAX_KEYS, _MAX_OFFSETS = 32, 64  # columns
_MIN_EXPLAINED = 0.85  # of the variance, faults included: a quick test before the robust one
_MAX_SPREAD = 0.1  # of the offsets, as a share of the number's
_MIN_COVERED = 0.3  # the share of rows whose key is common enough to have a centre


class Offsets(FittedModule):
    """Takes cells `(columns, rows)`. A buffer has a value for each such number."""

    columns: Tensor
    keys: Tensor  # its category
    sizes: Tensor  # of that category
    grids: Tensor  # (3, offsets): see `find_grid`
    starts: Tensor  # of its table in `centres`
    centres: Tensor  # for each of the key's values, after a NaN for any other

    def fit(
        self, cells: np.ndarray, numbers: list[int], sizes: dict[int, int], holders: np.ndarray | None
    ) -> None:
        """Find the best key for each of the columns `numbers`, among the categories with these `sizes`."""
        best: dict[int, tuple[float, int, np.ndarray]] = {}
        for key in list(sizes)[:_MAX_KEYS] if numbers else ():
            codes = np.where(cells[key] >= 0, cells[key], nan)
            groups = {int(value): codes == value for value in common_values(codes, holders)[0]}
            if not groups or np.mean(sum(groups.values())) < _MIN_COVERED:
                continue
            explained = explained_shares(codes, cells[numbers])
            for at in np.array(numbers)[explained > _MIN_EXPLAINED][:_MAX_OFFSETS].tolist():
                table = np.full(1 + sizes[key], nan)
                for value, members in groups.items():
                    table[1 + value] = middle_mean(cells[at, members], nan)
                share = spread(cells[at] - table[np.nan_to_num(codes + 1).astype(int)]) / (
                    spread(cells[at]) or nan
                )
                if 0 < share < best.get(at, (_MAX_SPREAD,))[0]:
                    best[at] = share, key, table
        found = list(best.items())[:_MAX_OFFSETS]
        tables = [table for _, (*_, table) in found]
        self.columns, self.keys = indices(at for at, _ in found), indices(key for _, (_, key, _) in found)
        self.sizes = constants(len(table) - 1 for table in tables)
        given = (own[~np.isnan(own)] for own in cells[self.columns.tolist()])
        self.grids = (
            torch.tensor(
                [find_grid(*np.unique(own, return_counts=True)) for own in given], dtype=torch.float64
            )
            .view(-1, 3)
            .T.contiguous()
        )
        self.starts = indices([0, *map(len, tables)]).cumsum(0)[:-1, None]
        self.centres = torch.tensor(np.concatenate([[], *tables]))

    def __len__(self) -> int:
        return len(self.columns)

    def split(self, cells: Tensor) -> Tensor:
        """The offsets, `(offsets, rows)`."""
        return cells.index_select(0, self.columns) - self._centres_of(cells)

    def join(self, cells: Tensor, offsets: Tensor) -> Tensor:
        """`cells` with each such number at its offset, wherever its key has a centre."""
        moved = round_to_grid((self._centres_of(cells) + offsets).T, self.grids).T
        return cells.index_put((self.columns,), fill_nan(moved, cells.index_select(0, self.columns)))

    def _centres_of(self, cells: Tensor) -> Tensor:
        codes = cells.index_select(0, self.keys)
        entries = (codes + 1).masked_fill(~((codes >= 0) & (codes < self.sizes)), 0)
        return look_up(self.centres, entries.long() + self.starts)
