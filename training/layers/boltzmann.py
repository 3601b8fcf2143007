"""A restricted Boltzmann machine: its Gibbs chains and its types of units."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..features import Cells
from .backbones import mlp
from .boltzmann_units import Units
from .onnx_loop import repeat

_MEAN_FIELD_STEPS = 2
# Park and Miller's generator, whose products fit in int64 and so are the same in PyTorch and ONNX.
_MULTIPLIER, _MODULUS = 48271, 2**31 - 1


class BoltzmannMachine(nn.Module):
    """An RBM with the energy -b·v - c·h - h·Wv on the layers' sufficient statistics, less `log_base`."""

    def __init__(self, visible: Units, hidden: Units) -> None:
        super().__init__()
        self.visible, self.hidden = visible, hidden
        (layer,) = mlp([visible.width, hidden.width])
        assert isinstance(layer, nn.Linear)
        gains = visible.signal(torch.ones(1, visible.width))
        self.weight = nn.Parameter(layer.weight.detach() / gains.detach())  # W, (hidden, visible)
        self.visible_bias = nn.Parameter(visible.initial_bias())  # b
        self.hidden_bias = nn.Parameter(hidden.initial_bias())  # c

    def up(self, visible: Tensor) -> Tensor:
        """The field of p(h|v)."""
        return nn.functional.linear(self.visible.signal(visible), self.weight, self.hidden_bias).float()

    def down(self, hidden: Tensor) -> Tensor:
        """The field of p(v|h)."""
        return torch.addmm(self.visible_bias, self.hidden.signal(hidden), self.weight).float()

    def free_energy(self, visible: Tensor, field: Tensor) -> Tensor:
        """F(v) = -log Σ_h exp(-E(v, h)), `(rows,)`. `field` is `up(visible)`."""
        own = (self.visible.signal(visible) * self.visible_bias).sum(1) + self.visible.log_base(visible)
        return -own - self.hidden.log_partition(field)

    def gibbs_step(self, field: Tensor, uniform: Tensor) -> Tensor:
        """From the hidden `field`, draw h and then v. `uniform` is `(rows, hidden + visible)`."""
        hidden = self.hidden.drawn(field, uniform[:, : self.hidden.width])
        return self.visible.drawn(self.down(hidden), uniform[:, self.hidden.width :])

    @property
    def units(self) -> int:
        """How many units both layers have."""
        return self.hidden.width + self.visible.width

    def completed(self, cells: Cells) -> Tensor:
        """The visible state of some rows, with a mean-field estimate for each missing value."""
        state = known = self.visible.state_of(cells.features)
        if cells.given is not None:
            for _ in range(_MEAN_FIELD_STEPS):
                guess = self.visible.mean(self.down(self.hidden.mean(self.up(state))))
                state = known + guess * (1 - cells.given)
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

    def walk(self, field: Tensor, noise: Tensor, steps: int) -> Tensor:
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
