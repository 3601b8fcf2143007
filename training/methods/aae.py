"""Makhzani et al. (2016): an autoencoder whose codes must pass for draws from the prior."""

from typing import Any

import torch
from torch import Tensor

from ..layers.backbones import mlp
from ..layers.discriminator import Discriminator, LeakyReLU
from ..layers.variational import ClassPrior
from ..options import NeuralOptions, option
from .base import Batch, Cells, ModelContext, NeuralMethod, Objective, Trainer

_HIDDEN = 128
_R1 = 0.04  # the weight of the discriminator's gradient penalty
_RETRAIN_FACTOR = 0.2  # multiplies the adversarial weight
_MEASURED_ROWS = 1000


class AAEOptions(NeuralOptions):
    """The options of `aae`."""

    adversarial_weight: float = option(
        0.3, "The weight of the codes' loss, in units of the rows' variance.", gt=0, le=100
    )


class AAE(NeuralMethod):
    """An adversarial autoencoder: a discriminator shapes the codes into a standard normal."""

    Options = AAEOptions

    def __init__(self, options: AAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.build_autoencoder()
        self.prior = ClassPrior(self.classes, self.code_size).requires_grad_(False)

    def fit(self, trainer: Trainer) -> None:
        network = mlp([self.code_size, _HIDDEN, _HIDDEN, Discriminator.outputs(self.classes)], LeakyReLU)
        discriminator = Discriminator(network, _R1).to(trainer.examples.device)
        weight, codes = self.options.adversarial_weight, torch.empty(0)
        # The old rows fill the prior and must keep their codes, so a new group lies beside it.
        if self.reference:
            weight *= 0 if self.reference.has_novel_group else _RETRAIN_FACTOR

        def autoencoder_loss(batch: Batch) -> Tensor:
            nonlocal codes
            codes = self.encode(batch.cells).float()  # (rows, latent)
            error = self.reconstruction_loss(codes, batch.cells)
            adversarial = discriminator.generator_loss(discriminator.body(codes), batch.classes)
            # Adversarial training oscillates around the right mean and variance, so both get their own loss.
            offsets = codes - self.prior(batch.classes)
            moments = (offsets.mean(0).square() + (offsets.square().mean(0) - 1).square()).mean()
            return error + weight * batch.cells.variance * (adversarial + moments)

        def discriminator_loss(batch: Batch) -> Tensor:
            from_prior = self.prior(batch.classes) + torch.randn_like(codes)
            return discriminator.loss(from_prior, codes, batch.classes)

        autoencoder = Objective(self.parameters(), autoencoder_loss, momentum=0.7)
        adversary = Objective(discriminator.parameters(), discriminator_loss, momentum=0.5)
        trainer.train(self.options, autoencoder, adversary, steps=self.steps(trainer))

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """The codes' distance from the prior, unless that needs classes, which held-out rows lack."""
        return {} if self.classes else {"mmd": normal_mmd(self.encode(held_out.take(slice(_MEASURED_ROWS))))}


def normal_mmd(codes: Tensor) -> Tensor:
    """The squared maximum mean discrepancy between `codes` and N(0, I), under the kernel exp(-|a - b|² / d).

    The prior's side of it has a closed form (Rustamov, 2021), so it has no sampling noise.
    """
    latent, codes = codes.shape[1], codes.double()
    among_codes = (-torch.pdist(codes).square() / latent).exp().mean()
    across = (1 + 2 / latent) ** (-latent / 2) * (-codes.square().sum(1) / (latent + 2)).exp().mean()
    return among_codes - 2 * across + (1 + 4 / latent) ** (-latent / 2)
