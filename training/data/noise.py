"""Ways to corrupt rows. `strength` is `(rows, 1)`: a deviation, or the share of cells that are hit."""

import torch
from torch import Tensor

from ..features import Cells, DataKind

_STRAY_DEVIATION = 3.0
_STRAY_SHARE = 0.15  # of the strength; with many more, a model would doubt real tails


def gaussian(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    return Cells(cells.masked(kind.jittered(cells.features, strength)), cells.given)


def hidden(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Cells become gaps."""
    return _without(cells, _hit(kind, strength))


def patches_hidden(kind: DataKind, cells: Cells, strength: Tensor, side: int) -> Cells:
    """Squares of `side` pixels become gaps, in all channels. Their grid starts anywhere."""
    assert kind.shape is not None
    height, width, channels = kind.shape
    down, across = ((torch.arange(size) + torch.randint(side, ())) // side for size in (height, width))
    patch = (down[:, None] * (across[-1] + 1) + across).flatten().repeat_interleave(channels)  # (width,)
    draws = torch.rand(len(strength), int(patch[-1]) + 1, device=strength.device)
    return _without(cells, (draws < strength).float().index_select(1, patch.to(strength.device)))


def masking(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Pixels turn black, and a table's cells become gaps."""
    zeros = kind.zeros(cells.features)
    return hidden(kind, cells, strength) if zeros is None else _replaced(kind, cells, strength, zeros)


def salt_and_pepper(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Cells go to their least or greatest value, or to any category. Half as many are hit: it is harsher."""
    return _replaced(kind, cells, strength / 2, kind.extremes(cells.features))


def strays(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """A few cells of a table go far wrong, so that a model learns to tell which."""
    wild = kind.jittered(kind.extremes(cells.features), torch.full_like(strength, _STRAY_DEVIATION))
    return _replaced(kind, cells, strength * _STRAY_SHARE, wild)


def flag_width(kind: DataKind) -> int:
    """How many inputs `flagged` adds. An image's `encode` graph has no mask, so it gets none."""
    return kind.width if kind.encodes_gaps else 0


def flagged(kind: DataKind, cells: Cells) -> Tensor:
    """A table's features, then which of them are gaps: a gap is not the same as the mean."""
    if not flag_width(kind) or cells.given is None:
        return cells.features
    return torch.cat([cells.features, 1 - cells.given], 1)


def _without(cells: Cells, hit: Tensor) -> Cells:
    kept = 1 - hit
    return Cells(cells.features * kept, cells.masked(kept))


def _replaced(kind: DataKind, cells: Cells, strength: Tensor, others: Tensor) -> Cells:
    return Cells(cells.masked(torch.lerp(cells.features, others, _hit(kind, strength))), cells.given)


def _hit(kind: DataKind, strength: Tensor) -> Tensor:
    draws = torch.rand(len(strength), kind.columns, device=strength.device)
    return kind.spread((draws < strength).float())
