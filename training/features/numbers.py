"""The features of a table's number, date and duration columns: standardised, with a squared loss."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..onnx_ops import look_up, search_sorted
from .base import Cells, DataKind
from .grid import NO_GRID, WHOLE_NUMBERS, find_grid, round_to_grid

_MAX_LEVELS = 128
_MIN_LIMIT = 10.0  # standard deviations
_MIN_STD = 0.05  # of the likelihood, so that no one column can dominate the loss


class NumbersKind(DataKind):
    """Each column has one feature. Unless it says otherwise, a buffer has a value for each column."""

    centre: Tensor
    scale: Tensor
    gain: Tensor  # 1 / scale, where that is finite
    limit: Tensor  # one number: features are clamped to ± this
    low: Tensor
    high: Tensor
    scatter: Tensor  # the standard deviation of real features around their predictions
    listed: Tensor  # whether the column has so few values that outputs are snapped to them
    levels: Tensor  # (columns, levels): those values
    fences: Tensor  # (columns, levels - 1): the midpoints between them

    def __init__(self, is_integer: Sequence[bool]) -> None:
        super().__init__()
        self.columns = self.width = self.noise_width = len(is_integer)
        self.whole = nn.Buffer(torch.tensor(is_integer))
        # (3, columns): the steps that outputs are rounded to. See `find_grid`.
        self.grids = nn.Buffer(self._as_buffer([WHOLE_NUMBERS if whole else NO_GRID for whole in is_integer]))
        for name in NumbersKind.__annotations__:
            self.register_buffer(name, torch.zeros(self.width))
        self.log_deviation = nn.Parameter(torch.full((self.width,), -1.0))

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        columns = [column[~column.isnan()] for column in inputs.T]
        columns = [column if len(column) else column.new_zeros(1) for column in columns]
        self.low, self.high = torch.tensor([column.aminmax() for column in columns], dtype=self.dtype).T
        constant = self.low == self.high
        # A scale of 0 returns a constant exactly, and its gain still shows a row that departs from it.
        self.centre = torch.where(constant, self.low, torch.stack([column.mean() for column in columns]))
        self.scale = torch.where(constant, 0, torch.stack([column.std(correction=0) for column in columns]))
        self.gain = 1 / torch.where(self.scale > 0, self.scale, 0.1 * self.centre.abs().clamp(min=1))
        self.limit = (2 * self._bounds().abs().max()).clamp(min=_MIN_LIMIT)
        distinct, counts = zip(*(column.unique(return_counts=True) for column in columns), strict=True)
        self._fit_levels(distinct, len(inputs))
        self.grids = self._as_buffer(list(map(_output_grid, distinct, counts, self.whole.tolist())))

    def _as_buffer(self, grids: list[tuple[float, float, float]]) -> Tensor:
        return torch.tensor(grids, dtype=self.dtype).T.contiguous()

    def _fit_levels(self, distinct: Sequence[Tensor], rows: int) -> None:
        """Keep the values of few-valued columns, such as the codes 0, 10, ... 490, for `valid_outputs`."""
        most = torch.where(self.whole, _MAX_LEVELS, min(_MAX_LEVELS, rows // 10))
        self.listed = torch.tensor([len(values) for values in distinct]) <= most
        kept = [
            values if listed else values[:1] for values, listed in zip(distinct, self.listed, strict=True)
        ]
        padded = nn.utils.rnn.pad_sequence(kept, batch_first=True, padding_value=math.inf)
        self.fences = (padded[:, :-1] + padded[:, 1:]) / 2
        self.levels = padded.nan_to_num(posinf=0)

    def _standardise(self, inputs: Tensor) -> Tensor:
        # Still float64: a column such as 1.7e9 ± 100 would not survive float32 before it is centred.
        return (inputs - self.centre) * self.gain

    def _bounds(self) -> Tensor:
        return self._standardise(torch.stack([self.low, self.high])).float()

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        standardised = self._standardise(inputs).float()
        missing = standardised.isnan()
        # The limit keeps an extreme cell from overflowing a network. `errors` still sees all of it.
        features = torch.where(missing, 0.0, standardised).clamp(-self.limit, self.limit)
        return Cells(features, (~missing).float())

    def as_prediction(self, features: Tensor) -> Tensor:
        return features

    def as_features(self, prediction: Tensor) -> Tensor:
        return prediction * (self.scale > 0)

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        return target.masked((prediction - target.features).square()).sum(1)

    def nll(self, prediction: Tensor, target: Cells) -> Tensor:
        deviation = self.log_deviation.exp() + _MIN_STD
        residuals = (prediction - target.features) / deviation
        return target.masked(residuals.square() / 2 + deviation.log() + math.log(2 * math.pi) / 2).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        residuals = self._standardise(inputs) - prediction.double()
        return (residuals * residuals).masked_fill(inputs.isnan(), 0)

    def out_of_range(self, inputs: Tensor) -> Tensor:
        beyond = self._standardise(inputs).abs() - self.limit
        return torch.where(beyond > 0, beyond, 0)

    def outputs(self, prediction: Tensor) -> Tensor:
        return round_to_grid(prediction.double() * self.scale + self.centre, self.grids)

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is not None:
            prediction = prediction + noise * self.scatter
        values = self.outputs(prediction).maximum(self.low).minimum(self.high)
        most = self.levels.shape[1]
        if most == 1:
            return values
        firsts = torch.arange(self.columns, device=values.device) * most
        nearest = firsts + search_sorted(self.fences, values[:, :, None])
        # An imputed decimal may lie between two values that were seen; an integer or a sample may not.
        listed = self.listed & self.whole if noise is None else self.listed
        return torch.where(listed, look_up(self.levels.view(-1), nearest), values)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        counts = (~inputs.isnan()).sum(0).clamp(min=1)
        self.scatter = (self.errors(prediction, inputs).sum(0) / counts).sqrt().float()

    def random_extremes(self, features: Tensor) -> Tensor:
        low, high = self._bounds()
        return torch.where(torch.rand_like(features) < 0.5, low, high)


def _output_grid(distinct: Tensor, counts: Tensor, whole: bool) -> tuple[float, float, float]:
    """The grid of a column's `distinct` values. A retrain may bring fractions to a column of integers."""
    scale, _, step = grid = find_grid(distinct.cpu().numpy(), counts.cpu().numpy())
    return WHOLE_NUMBERS if whole and (scale > 1 or not step) else grid
