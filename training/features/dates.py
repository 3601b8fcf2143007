"""The features of a table's dates: what stays the same about them as the calendar moves on."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...data.schema import Column
from ...data.schema.dates import DAY, YEAR
from ..onnx_ops import clamp, normal_cdf
from .base import Cells, DataKind
from .calendar import WEEK, LocalTime, is_advancing, modulo
from .common_values import find_placeholders
from .date_cycles import CLOCK, PERIODS, DateCycles
from .date_placement import ROOMY, DatePlacement
from .date_range import DateRange, without_strays
from .date_tree import DateTree
from .numbers import NumbersKind

_FEATURES = 2 + 2 * len(PERIODS)  # of a column
_FAINT = 0.1  # the variance of a cycle that explains nothing: enough to learn a label from, not to cluster by
_FULLY_RELATED = 0.3  # the share of another column's variance that earns a cycle a whole column's weight
_MIN_SCALE = 0.05  # of a gap's mean, so that the lengths of months and years do not pass for a difference
_LOOSE_LIMIT = 2.0  # standard deviations
_FLAG_GAIN = math.sqrt(2)  # gives a placeholder a boolean's variance
_NLL_VARIANCE = 0.1  # fixed, since a learned one would make a faint cycle as well worth a code as any column


class _Readings(NamedTuple):
    """Dates as the features see them. Each is NaN where the row does not tell."""

    offsets: Tensor  # (rows, columns): the gap from the parent, a root's date, or 0 for a root that advances
    phases: Tensor  # (rows, cycles)
    flags: Tensor  # (rows, columns): 1 for a placeholder


class DatesKind(DataKind):
    """A column has eight features, of which those that do not apply to it are always 0.

    The first is its offset: the gap from its parent in a `DateTree`, or for a root its place in the calendar,
    unless it advances. The next says whether it is a placeholder. The rest are its `DateCycles`. Features are
    ordered by type and then by column. A buffer has a value for each column.
    """

    placeholders: Tensor  # (2, columns), NaN for none. The first is given out; the second is only read
    placeholder_shares: Tensor
    floors: Tensor  # of offsets that grow or shrink as time passes
    ceilings: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.schema_columns, self.columns = columns, len(columns)
        self.width, self.noise_width = _FEATURES * self.columns, (2 + len(PERIODS)) * self.columns
        self.local, self.range = LocalTime(columns), DateRange(columns)
        is_time_of_day = [column.is_time_of_day for column in columns]
        self.tree, self.cycles = DateTree(is_time_of_day), DateCycles(is_time_of_day)
        self.offsets = NumbersKind([False] * self.columns)
        for name in DatesKind.__annotations__:
            self.register_buffer(name, torch.zeros(self.columns))

    # Fitting

    def fit(
        self,
        inputs: Tensor,
        holders: Tensor | None = None,
        rows: Tensor | None = None,
        others: Sequence[Tensor] = (),
    ) -> None:
        """`others` has features of the table's other columns, in the `rows` with these indices."""
        sample = inputs if rows is None else inputs[rows]
        owners = None if holders is None else holders.numpy()
        found = [find_placeholders(own, True, owners) for own in inputs.T.numpy()]
        self.placeholders = torch.tensor(found, dtype=self.dtype).T.contiguous()
        dates = self._without_placeholders(inputs)
        self.tree.fit(dates, list(map(is_advancing, self.schema_columns, dates.T.numpy())))
        self._fit_ranges(inputs, holders)
        self._fit_scaling(sample, others)
        features = torch.cat([*others, self.cells(sample).features], 1)
        if (features - features[0]).abs().max() < 1e-3:  # the calendar is all that tells these rows apart
            self.tree.advances.fill_(False)
            self._fit_ranges(inputs, holders)

    def inherit(self, earlier: "DatesKind", inputs: Tensor, holders: Tensor | None) -> None:
        """Read `inputs` as `earlier` reads its rows. Ranges stay those of the new rows."""
        self.placeholders = earlier.placeholders.where(self.placeholders[0].isnan(), self.placeholders)
        self.placeholder_shares, self.tree = earlier.placeholder_shares, deepcopy(earlier.tree)
        self._fit_ranges(inputs, holders)
        self.cycles.inherit(earlier.cycles)
        self.offsets.inherit(earlier.offsets)
        self.floors = earlier.floors
        self.ceilings = earlier.ceilings.where(self.tree.is_loose, earlier.ceilings.maximum(self.ceilings))

    def _fit_ranges(self, inputs: Tensor, holders: Tensor | None) -> None:
        """Fit all that a retrain takes from its own rows."""
        dates = without_strays(self._without_placeholders(inputs))
        local = self._to_local(dates)
        self.range.fit(local, holders)
        self.cycles.fit(local, self.range.high - self.range.low, self.range.step)
        offsets = self.offsets = NumbersKind([False] * self.columns)
        offsets.fit(without_strays(self.tree.offsets(dates)), holders)
        is_gap, varies = self.tree.depths > 0, offsets.scale > 0
        least = (_MIN_SCALE * offsets.centre.abs()).where(varies, self.range.step) * is_gap
        offsets.gain = offsets.gain.minimum(1 / least)
        offsets.scale = (1 / offsets.gain).where(varies, 0)
        reach = (_LOOSE_LIMIT * offsets.scale).where(self.tree.is_loose, math.inf)
        self.floors = offsets.centre - reach
        self.ceilings = (offsets.centre + reach).where(is_gap, offsets.high)

    def _fit_scaling(self, inputs: Tensor, others: Sequence[Tensor]) -> None:
        """Give each cycle that a column has of its own a weight, by how much it says of other columns."""
        readings, cycles, tree = self._read(inputs), self.cycles, self.tree
        self.placeholder_shares = readings.flags.nanmean(0).nan_to_num()
        features = torch.cat([*others, self.offsets.cells(readings.offsets).features], 1)
        related = cycles.explained(readings.phases, features).view(-1, self.columns) / _FULLY_RELATED
        # A date that follows another closely has that one's cycles, and no birth is told by its weekday.
        is_own = (tree.depths == 0) | (tree.spreads > torch.tensor([ROOMY, WEEK / 2, YEAR / 2])[:, None])
        has_offset = (tree.depths > 0) | tree.keeps_position
        is_wanted = ~has_offset | (related > 0)
        is_wanted[CLOCK] = True
        variances = related.clamp(_FAINT, 1) * (is_own & is_wanted & (cycles.strictness.view_as(related) > 0))
        variances /= (variances.sum(0) * (1 + has_offset.float())).clamp(min=1)
        cycles.fit_scaling(readings.phases, variances.flatten(), related.flatten() <= _FAINT)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        (offsets, _, points), readings = self._split(prediction), self._read(inputs)
        self.offsets.fit_residual_std(offsets, without_strays(readings.offsets))
        self.cycles.fit_concentration(points - self.cycles.features(readings.phases))

    def fit_spikes(self, sampled: Tensor, imputed: Tensor, inputs: Tensor) -> None:
        self.offsets.fit_spikes(self._split(sampled)[0], self._split(imputed)[0], self._read(inputs).offsets)

    # From dates to features

    def _is_placeholder(self, inputs: Tensor) -> Tensor:
        return (inputs == self.placeholders[0]) | (inputs == self.placeholders[1])

    def _without_placeholders(self, inputs: Tensor) -> Tensor:
        return inputs.masked_fill(self._is_placeholder(inputs), torch.nan)

    def _to_local(self, dates: Tensor) -> Tensor:
        return self._within_day(self.local(dates))

    def _within_day(self, local: Tensor) -> Tensor:
        return torch.where(self.tree.is_time_of_day, modulo(local, DAY), local)

    def _read(self, inputs: Tensor) -> _Readings:
        dates = self._without_placeholders(inputs)
        offsets = clamp(self.tree.offsets(dates), self.floors, self.ceilings)
        flags = self._is_placeholder(inputs).float().masked_fill(inputs.isnan(), torch.nan)
        return _Readings(offsets, self.cycles.phases(self.local(dates)), flags)

    def _split(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features or a prediction, as those of the offsets, of the placeholders and of the cycles."""
        count = self.columns
        return values[:, :count], values[:, count : 2 * count], values[:, 2 * count :]

    def _flags_and_cycles(self, readings: _Readings) -> Tensor:
        """The features after the offsets', with NaN where they are missing."""
        flags = (readings.flags - self.placeholder_shares) * _FLAG_GAIN
        return torch.cat([flags, self.cycles.features(readings.phases)], 1)

    def _is_used(self) -> Tensor:
        """`(width,)`: 1 for each feature that varies."""
        used = [self.offsets.scale > 0, ~self.placeholders[0].isnan(), *[self.cycles.gain > 0] * 2]
        return torch.cat([each.float() for each in used])

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        readings = self._read(inputs)
        offsets, rest = self.offsets.cells(readings.offsets), self._flags_and_cycles(readings)
        assert offsets.observed is not None
        missing = rest.isnan()
        features = torch.cat([offsets.features, rest.masked_fill(missing, 0)], 1)
        return Cells(features, torch.cat([offsets.observed, (~missing).float()], 1))

    def as_prediction(self, features: Tensor) -> Tensor:
        return features

    def as_features(self, prediction: Tensor) -> Tensor:
        # With the faint cycles drawn here, a generator need not spend its codes on them.
        noise = self.cycles.faint_noise(len(prediction))
        return (prediction + nn.functional.pad(noise, (2 * self.columns, 0))) * self._is_used()

    # Losses

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        return target.masked((prediction - target.features).square()).sum(1)

    def nll(self, prediction: Tensor, target: Cells) -> Tensor:
        assert target.observed is not None
        (predicted, _, _), (offsets, _, _) = self._split(prediction), self._split(target.features)
        # An unused offset would reward a model for nothing but predicting 0 ever more exactly.
        observed = self._split(target.observed)[0] * (self.offsets.scale > 0)
        squares = target.masked((prediction - target.features).square())[:, self.columns :]
        return self.offsets.nll(predicted, Cells(offsets, observed)) + squares.sum(1) / (2 * _NLL_VARIANCE)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        (offsets, flags, points), readings = self._split(prediction * self._is_used()), self._read(inputs)
        residuals = torch.cat([flags, points], 1) - self._flags_and_cycles(readings)
        # A faint cycle cannot be predicted, so only an unusual phase of it is an error.
        counts = nn.functional.pad((~self.cycles.is_faint).float().repeat(2), (self.columns, 0), value=1)
        rarity = self.cycles.rarity(readings.phases).masked_fill(readings.phases.isnan(), 0)
        parts = torch.cat([residuals.square().masked_fill(residuals.isnan(), 0) * counts, rarity], 1)
        total = parts.view(-1, _FEATURES - 1 + len(PERIODS), self.columns).sum(1)
        return self.offsets.errors(offsets, readings.offsets) + total.double()

    def out_of_range(self, inputs: Tensor) -> Tensor:
        return self.offsets.out_of_range(self._read(inputs).offsets)

    # From predictions to dates

    def outputs(self, prediction: Tensor) -> Tensor:
        return self.valid_outputs(prediction)

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        own = None if noise is None else noise[:, : self.columns]
        return self._dates(self.offsets.valid_outputs(self._split(prediction)[0], own), prediction, noise)

    def decoded(self, prediction: Tensor) -> Tensor:
        return self._dates(self.offsets.decoded(self._split(prediction)[0]), prediction)

    def fills(self, prediction: Tensor) -> Tensor:
        return self._dates(self.offsets.fills(self._split(prediction)[0]), prediction)

    def _dates(self, offsets: Tensor, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        """The dates that have these `offsets`, in seconds, and the rest of `prediction`."""
        _, flags, points = self._split(prediction)
        if noise is None:
            place = chance = torch.full((1, self.columns), 0.5, device=prediction.device)
            phases = self.cycles.likeliest(points)
        else:
            place, chance, uniform = self._split(normal_cdf(noise))
            phases = self.cycles.sample(points, uniform)
        roots = torch.where(self.tree.keeps_position, self.local(offsets), self.range.quantiles(place))
        local = self._placement.place(roots, offsets, (self.offsets.low, self.offsets.high), phases)
        is_placeholder = (flags / _FLAG_GAIN + self.placeholder_shares > chance) & ~self.placeholders[
            0
        ].isnan()
        return torch.where(is_placeholder, self.placeholders[0], self.local.inverse(self._within_day(local)))

    def align_dates(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        predicted, given = (self._to_local(self._without_placeholders(each)) for each in (outputs, inputs))
        aligned = self.local.inverse(self._within_day(self._placement.align(predicted, given)))
        return torch.where(predicted.isnan(), outputs, aligned)

    @property
    def _placement(self) -> DatePlacement:
        return DatePlacement(self.range, self.tree, self.cycles)

    # For augmentation and corruption

    def expand_columns(self, values: Tensor) -> Tensor:
        return torch.cat([values] * _FEATURES, 1)

    def add_noise(self, features: Tensor, std: Tensor) -> Tensor:
        return features + std * torch.randn_like(features) * self._is_used()

    def random_extremes(self, features: Tensor) -> Tensor:
        offsets, flags, points = self._split(features)
        drawn = _Readings(offsets, torch.rand_like(points[:, ::2]), torch.rand_like(flags).round())
        extremes = [self.offsets.random_extremes(offsets), self._flags_and_cycles(drawn)]
        return torch.cat(extremes, 1) * self._is_used()
