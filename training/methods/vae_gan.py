"""Larsen et al. (2016): a VAE whose decoder is a GAN's generator, and whose rows are compared as its
discriminator sees them.
"""

import torch
from pydantic import Field
from torch import Tensor

from ..layers.discriminator import Discriminator, Leaky
from ..options import BatchSize, GeneratorOptions
from ..trainer.loop import Batch, Objective, Trainer
from .vae import Variational

_R1 = 0.01
_KL_WARM_UP = 0.2  # of the schedule


class VAEGANOptions(GeneratorOptions):
    batch_size: BatchSize = 64
    similarity_weight: float = Field(
        default=1.0,
        ge=0,
        le=100,
        description="The learned similarity's weight, in units of the rows' variance.",
    )
    adversarial_weight: float = Field(
        default=0.2, ge=0, le=100, description="The GAN loss's weight, likewise."
    )
    cell_weight: float = Field(
        default=0.5, ge=0, le=100, description="The weight of the plain likelihood; the paper's is 0."
    )


class VAEGAN(Variational):
    """A variational autoencoder with a learned similarity, for sharper rows than `vae` makes."""

    Options = VAEGANOptions
    scatters = False

    def fit(self, trainer: Trainer) -> None:
        options, network = self.options, self.backbone.encoder(Discriminator.outputs(self.classes), Leaky)
        discriminator = Discriminator(network, _R1).to(trainer.examples.device)
        forged = torch.empty(0)

        def vae_loss(batch: Batch) -> Tensor:
            nonlocal forged
            cells, posterior, centre = batch.cells, self.posterior(batch.cells), self.prior(batch.classes)
            kl = posterior.kl(centre).mean()
            rebuilt = self.decode(posterior.drawn())
            sampled = self.decode(centre.detach() + torch.randn_like(posterior.mean))
            forged = torch.cat([cells.masked(self.kind.as_features(rows)) for rows in (rebuilt, sampled)])

            seen, real = discriminator.body(forged), discriminator.body(cells.features).detach().float()
            # A Gaussian on the discriminator's last hidden layer, whose scale is forever changing.
            scale = real.var(0, correction=0).mean().clamp(min=1e-8)
            similarity = (seen[: len(real)] - real).square().mean() / scale
            doubt = discriminator.doubt(seen, batch.classes.repeat(2))
            learned = options.similarity_weight * similarity + options.adversarial_weight * doubt
            return (
                min(1, batch.fraction / _KL_WARM_UP) * kl
                + options.cell_weight * self.kind.surprise(rebuilt, cells).mean()
                + cells.variance * learned
            )

        def discriminator_loss(batch: Batch) -> Tensor:
            return discriminator.loss(batch.cells.features, forged, batch.classes)

        trainer.train(
            options,
            Objective(self.parameters(), vae_loss, momentum=0.7),
            Objective(discriminator.parameters(), discriminator_loss, momentum=0.5),
            steps=self.steps(trainer),
        )
