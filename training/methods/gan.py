"""Goodfellow et al. (2014) with the R1 penalty of Mescheder et al. (2018), then an inverse encoder."""

import torch
from torch import Tensor

from ...api.errors import TrainingFailed
from ..data.augment import gaussian_noise
from ..layers.discriminator import Discriminator, LeakyReLU
from ..layers.variational import ClassPrior
from ..options import BatchSize, NeuralOptions, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, ReferenceSet, Trainer

_ENCODER_NOISE = 0.3
_MIN_STEPS = 1500  # adversarial training converges more slowly than a plain loss
_ENCODER_SHARE = 0.25  # of the steps, to train the encoder
_CLASS_WEIGHT = 0.5  # of the loss for generating an image of the wrong class
_COLLAPSED = 0.02  # of the real rows' variance
_SPREADING_STEPS = 100  # a generator starts from the mean row, and may need so many to leave it


class GANOptions(NeuralOptions):
    """The options of `gan`."""

    batch_size: BatchSize = 64
    r1: float = option(0.05, "The gradient penalty's weight, in units of the rows' variance.", ge=0, le=1000)


class GAN(NeuralMethod):
    """A generative adversarial network, with an inverse encoder so that it also encodes."""

    Options = GANOptions
    decodes_means = False

    def __init__(self, options: GANOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.prior = ClassPrior(self.classes, self.code_size).requires_grad_(False)
        self.generator = self.backbone.decoder(self.code_size, LeakyReLU)
        self.encoder = self.backbone.encoder(self.code_size)

    def decode(self, codes: Tensor) -> Tensor:
        return self.generator(codes)

    def generate_like(self, batch: Batch) -> tuple[Tensor, Cells]:
        """Codes and generated rows with the batch's classes and missing cells, so neither gives them away."""
        mean = self.prior(batch.classes)
        if self.reference:
            noise = torch.randn(len(mean), 1 + self.code_size, device=mean.device)
            codes = self.density.sample(noise, batch.classes if self.classes else None).float()
        else:
            codes = mean + torch.randn_like(mean)  # (rows, latent)
        features = batch.cells.masked(self.kind.as_features(self.generator(codes)))  # (rows, width)
        return codes, batch.cells._replace(features=features)

    def fit(self, trainer: Trainer) -> None:
        network = self.backbone.encoder(Discriminator.outputs(self.classes), LeakyReLU)
        discriminator = Discriminator(network, self.options.r1).to(trainer.examples.device)
        fake = torch.empty(0)

        def generator_loss(batch: Batch) -> Tensor:
            nonlocal fake
            fake = self.generate_like(batch)[1].features  # (rows, width)
            hidden = discriminator.body(fake)
            adversarial = discriminator.generator_loss(hidden, batch.classes)  # -log D(G(z))
            # An image should be clearly of its class. A table's classes overlap, so they get no such term.
            if self.classes and self.kind.shape:
                return adversarial + _CLASS_WEIGHT * discriminator.classification_loss(hidden, batch.classes)
            return adversarial

        def discriminator_loss(batch: Batch) -> Tensor:
            return discriminator.loss(batch.cells.features, fake, batch.classes)

        steps = max(_MIN_STEPS, self.steps(trainer) * (2 if self.kind.shape else 1))
        generator = Objective(self.generator.parameters(), generator_loss, momentum=0.5)
        adversary = Objective(discriminator.parameters(), discriminator_loss, momentum=0.5)
        trainer.train(self.options, generator, adversary, steps=steps, share=1 - _ENCODER_SHARE)
        self._refuse_if_collapsed(trainer)
        encoder = Objective(self.encoder.parameters(), self.loss)
        trainer.train(self.options.scale_epochs(_ENCODER_SHARE), encoder, steps=round(steps * _ENCODER_SHARE))

    def _refuse_if_collapsed(self, trainer: Trainer) -> None:
        batch = next(trainer.examples.batches(256))
        fake = self.kind.as_features(self.generator(self.generate_like(batch)[0]))
        real = batch.cells.features.var(0).sum()
        if fake.var(0).sum() >= _COLLAPSED * real:
            return
        is_short = 0 < trainer.expected_steps < _SPREADING_STEPS
        if not (is_short and Cells(fake).variance < real):  # it has diverged, or has had enough steps
            raise TrainingFailed(
                "The generator collapsed and makes nearly the same row each time, so nothing was stored; "
                "train again for more epochs, with a lower learning_rate, or with a higher r1."
            )
        trainer.progress.note(
            "Warning: the generator had too few steps to make rows that differ; give it more epochs or time."
        )

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """The old rows fill the old prior, and must keep their codes. So the prior moves to the new rows."""
        if reference.has_novel_group:  # a GAN seldom finds a new mode, so an autoencoder loss learns it first
            both = Objective([*self.encoder.parameters(), *self.generator.parameters()], super().loss)
            trainer.train(self.options, both, steps=self.steps(trainer) // 2, share=_ENCODER_SHARE)
        self.cpu()
        super().fit_density(reference.sample, self.codes_of(reference.sample))
        self.to(trainer.examples.device).fit(trainer)

    def loss(self, batch: Batch) -> Tensor:
        """The encoder's loss: recover the codes of generated rows, and reconstruct real ones."""
        with torch.no_grad():
            codes, fake = self.generate_like(batch)
        code_error = (self.encode(fake) - codes).square().sum(1) / 2
        # Without noise, its weights on cells that never vary stay random, and noisy rows encode badly.
        strength = _ENCODER_NOISE * torch.rand_like(codes[:, :1]).square()
        reconstruction = self.decode(self.encode(gaussian_noise(self.kind, batch.cells, strength)))
        return (code_error + self.kind.loss(reconstruction, batch.cells)).mean()

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        """Samples come from the prior that the generator was trained on."""
        if self.reference:
            return
        means = self.prior.means if self.classes else torch.zeros(1, self.code_size)
        covariances = torch.eye(self.code_size).expand(len(means), -1, -1)
        self.density.set_components(means, covariances, torch.eye(len(means)), sample.classes)
