"""The other player of an adversarial method. It is needed in training only, and is never stored."""

from functools import partial
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from ..features import Cells

Leaky = partial(nn.LeakyReLU, 0.2)

# R1 costs a second backward pass, so wide rows get it only every few steps (Karras et al., 2020).
_WIDE, _R1_EVERY = 256, 4


class Discriminator(nn.Module):
    """Tells real rows from forged ones, and with classes also which class each is of (Hou et al., 2022).

    So a forgery passes only if it is like the real rows of its own class. Rows with no class are one more.
    """

    def __init__(self, network: nn.Sequential, r1: float) -> None:
        """`network` ends in a dense layer with `outputs(classes)` outputs."""
        super().__init__()
        self.body, self.head, self.r1 = network[:-1], network[-1], r1
        self.steps = count()

    @staticmethod
    def outputs(classes: int) -> int:
        return 2 * (1 + classes)

    def loss(self, real: Tensor, forged: Tensor, classes: Tensor) -> Tensor:
        """-log D(x) - log(1 - D(G(z))). `forged` repeats the `classes` of `real`, once or more."""
        every = _R1_EVERY if real.shape[1] > _WIDE else 1
        is_penalised = self.r1 > 0 and next(self.steps) % every == 0
        real = real.detach().requires_grad_(is_penalised)
        of_real, of_forged = (self.head(self.body(rows)).float() for rows in (real, forged.detach()))
        places = 2 * (1 + classes)
        loss = cross_entropy(of_real, places) + cross_entropy(
            of_forged, 1 + places.repeat(len(forged) // len(real))
        )
        if not is_penalised:
            return loss
        # R1 (Mescheder et al., 2018): flat at real rows, it cannot chase the generator from mode to mode.
        (slopes,) = torch.autograd.grad(_realness(of_real, classes).sum(), real, create_graph=True)
        return loss + every * self.r1 / 2 * Cells(real.detach()).variance * slopes.square().sum(1).mean()

    def doubt(self, hidden: Tensor, classes: Tensor) -> Tensor:
        """The forger's non-saturating loss, -log D(G(z)), from what `body` makes of its rows."""
        return softplus(-_realness(self.head(hidden).float(), classes)).mean()

    def misreading(self, hidden: Tensor, classes: Tensor) -> Tensor:
        """How unlike their own classes rows look, were they real (Odena et al., 2017). 0 with no classes."""
        return cross_entropy(self.head(hidden).float()[:, 0::2], 1 + classes)


def _realness(logits: Tensor, classes: Tensor) -> Tensor:
    """The log odds `(rows, 1)` that each row is a real one of its class, and not a forged one."""
    return (logits[:, 0::2] - logits[:, 1::2]).gather(1, 1 + classes[:, None])
