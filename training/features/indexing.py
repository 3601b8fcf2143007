"""Indexing, in the forms that export as fast ONNX."""

import torch
from torch import Tensor
from torch.jit import is_tracing  # pyright: ignore[reportPrivateImportUsage]
from torch.nn.functional import embedding

_FEW_COLUMNS = 128


def looked_up(table: Tensor, places: Tensor) -> Tensor:
    """`table[places]`, as a plain Gather."""
    return embedding(places, table[:, None]).squeeze(-1)


def picked(values: Tensor, columns: Tensor) -> Tensor:
    """`values[:, columns]`, of finite `values`.

    ONNX Runtime gathers along the last axis a cell at a time, which costs as much as some hundred
    multiplications. So from a few columns, a graph multiplies by a matrix of zeros and ones instead.
    """
    if is_tracing() and values.shape[1] <= _FEW_COLUMNS:
        return values @ (torch.arange(int(values.shape[1]))[:, None] == columns).to(values.dtype)
    return values.index_select(1, columns)
