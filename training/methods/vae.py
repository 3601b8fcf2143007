"""Kingma and Welling (2014), with Higgins et al.'s (2017) β and Burda et al.'s (2016) importance weights."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ...metrics.labels import UNLABELLED
from ..data.augment import random_binarisation
from ..layers.variational import ClassPrior, Posterior
from ..options import option
from .autoencoder import Autoencoder, AutoencoderOptions
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Trainer

# Shares of the schedule. With the KL at full weight from the start, units switch off before they are of use.
_KL_WARM_UP, _KL_WARM_UP_ON_IMAGES = 0.3, 0.1
_WEIGHTED_FROM = 0.9  # the share of the schedule after which the loss is importance-weighted
_MEASURED_SAMPLES = 50
_MEASURED_CELLS = 2**19
_ACTIVE_VARIANCE = 0.01  # a unit whose mean varies more than this among the rows counts as active


class VAEOptions(AutoencoderOptions):
    """The options of `vae`."""

    beta: float = option(1.0, "The weight of the KL term; 1 is the ELBO.", gt=0, le=1000)
    binarise: bool = option(False, "Learn from black and white draws of the images, fresh at each step.")
    importance_samples: int = option(1, "Draws of each row's code in the last tenth of the fit.", ge=1, le=64)


class VariationalMethod(NeuralMethod):
    """The base of `vae` and `vae-gan`: the networks of q(z|x), p(x|z) and p(z)."""

    def __init__(self, options: Any, context: ModelContext) -> None:
        super().__init__(options, context)
        self.trunk, hidden = self.backbone.trunk()
        self.mean = nn.Linear(hidden, self.code_size)
        self.log_variance = nn.Linear(hidden, self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        self.prior = ClassPrior(self.classes, self.code_size)

    def encode(self, cells: Cells) -> Tensor:
        return self.mean(self.trunk(cells.features))

    def posterior(self, cells: Cells) -> Posterior:
        """q(z|x) for each row."""
        hidden = self.trunk(cells.features)
        return Posterior.of(self.mean(hidden), self.log_variance(hidden))


class VAE(VariationalMethod, Autoencoder):
    """A variational autoencoder. A code is the posterior's mean."""

    Options = VAEOptions

    def __init__(self, options: VAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.backbone.init_he(self.trunk, self.decoder)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if options.binarise and examples.kind.shape is None:
            raise InvalidOption("Only images can be binarised; leave out the option binarise.")
        return super().resolve_options(options, examples)

    def augment(self, batch: Batch, trainer: Trainer) -> Cells:
        return random_binarisation(self.kind, batch.cells) if self.options.binarise else batch.cells

    def loss(self, batch: Batch) -> Tensor:
        posterior = self.posterior(batch.cells)
        prior_mean = self.prior(batch.classes)
        warm_up = _KL_WARM_UP_ON_IMAGES if self.kind.shape else _KL_WARM_UP
        beta = self.options.beta * min(1, batch.fraction / warm_up)
        if (count := self.options.importance_samples) > 1 and batch.fraction >= _WEIGHTED_FROM:
            weights = self._log_weights(batch.cells, posterior, prior_mean[:, None], count, beta)
            return -_log_mean_exp(weights).mean()
        nll = self.kind.nll(self.decode(posterior.sample()), batch.cells)  # -log p(x|z), (rows,)
        return (nll + beta * posterior.kl(prior_mean)).mean()

    def bounds(self, cells: Cells, samples: int) -> tuple[Tensor, Tensor]:
        """Two lower bounds on each row's log p(x), in nats: the ELBO, and the importance-sampled one.

        Bernoulli pixels give a grey no probability, so an image is scored on one black and white draw of it.
        All classes are equally likely.
        """
        scored = random_binarisation(self.kind, cells) if self.kind.shape else cells
        posterior = self.posterior(scored if self.options.binarise else cells)  # any q gives a bound
        prior_means = self.prior.means if self.classes else self.prior(torch.tensor([UNLABELLED]))
        weights = self._log_weights(scored, posterior, prior_means[None], samples)
        return weights.mean(0), _log_mean_exp(weights)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        cells = held_out.take(slice(max(16, _MEASURED_CELLS // self.kind.width)))
        elbo, log_likelihood = self.bounds(cells, _MEASURED_SAMPLES)
        active = self.encode(cells).var(0, correction=0) > _ACTIVE_VARIANCE
        return {"elbo": elbo.mean(), "nll": -log_likelihood.mean(), "active_units": active.sum()}

    def _log_weights(
        self, cells: Cells, posterior: Posterior, priors: Tensor, count: int, beta: float = 1
    ) -> Tensor:
        """log p(x|z) + β log(p(z) / q(z|x)) for `count` draws of z, `(count, rows)`.

        p(z) is an even mixture of unit Gaussians at `priors`, `(rows or 1, components, latent)`.
        """
        mean, log_variance = posterior

        def log_weight() -> Tensor:
            draw = torch.randn_like(mean)
            codes = mean + (log_variance / 2).exp() * draw
            # The two Gaussians' constants cancel.
            log_prior = _log_mean_exp(-(codes[:, None] - priors).square().sum(2).T / 2)
            log_posterior = -(draw.square() + log_variance).sum(1) / 2
            return beta * (log_prior - log_posterior) - self.kind.nll(self.decode(codes), cells)

        return torch.stack([log_weight() for _ in range(count)])


def _log_mean_exp(values: Tensor) -> Tensor:
    return values.logsumexp(0) - math.log(len(values))
