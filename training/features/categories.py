"""The category and boolean columns of a table: centred one-hots, with a cross-entropy loss.

Each value of each column has a slot, and features are `(rows, slots)`. Softmax and argmax need the
columns apart, so they work on a padded `(rows, columns, most values)`: one op for all columns.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .base import Cells, DataKind
from .indexing import picked

_LEAST_SHARE = 1e-4
_WORST_KNOWN = 12.0  # nats
_UNKNOWN = 20.0  # above the worst, so that an unknown value is odder than any known one
_PADDING = -1e30


class Categories(DataKind):
    sizes: Tensor
    slot_column: Tensor
    slot_value: Tensor
    padded_slots: Tensor
    padding: Tensor
    unpadded: Tensor
    shares: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.columns = self.noise_width = len(sizes)
        self.width, self.most = sum(sizes), max(sizes)
        real = torch.arange(self.most) < torch.tensor(sizes)[:, None]  # (columns, most)
        column, value = real.nonzero().T
        self.register_buffer("sizes", torch.tensor(sizes, dtype=self.dtype))
        self.register_buffer("slot_column", column)
        self.register_buffer("slot_value", value.float())
        self.register_buffer("padded_slots", real.flatten().cumsum(0) - 1)
        self.register_buffer("padding", torch.where(real, 0, _PADDING))
        self.register_buffer("unpadded", column * self.most + value)
        self.register_buffer("shares", torch.zeros(self.width))

    def fit(self, inputs: Tensor) -> None:
        counts = [
            column[column >= 0].long().bincount(minlength=int(size))
            for column, size in zip(inputs.T, self.sizes, strict=True)
        ]
        self.shares = torch.cat([count / count.sum().clamp(min=1) for count in counts])

    def _known(self, inputs: Tensor) -> Tensor:
        return (inputs >= 0) & (inputs < self.sizes)

    def one_hot(self, indices: Tensor) -> Tensor:
        return (indices == self.slot_value).float()

    def padded(self, prediction: Tensor) -> Tensor:
        return picked(prediction, self.padded_slots).view(-1, self.columns, self.most) + self.padding

    def slots(self, padded: Tensor) -> Tensor:
        return padded.reshape(-1, self.columns * self.most).index_select(1, self.unpadded)

    def cells(self, inputs: Tensor, gaps: bool = True) -> Cells:
        # To a network, an unknown value is a gap.
        indices = self.spread(torch.where(self._known(inputs), inputs, -1).float())
        given = (indices + 1).clamp(max=1)
        return Cells((self.one_hot(indices) - self.shares) * given, given)

    def as_prediction(self, features: Tensor) -> Tensor:
        return (features + self.shares).clamp(min=_LEAST_SHARE).log()

    def as_features(self, prediction: Tensor) -> Tensor:
        drawn = nn.functional.gumbel_softmax(self.padded(prediction), hard=True)
        return self.slots(drawn) - self.shares

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        log_shares = self.slots(self.padded(prediction).log_softmax(2))
        return -(target.masked(target.features + self.shares) * log_shares).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        known, logs = self._known(inputs), self.padded(prediction).log_softmax(2)
        chosen = torch.where(known, inputs, 0).long()[:, :, None]
        if len(logs) < len(chosen):  # one prediction for all rows
            logs = logs.expand(chosen.shape[0], -1, -1)
        nats = -logs.gather(2, chosen).squeeze(2)
        errors = torch.where(known, nats.clamp(max=_WORST_KNOWN), _UNKNOWN)
        return errors.masked_fill(inputs.isnan(), 0).double()

    def excess(self, inputs: Tensor) -> Tensor:
        return ((inputs < 0) | (inputs >= self.sizes)).double() * _UNKNOWN

    def outputs(self, prediction: Tensor) -> Tensor:
        return self.padded(prediction).argmax(2).double()

    def plausible(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.outputs(prediction) if noise is None else self.chosen(prediction, uniform(noise))

    def chosen(self, prediction: Tensor, shares: Tensor) -> Tensor:
        """A value drawn for each column, by its uniform share in `shares`, `(rows, columns)`."""
        cumulative = self.padded(prediction).softmax(2).cumsum(2)
        return choose(cumulative, shares[:, :, None]).double().minimum(self.sizes - 1)

    def spread(self, values: Tensor) -> Tensor:
        return picked(values, self.slot_column)

    def jittered(self, features: Tensor, deviation: Tensor) -> Tensor:
        return features

    def extremes(self, features: Tensor) -> Tensor:
        draws = torch.rand_like(features[:, : self.columns])
        return self.one_hot(self.spread((draws * self.sizes).floor().float())) - self.shares


def uniform(noise: Tensor) -> Tensor:
    """Standard normal `noise` as shares from 0 to 1."""
    return (1 + torch.erf(noise / math.sqrt(2))) / 2


def choose(cumulative: Tensor, shares: Tensor) -> Tensor:
    """Draw an index along the last axis of `cumulative` shares, from uniform `shares` with 1 on that axis.

    Rounding can leave the last share short of 1, so the caller bounds the result.
    """
    return (cumulative <= shares).float().sum(-1).long()  # ONNX Runtime adds floats far faster
