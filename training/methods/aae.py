"""Makhzani et al. (2016): an autoencoder whose codes must pass for draws from the prior."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from ..features import Cells
from ..layers.backbones import mlp
from ..layers.discriminator import Discriminator, Leaky
from ..layers.variational import ClassPrior
from ..options import GeneratorOptions
from ..trainer.loop import Batch, Objective, Trainer
from .base import ModelContext
from .neural import NeuralMethod

_HIDDEN = 128
_R1 = 0.04
_IN_A_RETRAIN = 0.2  # of the adversarial weight
_MEASURED_ROWS = 1000


class AAEOptions(GeneratorOptions):
    adversarial_weight: float = Field(
        default=0.3,
        gt=0,
        le=100,
        description="The weight of the codes' loss, in units of the rows' variance.",
    )


class AAE(NeuralMethod):
    """An adversarial autoencoder: a discriminator shapes the codes into a standard normal."""

    Options = AAEOptions

    def __init__(self, options: AAEOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        self.prior = ClassPrior(self.classes, self.code_size).requires_grad_(False)

    def fit(self, trainer: Trainer) -> None:
        network = mlp([self.code_size, _HIDDEN, _HIDDEN, Discriminator.outputs(self.classes)], Leaky)
        discriminator = Discriminator(network, _R1).to(trainer.examples.device)
        weight, codes = self.options.adversarial_weight, torch.empty(0)
        # The old rows fill the prior and must keep their codes, so a new group lies beside it.
        if self.anchor:
            weight *= 0 if self.anchor.has_news else _IN_A_RETRAIN

        def autoencoder_loss(batch: Batch) -> Tensor:
            nonlocal codes
            codes = self.encode(batch.cells).float()  # (rows, latent)
            rebuilding = self.kind.loss(self.decode(codes), batch.cells).mean()
            doubt = discriminator.doubt(discriminator.body(codes), batch.classes)
            # The game circles around the right mean and scale, so those two are asked for outright.
            offsets = codes - self.prior(batch.classes)
            moments = (offsets.mean(0).square() + (offsets.square().mean(0) - 1).square()).mean()
            return rebuilding + weight * batch.cells.variance * (doubt + moments)

        def discriminator_loss(batch: Batch) -> Tensor:
            drawn = self.prior(batch.classes) + torch.randn_like(codes)
            return discriminator.loss(drawn, codes, batch.classes)

        trainer.train(
            self.options,
            Objective(self.parameters(), autoencoder_loss, momentum=0.7),
            Objective(discriminator.parameters(), discriminator_loss, momentum=0.5),
            steps=self.steps(trainer),
        )

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """A conditional model's prior depends on classes that the held-out rows come without."""
        return {} if self.classes else {"mmd": normal_mmd(self.encode(held_out.take(slice(_MEASURED_ROWS))))}


def normal_mmd(codes: Tensor) -> Tensor:
    """The squared maximum mean discrepancy between `codes` and N(0, I), under the kernel exp(-|a - b|² / d).

    The prior's side of it has a closed form (Rustamov, 2021), so no draws blur it.
    """
    latent, codes = codes.shape[1], codes.double()
    among_codes = (-torch.pdist(codes).square() / latent).exp().mean()
    across = (1 + 2 / latent) ** (-latent / 2) * (-codes.square().sum(1) / (latent + 2)).exp().mean()
    return among_codes - 2 * across + (1 + 4 / latent) ** (-latent / 2)
