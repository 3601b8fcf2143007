"""Dosovitskiy and Brox (2016): a decoder g for a frozen encoder f, by Σᵢ L(g(f(xᵢ), β), xᵢ)."""

import torch
from torch import Tensor, nn

from ..data import augment
from ..hub.encoder import backbone_in
from ..options import Auto, BackboneName, Count, NeuralOptions, auto
from .base import (
    Batch,
    Cells,
    DerivedMethod,
    Examples,
    ModelContext,
    NeuralMethod,
    Objective,
    ReferenceSet,
    Trainer,
)

_NOISY_SHARE = 0.25  # of each batch's rows
_NOISE = 0.4  # the strongest, as a deviation and as a share of the cells


class InvertOptions(NeuralOptions):
    """The options of `invert`."""

    latent: Count | Auto = auto("The code size, which must be the source's.")
    backbone: BackboneName = auto("The sort of decoder; auto is conv for images of over 4,096 values.")


class Invert(DerivedMethod, NeuralMethod):
    """A decoder for another model's frozen encoder, which can then reconstruct, denoise and generate."""

    Options = InvertOptions
    needs_source = True

    def __init__(self, options: InvertOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.decoder = self.backbone.decoder(self.code_size)
        self.backbone.init_he(self.decoder)
        self.code_mean = nn.Buffer(torch.empty(0))
        self.code_scale = nn.Buffer(torch.empty(0))

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder((codes - self.code_mean) / self.code_scale)

    def fit(self, trainer: Trainer) -> None:
        codes = self.codes_of(trainer.examples)  # (rows, latent), computed once
        # Codes of corrupted rows decode to the clean ones too, unless a second pass costs too much.
        noisy_codes = codes if backbone_in(self) else self._encode_corrupted(trainer.examples)
        if not len(self.code_mean):
            self.code_mean, self.code_scale = codes.mean(0), codes.var(0).mean().sqrt().clamp(min=1e-6)

        def loss(batch: Batch) -> Tensor:
            own = codes[batch.indices]
            own = own.where(torch.rand_like(own[:, :1]) > _NOISY_SHARE, noisy_codes[batch.indices])
            return self.reconstruction_loss(own, batch.cells)

        objective = Objective(self.decoder.parameters(), loss, whiten_gradients=True)
        trainer.train(self.options, objective, steps=self.steps(trainer))

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """The frozen source keeps the codes stable, so the decoder needs no penalty."""
        assert isinstance(reference.earlier, Invert)
        self.code_mean = reference.earlier.code_mean.to(self.code_mean)
        self.code_scale = reference.earlier.code_scale.to(self.code_scale)
        trainer.stability = None
        self.fit(trainer)

    def _encode_corrupted(self, examples: Examples) -> Tensor:
        def corrupt(cells: Cells) -> Cells:
            deviation, share = _NOISE * torch.rand(2, len(cells.features), 1, device=examples.device)
            return augment.hide_cells(self.kind, augment.gaussian_noise(self.kind, cells, deviation), share)

        return torch.cat([self.encode(corrupt(cells)) for cells in examples.chunks()])
