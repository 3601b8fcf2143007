"""Kingma and Welling (2014), with the β of Higgins et al. (2017)."""

import math
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ..examples import UNLABELLED
from ..kinds import Cells
from ..loop import Batch
from .base import ClassPrior, NeuralMethod, Setting
from .options import DescentOptions

_KL_WARM_UP = 0.3  # of the schedule; at full weight from the start, units switch off before they are of use
_IMPORTANCE_SAMPLES = 50
_MEASURED_CELLS = 2**19
_ACTIVE_VARIANCE = 0.01  # Burda et al. (2016)


class VAEOptions(DescentOptions):
    beta: float = Field(default=1.0, gt=0, le=1000, description="The weight of the KL term; 1 is the ELBO.")


class VAE(NeuralMethod):
    """A variational autoencoder. A code is the posterior's mean."""

    Options = VAEOptions

    def __init__(self, options: VAEOptions, setting: Setting) -> None:
        super().__init__(options, setting)
        self.trunk, hidden = self.backbone.trunk()
        self.mean = nn.Linear(hidden, self.code_size)
        self.log_variance = nn.Linear(hidden, self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        self.prior = ClassPrior(self.classes, self.code_size)

    def encode(self, cells: Cells) -> Tensor:
        return self.mean(self.trunk(cells.features))

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)

    def posterior(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """The mean and log variance of q(z|x), each `(rows, latent)`."""
        hidden = self.trunk(cells.features)
        return self.mean(hidden).float(), self.log_variance(hidden).float().clamp(-12, 6)

    def loss(self, batch: Batch) -> Tensor:
        mean, log_variance = self.posterior(batch.cells)
        codes = mean + (log_variance / 2).exp() * torch.randn_like(mean)  # the reparametrisation
        surprise = self.kind.surprise(self.decode(codes), batch.cells)  # -log p(x|z), (rows,)
        offset = mean - self.prior(batch.classes)
        kl = (offset.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2  # KL(q(z|x) ‖ p(z))
        return (surprise + self.options.beta * min(1, batch.fraction / _KL_WARM_UP) * kl).mean()

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """The ELBO and an importance-sampled NLL, in nats a row, with all classes equally likely."""
        cells = held_out.take(slice(max(16, _MEASURED_CELLS // self.kind.width)))
        mean, log_variance = self.posterior(cells)
        prior_means = self.prior.means if self.classes else self.prior(torch.tensor([UNLABELLED]))

        def log_weight() -> Tensor:
            """log p(x, z) - log q(z|x) for one draw of z. The Gaussians' constants cancel."""
            draw = torch.randn_like(mean)
            codes = mean + (log_variance / 2).exp() * draw
            log_prior = (-torch.cdist(codes, prior_means).square() / 2).logsumexp(1) - math.log(
                len(prior_means)
            )
            log_posterior = -(draw.square() + log_variance).sum(1) / 2
            return log_prior - self.kind.surprise(self.decode(codes), cells) - log_posterior

        log_weights = torch.stack([log_weight() for _ in range(_IMPORTANCE_SAMPLES)])  # (samples, rows)
        return {
            "elbo": log_weights.mean(),
            "nll": math.log(_IMPORTANCE_SAMPLES) - log_weights.logsumexp(0).mean(),
            "active_units": (mean.var(0, correction=0) > _ACTIVE_VARIANCE).sum(),
        }
