"""Augmentation and corruption: random changes to a whole batch of rows at once.

A corruption's `strength` is `(rows, 1)`: a standard deviation, or the share of cells that are changed.
"""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..features import Cells, DataKind

Flips = Literal["none", "horizontal", "all"]  # "all" is both mirrors, and quarter turns of a square

# A random view's changes at a strength of 1, which leaves a digit or a letter what it was.
_SWAPPED = 0.3  # share of a table's cells
_MIN_AREA = 0.4  # share of an image, in a crop
_MAX_ASPECT = 4 / 3
_MAX_ANGLE = math.radians(15)
_OVERHANG = 0.04  # share of a side by which a crop may pass the edge
_LIGHT = 0.2  # the most that brightness and contrast change, as a logarithm
_TINT = 0.03  # the same for each channel alone

_OUTLIER_STD = 3.0
_OUTLIER_SHARE = 0.15  # of the strength; with many more outliers, a model would doubt real tails


def random_view(kind: DataKind, cells: Cells, strength: float = 1.0, flips: Flips = "none") -> Cells:
    """A random view of each row: an image is cropped, rotated and recoloured; a table's cells are swapped."""
    if kind.shape is None:
        return swap_cells(kind, cells, 1 - (1 - _SWAPPED) ** strength)
    shape, grid = kind.shape, _random_crop_grid(cells.features, kind.shape, strength, flips)

    def crop(rows: Tensor, is_mask: bool) -> Tensor:
        images = rows.view(-1, *shape).permute(0, 3, 1, 2)
        images = grid_sample(images, grid, padding_mode="border", align_corners=False)
        images = images.round() if is_mask else _jitter_colours(images, strength)
        return images.permute(0, 2, 3, 1).flatten(1)

    return _transform_images(kind, cells, crop)


def swap_cells(kind: DataKind, cells: Cells, share: float) -> Cells:
    """Take a `share` of the cells, missing ones too, from other rows of the batch (Bahri et al., 2022)."""
    rows, device = len(cells.features), cells.features.device
    others = torch.randint(rows, (rows, kind.columns), device=device)
    own = torch.arange(rows, device=device)[:, None]
    donors = kind.expand_columns(others.where(torch.rand(others.shape, device=device) < share, own))
    observed = None if cells.observed is None else cells.observed.gather(0, donors)
    return Cells(cells.features.gather(0, donors), observed)


def _uniform(like: Tensor, count: int) -> Tensor:
    """Uniform draws from -1 to 1, `(count, rows)`."""
    return torch.empty(count, len(like), device=like.device).uniform_(-1, 1)


def _random_crop_grid(like: Tensor, shape: tuple[int, int, int], strength: float, flips: Flips) -> Tensor:
    """Where each pixel of a stretched, rotated crop lies in its image: `(rows, H, W, 2)`, x and y in ±1."""
    height, width, _ = shape
    size, stretch, angle, across, down, *coins = _uniform(like, 8)
    least = _MIN_AREA**strength
    side, stretch = (least + (1 - least) * size.abs()).sqrt(), _MAX_ASPECT ** (strength * stretch / 2)
    wide, tall = side * stretch, side / stretch
    across = across * ((1 - wide).abs() + 2 * _OVERHANG * strength)
    down = down * ((1 - tall).abs() + 2 * _OVERHANG * strength)
    cos, sin = (angle * _MAX_ANGLE * strength).cos(), (angle * _MAX_ANGLE * strength).sin()
    if flips != "none":
        wide = wide.copysign(coins[0])
    if flips == "all":
        tall = tall.copysign(coins[1])
    # What a step to the right and a step down add to x and y. The sides' ratio prevents shearing.
    right = torch.stack([wide * cos, wide * sin * width / height], 1)
    below = torch.stack([-tall * sin * height / width, tall * cos], 1)
    if flips == "all" and height == width:
        transposes = coins[2][:, None] > 0
        right, below = right.where(transposes, below), below.where(transposes, right)
    # By hand, since `affine_grid` takes five times as long.
    xs, ys = ((torch.arange(count, device=like.device) * 2 + 1) / count - 1 for count in (width, height))
    centre = torch.stack([across, down], 1)
    middle = (xs[:, None] * right[:, None] + centre[:, None]).flatten(1)  # the middle line, (rows, W * 2)
    grid = torch.addcmul(middle[:, None], ys[:, None], below.repeat(1, width)[:, None])
    return grid.view(-1, height, width, 2)


def _jitter_colours(pixels: Tensor, strength: float) -> Tensor:
    """`pixels`, `(rows, C, H, W)` from 0 to 1, with another brightness, contrast and tint."""
    brightness, contrast = (_uniform(pixels, 2) * _LIGHT * strength).exp()[..., None, None, None]
    gain = brightness * (_uniform(pixels, pixels.shape[1]).T * _TINT * strength).exp()[..., None, None]
    grey = pixels.mean((1, 2, 3), keepdim=True)
    return pixels.mul_(gain * contrast).add_(gain * (1 - contrast) * grey).clamp_(0, 1)


def random_shift(kind: DataKind, cells: Cells, max_shift: int) -> Cells:
    """Shift each image by up to `max_shift` whole pixels each way, repeating its edge in the space left."""
    assert kind.shape is not None
    height, width, channels = kind.shape
    rows, device = len(cells.features), cells.features.device

    def sources(size: int) -> Tensor:
        moves = torch.randint(-max_shift, max_shift + 1, (rows, 1), device=device)
        return (torch.arange(size, device=device) + moves).clamp(0, size - 1)  # (rows, size)

    along = (sources(width)[..., None] * channels + torch.arange(channels, device=device)).flatten(1)
    indices = (sources(height)[..., None] * width * channels + along[:, None]).flatten(1)
    return _transform_images(kind, cells, lambda rows, _: rows.gather(1, indices))


def _transform_images(kind: DataKind, cells: Cells, transform: Callable[[Tensor, bool], Tensor]) -> Cells:
    """Apply `transform(rows, is_mask)` to the pixels, from 0 to 1, and to their mask."""
    black = _black_image(kind, cells)
    features = transform(cells.features - black, False).add_(black)
    if cells.observed is None:
        return Cells(features)
    observed = transform(cells.observed, True)
    return Cells(features * observed, observed)


def random_binarisation(kind: DataKind, cells: Cells) -> Cells:
    """Dynamic binarisation: each pixel turns white with the probability of its brightness, or else black."""
    black = _black_image(kind, cells)
    white = torch.rand_like(cells.features).add_(black).lt_(cells.features)
    return Cells(cells.masked(white.add_(black)), cells.observed)


def _black_image(kind: DataKind, cells: Cells) -> Tensor:
    black = kind.black_features(cells.features[:1])
    assert black is not None
    return black


def gaussian_noise(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Add Gaussian noise to numbers and pixels."""
    return Cells(cells.masked(kind.add_noise(cells.features, strength)), cells.observed)


def hide_cells(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Make random cells missing."""
    return _hide(cells, _random_mask(kind, strength))


def hide_patches(kind: DataKind, cells: Cells, strength: Tensor, side: int) -> Cells:
    """Make random squares of `side` pixels missing, in all channels. Their grid has a random offset."""
    assert kind.shape is not None
    height, width, channels = kind.shape
    down, across = ((torch.arange(size) + torch.randint(side, ())) // side for size in (height, width))
    patch = (down[:, None] * (across[-1] + 1) + across).flatten().repeat_interleave(channels)  # (width,)
    draws = torch.rand(len(strength), int(patch[-1]) + 1, device=strength.device)
    return _hide(cells, (draws < strength).float().index_select(1, patch.to(strength.device)))


def masking_noise(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Make random pixels black, or random cells of a table missing."""
    black = kind.black_features(cells.features)
    return hide_cells(kind, cells, strength) if black is None else _replace(kind, cells, strength, black)


def salt_and_pepper(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Set random cells to an extreme, or to any category. It is harsh, so half as many are changed."""
    return _replace(kind, cells, strength / 2, kind.random_extremes(cells.features))


def outlier_noise(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    """Turn a few cells of a table into outliers, so that a model learns to tell which."""
    outliers = kind.add_noise(kind.random_extremes(cells.features), torch.full_like(strength, _OUTLIER_STD))
    return _replace(kind, cells, strength * _OUTLIER_SHARE, outliers)


def missing_flag_width(kind: DataKind) -> int:
    """How many inputs `with_missing_flags` adds. An image's `encode` graph has no mask, so it gets none."""
    return kind.width if kind.encodes_missing else 0


def with_missing_flags(kind: DataKind, cells: Cells) -> Tensor:
    """A table's features, then which of them are missing: a missing value is not the same as the mean."""
    if not missing_flag_width(kind) or cells.observed is None:
        return cells.features
    return torch.cat([cells.features, 1 - cells.observed], 1)


def _hide(cells: Cells, mask: Tensor) -> Cells:
    kept = 1 - mask
    return Cells(cells.features * kept, cells.masked(kept))


def _replace(kind: DataKind, cells: Cells, strength: Tensor, others: Tensor) -> Cells:
    return Cells(
        cells.masked(torch.lerp(cells.features, others, _random_mask(kind, strength))), cells.observed
    )


def _random_mask(kind: DataKind, strength: Tensor) -> Tensor:
    draws = torch.rand(len(strength), kind.columns, device=strength.device)
    return kind.expand_columns((draws < strength).float())
