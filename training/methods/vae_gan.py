"""Larsen et al. (2016): a VAE whose decoder is a GAN's generator, with a loss on discriminator features."""

import torch
from torch import Tensor

from ..layers.discriminator import Discriminator, LeakyReLU
from ..options import BatchSize, NeuralOptions, option
from .base import Batch, Objective, Trainer
from .vae import VariationalMethod

_R1 = 0.01  # the weight of the discriminator's gradient penalty
_KL_WARM_UP = 0.2  # of the schedule


class VAEGANOptions(NeuralOptions):
    """The options of `vae-gan`."""

    batch_size: BatchSize = 64
    similarity_weight: float = option(
        1.0, "The learned similarity's weight, in units of the rows' variance.", ge=0, le=100
    )
    adversarial_weight: float = option(0.2, "The GAN loss's weight, likewise.", ge=0, le=100)
    cell_weight: float = option(0.5, "The weight of the plain likelihood; the paper's is 0.", ge=0, le=100)


class VAEGAN(VariationalMethod):
    """A variational autoencoder with a learned similarity, for sharper rows than `vae` makes."""

    Options = VAEGANOptions
    decodes_means = False

    def fit(self, trainer: Trainer) -> None:
        options, network = self.options, self.backbone.encoder(Discriminator.outputs(self.classes), LeakyReLU)
        discriminator = Discriminator(network, _R1).to(trainer.examples.device)
        fake = torch.empty(0)

        def vae_loss(batch: Batch) -> Tensor:
            nonlocal fake
            cells, posterior, centre = batch.cells, self.posterior(batch.cells), self.prior(batch.classes)
            kl = posterior.kl(centre).mean()
            decoded = self.decode(posterior.sample())
            sampled = self.decode(centre.detach() + torch.randn_like(posterior.mean))
            fake = torch.cat([cells.masked(self.kind.as_features(rows)) for rows in (decoded, sampled)])

            hidden, real = discriminator.body(fake), discriminator.body(cells.features).detach().float()
            # A Gaussian on the discriminator's last hidden layer, whose scale changes during the fit.
            scale = real.var(0, correction=0).mean().clamp(min=1e-8)
            similarity = (hidden[: len(real)] - real).square().mean() / scale
            adversarial = discriminator.generator_loss(hidden, batch.classes.repeat(2))
            learned = options.similarity_weight * similarity + options.adversarial_weight * adversarial
            nll = self.kind.nll(decoded, cells).mean()
            return (
                min(1, batch.fraction / _KL_WARM_UP) * kl
                + options.cell_weight * nll
                + cells.variance * learned
            )

        def discriminator_loss(batch: Batch) -> Tensor:
            return discriminator.loss(batch.cells.features, fake, batch.classes)

        vae = Objective(self.parameters(), vae_loss, momentum=0.7)
        adversary = Objective(discriminator.parameters(), discriminator_loss, momentum=0.5)
        trainer.train(options, vae, adversary, steps=self.steps(trainer))
