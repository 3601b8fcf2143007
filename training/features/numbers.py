"""The number, integer and date columns of a table: standardised, with a squared loss."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .base import Cells, DataKind
from .categories import choose
from .indexing import looked_up

_FEW_VALUES = 128
_LEAST_LIMIT = 10.0  # standard deviations
_LEAST_DEVIATION = 0.05  # of the likelihood, so that no one column can take all of a model's attention


class Numbers(DataKind):
    whole: Tensor
    centre: Tensor
    scale: Tensor
    gain: Tensor
    limit: Tensor
    low: Tensor
    high: Tensor
    scatter: Tensor
    listed: Tensor
    levels: Tensor
    fences: Tensor

    def __init__(self, whole: Sequence[bool]) -> None:
        super().__init__()
        self.columns = self.width = self.noise_width = len(whole)
        self.rounds = any(whole)
        self.register_buffer("whole", torch.tensor(whole))
        for name in (
            "centre",
            "scale",
            "gain",
            "limit",
            "low",
            "high",
            "scatter",
            "listed",
            "levels",
            "fences",
        ):
            self.register_buffer(name, torch.zeros(self.width))
        self.log_deviation = nn.Parameter(torch.full((self.width,), -1.0))

    def fit(self, inputs: Tensor) -> None:
        seen = [column[~column.isnan()] for column in inputs.T]
        seen = [column if len(column) else column.new_zeros(1) for column in seen]
        self.low, self.high = torch.tensor([column.aminmax() for column in seen], dtype=self.dtype).T
        constant = self.low == self.high
        # A scale of 0 returns a constant exactly, and its gain still shows a row that departs from it.
        self.centre = torch.where(constant, self.low, torch.stack([column.mean() for column in seen]))
        self.scale = torch.where(constant, 0, torch.stack([column.std(correction=0) for column in seen]))
        self.gain = 1 / torch.where(self.scale > 0, self.scale, 0.1 * self.centre.abs().clamp(min=1))
        self.limit = (2 * self._bounds().abs().max()).clamp(min=_LEAST_LIMIT)
        self._list_levels([column.unique() for column in seen], len(inputs))

    def _list_levels(self, distinct: list[Tensor], rows: int) -> None:
        """Keep the values of few-valued columns, such as the codes 0, 10, ... 490, for `plausible`."""
        most = torch.where(self.whole, _FEW_VALUES, min(_FEW_VALUES, rows // 10))
        self.listed = torch.tensor([len(values) for values in distinct]) <= most
        kept = [
            values if listed else values[:1] for values, listed in zip(distinct, self.listed, strict=True)
        ]
        padded = nn.utils.rnn.pad_sequence(kept, batch_first=True, padding_value=math.inf)
        self.fences = (padded[:, :-1] + padded[:, 1:]) / 2  # (columns, levels - 1)
        self.levels = padded.nan_to_num(posinf=0)

    def _standardised(self, inputs: Tensor) -> Tensor:
        # Still float64: a column such as 1.7e9 ± 100 would not survive narrowing before it is centred.
        return (inputs - self.centre) * self.gain

    def _bounds(self) -> Tensor:
        return self._standardised(torch.stack([self.low, self.high])).float()

    def cells(self, inputs: Tensor, gaps: bool = True) -> Cells:
        standardised = self._standardised(inputs).float()
        missing = standardised.isnan()
        # The limit keeps a wild cell from overflowing a network. `errors` still sees all of it.
        features = torch.where(missing, 0.0, standardised).clamp(-self.limit, self.limit)
        return Cells(features, (~missing).float())

    def as_prediction(self, features: Tensor) -> Tensor:
        return features

    def as_features(self, prediction: Tensor) -> Tensor:
        return prediction * (self.scale > 0)

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        return target.masked((prediction - target.features).square()).sum(1)

    def surprise(self, prediction: Tensor, target: Cells) -> Tensor:
        deviation = self.log_deviation.exp() + _LEAST_DEVIATION
        misses = (prediction - target.features) / deviation
        return target.masked(misses.square() / 2 + deviation.log() + math.log(2 * math.pi) / 2).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        misses = self._standardised(inputs) - prediction.double()
        return (misses * misses).masked_fill(inputs.isnan(), 0)

    def excess(self, inputs: Tensor) -> Tensor:
        beyond = self._standardised(inputs).abs() - self.limit
        return torch.where(beyond > 0, beyond, 0)

    def outputs(self, prediction: Tensor) -> Tensor:
        values = prediction.double() * self.scale + self.centre
        return torch.where(self.whole, values.round(), values) if self.rounds else values

    def plausible(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is not None:
            prediction = prediction + noise * self.scatter
        values = self.outputs(prediction).maximum(self.low).minimum(self.high)
        most = self.levels.shape[1]
        if most == 1:
            return values
        firsts = torch.arange(self.columns, device=values.device) * most
        nearest = firsts + choose(self.fences, values[:, :, None])
        # The best guess at a fraction may lie between two that were seen; a code or a sample may not.
        listed = self.listed & self.whole if noise is None else self.listed
        return torch.where(listed, looked_up(self.levels.view(-1), nearest), values)

    def fit_scatter(self, prediction: Tensor, inputs: Tensor) -> None:
        given = (~inputs.isnan()).sum(0).clamp(min=1)
        self.scatter = (self.errors(prediction, inputs).sum(0) / given).sqrt().float()

    def extremes(self, features: Tensor) -> Tensor:
        low, high = self._bounds()
        return torch.where(torch.rand_like(features) < 0.5, low, high)
