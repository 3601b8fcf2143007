"""He et al. (2022): an encoder that learns by filling in hidden patches or, in a table, hidden columns."""

import math
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..data import augment
from ..options import Auto, Count, NeuralOptions, auto, default_latent, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer

_PATCHES_ACROSS = (7, 28, 7, 3)  # along the shorter side, taken in turn, since holes come in all sizes
_MASKED_SHARE = 0.75  # of a time limit
_DECODER_STEPS = 0.5  # times the steps of the masked stage
_SHRINKAGE = 0.1  # a missing pixel with this share of its 3x3 square observed gets half the correction


class MaskedAEOptions(NeuralOptions):
    """The options of `masked-ae`."""

    latent: Count | Auto = auto("The code size; auto is twice that of ae.")
    mask_ratio: float = option(0.6, "The largest share that is hidden. Each row draws up to it.", gt=0, lt=1)
    patch: Count | Auto = auto("For images: a patch's side in pixels; auto takes several sizes in turn.")


class MaskedAE(NeuralMethod):
    """An autoencoder that learns only by filling in hidden patches or columns. It fills large holes best."""

    Options = MaskedAEOptions

    def __init__(self, options: MaskedAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.encoder = self.backbone.encoder(self.code_size, extra=augment.missing_flag_width(self.kind))
        self.filler = self.backbone.decoder(self.code_size)  # the paper's decoder; a stored name
        # Its loss covers only hidden cells, so visible ones need a decoder of their own.
        self.decoder = self.backbone.decoder(self.code_size)
        side = min(self.kind.shape[:2]) if self.kind.shape else 1
        sides = [math.ceil(side / across) for across in _PATCHES_ACROSS]
        self.patches = cycle(sides if options.patch == "auto" else [options.patch])

    @classmethod
    def resolve_options(cls, options: MaskedAEOptions, examples: Examples) -> Any:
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
        return super().resolve_options(options, examples)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(augment.with_missing_flags(self.kind, cells))

    def denoise(self, cells: Cells, reconstruction: Tensor) -> Tensor:
        filled = self.filler(self.encode(cells))
        if self.kind.shape and cells.observed is not None:
            # The code loses fine detail, so a missing pixel also moves by its neighbours' mean error.
            predicted = self.kind.as_features(filled)
            errors, given = self._blur(cells.masked(cells.features - predicted)), self._blur(cells.observed)
            filled = self.kind.as_prediction(predicted + errors / (given + _SHRINKAGE))
        return filled + cells.masked(reconstruction - filled)

    def _blur(self, values: Tensor) -> Tensor:
        """The mean of each pixel's 3x3 square, `(rows, width)`."""
        assert self.kind.shape is not None
        planes = values.reshape(-1, *self.kind.shape).permute(0, 3, 1, 2)
        return nn.functional.avg_pool2d(planes, 3, 1, 1).permute(0, 2, 3, 1).reshape(-1, self.kind.width)

    def fit(self, trainer: Trainer) -> None:
        steps = self.steps(trainer)
        filling = Objective(
            [*self.encoder.parameters(), *self.filler.parameters()], self.loss, whiten_gradients=True
        )
        trainer.train(self.options, filling, steps=steps, share=_MASKED_SHARE)
        if self.reference is None:
            self.decoder.load_state_dict(self.filler.state_dict())
        objective = Objective(self.decoder.parameters(), self._decoder_loss, whiten_gradients=True)
        options = self.options.scale_epochs(_DECODER_STEPS)
        trainer.train(options, objective, steps=math.ceil(steps * _DECODER_STEPS))

    def loss(self, batch: Batch) -> Tensor:
        whole = batch.cells
        # Shares down to 0, since the rows that it will serve have nothing hidden.
        share = self.options.mask_ratio * torch.rand_like(whole.features[:, :1])  # (rows, 1)
        if self.kind.shape:
            visible = augment.hide_patches(self.kind, whole, share, next(self.patches))
        else:
            visible = augment.hide_cells(self.kind, whole, share)
        assert visible.observed is not None
        hidden = whole.masked(1 - visible.observed)  # M, (rows, width)
        errors = self.kind.loss(self.filler(self.encode(visible)), Cells(whole.features, hidden))
        return errors.sum() / hidden.sum().clamp(min=1) * self.kind.width

    def _decoder_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            codes = self.encode(batch.cells)
        return self.reconstruction_loss(codes, batch.cells)
