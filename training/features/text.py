"""The features of a table's text columns: their hashed n-grams, centred, with a squared loss."""

import math

import torch
from torch import Tensor, nn

from ...data.schema.ngrams import TEXT_FEATURES
from .base import Cells, DataKind

MAX_TOPICS = 64  # of a column: see `heads/topics.py`

_VARIANCE = 4.0  # of a text column's features together, where a number's is 1


def text_features(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Split a `TextKind`'s inputs into n-grams `(rows, columns, TEXT_FEATURES)`, and which are given."""
    columns = int(inputs.shape[1]) // (1 + TEXT_FEATURES)
    ngrams = inputs[:, columns:].float().reshape(-1, columns, TEXT_FEATURES)
    is_given = ~(inputs[:, :columns].isnan() | ngrams.sum(2).isnan())
    return torch.where(is_given[:, :, None], ngrams, 0.0), is_given


class TextKind(DataKind):
    """Its `inputs` are each column's cell, and then each one's n-grams. No text can be made from outputs."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.columns = self.noise_width = columns
        self.width = columns * TEXT_FEATURES
        self.centre = nn.Buffer(torch.zeros(columns, TEXT_FEATURES))
        self.gain = nn.Buffer(torch.ones(columns, 1))

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        ngrams, is_given = text_features(inputs)
        self.centre = ngrams.sum(0) / is_given.sum(0).clamp(min=1)[:, None]
        variance = 1 - self.centre.square().sum(1, keepdim=True)  # since each text's vector has unit length
        self.gain = (_VARIANCE / variance.clamp(min=0.1)).sqrt()

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        ngrams, is_given = text_features(inputs)
        observed = self.expand_columns(is_given.float())
        return Cells(((ngrams - self.centre) * self.gain).flatten(1) * observed, observed)

    def ngrams_of(self, features: Tensor) -> Tensor:
        """The n-grams `(rows, width)` that have these features."""
        return (self._by_column(features) / self.gain + self.centre).flatten(1).double()

    def _by_column(self, features: Tensor) -> Tensor:
        return features.reshape(-1, self.columns, TEXT_FEATURES)

    def as_prediction(self, features: Tensor) -> Tensor:
        return features

    def as_features(self, prediction: Tensor) -> Tensor:
        return prediction

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        return target.masked((prediction - target.features).square()).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        cells = self.cells(inputs)
        squares = cells.masked((prediction - cells.features).square())
        return (self._by_column(squares).sum(2) / _VARIANCE).double()

    def out_of_range(self, inputs: Tensor) -> Tensor:
        return torch.zeros_like(inputs[:, : self.columns])

    def outputs(self, prediction: Tensor) -> Tensor:
        return torch.zeros_like(prediction[:, : self.columns]).double()

    def expand_columns(self, values: Tensor) -> Tensor:
        return values[:, :, None].expand(-1, -1, TEXT_FEATURES).flatten(1)

    def add_noise(self, features: Tensor, std: Tensor) -> Tensor:
        return super().add_noise(features, std * math.sqrt(_VARIANCE / TEXT_FEATURES))

    def random_extremes(self, features: Tensor) -> Tensor:
        return features.roll(1, 0)  # another row's text
