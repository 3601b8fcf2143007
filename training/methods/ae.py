"""The autoencoder: linear (Baldi and Hornik, 1989) or deep (Hinton and Salakhutdinov, 2006)."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..data.augment import random_shift
from ..layers.backbones import TiedLinear
from ..options import Auto, auto, option
from .autoencoder import Autoencoder, AutoencoderOptions
from .base import Batch, Cells, Examples, ModelContext, Trainer

_SQUARED_FROM = 0.3  # the share of the schedule after which images use squared error
_SHIFTED_UNTIL = 0.85  # the rest of the schedule trains on unshifted images
_SHIFT_PASSES = 20  # in fewer epochs there is too little overfitting for shifts to cure
_SHIFT_SIZE = 16  # with a shorter side or fewer codes, a shift would use up too much of the code


class AEOptions(AutoencoderOptions):
    """The options of `ae`."""

    linear: bool = option(False, "No hidden layers and a squared loss, as in PCA.")
    tied: bool = option(False, "The decoder uses the encoder's weights, transposed.")
    shift: Annotated[int, Field(ge=0, le=64)] | Auto = auto(
        "Move each image by up to so many pixels; auto is 1 in a residual network's long fit."
    )


class AE(Autoencoder):
    """An autoencoder: linear, tied, deep or convolutional."""

    Options = AEOptions

    def __init__(self, options: AEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        if options.linear:
            self.backbone = replace(self.backbone, hidden=())
        self.build_autoencoder()
        self.backbone.init_he(self.encoder, self.decoder)
        if options.linear:
            del self.decoder[-1]  # it outputs centred features, and not logits
        if options.tied:
            dense = [layer for layer in self.encoder if isinstance(layer, nn.Linear)]
            for depth, layer in enumerate(reversed(dense)):
                self.decoder[2 * depth] = TiedLinear(layer)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if options.linear and options.hidden != "auto":
            raise InvalidOption("A linear autoencoder has no hidden layers; give either linear or hidden.")
        if options.linear or options.tied:
            if options.backbone not in ("auto", "mlp"):
                raise InvalidOption("A linear or tied autoencoder is made of plain layers; use backbone=mlp.")
            options = options.updated(backbone="mlp")
        if options.shift not in ("auto", 0):
            if examples.kind.shape is None:
                raise InvalidOption("Only images can be shifted; leave out the option shift.")
            if options.shift >= (side := max(examples.kind.shape[:2])):
                raise InvalidOption(f"A shift would move images out of their {side} pixels; lower shift.")
        return super().resolve_options(options, examples)

    def decode(self, codes: Tensor) -> Tensor:
        decoded = self.decoder(codes)
        return self.kind.as_prediction(decoded) if self.options.linear else decoded

    def loss(self, batch: Batch) -> Tensor:
        return self.output_loss(self.decoder(self.encode(batch.cells)), batch)

    def output_loss(self, decoded: Tensor, batch: Batch) -> Tensor:
        """The mean loss of the decoder's output, `(rows, width)`."""
        cells = batch.cells
        if self.options.linear:
            return _squared_error(decoded, cells)
        if self.kind.shape and batch.fraction > _SQUARED_FROM:
            # Cross-entropy starts faster, but squared error is what is served. Doubled, it is about as steep.
            return 2 * _squared_error(self.kind.as_features(decoded), cells)
        return self.kind.loss(decoded, cells).mean()

    def augment(self, batch: Batch, trainer: Trainer) -> Cells:
        pixels = self.options.shift
        if pixels == "auto":
            is_large = min(self.code_size, *(self.kind.shape or (0, 0))[:2]) >= _SHIFT_SIZE
            pixels = int(self.backbone.residual and is_large and trainer.expected_epochs >= _SHIFT_PASSES)
        is_shifted = pixels and batch.fraction < _SHIFTED_UNTIL
        return random_shift(self.kind, batch.cells, pixels) if is_shifted else batch.cells


def _squared_error(features: Tensor, cells: Cells) -> Tensor:
    squares = nn.functional.mse_loss(features.float(), cells.features, reduction="none")
    return cells.masked(squares).sum() / len(squares)
