"""The autoencoder: linear (Baldi and Hornik, 1989) or deep (Hinton and Salakhutdinov, 2006)."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..data.augment import shifted
from ..data.examples import Examples
from ..features import Cells
from ..layers.backbones import Transposed
from ..options import Auto
from ..teacher import Teacher
from ..trainer.loop import Batch, Trainer
from .base import ModelContext
from .bottleneck import Bottleneck, BottleneckOptions

_SQUARED_FROM = 0.3  # of the schedule
_SHIFTED_UNTIL = 0.85  # the rest is spent on images where they really lie
_SHIFT_PASSES = 20  # in fewer, there is too little overfitting for shifts to cure
_SHIFT_SIZE = 16  # with a shorter side or fewer codes, a pixel's shift is much of what there is to encode


class AEOptions(BottleneckOptions):
    linear: bool = Field(default=False, description="No hidden layers and a squared loss, as in PCA.")
    tied: bool = Field(default=False, description="The decoder uses the encoder's weights, transposed.")
    shift: Annotated[int, Field(ge=0, le=64)] | Auto = Field(
        default="auto",
        description="Move each image by up to so many pixels; auto is 1 in a residual network's long fit.",
    )


class AE(Bottleneck):
    """An autoencoder: linear, tied, deep or convolutional."""

    Options = AEOptions

    def __init__(self, options: AEOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        if options.linear:
            self.backbone = replace(self.backbone, hidden=())
        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        self.backbone.strengthen(self.encoder, self.decoder)
        if options.linear:
            del self.decoder[-1]  # it writes features, which are centred, and not logits
        if options.tied:
            dense = [layer for layer in self.encoder if isinstance(layer, nn.Linear)]
            for depth, layer in enumerate(reversed(dense)):
                self.decoder[2 * depth] = Transposed(layer)

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        if options.linear and options.hidden != "auto":
            raise InvalidOption("A linear autoencoder has no hidden layers; give either linear or hidden.")
        if options.linear or options.tied:
            if options.backbone not in ("auto", "mlp"):
                raise InvalidOption("A linear or tied autoencoder is made of plain layers; use backbone=mlp.")
            options = options.changed(backbone="mlp")
        if options.shift not in ("auto", 0):
            if examples.kind.shape is None:
                raise InvalidOption("Only images can be shifted; leave out the option shift.")
            if options.shift >= (side := max(examples.kind.shape[:2])):
                raise InvalidOption(f"A shift would move images out of their {side} pixels; lower shift.")
        return super().settle(options, examples, teacher)

    def decode(self, codes: Tensor) -> Tensor:
        rebuilt = self.decoder(codes)
        return self.kind.as_prediction(rebuilt) if self.options.linear else rebuilt

    def loss(self, batch: Batch) -> Tensor:
        return self.miss(self.decoder(self.encode(batch.cells)), batch)

    def miss(self, rebuilt: Tensor, batch: Batch) -> Tensor:
        """The mean loss of what the decoder wrote, `(rows, width)`."""
        cells = batch.cells
        if self.options.linear:
            return _squared_error(rebuilt, cells)
        if self.kind.shape and batch.fraction > _SQUARED_FROM:
            # Cross-entropy starts faster, but squared error is what is served. Doubled, it is about as steep.
            return 2 * _squared_error(self.kind.expected(rebuilt), cells)
        return self.kind.loss(rebuilt, cells).mean()

    def varied(self, batch: Batch, trainer: Trainer) -> Cells:
        reach = self.options.shift
        if reach == "auto":
            is_roomy = min(self.code_size, *(self.kind.shape or (0, 0))[:2]) >= _SHIFT_SIZE
            reach = int(self.backbone.residual and is_roomy and trainer.passes >= _SHIFT_PASSES)
        is_shifted = reach and batch.fraction < _SHIFTED_UNTIL
        return shifted(self.kind, batch.cells, reach) if is_shifted else batch.cells


def _squared_error(features: Tensor, cells: Cells) -> Tensor:
    misses = nn.functional.mse_loss(features.float(), cells.features, reduction="none")
    return cells.masked(misses).sum() / len(misses)
