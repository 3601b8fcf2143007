"""The discriminator of adversarial methods. It is needed in training only, and is never stored."""

from functools import partial
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from ..features import Cells

LeakyReLU = partial(nn.LeakyReLU, 0.2)

# R1 costs a second backward pass, so wide rows get it only every few steps (Karras et al., 2020).
_WIDE, _R1_EVERY = 256, 4


class Discriminator(nn.Module):
    """Tells real rows from fake ones, and with classes also which class each is of (Hou et al., 2022).

    So a fake passes only if it is like the real rows of its class. Unlabelled rows count as one more class.
    """

    def __init__(self, network: nn.Sequential, r1: float) -> None:
        """`network` ends in a dense layer with `outputs(classes)` outputs."""
        super().__init__()
        self.body, self.head, self.r1 = network[:-1], network[-1], r1
        self.steps = count()

    @staticmethod
    def outputs(classes: int) -> int:
        """How many logits it needs: a real and a fake one for each class."""
        return 2 * (1 + classes)

    def loss(self, real: Tensor, fake: Tensor, classes: Tensor) -> Tensor:
        """-log D(x) - log(1 - D(G(z))). `fake` repeats the `classes` of `real`, once or more."""
        every = _R1_EVERY if real.shape[1] > _WIDE else 1
        is_penalised = self.r1 > 0 and next(self.steps) % every == 0
        real = real.detach().requires_grad_(is_penalised)
        real_logits, fake_logits = (self.head(self.body(rows)).float() for rows in (real, fake.detach()))
        real_labels = 2 * (1 + classes)
        fake_labels = 1 + real_labels.repeat(len(fake) // len(real))
        loss = cross_entropy(real_logits, real_labels) + cross_entropy(fake_logits, fake_labels)
        if not is_penalised:
            return loss
        # R1 (Mescheder et al., 2018): flat at real rows, it cannot chase the generator from mode to mode.
        (gradients,) = torch.autograd.grad(_real_logit(real_logits, classes).sum(), real, create_graph=True)
        return loss + every * self.r1 / 2 * Cells(real.detach()).variance * gradients.square().sum(1).mean()

    def generator_loss(self, hidden: Tensor, classes: Tensor) -> Tensor:
        """The generator's non-saturating loss, -log D(G(z)), from what `body` makes of its rows."""
        return softplus(-_real_logit(self.head(hidden).float(), classes)).mean()

    def classification_loss(self, hidden: Tensor, classes: Tensor) -> Tensor:
        """The auxiliary classifier's loss on rows taken as real (Odena et al., 2017). 0 with no classes."""
        return cross_entropy(self.head(hidden).float()[:, 0::2], 1 + classes)


def _real_logit(logits: Tensor, classes: Tensor) -> Tensor:
    """The logit `(rows, 1)` that each row is a real one of its class, and not a fake one."""
    return (logits[:, 0::2] - logits[:, 1::2]).gather(1, 1 + classes[:, None])
