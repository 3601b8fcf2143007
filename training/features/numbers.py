"""The features of a table's number, date and duration columns: standardised, with a squared loss."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..onnx_ops import look_up, search_sorted
from .base import Cells, DataKind
from .grid import NO_GRID, WHOLE_NUMBERS, round_to_grid
from .marginals import Marginal
from .spikes import Spikes

_MAX_LEVELS = 128
_BANDWIDTH = 0.5  # standard deviations, over the root of the rows: the least noise that a sample gets
_REFLECTED_SHARE = 0.25  # of a column's range
_MIN_LIMIT = 10.0  # standard deviations
_MARGIN_STEP = 0.1  # of a column's range
_MIN_STD = 0.05  # of the likelihood, so that no one column can dominate the loss


class NumbersKind(DataKind):
    """Each column has one feature. Unless it says otherwise, a buffer has a value for each column."""

    added_buffers = ("grids", "placeholders", "bandwidth", "margins")

    centre: Tensor
    scale: Tensor
    gain: Tensor  # 1 / scale, where that is finite
    limit: Tensor  # one number: features are clamped to ± this
    low: Tensor  # the ends of `Marginal`, which are not the real extremes
    high: Tensor
    scatter: Tensor  # the standard deviation of real features around their predictions
    listed: Tensor  # whether the column has so few values that outputs are snapped to them
    levels: Tensor  # (columns, levels): the common ones
    fences: Tensor  # (columns, levels - 1): the midpoints between them

    def __init__(self, is_integer: Sequence[bool]) -> None:
        super().__init__()
        self.columns = self.width = self.noise_width = len(is_integer)
        self.whole = nn.Buffer(torch.tensor(is_integer))
        # (3, columns): the steps that outputs are rounded to. See `find_grid`.
        self.grids = nn.Buffer(self._as_buffer([WHOLE_NUMBERS if whole else NO_GRID for whole in is_integer]))
        # (3, columns): a placeholder, the nearby value that features show for it, and the boundary between
        # that and the other values. NaN for a column with none.
        self.placeholders = nn.Buffer(torch.full((3, self.columns), torch.nan, dtype=self.dtype))
        self.bandwidth = nn.Buffer(torch.zeros(()))  # 0 until the kind is protected
        # (2, columns): what to add to `low` and `high` for a fill, which may go far into a long tail.
        self.margins = nn.Buffer(torch.zeros(2, self.columns, dtype=self.dtype))
        self.spikes = Spikes()
        self._extremes = torch.empty(0, self.columns, dtype=self.dtype)  # no buffer, so never stored
        for name in NumbersKind.__annotations__:
            self.register_buffer(name, torch.zeros(self.width))
        self.log_deviation = nn.Parameter(torch.full((self.width,), -1.0))

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        self._fit_outputs(inputs, holders)
        columns = [column[~column.isnan()] for column in inputs.T]
        columns = [column if len(column) else column.new_zeros(1) for column in columns]
        for at in self.placeholders[0].isfinite().nonzero()[:, 0]:
            columns[at] = _move_placeholder(columns[at], self.placeholders[:, at])
        least, greatest = self._extremes = torch.tensor(
            [own.aminmax() for own in columns], dtype=self.dtype
        ).T
        constant = least == greatest
        # A scale of 0 returns a constant exactly, and its gain still shows a row that departs from it.
        self.centre = torch.where(constant, least, torch.stack([column.mean() for column in columns]))
        self.scale = torch.where(constant, 0, torch.stack([column.std(correction=0) for column in columns]))
        self.gain = 1 / torch.where(self.scale > 0, self.scale, 0.1 * self.centre.abs().clamp(min=1))
        self.limit = self._fitting_limit()

    def protect(self, inputs: Tensor, holders: Tensor | None) -> None:
        if not self.bandwidth:
            self._fit_outputs(inputs, holders)
            self.limit = _coarse_limit(self.limit)

    def inherit(self, earlier: "NumbersKind") -> None:
        """Give each value the feature that `earlier` gave it. Ranges stay those of the new rows."""
        has_scale = earlier.scale > 0  # a column that was constant has no scale to keep
        self.centre = earlier.centre.where(has_scale | (self.scale > 0), self.centre)
        self.scale = earlier.scale.where(has_scale, self.scale)
        self.gain = earlier.gain.where(has_scale, self.gain)
        own, old = self.placeholders[0], earlier.placeholders
        kept = old.where(old[0].isfinite(), self._unmoved(own))
        self.placeholders = kept.where(has_scale, self.placeholders)
        self.limit = self.limit.maximum(self._fitting_limit())

    def _fitting_limit(self) -> Tensor:
        values = torch.cat([self._extremes, self.placeholders[1:2]])
        return _coarse_limit(2 * self._standardise(values).nan_to_num().abs().max().float())

    def _unmoved(self, placeholders: Tensor) -> Tensor:
        """The buffer for `placeholders`, `(columns,)`, that features show where they are."""
        return torch.stack(
            [placeholders, placeholders, (placeholders + placeholders.clamp(self.low, self.high)) / 2]
        )

    def _fit_outputs(self, inputs: Tensor, holders: Tensor | None) -> None:
        """Learn which values may be given out, from each column's `Marginal`."""
        ends, grids, levels, spiky = [], [], [], {}
        for at, (column, whole) in enumerate(zip(inputs.T.numpy(), self.whole.tolist(), strict=True)):
            marginal = Marginal.fit(column, None if holders is None else holders.numpy())
            ends.append([marginal.low, marginal.high, marginal.placeholder, *_margins(column, marginal)])
            # A retrain may bring fractions to a column of integers.
            scale, _, step = marginal.grid
            grids.append(WHOLE_NUMBERS if whole and (scale > 1 or not step) else marginal.grid)
            levels.append(_levels(marginal, _MAX_LEVELS if whole else min(_MAX_LEVELS, len(inputs) // 10)))
            if marginal.is_spike.any() or marginal.distinct == 1:
                spiky[at] = marginal.steps(exact=len(levels[-1]) > 0)
        self.grids, (low, high, placeholders, below, above) = self._as_buffer(grids), self._as_buffer(ends)
        self.low, self.high = inner = round_to_grid(torch.stack([low, high]), self.grids)
        self.margins = round_to_grid(torch.stack([low - below, high + above]), self.grids) - inner
        self.placeholders = self._unmoved(placeholders)
        self.listed = torch.tensor([len(values) > 0 for values in levels])
        kept = [torch.from_numpy(values if len(values) else np.zeros(1)) for values in levels]
        padded = nn.utils.rnn.pad_sequence(kept, batch_first=True, padding_value=math.inf)
        self.levels, self.fences = padded.nan_to_num(posinf=0), (padded[:, :-1] + padded[:, 1:]) / 2
        self.bandwidth = torch.tensor(_BANDWIDTH / math.sqrt(len(inputs)))
        self.spikes.set_steps(spiky, self.columns)

    def _as_buffer(self, by_column: Sequence[Sequence[float]]) -> Tensor:
        return torch.tensor(by_column, dtype=self.dtype).T.contiguous()

    @property
    def _has_placeholders(self) -> bool:
        return bool(self.placeholders[0].isfinite().any())

    def _standardise(self, inputs: Tensor) -> Tensor:
        if self._has_placeholders:
            inputs = torch.where(inputs == self.placeholders[0], self.placeholders[1], inputs)
        # Still float64: a column such as 1.7e9 ± 100 would not survive float32 before it is centred.
        return (inputs - self.centre) * self.gain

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
        values = self._in_units(prediction)
        return self._with_placeholders(round_to_grid(values, self.grids), values)

    def decoded(self, prediction: Tensor) -> Tensor:
        # Weights that were never protected decode as they did when they were stored.
        return (
            self._confine(self._in_units(prediction), self.listed)
            if self.bandwidth
            else self.outputs(prediction)
        )

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            # An imputed decimal may lie between two values that were seen; an integer or a sample may not.
            return self._confine(self._in_units(prediction), self.listed & self.whole, is_fill=True)
        prediction = self._with_noise(prediction, noise)
        values = self._in_units(self._reflect(prediction) if self.bandwidth else prediction)
        values = self._confine(values, self.listed & ~self.spikes.covers(self.columns))
        return self.spikes.draw(values, prediction, noise, self.grids)

    def fills(self, prediction: Tensor) -> Tensor:
        return self.spikes.fill(self.valid_outputs(prediction), prediction, self.grids)

    def _in_units(self, prediction: Tensor) -> Tensor:
        return prediction.double() * self.scale + self.centre

    def _with_noise(self, prediction: Tensor, noise: Tensor) -> Tensor:
        return prediction + noise * self.scatter.maximum(self.bandwidth)

    def _bounds(self) -> Tensor:
        return self._standardise(torch.stack([self.low, self.high])).float()

    def _reflect(self, prediction: Tensor) -> Tensor:
        """Fold `prediction` back into each column's range. Clamping would make a spike of each end."""
        low, high = self._bounds()
        width = (_REFLECTED_SHARE * (high - low)).clamp(min=1e-6)
        inside = prediction.maximum(low).minimum(high)
        turns = (prediction - inside) / width
        return inside - (turns - turns.long().float()) * width

    def _confine(self, values: Tensor, listed: Tensor, is_fill: bool = False) -> Tensor:
        """`values` on their columns' grids and within their ends, and in the `listed` columns at a level."""
        low, high = self.low, self.high
        if is_fill and self.margins.any():
            low, high = round_to_grid(torch.stack([low, high]) + self.margins, self.grids)
        confined = round_to_grid(values, self.grids).maximum(low).minimum(high)
        if listed.any():
            most = self.levels.shape[1]
            nearest = torch.arange(self.columns, device=values.device) * most
            if most > 1:
                nearest = nearest + search_sorted(self.fences, confined[:, :, None])
            confined = torch.where(listed, look_up(self.levels.view(-1), nearest), confined)
        return self._with_placeholders(confined, values)

    def _with_placeholders(self, outputs: Tensor, values: Tensor) -> Tensor:
        """`outputs` with a column's placeholder wherever `values` are past its boundary."""
        if not self._has_placeholders:
            return outputs
        placeholder, stand_in, boundary = self.placeholders[0], self.placeholders[1], self.placeholders[2]
        return torch.where((values - boundary) * (stand_in - boundary) > 0, placeholder, outputs)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        counts = (~inputs.isnan()).sum(0).clamp(min=1)
        self.scatter = (self.errors(prediction, inputs).sum(0) / counts).sqrt().float()

    def fit_spikes(self, sampled: Tensor, imputed: Tensor, inputs: Tensor) -> None:
        self.spikes.fit_draws(self._with_noise(sampled, torch.randn_like(sampled)))
        self.spikes.fit_fills(imputed, inputs, self.placeholders[0])

    def random_extremes(self, features: Tensor) -> Tensor:
        low, high = self._bounds()
        return torch.where(torch.rand_like(features) < 0.5, low, high)


def _levels(marginal: Marginal, most: int) -> np.ndarray:
    """The values that a column is snapped to, such as the codes 0, 10, ... 490. Empty for most columns."""
    if marginal.distinct == 1:
        return marginal.quantiles(np.array([0.5]))
    is_listed = marginal.is_discrete(most) and (marginal.distinct <= most or not marginal.smooth_share)
    return marginal.values if is_listed else np.empty(0)


def _margins(column: np.ndarray, marginal: Marginal) -> np.ndarray:
    """How far the real extremes lie beyond the `marginal`'s ends, rounded down to keep them private."""
    given, step = column[column != marginal.placeholder], _MARGIN_STEP * (marginal.high - marginal.low)
    if not step or np.isnan(given).all():
        return np.zeros(2)
    return (
        np.array([marginal.low - np.nanmin(given), np.nanmax(given) - marginal.high]).clip(0) // step * step
    )


def _move_placeholder(column: Tensor, entry: Tensor) -> Tensor:
    """`column` with its placeholder just past its other values, which it would otherwise dwarf.

    `entry`, the column's part of `NumbersKind.placeholders`, is set to match.
    """
    others = column[column != entry[0]]
    mean = others.mean()
    step = others.std() * (entry[0] - mean).sign()
    reach = ((others - mean) / step).max().ceil()
    entry[1], entry[2] = mean + (reach + 2) * step, mean + (reach + 1) * step
    return column.where(column != entry[0], entry[1])


def _coarse_limit(limit: Tensor) -> Tensor:
    """`limit` rounded up to a power of √2 times the least one, so that it does not give an extreme away."""
    return _MIN_LIMIT * 2 ** ((2 * (limit / _MIN_LIMIT).clamp(min=1).log2()).ceil() / 2)
