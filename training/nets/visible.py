"""The visible units that stand for each kind of data in a Boltzmann machine."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from ..kinds import DataKind
from ..kinds.categories import Categories
from ..kinds.image import Image
from ..kinds.numbers import Numbers
from ..kinds.table import Table
from .units import Bernoulli, Gaussian, SideBySide, Units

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
