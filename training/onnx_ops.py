"""Look-ups and random draws, in the forms that export as fast ONNX."""

import math

import torch
from torch import Tensor
from torch.jit import is_tracing  # pyright: ignore[reportPrivateImportUsage]
from torch.nn.functional import embedding

_FEW_COLUMNS = 128


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, as a plain Gather."""
    return embedding(indices, table[:, None]).squeeze(-1)


def select_columns(values: Tensor, columns: Tensor) -> Tensor:
    """`values[:, columns]`, of finite `values`.

    ONNX Runtime gathers along the last axis a cell at a time, which costs as much as some hundred
    multiplications. So from a few columns, a graph multiplies by a matrix of zeros and ones instead.
    """
    if is_tracing() and values.shape[1] <= _FEW_COLUMNS:
        return values @ (torch.arange(int(values.shape[1]))[:, None] == columns).to(values.dtype)
    return values.index_select(1, columns)


def normal_cdf(noise: Tensor) -> Tensor:
    """Turn standard normal `noise` into uniform draws from 0 to 1."""
    return (1 + torch.erf(noise / math.sqrt(2))) / 2


def search_sorted(edges: Tensor, values: Tensor) -> Tensor:
    """How many `edges`, `(..., count)`, are at most `values`, `(..., 1)`.

    With cumulative probabilities and uniform draws, this samples an index. Rounding can leave the last
    probability short of 1, so the caller bounds the result.
    """
    return (edges <= values).float().sum(-1).long()  # ONNX Runtime adds floats far faster than integers
