"""Dosovitskiy and Brox (2016): a decoder g for a frozen encoder f, by Σᵢ L(g(f(xᵢ), β), xᵢ)."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from ..data import noise
from ..data.examples import Examples
from ..features import Cells
from ..hub.encoder import backbone_in
from ..options import Auto, Count, GeneratorOptions
from ..retrain.reference import ReferenceSet
from ..trainer.loop import Batch, Objective, Trainer
from .base import ModelContext
from .neural import NeuralMethod
from .on_encoder import OnEncoder

_NOISY_SHARE = 0.25  # of the steps' rows
_NOISE = 0.4  # the strongest, as a deviation and as a share of the cells


class InvertOptions(GeneratorOptions):
    latent: Count | Auto = Field(default="auto", description="The code size, which must be the source's.")
    backbone: Literal["auto", "mlp", "conv"] = Field(
        default="auto", description="The sort of decoder; auto is conv for images of over 4,096 values."
    )


class Invert(OnEncoder, NeuralMethod):
    """A decoder for another model's frozen encoder, which can then reconstruct, denoise and generate."""

    Options = InvertOptions
    needs_source = True
    code_mean: Tensor
    code_scale: Tensor

    def __init__(self, options: InvertOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.decoder = self.backbone.decoder(self.code_size)
        self.backbone.strengthen(self.decoder)
        self.register_buffer("code_mean", torch.empty(0))
        self.register_buffer("code_scale", torch.empty(0))

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder((codes - self.code_mean) / self.code_scale)

    def fit(self, trainer: Trainer) -> None:
        codes = self.codes_of(trainer.examples)  # (rows, latent), worked out once
        # The codes of spoiled rows lead back to the clean ones, where a second pass can be afforded.
        spoiled = codes if backbone_in(self) else self._spoiled_codes(trainer.examples)
        if not len(self.code_mean):
            self.code_mean, self.code_scale = codes.mean(0), codes.var(0).mean().sqrt().clamp(min=1e-6)

        def loss(batch: Batch) -> Tensor:
            own = codes[batch.places]
            own = own.where(torch.rand_like(own[:, :1]) > _NOISY_SHARE, spoiled[batch.places])
            return self.kind.loss(self.decode(own), batch.cells).mean()

        objective = Objective(self.decoder.parameters(), loss, whitens=True)
        trainer.train(self.options, objective, steps=self.steps(trainer))

    def refit(self, trainer: Trainer, anchor: ReferenceSet) -> None:
        """The source holds the codes in place, so the decoder is free."""
        assert isinstance(anchor.earlier, Invert)
        self.code_mean = anchor.earlier.code_mean.to(self.code_mean)
        self.code_scale = anchor.earlier.code_scale.to(self.code_scale)
        trainer.stability = None
        self.fit(trainer)

    def _spoiled_codes(self, examples: Examples) -> Tensor:
        def spoiled(cells: Cells) -> Cells:
            blurring, hiding = _NOISE * torch.rand(2, len(cells.features), 1, device=examples.device)
            return noise.hidden(self.kind, noise.gaussian(self.kind, cells, blurring), hiding)

        return torch.cat([self.encode(spoiled(cells)) for cells in examples.chunks()])
