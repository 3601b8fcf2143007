"""A low-rank sketch: wide rows on their leading principal axes, where early k-means steps are cheap.

A prototype is a mean of many rows, so nearly all of it lies along those axes, and they decide its members.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..data.examples import Examples
from ..features import Cells

_AXES = 64
_AXIS_ROWS = 1024
_MAX_CELLS = 2**25


class Sketch(NamedTuple):
    """A sample of rows, projected if they are wide."""

    cells: Cells  # (rows, axes), in random order
    axes: Tensor | None  # (width, axes); None where the rows were narrow enough as they are

    @classmethod
    def of(cls, examples: Examples, most: int) -> Self:
        """The sketch of at most `most` of the examples."""
        indices = torch.randperm(len(examples))[: min(most, max(256, _MAX_CELLS // examples.kind.width))]
        if examples.kind.width <= 2 * _AXES or len(examples) < _AXIS_ROWS:
            return cls(examples.cells(indices), None)
        first, *others = indices.split(_AXIS_ROWS)
        features = examples.cells(first).features
        axes = torch.svd_lowrank(features, q=_AXES, niter=1)[2]
        parts = [features @ axes, *(examples.cells(part).features @ axes for part in others)]
        return cls(Cells(torch.cat(parts)), axes)

    def project(self, points: Tensor) -> Tensor:
        """`(points, width)` to `(points, axes)`."""
        return points if self.axes is None else points @ self.axes

    def unproject(self, points: Tensor) -> Tensor:
        """`(points, axes)` to `(points, width)`."""
        return points if self.axes is None else points @ self.axes.T
