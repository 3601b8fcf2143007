"""Ways to corrupt rows. `strength` is `(rows, 1)`: a deviation, or the share of cells that are hit."""

import torch
from torch import Tensor

from .kinds import Cells, DataKind

_STRAY_DEVIATION = 3.0
_STRAY_SHARE = 0.15  # of the strength; with many more, a model would doubt real tails


def gaussian(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    return Cells(cells.masked(kind.jittered(cells.features, strength)), cells.given)


def hidden(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Cells become gaps."""
    kept = 1 - _hit(kind, strength)
    return Cells(cells.features * kept, cells.masked(kept))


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


def _replaced(kind: DataKind, cells: Cells, strength: Tensor, others: Tensor) -> Cells:
    return Cells(cells.masked(torch.lerp(cells.features, others, _hit(kind, strength))), cells.given)


def _hit(kind: DataKind, strength: Tensor) -> Tensor:
    draws = torch.rand(len(strength), kind.columns, device=strength.device)
    return kind.spread((draws < strength).float())
