"""Another model's codes as data, for `--from` chains. Its encoder and decoder go into the new graphs."""

from typing import Protocol, Self

import torch
from torch import Tensor, nn

from .base import Cells, DataKind


class CodeSource(Protocol):
    """The part of a fitted method that the next model in a chain uses."""

    kind: DataKind

    @property
    def code_size(self) -> int: ...

    @property
    def decodes(self) -> bool: ...

    def encode(self, cells: Cells) -> Tensor:
        """Codes, `(rows, code_size)`."""
        ...

    def decode(self, codes: Tensor) -> Tensor:
        """A prediction, `(rows, kind.width)`."""
        ...

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze the weights."""
        ...


class CodesKind(DataKind):
    """Features are the source's centred codes. Predictions and outputs are the source's own.

    If the source has no decoder, a prediction is of the features, and is only ever scored.
    """

    def __init__(self, source: CodeSource) -> None:
        super().__init__()
        self.source = source.requires_grad_(False)
        self.width = source.code_size
        self.columns, self.dtype = source.kind.columns, source.kind.dtype
        self.encodes_missing, self.noise_width = source.kind.encodes_missing, source.kind.noise_width
        self.decodes = source.decodes
        self.mean = nn.Buffer(torch.zeros(self.width))

    @property
    def input_width(self) -> int:
        return self.source.kind.input_width

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        """Unlike other kinds, it takes the source's codes of the rows, which `Examples` keeps."""
        self.mean = inputs.mean(0)

    def protect(self, inputs: Tensor, holders: Tensor | None) -> None:
        self.source.kind.protect(inputs, holders)

    def centre_codes(self, codes: Tensor) -> Cells:
        """The source's `codes` as this kind's features."""
        return Cells(codes - self.mean)

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        return self.centre_codes(self.source.encode(self.source.kind.cells(inputs, maybe_missing)))

    def as_prediction(self, features: Tensor) -> Tensor:
        return self.source.decode(features + self.mean) if self.decodes else features

    def mean_prediction(self) -> Tensor:
        return self.source.kind.mean_prediction()

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        if not self.decodes:
            return (prediction - self.cells(inputs).features).square()
        return self.source.kind.errors(prediction, inputs)

    def outputs(self, prediction: Tensor) -> Tensor:
        return self.source.kind.outputs(prediction)

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.source.kind.valid_outputs(prediction, noise)

    def align_dates(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        return self.source.kind.align_dates(outputs, inputs)

    def decoded(self, prediction: Tensor) -> Tensor:
        return self.source.kind.decoded(prediction)

    def fills(self, prediction: Tensor) -> Tensor:
        return self.source.kind.fills(prediction)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        self.source.kind.fit_residual_std(prediction, inputs)

    def fit_spikes(self, sampled: Tensor, imputed: Tensor, inputs: Tensor) -> None:
        self.source.kind.fit_spikes(sampled, imputed, inputs)


def root_kind(kind: DataKind) -> DataKind:
    """The kind of the user's rows, at the start of a chain."""
    return root_kind(kind.source.kind) if isinstance(kind, CodesKind) else kind


def encode_along_chain(kind: DataKind, cells: Cells) -> Cells:
    """Pass `cells` of the root kind through each encoder of the chain that ends in `kind`."""
    if not isinstance(kind, CodesKind):
        return cells
    return kind.centre_codes(kind.source.encode(encode_along_chain(kind.source.kind, cells)))
