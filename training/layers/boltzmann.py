"""A restricted Boltzmann machine, its Gibbs chains and its types of units.

state    (rows, width)  the units' values less a fixed centre, which eases learning (Melchior et al., 2016)
field    (rows, width)  the parameter of their distribution: a logit, or a Gaussian's mean
uniform  (rows, width)  a uniform draw for each unit
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..features import Cells, DataKind
from ..features.categories import CategoriesKind
from ..features.dates import DatesKind
from ..features.image import ImageKind
from ..features.numbers import NumbersKind
from ..features.table import TableKind
from ..features.text import TextKind
from ..onnx_ops import repeat
from .backbones import mlp

UnitType = Literal["auto", "bernoulli", "gaussian"]

_MIN_STD = 0.1  # of the data's; narrower units stop a chain from moving
_INITIAL_STD = 0.5
_COPIES_FOR_GREYNESS, _MAX_COPIES = 10, 32
_MAX_UNITS = 4096  # the evidence of more would pin every hidden unit to the overall brightness
_MEAN_FIELD_STEPS = 2
# Park and Miller's generator, whose products fit in int64 and so are the same in PyTorch and ONNX.
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1


class Units(nn.Module):
    """A layer of units from an exponential family, of which a machine knows only this:

    log p(state | field) = field · statistic(state) + log_base(state) - log_partition(field)
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def mean(self, field: Tensor) -> Tensor:
        """The expected state."""
        raise NotImplementedError

    def sample(self, field: Tensor, uniform: Tensor) -> Tensor:
        """A random state."""
        raise NotImplementedError

    def log_partition(self, field: Tensor) -> Tensor:
        """The log normaliser, `(rows,)`."""
        raise NotImplementedError

    def statistic(self, state: Tensor) -> Tensor:
        """The sufficient statistic, which the other layer receives."""
        return state

    def log_base(self, state: Tensor) -> Tensor | float:
        """The log base measure, `(rows,)`."""
        return 0.0

    def initial_bias(self) -> Tensor:
        """The field `(width,)` whose mean state is 0."""
        return torch.zeros(self.width)

    def to_state(self, features: Tensor) -> Tensor:
        """The state of visible units for a `DataKind`'s features."""
        return features

    def prediction(self, field: Tensor) -> Tensor:
        """A `DataKind`'s prediction from the field of visible units."""
        return field


class BernoulliUnits(Units):
    """Binary units. With several `copies` of each, a state is the share that is on (Teh and Hinton, 2001).

    One copy reads a grey value as a probability, and its draws are far noisier than the data.
    """

    def __init__(self, centre: Tensor, copies: int = 1) -> None:
        super().__init__(len(centre))
        self.copies = copies
        self.centre: Tensor = nn.Buffer(centre.clone())

    def mean(self, field: Tensor) -> Tensor:
        return field.sigmoid() - self.centre

    def sample(self, field: Tensor, uniform: Tensor) -> Tensor:
        probability = field.sigmoid()
        is_on = (uniform < probability).float()
        if self.copies > 1:  # one draw, shrunk to the mean and variance of them all
            is_on = probability + (is_on - probability) / math.sqrt(self.copies)
        return is_on - self.centre

    def log_partition(self, field: Tensor) -> Tensor:
        return self.copies * (softplus(field) - field * self.centre).sum(1)

    def statistic(self, state: Tensor) -> Tensor:
        return state * self.copies if self.copies > 1 else state

    def initial_bias(self) -> Tensor:
        return self.centre.logit(1e-3)


class GaussianUnits(Units):
    """Real-valued units. Each learns its standard deviation (Cho et al., 2011), unless `fixed` at 1."""

    def __init__(self, width: int, fixed: bool = False) -> None:
        super().__init__(width)
        first = math.log((1 if fixed else _INITIAL_STD) - _MIN_STD)
        self.log_excess = nn.Parameter(torch.full((width,), first), requires_grad=not fixed)

    @property
    def deviation(self) -> Tensor:
        """Each unit's standard deviation, `(width,)`."""
        return self.log_excess.exp() + _MIN_STD

    def mean(self, field: Tensor) -> Tensor:
        return field

    def sample(self, field: Tensor, uniform: Tensor) -> Tensor:
        # ONNX has no inverse of erf. Tukey's lambda curve is within 1% of it out to three deviations.
        return field + 4.91 * self.deviation * (uniform**0.14 - (1 - uniform) ** 0.14)

    def log_partition(self, field: Tensor) -> Tensor:
        return (self.statistic(field) * field / 2 + (self.deviation * math.sqrt(2 * math.pi)).log()).sum(1)

    def statistic(self, state: Tensor) -> Tensor:
        return state * self.deviation**-2

    def log_base(self, state: Tensor) -> Tensor:
        return -(self.statistic(state) * state).sum(1) / 2


class MixedUnits(Units):
    """Several types of units in one layer."""

    def __init__(self, parts: Sequence[Units]) -> None:
        self.widths = [part.width for part in parts]
        super().__init__(sum(self.widths))
        self.parts = nn.ModuleList(parts)

    def _call_parts(self, call: str, *values: Tensor) -> list[Tensor]:
        pieces = zip(self.parts, *(whole.split(self.widths, 1) for whole in values), strict=True)
        return [getattr(part, call)(*own) for part, *own in pieces]

    def mean(self, field: Tensor) -> Tensor:
        return torch.cat(self._call_parts("mean", field), 1)

    def sample(self, field: Tensor, uniform: Tensor) -> Tensor:
        return torch.cat(self._call_parts("sample", field, uniform), 1)

    def log_partition(self, field: Tensor) -> Tensor:
        return torch.stack(self._call_parts("log_partition", field)).sum(0)

    def statistic(self, state: Tensor) -> Tensor:
        return torch.cat(self._call_parts("statistic", state), 1)

    def log_base(self, state: Tensor) -> Tensor | float:
        return sum(self._call_parts("log_base", state))

    def to_state(self, features: Tensor) -> Tensor:
        return torch.cat(self._call_parts("to_state", features), 1)

    def prediction(self, field: Tensor) -> Tensor:
        return torch.cat(self._call_parts("prediction", field), 1)

    def initial_bias(self) -> Tensor:
        return torch.cat(self._call_parts("initial_bias"))


class SoftmaxUnits(Units):
    """A group of units for each category column, of which exactly one is on."""

    def __init__(self, kind: CategoriesKind) -> None:
        super().__init__(kind.width)
        self.kind = kind

    def mean(self, field: Tensor) -> Tensor:
        return self.kind.unpad(self.kind.pad(field).softmax(2)) - self.kind.shares

    def sample(self, field: Tensor, uniform: Tensor) -> Tensor:
        return self.kind.features_of(self.kind.sample(field, uniform[:, : self.kind.columns]))

    def log_partition(self, field: Tensor) -> Tensor:
        return self.kind.pad(field).logsumexp(2).sum(1) - field @ self.kind.shares

    def initial_bias(self) -> Tensor:
        return self.kind.mean_prediction()[0]


class _ScaledGaussianUnits(GaussianUnits):
    """Gaussian visible units for pixels, or for a text's features."""

    _GAIN = 4.0  # brings a typical one's deviation near 1

    def __init__(self, kind: ImageKind | TextKind) -> None:
        super().__init__(kind.width)
        self.kind = kind

    def to_state(self, features: Tensor) -> Tensor:
        return features * self._GAIN

    def prediction(self, field: Tensor) -> Tensor:
        return self.kind.as_prediction(field / self._GAIN)


class _BernoulliNumbers(BernoulliUnits):
    """A number is the probability that its unit is on: 0 at the column's minimum, and 1 at its maximum."""

    def __init__(self, kind: NumbersKind, copies: int) -> None:
        low, high = kind.cells(torch.stack([kind.low, kind.high])).features
        span = (high - low).clamp(min=1e-3)
        super().__init__(-low / span, copies)
        # Parameters, though frozen, so that a retrain inherits them along with the weights.
        self.span = nn.Parameter(span, requires_grad=False)
        self.centre = nn.Parameter(self.centre, requires_grad=False)

    def to_state(self, features: Tensor) -> Tensor:
        return features / self.span

    def prediction(self, field: Tensor) -> Tensor:
        return self.mean(field) * self.span


def visible_units(kind: DataKind, unit_type: UnitType, copies: int) -> Units:
    """The units for a kind's features. `unit_type` is for pixels and numbers; categories are softmax."""
    match kind:
        case ImageKind():
            return (
                _ScaledGaussianUnits(kind) if unit_type == "gaussian" else BernoulliUnits(kind.mean, copies)
            )
        case NumbersKind():
            return _BernoulliNumbers(kind, copies) if unit_type == "bernoulli" else GaussianUnits(kind.width)
        case CategoriesKind():
            return SoftmaxUnits(kind)
        case TextKind():
            return _ScaledGaussianUnits(kind)
        case DatesKind():
            return GaussianUnits(kind.width)
    assert isinstance(kind, TableKind)
    parts = [visible_units(part.kind, unit_type, copies) for part in kind.parts]
    return MixedUnits(parts) if kind.is_mixed else parts[0]


def default_copies(kind: DataKind, features: Tensor) -> int:
    """How many Bernoulli units a value gets: one if all pixels are black or white, and more the greyer."""
    most = min(_MAX_COPIES, math.ceil(_MAX_UNITS / kind.width))
    if not isinstance(kind, ImageKind):
        return most
    pixels = features + kind.mean
    greyness = (pixels * (1 - pixels)).sum() / features.square().sum().clamp(min=1e-9)
    return min(most, round(1 + _COPIES_FOR_GREYNESS * max(0, float(greyness))))


class BoltzmannMachine(nn.Module):
    """An RBM with the energy -b·v - c·h - h·Wv on the layers' sufficient statistics, less `log_base`."""

    def __init__(self, visible: Units, hidden: Units) -> None:
        super().__init__()
        self.visible, self.hidden = visible, hidden
        (layer,) = mlp([visible.width, hidden.width])
        assert isinstance(layer, nn.Linear)
        gains = visible.statistic(torch.ones(1, visible.width))
        self.weight = nn.Parameter(layer.weight.detach() / gains.detach())  # W, (hidden, visible)
        self.visible_bias = nn.Parameter(visible.initial_bias())  # b
        self.hidden_bias = nn.Parameter(hidden.initial_bias())  # c

    def up(self, visible: Tensor) -> Tensor:
        """The field of p(h|v)."""
        return nn.functional.linear(self.visible.statistic(visible), self.weight, self.hidden_bias).float()

    def down(self, hidden: Tensor) -> Tensor:
        """The field of p(v|h)."""
        return torch.addmm(self.visible_bias, self.hidden.statistic(hidden), self.weight).float()

    def free_energy(self, visible: Tensor, field: Tensor) -> Tensor:
        """F(v) = -log Σ_h exp(-E(v, h)), `(rows,)`. `field` is `up(visible)`."""
        own = (self.visible.statistic(visible) * self.visible_bias).sum(1) + self.visible.log_base(visible)
        return -own - self.hidden.log_partition(field)

    def gibbs_step(self, field: Tensor, uniform: Tensor) -> Tensor:
        """From the hidden `field`, draw h and then v. `uniform` is `(rows, hidden + visible)`."""
        hidden = self.hidden.sample(field, uniform[:, : self.hidden.width])
        return self.visible.sample(self.down(hidden), uniform[:, self.hidden.width :])

    @property
    def units(self) -> int:
        """How many units both layers have."""
        return self.hidden.width + self.visible.width

    def impute(self, cells: Cells) -> Tensor:
        """The visible state of some rows, with a mean-field estimate for each missing value."""
        state = known = self.visible.to_state(cells.features)
        if cells.observed is not None:
            for _ in range(_MEAN_FIELD_STEPS):
                guess = self.visible.mean(self.down(self.hidden.mean(self.up(state))))
                state = known + guess * (1 - cells.observed)
        return state

    def contrastive_divergence(self, steps: int, restarts: float) -> Callable[[Tensor], Tensor]:
        """A loss on a batch's visible states, whose gradient estimates that of -log p(v).

        A negative row ends a chain of `steps` Gibbs steps. The share `restarts` of chains start from the
        batch, as in CD (Hinton, 2002). The others go on from where they were, as in PCD (Tieleman, 2008).
        """
        chains: Tensor | None = None

        def loss(data: Tensor) -> Tensor:
            nonlocal chains
            data_field = self.up(data)
            negative, field = data, data_field.detach()
            if chains is not None:
                field = torch.where(torch.rand_like(field[:, :1]) < restarts, field, chains)
            for _ in range(steps):
                with torch.no_grad():
                    negative = self.gibbs_step(field, torch.rand(len(data), self.units, device=data.device))
                field = self.up(negative)
            if restarts < 1:
                chains = field.detach()
            return (self.free_energy(data, data_field) - self.free_energy(negative, field)).mean()

        return loss

    def run_chain(self, field: Tensor, noise: Tensor, steps: int) -> Tensor:
        """The hidden field after `steps` Gibbs steps, all of whose draws follow from `noise`.

        `noise`, `(rows, units)`, seeds a generator for each unit, so its size does not grow with the steps.
        """

        def step(_: Tensor, field: Tensor, streams: Tensor) -> Sequence[Tensor]:
            streams = (streams * _MULTIPLIER).fmod(_MODULUS)
            return self.up(self.gibbs_step(field, streams.float() / 2**31)), streams

        return repeat(step, torch.tensor(steps), field, (noise.abs() * 2**26).long() + 1)[0]

    def log_likelihood(self, visible: Tensor) -> Tensor:
        """log p(v), `(rows,)`, exactly: it sums over all 2^hidden states of Bernoulli hidden units."""
        width, bias = self.hidden.width, self.hidden_bias
        is_on = (torch.arange(2**width)[:, None] >> torch.arange(width)) % 2 == 1
        states = self.hidden.mean(torch.where(is_on, torch.inf, -torch.inf).to(bias.device))
        log_weights = [
            part @ bias + self.visible.log_partition(self.down(part)) for part in states.split(256)
        ]
        return -self.free_energy(visible, self.up(visible)) - torch.cat(log_weights).logsumexp(0)
