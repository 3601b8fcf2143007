"""Another model's codes, for `--from` chains. Its encoder and decoder go into the new graphs.

Rows on their way through a chain of models, each of which reads the codes of the one before.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .base import Cells, DataKind

if TYPE_CHECKING:
    from ..methods.base import Method


class Codes(DataKind):
    """Features are the source's centred codes. Predictions and outputs are the source's own.

    If the source has no decoder, a prediction is of the features, and is only ever scored.
    """

    mean: Tensor

    def __init__(self, source: "Method") -> None:
        super().__init__()
        self.source = source.requires_grad_(False)
        self.width = source.code_size
        self.columns, self.dtype = source.kind.columns, source.kind.dtype
        self.encodes_gaps, self.noise_width = source.kind.encodes_gaps, source.kind.noise_width
        self.decodes = source.decodes
        self.register_buffer("mean", torch.zeros(self.width))

    def fit(self, inputs: Tensor) -> None:
        """Unlike other kinds, it takes the source's codes of the rows, which `Examples` keeps."""
        self.mean = inputs.mean(0)

    def centred(self, codes: Tensor) -> Cells:
        return Cells(codes - self.mean)

    def cells(self, inputs: Tensor, gaps: bool = True) -> Cells:
        return self.centred(self.source.encode(self.source.kind.cells(inputs, gaps)))

    def as_prediction(self, features: Tensor) -> Tensor:
        return self.source.decode(features + self.mean) if self.decodes else features

    def typical(self) -> Tensor:
        return self.source.kind.typical()

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        if not self.decodes:
            return (prediction - self.cells(inputs).features).square()
        return self.source.kind.errors(prediction, inputs)

    def outputs(self, prediction: Tensor) -> Tensor:
        return self.source.kind.outputs(prediction)

    def plausible(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.source.kind.plausible(prediction, noise)

    def fit_scatter(self, prediction: Tensor, inputs: Tensor) -> None:
        self.source.kind.fit_scatter(prediction, inputs)


def root_kind(kind: DataKind) -> DataKind:
    """The kind of the rows themselves."""
    return root_kind(kind.source.kind) if isinstance(kind, Codes) else kind


def seen_by(kind: DataKind, cells: Cells) -> Cells:
    """The `cells` of the root kind as cells of `kind`."""
    if not isinstance(kind, Codes):
        return cells
    return kind.centred(kind.source.encode(seen_by(kind.source.kind, cells)))
