"""The time of day, the weekday and the season of dates, each as a point on a circle."""

import math

import torch
from torch import Tensor, nn

from ...data.schema.dates import DAY, YEAR
from ..onnx_ops import look_up
from .calendar import MIN_CYCLE_SPANS, WEEK, modulo, weekday
from .common_values import MIN_ROWS

CLOCK, WEEKDAY, SEASON = range(3)
PERIODS = (DAY, WEEK, YEAR)
_BINS = (48, 7, 48)
_MAX_BINS = max(_BINS)
_MAX_STEPS = (DAY / 2, WEEK, 0.9 * YEAR)  # of the dates' grid, to show each cycle
_MIN_SHARE = 0.01  # of an even share of the rows, under which a bin is unusual
_MIN_VARIANCE = 0.1  # of a circle, so that a time that hardly varies is not magnified
_MAX_CONCENTRATION = 500.0  # at which a draw strays by about a bin
_GRACE = 1.5  # bins; hours that are logged in UTC move by two with summer time
_UNUSUAL = -1e9  # a log share
_NO_DIRECTION = 0.02  # a predicted point that is nearer to the circle's centre is rounding noise


def phases_of(local: Tensor, cycle: int) -> Tensor:
    """How far through a cycle `local` times lie, from 0 to under 1."""
    return weekday((local / DAY).floor()) / 7 if cycle == WEEKDAY else modulo(local / PERIODS[cycle], 1)


class DateCycles(nn.Module):
    """Each column's three cycles. A tensor's `cycles` are all clocks, then weekdays, then seasons.

    The features are the cosines and then the sines, centred and scaled. Each cycle also has a histogram,
    whose usual bins are the only ones that outputs fall in. A buffer has a value for each cycle.
    """

    centre: Tensor  # (2, cycles): the mean point
    gain: Tensor  # 0 for a cycle that has no features
    is_faint: Tensor  # whether it explains so little of the other columns that a model may take it for noise
    log_shares: Tensor  # (cycles, bins)
    detours: Tensor  # (cycles, bins): the signed share of the period from each bin to the nearest usual one
    strictness: Tensor  # what a detour is multiplied by to give an error; 0 where the rows span too little
    steps: Tensor  # of the column's grid, in bins, and at most 1
    concentration: Tensor  # of real phases around their predictions, as in a von Mises distribution

    def __init__(self, is_time_of_day: list[bool]) -> None:
        super().__init__()
        self.columns, self.count = len(is_time_of_day), len(PERIODS) * len(is_time_of_day)
        self.is_time_of_day = nn.Buffer(torch.tensor(is_time_of_day), persistent=False)
        self.bins = nn.Buffer(torch.tensor(_BINS).repeat_interleave(self.columns).float(), persistent=False)
        self.firsts = nn.Buffer(torch.arange(self.count) * _MAX_BINS, persistent=False)
        for name in DateCycles.__annotations__:
            self.register_buffer(name, torch.zeros(self.count))

    def span(self, cycle: int) -> slice:
        """Where one cycle of every column lies among the `cycles`."""
        return slice(cycle * self.columns, (cycle + 1) * self.columns)

    @property
    def has_unusual_bins(self) -> Tensor:
        """Whether the rows show that each cycle avoids some phases, as working days avoid weekends."""
        return self.strictness * self.detours.abs().sum(1) > 0

    def phases(self, local: Tensor) -> Tensor:
        """`(rows, cycles)`, of `local` times `(rows, columns)`."""
        return torch.cat([phases_of(local, cycle) for cycle in range(len(PERIODS))], 1)

    def fit(self, local: Tensor, spans: Tensor, steps: Tensor) -> None:
        """Fit the histograms to `local` times, given each column's span and its grid's step, in seconds."""
        phases = self.phases(local)
        counts = torch.zeros(_MAX_BINS, self.count)
        counts.scatter_add_(0, self._bin_of(phases.nan_to_num()), (~phases.isnan()).float())
        found = [_usual_bins(own, int(bins)) for own, bins in zip(counts.T, self.bins, strict=True)]
        self.log_shares, self.detours = map(torch.stack, zip(*found, strict=True))
        is_shown = torch.cat(
            [
                (spans >= least) & (steps <= most)
                for least, most in zip(MIN_CYCLE_SPANS, _MAX_STEPS, strict=True)
            ]
        )
        # Loans of half a year mature over many years, and yet only in some seasons.
        is_shown[self.span(SEASON)] &= ((spans >= MIN_CYCLE_SPANS[SEASON]) | (spans <= DAY)).all()
        is_shown[self.span(CLOCK)] |= self.is_time_of_day
        distinct = torch.tensor([len(column[~column.isnan()].unique()) for column in local.T])
        # Few dates leave wide stretches empty by chance.
        self.strictness = (distinct.repeat(len(PERIODS)) / 1.5).clamp(max=_MAX_BINS).float() * is_shown
        clock_steps = (steps * _BINS[CLOCK] / DAY).clamp(max=1).float()
        self.steps = torch.cat([clock_steps, torch.ones(self.columns), torch.zeros(self.columns)])

    def fit_scaling(self, phases: Tensor, variances: Tensor, is_faint: Tensor) -> None:
        """Make the features of each cycle have one of `variances` in all."""
        self.centre = _points(phases).nanmean(0).nan_to_num()
        self.gain = (variances / self._variance().clamp(min=_MIN_VARIANCE)).sqrt()
        self.is_faint, self.concentration = is_faint, torch.full_like(self.gain, _MAX_CONCENTRATION)

    def inherit(self, earlier: "DateCycles") -> None:
        """Keep the scaling of `earlier`, and its histograms where the new rows span too little."""
        self.centre, self.gain, self.is_faint = earlier.centre, earlier.gain, earlier.is_faint
        self.concentration, is_shown = earlier.concentration, self.strictness > 0
        self.log_shares = self.log_shares.where(is_shown[:, None], earlier.log_shares)
        self.detours = self.detours.where(is_shown[:, None], earlier.detours)
        self.strictness = self.strictness.where(is_shown, earlier.strictness)

    def explained(self, phases: Tensor, others: Tensor) -> Tensor:
        """The most that each cycle explains of the variance of any of `others`, beyond chance."""
        points = torch.stack([_points(phases), _points(2 * phases)], 1)  # the latter for two rush hours
        points, others = (points - points.nanmean(0)).nan_to_num().flatten(1), others - others.mean(0)
        points, others = (nn.functional.normalize(each, dim=0, eps=1e-3) for each in (points, others))
        shares = (points.T @ others).square().view(2, 2, self.count, -1).sum(1).amax((0, 2))
        chance = (8 + 2 * math.log(others.shape[1])) / (~phases.isnan()).sum(0).clamp(min=1)
        return (shares - chance).clamp(min=0)

    def features(self, phases: Tensor) -> Tensor:
        """`(rows, 2 * cycles)`, with NaN for a missing date."""
        return ((_points(phases) - self.centre) * self.gain).flatten(1)

    def rarity(self, phases: Tensor) -> Tensor:
        """An error `(rows, cycles)` that grows with the distance from the usual hours, days or seasons."""
        return (self.detour(phases).abs() * self.strictness - _GRACE).clamp(min=0).square()

    def detour(self, phases: Tensor) -> Tensor:
        """What to add to `phases` to bring them into a usual bin."""
        return look_up(self.detours.flatten(), self.firsts + self._bin_of(phases.where(phases >= 0, 0)))

    def fit_concentration(self, residuals: Tensor) -> None:
        """Learn from `residuals` of the features, which are NaN for a missing date."""
        variance = residuals.square().nanmean(0).view(2, -1).sum(0) / self.gain.square()
        self.concentration = (2 / variance).nan_to_num().clamp(max=_MAX_CONCENTRATION).maximum(self._prior())

    def likeliest(self, prediction: Tensor) -> Tensor:
        """The usual phases `(rows, cycles)` that are nearest to a `prediction` of the features."""
        points, middles = self._predicted_points(prediction), self._middles()
        mode = middles.gather(2, self.log_shares.argmax(1).expand(2, -1)[:, :, None])[:, :, 0]
        points = points.where(points.square().sum(1, keepdim=True) > _NO_DIRECTION**2, mode)
        closed = (self.log_shares == _UNUSUAL) * _UNUSUAL
        bins = ((points[..., None] * middles).sum(1) + closed).argmax(2).float()
        reach = (1 - self.steps) / 2
        middle = _points((bins + reach) / self.bins)
        sine = middle[:, 0] * points[:, 1] - middle[:, 1] * points[:, 0]
        turn = (sine / (middle * points).sum(1).clamp(min=1e-3)).atan() * self.bins / math.tau
        return (bins.double() + (reach + turn.minimum(reach).maximum(-reach)).double()) / self.bins.double()

    def sample(self, prediction: Tensor, uniform: Tensor) -> Tensor:
        """Phases drawn from the histograms, tilted by as much as `prediction` is known to tell."""
        tilt = self.concentration * self._predicted_points(prediction) - self._prior() * self.centre
        tilt = tilt.masked_fill(self.is_faint, 0)  # the histogram knows those better than any model
        shares = ((tilt[..., None] * self._middles()).sum(1) + self.log_shares).softmax(2)
        # The inverse of the piecewise linear distribution function, in bins.
        beyond = uniform.clamp(1e-4, 1 - 1e-4)[..., None] - (shares.cumsum(2) - shares)
        bins = (beyond / (shares + 1e-9)).clamp(0, 1).sum(2)
        return ((bins - 0.5 * self.steps) / self.bins).double()  # the grid then rounds to the nearest

    def faint_noise(self, rows: int) -> Tensor:
        """Features `(rows, 2 * cycles)` from the histograms of faint cycles, and otherwise 0."""
        bins = torch.multinomial(self.log_shares.exp(), rows, replacement=True).T.float()
        phases = (bins + torch.rand_like(bins) * (1 - self.steps)) / self.bins
        return self.features(phases) * self.is_faint.repeat(2)

    def _prior(self) -> Tensor:
        """The concentration of a model that knows only the mean."""
        return (2 / self._variance()).clamp(max=_MAX_CONCENTRATION)

    def _variance(self) -> Tensor:
        return (1 - self.centre.square().sum(0)).clamp(min=1e-6)

    def _bin_of(self, phases: Tensor) -> Tensor:
        return (phases * self.bins.double() + 1e-6).float().minimum(self.bins - 1).long()

    def _middles(self) -> Tensor:
        """`(2, cycles, bins)`: the point in the middle of each bin's values."""
        bins = torch.arange(_MAX_BINS, device=self.bins.device)[:, None] + (1 - self.steps) / 2
        return _points(bins / self.bins).permute(1, 2, 0)

    def _predicted_points(self, prediction: Tensor) -> Tensor:
        scale = torch.where(self.gain > 0, 1 / self.gain, 0)
        return prediction.reshape(-1, 2, self.count) * scale + self.centre


def _points(phases: Tensor) -> Tensor:
    """`(rows, 2, cycles)` on the unit circle. ONNX Runtime has no float64 cosine."""
    angles = math.tau * phases.float()
    return torch.stack([angles.cos(), angles.sin()], 1)


def _usual_bins(counts: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """One cycle's `log_shares` and `detours`, padded."""
    counts, at = counts[:bins], torch.arange(bins)
    width = 1 if bins == _BINS[WEEKDAY] else 3  # a narrow bin is judged with its neighbours
    nearby = sum(counts.roll(shift - width // 2) for shift in range(width))
    even = width * float(counts.sum()) / bins
    is_usual = (counts > 0) & (nearby >= max(min(MIN_ROWS, even / 4), _MIN_SHARE * even))
    is_usual |= ~is_usual.any()
    offsets = (at[is_usual] - at[:, None] + bins // 2) % bins - bins // 2
    detours = offsets.gather(1, offsets.abs().argmin(1, keepdim=True))[:, 0] / bins
    log_shares = (counts.clamp(min=1) / counts.sum().clamp(min=1)).log().where(is_usual, _UNUSUAL)
    padding = (0, _MAX_BINS - bins)
    return nn.functional.pad(log_shares, padding, value=_UNUSUAL), nn.functional.pad(detours, padding)
