"""The layers of a Boltzmann machine: Bernoulli or Gaussian units, or several sorts side by side.

state   (rows, width)  the units' values less a fixed centre, which eases learning (Melchior et al., 2016)
field   (rows, width)  what sets their distribution: a logit, or a Gaussian's mean
shares  (rows, width)  a uniform draw for each unit

Every sort has log p(state | field) = field · signal(state) + log_base(state) - log_partition(field), which
is all that a machine knows of it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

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
