"""The autoencoder: linear (Baldi and Hornik, 1989) or deep (Hinton and Salakhutdinov, 2006)."""

from dataclasses import replace

from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..backbones import Transposed
from ..kinds import Cells
from ..loop import Batch
from .base import NeuralMethod, Setting
from .options import DescentOptions


class AEOptions(DescentOptions):
    linear: bool = Field(default=False, description="No hidden layers and a squared loss, as in PCA.")
    tied: bool = Field(default=False, description="The decoder uses the encoder's weights, transposed.")


class AE(NeuralMethod):
    """An autoencoder: linear, tied, deep or convolutional."""

    Options = AEOptions

    def __init__(self, options: AEOptions, setting: Setting) -> None:
        super().__init__(options, setting)
        if (options.linear or options.tied) and options.backbone == "conv":
            raise InvalidOption("A linear or tied autoencoder is made of dense layers; use backbone=mlp.")
        if options.linear and options.hidden != "auto":
            raise InvalidOption("A linear autoencoder has no hidden layers; give either linear or hidden.")
        if options.linear:
            self.backbone = replace(self.backbone, hidden=(), conv=False)
        elif options.tied:
            self.backbone = self.backbone.choose(self.kind, "mlp", options.hidden)

        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        if options.linear:
            del self.decoder[-1]  # it writes features, which are centred, and not logits
        if options.tied:
            dense = [layer for layer in self.encoder if isinstance(layer, nn.Linear)]
            for depth, layer in enumerate(reversed(dense)):
                self.decoder[2 * depth] = Transposed(layer)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features)

    def decode(self, codes: Tensor) -> Tensor:
        rebuilt = self.decoder(codes)
        return self.kind.as_prediction(rebuilt) if self.options.linear else rebuilt

    def loss(self, batch: Batch) -> Tensor:
        cells = batch.cells
        rebuilt = self.decoder(self.encode(cells))  # (rows, width)
        if self.options.linear:
            return cells.masked((rebuilt - cells.features).square()).sum(1).mean()
        return self.kind.loss(rebuilt, cells).mean()
