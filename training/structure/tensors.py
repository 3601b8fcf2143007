"""Ragged lists as padded tensors, with which a graph applies any number of rules in the same few ops.

In this package a tensor of cells is `(columns, rows)`, since ONNX Runtime gathers whole rows of a matrix far
faster than cells within them.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding


def indices(values: Iterable[int]) -> Tensor:
    """`(count,)`, int64 even if empty."""
    return torch.tensor(list(values), dtype=torch.int64)


def constants(values: Iterable[float], dtype: torch.dtype = torch.float64) -> Tensor:
    """`(count, 1)`, to broadcast over rows."""
    return torch.tensor(list(values), dtype=dtype)[:, None]


def flags(values: Iterable[bool]) -> Tensor:
    """Boolean `constants`."""
    return constants(values, torch.bool)


def padded(groups: Iterable[Sequence[int]]) -> Tensor:
    """`(groups, longest)` indices for `gather`, padded with -1."""
    groups = list(groups)
    longest = max([1, *map(len, groups)])
    return indices(at for group in groups for at in (*group, *[-1] * (longest - len(group)))).view(
        -1, longest
    )


def gather(values: Tensor, at: Tensor, fill: float) -> Tensor:
    """The rows of `values` that `at` names, `(*at.shape, rows)`, with `fill` where it is -1."""
    taken = embedding(at.clamp(min=0), values)
    return taken if (at >= 0).all() else taken.masked_fill(at[..., None] < 0, fill)


def any_of(conditions: Tensor, groups: Tensor) -> Tensor:
    """`(groups, rows)`: whether any of a `padded` group's `conditions` holds."""
    return gather(conditions.float(), groups, 0).sum(1) > 0


def is_finite(values: Tensor) -> Tensor:
    """`values.isfinite()`, in fewer ops."""
    return values.abs() < torch.inf


def fill_nan(values: Tensor, others: Tensor) -> Tensor:
    """`values`, with `others` where they are NaN."""
    return torch.where(values.isnan(), others, values)
