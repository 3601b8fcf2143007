"""He et al. (2022): an encoder that learns by filling in hidden patches or, in a table, hidden columns."""

import math
from itertools import cycle
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..data import noise
from ..data.examples import Examples
from ..features import Cells
from ..options import Auto, Count, GeneratorOptions, default_latent
from ..teacher import Teacher
from ..trainer.loop import Batch, Objective, Trainer
from .base import ModelContext
from .neural import NeuralMethod

_PATCHES_ACROSS = (7, 28, 7, 3)  # of the shorter side, in turn: gaps come in all sizes
_FILLING_SHARE = 0.75  # of a time limit
_DECODER_STEPS = 0.5  # times the filler's
_DOUBT = 0.1  # where only this share of a gap's square is given, its miss counts for half


class MaskedAEOptions(GeneratorOptions):
    latent: Count | Auto = Field(default="auto", description="The code size; auto is twice that of ae.")
    mask_ratio: float = Field(
        default=0.6, gt=0, lt=1, description="The largest share that is hidden. Each row draws up to it."
    )
    patch: Count | Auto = Field(
        default="auto", description="For images: a patch's side in pixels; auto takes several sizes in turn."
    )


class MaskedAE(NeuralMethod):
    """An autoencoder that learns only by filling in hidden patches or columns. It fills large holes best."""

    Options = MaskedAEOptions

    def __init__(self, options: MaskedAEOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.encoder = self.backbone.encoder(self.code_size, extra=noise.flag_width(self.kind))
        self.filler = self.backbone.decoder(self.code_size)  # the paper's decoder
        # Nothing teaches the filler to repeat the cells that it was shown, so whole rows have their own.
        self.decoder = self.backbone.decoder(self.code_size)
        side = min(self.kind.shape[:2]) if self.kind.shape else 1
        sides = [math.ceil(side / across) for across in _PATCHES_ACROSS]
        self.patches = cycle(sides if options.patch == "auto" else [options.patch])

    @classmethod
    def settle(cls, options: MaskedAEOptions, examples: Examples, teacher: Teacher | None) -> Any:
        kind = examples.kind
        if options.patch != "auto" and kind.shape is None:
            raise InvalidOption(
                "The option patch needs images; leave it out, and a table's columns are hidden."
            )
        if options.patch != "auto" and kind.shape and options.patch >= max(kind.shape[:2]):
            raise InvalidOption(
                f"The option patch={options.patch} would hide the whole of a {kind.shape[0]}x{kind.shape[1]} "
                "image; ask for a smaller patch."
            )
        # Its loss cannot be met by copying, so the code need not be narrow.
        options = options.with_auto(latent=min(kind.width, 2 * default_latent(kind)))
        return super().settle(options, examples, teacher)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(noise.flagged(self.kind, cells))

    def denoise(self, cells: Cells, rebuilt: Tensor) -> Tensor:
        filled = self.filler(self.encode(cells))
        if self.kind.shape and cells.given is not None:
            # The code loses fine detail, so a gap also moves by the mean miss of its given neighbours.
            guess = self.kind.expected(filled)
            misses, given = self._blurred(cells.masked(cells.features - guess)), self._blurred(cells.given)
            filled = self.kind.as_prediction(guess + misses / (given + _DOUBT))
        return filled + cells.masked(rebuilt - filled)

    def _blurred(self, values: Tensor) -> Tensor:
        """The mean of each pixel's 3x3 square, `(rows, width)`."""
        assert self.kind.shape is not None
        planes = values.reshape(-1, *self.kind.shape).permute(0, 3, 1, 2)
        return nn.functional.avg_pool2d(planes, 3, 1, 1).permute(0, 2, 3, 1).reshape(-1, self.kind.width)

    def fit(self, trainer: Trainer) -> None:
        steps = self.steps(trainer)
        filling = Objective([*self.encoder.parameters(), *self.filler.parameters()], self.loss, whitens=True)
        trainer.train(self.options, filling, steps=steps, share=_FILLING_SHARE)
        if self.anchor is None:
            self.decoder.load_state_dict(self.filler.state_dict())
        rebuilding = Objective(self.decoder.parameters(), self._decoder_loss, whitens=True)
        options = self.options.part(_DECODER_STEPS)
        trainer.train(options, rebuilding, steps=math.ceil(steps * _DECODER_STEPS))

    def loss(self, batch: Batch) -> Tensor:
        whole = batch.cells
        # Shares down to 0, since the rows that it will serve have nothing hidden.
        share = self.options.mask_ratio * torch.rand_like(whole.features[:, :1])  # (rows, 1)
        if self.kind.shape:
            shown = noise.patches_hidden(self.kind, whole, share, next(self.patches))
        else:
            shown = noise.hidden(self.kind, whole, share)
        assert shown.given is not None
        hidden = whole.masked(1 - shown.given)  # M, (rows, width)
        misses = self.kind.loss(self.filler(self.encode(shown)), Cells(whole.features, hidden))
        return misses.sum() / hidden.sum().clamp(min=1) * self.kind.width

    def _decoder_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            codes = self.encode(batch.cells)
        return self.kind.loss(self.decode(codes), batch.cells).mean()
