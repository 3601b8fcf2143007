"""Random views of rows that keep their meaning, made for a whole batch at once.

Fresh draws of images that, unlike a view, are as sharp as the images themselves.
"""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..features import Cells, DataKind

Flips = Literal["none", "horizontal", "all"]  # "all" is both mirrors, and quarter turns of a square

# At a strength of 1, which leaves a digit or a letter what it was.
_SWAPPED = 0.3  # of a table's cells
_LEAST_AREA = 0.4  # of an image, in a crop
_STRETCH = 4 / 3
_TURN = math.radians(15)
_SLACK = 0.04  # of a side: how far a crop may pass the edge
_LIGHT = 0.2  # the most that brightness and contrast change, as a logarithm
_TINT = 0.03  # the same for each channel alone


def view(kind: DataKind, cells: Cells, strength: float = 1.0, flips: Flips = "none") -> Cells:
    """Each row changed in its own way."""
    if kind.shape is None:
        return swapped(kind, cells, 1 - (1 - _SWAPPED) ** strength)
    black = kind.zeros(cells.features[:1])
    assert black is not None
    places = _crops(cells.features, kind.shape, strength, flips)
    pixels = _relit(_sampled(cells.features - black, kind.shape, places), strength)
    features = pixels.permute(0, 2, 3, 1).flatten(1).add_(black)
    if cells.given is None:
        return Cells(features)
    given = _sampled(cells.given, kind.shape, places).round().permute(0, 2, 3, 1).flatten(1)
    return Cells(features * given, given)


def swapped(kind: DataKind, cells: Cells, share: float) -> Cells:
    """Bahri et al. (2022): a `share` of the cells come from other rows of the batch, a gap as a gap."""
    rows, device = len(cells.features), cells.features.device
    others = torch.randint(rows, (rows, kind.columns), device=device)
    own = torch.arange(rows, device=device)[:, None]
    donors = kind.spread(others.where(torch.rand(others.shape, device=device) < share, own))
    return Cells(
        cells.features.gather(0, donors), None if cells.given is None else cells.given.gather(0, donors)
    )


def _between(like: Tensor, *shape: int) -> Tensor:
    """Uniform from -1 to 1, `(*shape, rows)`."""
    return torch.empty(*shape, len(like), device=like.device).uniform_(-1, 1)


def _crops(like: Tensor, shape: tuple[int, int, int], strength: float, flips: Flips) -> Tensor:
    """Where each pixel of a stretched, turned crop lies in its image: `(rows, H, W, 2)`, x and y in ±1."""
    height, width, _ = shape
    size, stretch, turn, across, down, *coins = _between(like, 8)
    least = _LEAST_AREA**strength
    side, stretch = (least + (1 - least) * size.abs()).sqrt(), _STRETCH ** (strength * stretch / 2)
    wide, tall = side * stretch, side / stretch
    across, down = (
        draw * ((1 - half).abs() + 2 * _SLACK * strength) for draw, half in ((across, wide), (down, tall))
    )
    cos, sin = (turn * _TURN * strength).cos(), (turn * _TURN * strength).sin()
    if flips != "none":
        wide = wide.copysign(coins[0])
    if flips == "all":
        tall = tall.copysign(coins[1])
    # What a step to the right and a step down add to x and y. The sides' ratio keeps a turn from shearing.
    right = torch.stack([wide * cos, wide * sin * width / height], 1)
    below = torch.stack([-tall * sin * height / width, tall * cos], 1)
    if flips == "all" and height == width:
        heads = coins[2][:, None] > 0
        right, below = right.where(heads, below), below.where(heads, right)
    xs, ys = ((torch.arange(count, device=like.device) * 2 + 1) / count - 1 for count in (width, height))
    along_top = (xs[:, None] * right[:, None] + torch.stack([across, down], 1)[:, None]).flatten(
        1
    )  # (rows, W * 2)
    return torch.addcmul(along_top[:, None], ys[:, None], below.repeat(1, width)[:, None]).view(
        -1, height, width, 2
    )


def _sampled(rows: Tensor, shape: tuple[int, int, int], places: Tensor) -> Tensor:
    """`(rows, C, H, W)`."""
    images = rows.view(-1, *shape).permute(0, 3, 1, 2)
    return grid_sample(images, places, padding_mode="border", align_corners=False)


def _relit(pixels: Tensor, strength: float) -> Tensor:
    """`pixels`, `(rows, C, H, W)` from 0 to 1, with another brightness, contrast and tint."""
    brightness, contrast = (_between(pixels, 2) * _LIGHT * strength).exp()[..., None, None, None]
    gain = brightness * (_between(pixels, pixels.shape[1]).T * _TINT * strength).exp()[..., None, None]
    grey = pixels.mean((1, 2, 3), keepdim=True)
    return pixels.mul_(gain * contrast).add_(gain * (1 - contrast) * grey).clamp_(0, 1)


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
