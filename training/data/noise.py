"""Corruption."""

import torch
from torch import Tensor

from ..features import Cells, DataKind

# Corruptions. `strength` is `(rows, 1)`: a standard deviation, or the share of cells that are changed.

_OUTLIER_STD = 3.0
_OUTLIER_SHARE = 0.15  # of the strength; with many more outliers, a model would doubt real tails


def gaussian(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Add Gaussian noise to numbers and pixels."""
    return Cells(cells.masked(kind.add_noise(cells.features, strength)), cells.given)


def hidden(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Make random cells missing."""
    return _hide(cells, _random_mask(kind, strength))


def patches_hidden(kind: DataKind, cells: Cells, strength: Tensor, side: int) -> Cells:
    """Make random squares of `side` pixels missing, in all channels. Their grid has a random offset."""
    assert kind.shape is not None
    height, width, channels = kind.shape
    down, across = ((torch.arange(size) + torch.randint(side, ())) // side for size in (height, width))
    patch = (down[:, None] * (across[-1] + 1) + across).flatten().repeat_interleave(channels)  # (width,)
    draws = torch.rand(len(strength), int(patch[-1]) + 1, device=strength.device)
    return _hide(cells, (draws < strength).float().index_select(1, patch.to(strength.device)))


def masking(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Make random pixels black, or random cells of a table missing."""
    black = kind.zeros(cells.features)
    return hidden(kind, cells, strength) if black is None else _replace(kind, cells, strength, black)


def salt_and_pepper(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Set random cells to an extreme, or to any category. It is harsh, so half as many are changed."""
    return _replace(kind, cells, strength / 2, kind.random_extremes(cells.features))


def strays(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Turn a few cells of a table into outliers, so that a model learns to tell which."""
    outliers = kind.add_noise(kind.random_extremes(cells.features), torch.full_like(strength, _OUTLIER_STD))
    return _replace(kind, cells, strength * _OUTLIER_SHARE, outliers)


def flag_width(kind: DataKind) -> int:
    """How many inputs `flagged` adds. An image's `encode` graph has no mask, so it gets none."""
    return kind.width if kind.encodes_gaps else 0


def flagged(kind: DataKind, cells: Cells) -> Tensor:
    """A table's features, then which of them are missing: a missing value is not the same as the mean."""
    if not flag_width(kind) or cells.given is None:
        return cells.features
    return torch.cat([cells.features, 1 - cells.given], 1)


def _hide(cells: Cells, mask: Tensor) -> Cells:
    kept = 1 - mask
    return Cells(cells.features * kept, cells.masked(kept))


def _replace(kind: DataKind, cells: Cells, strength: Tensor, others: Tensor) -> Cells:
    return Cells(cells.masked(torch.lerp(cells.features, others, _random_mask(kind, strength))), cells.given)


def _random_mask(kind: DataKind, strength: Tensor) -> Tensor:
    draws = torch.rand(len(strength), kind.columns, device=strength.device)
    return kind.expand_columns((draws < strength).float())
