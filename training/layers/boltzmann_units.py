"""The layers of a Boltzmann machine: Bernoulli or Gaussian units, or several sorts side by side.

state   (rows, width)  the units' values less a fixed centre, which eases learning (Melchior et al., 2016)
field   (rows, width)  what sets their distribution: a logit, or a Gaussian's mean
shares  (rows, width)  a uniform draw for each unit

Every sort has log p(state | field) = field · signal(state) + log_base(state) - log_partition(field), which
is all that a machine knows of it.

The visible units that stand for each kind of data in a Boltzmann machine.
"""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..features import DataKind
from ..features.categories import Categories
from ..features.image import Image
from ..features.numbers import Numbers
from ..features.table import Table

_LEAST_DEVIATION = 0.1  # of the data's; narrower units stop a chain from moving
_FIRST_DEVIATION = 0.5


class Units(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def mean(self, field: Tensor) -> Tensor:
        raise NotImplementedError

    def drawn(self, field: Tensor, shares: Tensor) -> Tensor:
        raise NotImplementedError

    def log_partition(self, field: Tensor) -> Tensor:
        """`(rows,)`."""
        raise NotImplementedError

    def signal(self, state: Tensor) -> Tensor:
        """What the other layer receives."""
        return state

    def log_base(self, state: Tensor) -> Tensor | float:
        return 0.0

    # Visible units also stand between a machine and its kind of data.

    def state_of(self, features: Tensor) -> Tensor:
        return features

    def prediction(self, field: Tensor) -> Tensor:
        return field

    def resting_field(self) -> Tensor:
        """The field `(width,)` whose mean state is 0."""
        return torch.zeros(self.width)


class Bernoulli(Units):
    """With several `copies` that share their weights, a state is the share that is on (Teh and Hinton, 2001).

    One copy reads a grey value as a coin's odds, and its draws are far noisier than the data.
    """

    centre: Tensor

    def __init__(self, centre: Tensor, copies: int = 1) -> None:
        super().__init__(len(centre))
        self.copies = copies
        self.register_buffer("centre", centre.clone())

    def mean(self, field: Tensor) -> Tensor:
        return field.sigmoid() - self.centre

    def drawn(self, field: Tensor, shares: Tensor) -> Tensor:
        chance = field.sigmoid()
        is_on = (shares < chance).float()
        if self.copies > 1:  # one draw, shrunk to the mean and variance of them all
            is_on = chance + (is_on - chance) / math.sqrt(self.copies)
        return is_on - self.centre

    def log_partition(self, field: Tensor) -> Tensor:
        return self.copies * (softplus(field) - field * self.centre).sum(1)

    def signal(self, state: Tensor) -> Tensor:
        return state * self.copies if self.copies > 1 else state

    def resting_field(self) -> Tensor:
        return self.centre.logit(1e-3)


class Gaussian(Units):
    """Each has its own deviation, which is learned as by Cho et al. (2011) unless it is `fixed` at 1."""

    def __init__(self, width: int, fixed: bool = False) -> None:
        super().__init__(width)
        first = math.log((1 if fixed else _FIRST_DEVIATION) - _LEAST_DEVIATION)
        self.log_excess = nn.Parameter(torch.full((width,), first), requires_grad=not fixed)

    @property
    def deviation(self) -> Tensor:
        return self.log_excess.exp() + _LEAST_DEVIATION

    def mean(self, field: Tensor) -> Tensor:
        return field

    def drawn(self, field: Tensor, shares: Tensor) -> Tensor:
        # ONNX has no inverse of erf. Tukey's lambda curve is within 1% of it out to three deviations.
        return field + 4.91 * self.deviation * (shares**0.14 - (1 - shares) ** 0.14)

    def log_partition(self, field: Tensor) -> Tensor:
        return (self.signal(field) * field / 2 + (self.deviation * math.sqrt(2 * math.pi)).log()).sum(1)

    def signal(self, state: Tensor) -> Tensor:
        return state * self.deviation**-2

    def log_base(self, state: Tensor) -> Tensor:
        return -(self.signal(state) * state).sum(1) / 2


class SideBySide(Units):
    def __init__(self, parts: Sequence[Units]) -> None:
        self.widths = [part.width for part in parts]
        super().__init__(sum(self.widths))
        self.parts = nn.ModuleList(parts)

    def _each(self, call: str, *values: Tensor) -> list[Tensor]:
        pieces = zip(self.parts, *(whole.split(self.widths, 1) for whole in values), strict=True)
        return [getattr(part, call)(*own) for part, *own in pieces]

    def mean(self, field: Tensor) -> Tensor:
        return torch.cat(self._each("mean", field), 1)

    def drawn(self, field: Tensor, shares: Tensor) -> Tensor:
        return torch.cat(self._each("drawn", field, shares), 1)

    def log_partition(self, field: Tensor) -> Tensor:
        return torch.stack(self._each("log_partition", field)).sum(0)

    def signal(self, state: Tensor) -> Tensor:
        return torch.cat(self._each("signal", state), 1)

    def log_base(self, state: Tensor) -> Tensor | float:
        return sum(self._each("log_base", state))

    def state_of(self, features: Tensor) -> Tensor:
        return torch.cat(self._each("state_of", features), 1)

    def prediction(self, field: Tensor) -> Tensor:
        return torch.cat(self._each("prediction", field), 1)

    def resting_field(self) -> Tensor:
        return torch.cat(self._each("resting_field"))


Sort = Literal["auto", "bernoulli", "gaussian"]

_COPIES_FOR_GREYNESS, _MOST_COPIES = 10, 32
_MOST_UNITS = 4096  # the evidence of more would pin every hidden unit to the overall brightness


class Softmax(Units):
    """A group of units for each category column, of which exactly one is on."""

    def __init__(self, kind: Categories) -> None:
        super().__init__(kind.width)
        self.kind = kind

    def mean(self, field: Tensor) -> Tensor:
        return self.kind.slots(self.kind.padded(field).softmax(2)) - self.kind.shares

    def drawn(self, field: Tensor, shares: Tensor) -> Tensor:
        chosen = self.kind.chosen(field, shares[:, : self.kind.columns])
        return self.kind.one_hot(self.kind.spread(chosen.float())) - self.kind.shares

    def log_partition(self, field: Tensor) -> Tensor:
        return self.kind.padded(field).logsumexp(2).sum(1) - field @ self.kind.shares

    def resting_field(self) -> Tensor:
        return self.kind.typical()[0]


class GaussianPixels(Gaussian):
    _GAIN = 4.0  # brings a typical pixel's deviation near 1

    def __init__(self, kind: Image) -> None:
        super().__init__(kind.width)
        self.kind = kind

    def state_of(self, features: Tensor) -> Tensor:
        return features * self._GAIN

    def prediction(self, field: Tensor) -> Tensor:
        return self.kind.as_prediction(field / self._GAIN)


class BernoulliNumbers(Bernoulli):
    """A number is the chance that its unit is on: 0 at the column's least value, and 1 at its greatest."""

    def __init__(self, kind: Numbers, copies: int) -> None:
        low, high = kind.cells(torch.stack([kind.low, kind.high])).features
        span = (high - low).clamp(min=1e-3)
        super().__init__(-low / span, copies)
        # Parameters, though frozen, so that a retrain inherits them along with the weights.
        self.span = nn.Parameter(span, requires_grad=False)
        self.centre = nn.Parameter(self.centre, requires_grad=False)

    def state_of(self, features: Tensor) -> Tensor:
        return features / self.span

    def prediction(self, field: Tensor) -> Tensor:
        return self.mean(field) * self.span


def visible_units(kind: DataKind, sort: Sort, copies: int) -> Units:
    """The units for a kind's features. `sort` is that of pixels and numbers; categories are softmax."""
    match kind:
        case Image():
            return GaussianPixels(kind) if sort == "gaussian" else Bernoulli(kind.mean, copies)
        case Numbers():
            return BernoulliNumbers(kind, copies) if sort == "bernoulli" else Gaussian(kind.width)
        case Categories():
            return Softmax(kind)
    assert isinstance(kind, Table)
    parts = [visible_units(part.kind, sort, copies) for part in kind.parts]
    return SideBySide(parts) if kind.mixed else parts[0]


def usual_copies(kind: DataKind, features: Tensor) -> int:
    """How many Bernoulli units a value gets: one if all pixels are black or white, and more the greyer."""
    most = min(_MOST_COPIES, math.ceil(_MOST_UNITS / kind.width))
    if not isinstance(kind, Image):
        return most
    shares = features + kind.mean
    greyness = (shares * (1 - shares)).sum() / features.square().sum().clamp(min=1e-9)
    return min(most, round(1 + _COPIES_FOR_GREYNESS * max(0, float(greyness))))
