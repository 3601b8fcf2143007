"""Warm start: copy the promoted version's scaling and weights into a model that may have more categories."""

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..features import CodesKind, DataKind
from ..features.categories import CategoriesKind
from ..features.image import ImageKind
from ..features.numbers import NumbersKind
from ..features.table import TableKind
from ..features.text import TextKind


def inherit_scaling(kind: DataKind, earlier: DataKind, examples: Examples) -> Tensor:
    """Make the fitted `kind` give an old row its old features. Ranges stay those of the new `examples`.

    Returns the index of each old feature among the new features, `(earlier.width,)`.
    """
    positions = torch.arange(earlier.width)
    match kind, earlier:
        case TableKind(), TableKind():
            if bool(kind.dates) != bool(earlier.dates):  # its source was replaced by one of another format
                return positions[:0]
            if kind.dates and earlier.dates:
                kind.dates.inherit(earlier.dates, kind.date_columns(examples.inputs), examples.holders)
            parts = zip(kind.parts, earlier.parts, strict=True)
            return torch.cat(
                [own.features.start + inherit_scaling(own.kind, old.kind, examples) for own, old in parts]
            )
        case NumbersKind(), NumbersKind():
            kind.inherit(earlier)
        case CategoriesKind(), CategoriesKind():
            positions = (kind.slot_value < earlier.sizes[kind.slot_column]).nonzero()[:, 0]
            kind.shares[positions] = earlier.shares
        case TextKind(), TextKind():
            kind.centre, kind.gain = earlier.centre, earlier.gain
        case ImageKind(), ImageKind():
            kind.mean, kind.offset = earlier.mean, earlier.offset
        case CodesKind(), CodesKind():
            kind.mean = earlier.mean
    return positions


def inherit_weights(model: nn.Module, earlier: nn.Module, positions: Tensor, width: int) -> None:
    """Copy each parameter. A new category's weights start at 0, so old rows keep their outputs."""
    before = dict(earlier.named_parameters())
    for name, weights in model.named_parameters():
        old = before.get(name)
        if old is None or old.ndim != weights.ndim or name.startswith(("kind.source.", "source.")):
            continue  # a source keeps its own weights
        for axis, size in enumerate(weights.shape):
            old = _expand(old, axis, size, positions, width)
        if old.shape == weights.shape:
            weights.copy_(old)
        elif old.shape[1:] == weights.shape[1:] and len(old) < len(weights):
            weights[: len(old)] = old  # further rows are a new class's


def _expand(old: Tensor, axis: int, size: int, positions: Tensor, width: int) -> Tensor:
    """Pad `old` to `size` along `axis`, if that axis runs over the features, once or several times."""
    copies = size // width
    if size == old.shape[axis] or (size, old.shape[axis]) != (copies * width, copies * len(positions)):
        return old
    index = torch.cat([positions + copy * width for copy in range(copies)])
    return old.new_zeros(*old.shape[:axis], size, *old.shape[axis + 1 :]).index_copy(axis, index, old)
