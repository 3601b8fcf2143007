"""The features of a table's category and boolean columns: centred one-hots, with a cross-entropy loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...data.schema.column import UNKNOWN
from ..onnx_ops import normal_cdf, search_sorted, select_columns
from .base import Cells, DataKind
from .common_values import common_values

_MIN_PROBABILITY = 1e-4
_MAX_KNOWN_ERROR = 12.0  # nats
_UNKNOWN_ERROR = 20.0  # higher, so that an unknown value is more anomalous than any known one
_PADDING = -1e30


class CategoriesKind(DataKind):
    """Each value of each column has one feature, which the buffers' names call a slot.

    Softmax and argmax need the columns apart, so they work on a padded `(rows, columns, max_size)`: one op
    for all columns. Only common values are generated, and a column that has none is generated as unknown.
    """

    added_buffers = ("is_protected", "rare_padding", "last_common")

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.columns = self.noise_width = len(sizes)
        self.width, self.max_size = sum(sizes), max(sizes)
        is_real = torch.arange(self.max_size) < torch.tensor(sizes)[:, None]  # (columns, max_size)
        column, value = is_real.nonzero().T
        self.sizes = nn.Buffer(torch.tensor(sizes, dtype=self.dtype))
        self.slot_column, self.slot_value = nn.Buffer(column), nn.Buffer(value.float())
        self.padded_slots = nn.Buffer(is_real.flatten().cumsum(0) - 1)
        self.padding = nn.Buffer(torch.where(is_real, 0, _PADDING))
        self.unpadded = nn.Buffer(column * self.max_size + value)
        self.shares = nn.Buffer(torch.zeros(self.width))  # each value's frequency in its column
        self.is_protected = nn.Buffer(torch.tensor(False))
        self.rare_padding = nn.Buffer(self.padding.clone())  # which also rules out each rare value
        self.last_common = nn.Buffer(self.sizes - 1)

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        counts = [
            column[column >= 0].long().bincount(minlength=int(size))
            for column, size in zip(inputs.T, self.sizes, strict=True)
        ]
        self.shares = torch.cat([count / count.sum().clamp(min=1) for count in counts])
        self._fit_common_values(inputs, holders)

    def protect(self, inputs: Tensor, holders: Tensor | None) -> None:
        if not self.is_protected:
            self._fit_common_values(inputs, holders)

    def _fit_common_values(self, inputs: Tensor, holders: Tensor | None) -> None:
        self.rare_padding, self.is_protected = torch.full_like(self.padding, _PADDING), torch.tensor(True)
        for at, column in enumerate(inputs.where(self._is_known(inputs), torch.nan).T.numpy()):
            common = common_values(column, None if holders is None else holders.numpy())[0]
            self.rare_padding[at, common.astype(int)] = 0
            self.last_common[at] = float(common.max(initial=UNKNOWN))

    def _is_known(self, inputs: Tensor) -> Tensor:
        return (inputs >= 0) & (inputs < self.sizes)

    def features_of(self, indices: Tensor) -> Tensor:
        """The centred one-hots `(rows, width)` of values' `indices`, `(rows, columns)`."""
        return (self.expand_columns(indices.float()) == self.slot_value).float() - self.shares

    def pad(self, prediction: Tensor) -> Tensor:
        """Logits `(rows, width)` as `(rows, columns, max_size)`, with very low ones as padding."""
        return self._by_column(prediction) + self.padding

    def _by_column(self, prediction: Tensor) -> Tensor:
        return select_columns(prediction, self.padded_slots).view(-1, self.columns, self.max_size)

    def unpad(self, padded: Tensor) -> Tensor:
        """`(rows, columns, max_size)` as `(rows, width)`."""
        return padded.reshape(-1, self.columns * self.max_size).index_select(1, self.unpadded)

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        # To a network, an unknown value is a missing one.
        indices = self.expand_columns(torch.where(self._is_known(inputs), inputs, -1).float())
        observed = (indices + 1).clamp(max=1)
        return Cells(((indices == self.slot_value).float() - self.shares) * observed, observed)

    def as_prediction(self, features: Tensor) -> Tensor:
        return (features + self.shares).clamp(min=_MIN_PROBABILITY).log()

    def as_features(self, prediction: Tensor) -> Tensor:
        return self.unpad(nn.functional.gumbel_softmax(self.pad(prediction), hard=True)) - self.shares

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        log_probabilities = self.unpad(self.pad(prediction).log_softmax(2))
        return -(target.masked(target.features + self.shares) * log_probabilities).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        known, logs = self._is_known(inputs), self.pad(prediction).log_softmax(2)
        chosen = torch.where(known, inputs, 0).long()[:, :, None]
        if len(logs) < len(chosen):  # one prediction for all rows
            logs = logs.expand(chosen.shape[0], -1, -1)
        nats = -logs.gather(2, chosen).squeeze(2)
        errors = torch.where(known, nats.clamp(max=_MAX_KNOWN_ERROR), _UNKNOWN_ERROR)
        return errors.masked_fill(inputs.isnan(), 0).double()

    def out_of_range(self, inputs: Tensor) -> Tensor:
        return ((inputs < 0) | (inputs >= self.sizes)).double() * _UNKNOWN_ERROR

    def outputs(self, prediction: Tensor) -> Tensor:
        return self.pad(prediction).argmax(2).double()

    def decoded(self, prediction: Tensor) -> Tensor:
        return (self._by_column(prediction) + self.rare_padding).argmax(2).double().minimum(self.last_common)

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            return self.outputs(prediction)
        return _draw(self._by_column(prediction) + self.rare_padding, normal_cdf(noise), self.last_common)

    def sample(self, prediction: Tensor, uniform: Tensor) -> Tensor:
        """The index of any value for each column, from `uniform` draws `(rows, columns)`."""
        return _draw(self.pad(prediction), uniform, self.sizes - 1)

    def expand_columns(self, values: Tensor) -> Tensor:
        return select_columns(values, self.slot_column)

    def add_noise(self, features: Tensor, std: Tensor) -> Tensor:
        return features

    def random_extremes(self, features: Tensor) -> Tensor:
        draws = torch.rand_like(features[:, : self.columns])
        return self.features_of((draws * self.sizes).floor())


def _draw(logits: Tensor, uniform: Tensor, last: Tensor) -> Tensor:
    """Sample indices from padded `logits`, none past each column's `last`."""
    return search_sorted(logits.softmax(2).cumsum(2), uniform[:, :, None]).double().minimum(last)
