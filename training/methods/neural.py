"""A method whose networks come from a backbone and descend a loss."""

from typing import Any, ClassVar

from torch import Tensor, nn

from ..data.examples import Examples
from ..features import Cells
from ..layers.backbones import Backbone
from ..options import GeneratorOptions, default_latent
from ..teacher import Teacher
from ..trainer.loop import Batch, Objective, Trainer
from .base import Method, ModelContext


class NeuralMethod(Method):
    """A subclass builds its networks from `self.backbone`, and says where it differs from an autoencoder."""

    Options = GeneratorOptions
    small: ClassVar[bool] = False  # whether its layers have half the usual widths
    encoder: nn.Sequential
    decoder: nn.Sequential

    def __init__(self, options: Any, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.backbone = Backbone.choose(self.kind, options.backbone, options.hidden, self.small)

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        return super().settle(options.with_auto(latent=default_latent(examples.kind)), examples, teacher)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features)

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)

    def loss(self, batch: Batch) -> Tensor:
        """One number, which `fit` lowers."""
        return self.kind.loss(self.decode(self.encode(batch.cells)), batch.cells).mean()

    def steps(self, trainer: Trainer) -> int:
        return self.backbone.steps(len(trainer.examples), self.options.batch_size, bool(trainer.time_limit))

    def fit(self, trainer: Trainer) -> None:
        trainer.train(self.options, Objective(self.parameters(), self.loss), steps=self.steps(trainer))
