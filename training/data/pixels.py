"""Fresh draws of images that, unlike a view, are as sharp as the images themselves."""

import torch
from torch import Tensor

from ..kinds import Cells, DataKind


def shifted(kind: DataKind, cells: Cells, reach: int) -> Cells:
    """Each image moved by up to `reach` whole pixels each way. Its edge fills the space that it leaves."""
    assert kind.shape is not None
    height, width, channels = kind.shape
    rows, device = len(cells.features), cells.features.device

    def sources(size: int) -> Tensor:
        moves = torch.randint(-reach, reach + 1, (rows, 1), device=device)
        return (torch.arange(size, device=device) + moves).clamp(0, size - 1)  # (rows, size)

    along = (sources(width)[..., None] * channels + torch.arange(channels, device=device)).flatten(1)
    places = (sources(height)[..., None] * width * channels + along[:, None]).flatten(1)
    black = _black(kind, cells)
    features = (cells.features - black).gather(1, places).add_(black)
    if cells.given is None:
        return Cells(features)
    given = cells.given.gather(1, places)
    return Cells(features * given, given)


def binarised(kind: DataKind, cells: Cells) -> Cells:
    """Each pixel white with the probability of its brightness, or else black."""
    black = _black(kind, cells)
    white = torch.rand_like(cells.features).add_(black).lt_(cells.features)
    return Cells(cells.masked(white.add_(black)), cells.given)


def _black(kind: DataKind, cells: Cells) -> Tensor:
    black = kind.zeros(cells.features[:1])
    assert black is not None
    return black
