"""What the self-supervised encoders share: their sizes, their views, and how they descend."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..data.augment import Flips, view
from ..data.examples import Examples
from ..features import Cells
from ..options import Auto, Count, EncoderOptions, Epochs, LearningRate
from ..teacher import Teacher
from ..trainer.loop import Batch, Objective, Trainer
from .base import ENCODING, ModelContext
from .neural import NeuralMethod

Temperature = Annotated[float, Field(ge=0.01, le=10, description="τ, which divides the cosines.")]

_FOR_IMAGES: dict[str, Any] = {"latent": 256, "backbone": "conv", "cluster_by": "graph"}
_FOR_TABLES: dict[str, Any] = {"latent": 64, "backbone": "mlp", "cluster_by": "centres"}
_LARGEST_MAP = 4  # the side of the last feature map
_PIXELS_SEEN = 200_000 * 28 * 28  # in a default fit, which is then about two minutes of one core
_FEWEST_STEPS = 100
_WEIGHT_DECAY = 0.05


class SelfSupervisedOptions(EncoderOptions):
    latent: Count | Auto = Field(default="auto", description="The code size; auto is 256, or 64 for a table.")
    backbone: Literal["auto", "mlp", "conv"] = Field(
        default="auto", description="The sort of network; auto is conv for images."
    )
    epochs: Epochs | Auto = Field(
        default="auto", description="Passes over the data; auto is 100, within about two minutes' work."
    )
    learning_rate: LearningRate = 1e-2
    cluster_by: Literal["auto", "centres", "graph"] = Field(
        default="auto",
        description="k-means, or a cut of the codes' neighbour graph; auto is graph for images.",
    )


class ViewOptions(SelfSupervisedOptions):
    augment: float = Field(
        default=1.0, gt=0, le=3, description="How much the views differ; 1 keeps a digit or a letter legible."
    )
    flips: Flips = Field(
        default="none", description="Mirror images too; all adds quarter turns, for pictures with no up."
    )


class SelfSupervised(NeuralMethod):
    """An encoder alone. A subclass adds the layers that only its loss reads."""

    operations = ENCODING

    def __init__(self, options: Any, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.encoder = self.new_encoder()
        # PyTorch's own first weights shrink a signal at each ReLU, until all rows look alike.
        for name, weights in self.encoder.named_parameters():
            nn.init.zeros_(weights) if name.endswith("bias") else nn.init.kaiming_normal_(weights)

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        shape = examples.kind.shape
        if shape is None and getattr(options, "flips", "none") != "none":
            raise InvalidOption("Only images can be flipped; leave out the option flips.")
        options = options.with_auto(**(_FOR_IMAGES if shape else _FOR_TABLES))
        if shape and options.backbone != "mlp":
            stages = max(2, math.ceil(math.log2(cls.seen_side(max(shape[:2])) / _LARGEST_MAP)))
            first = 32 if stages <= 3 else 16
            options = options.with_auto(hidden=[min(128, first * 2**stage) for stage in range(stages)])
        return super().settle(options, examples, teacher)

    @staticmethod
    def seen_side(side: int) -> int:
        """How much of an image's side the encoder reads at once, in pixels."""
        return side

    def new_encoder(self) -> nn.Sequential:
        return self.backbone.encoder(self.code_size, partial(nn.ReLU, inplace=True))

    def view(self, cells: Cells, share: float = 1.0) -> Cells:
        """A random view of each row, at a `share` of the strength that the options give."""
        return view(self.kind, cells, share * self.options.augment, self.options.flips)

    def steps(self, trainer: Trainer) -> int:
        steps = super().steps(trainer)
        if trainer.time_limit or not (self.backbone.conv and self.kind.shape):
            return steps
        pixels = self.options.batch_size * math.prod(self.kind.shape[:2])
        return min(steps, max(_FEWEST_STEPS, _PIXELS_SEEN // pixels))

    def fit(self, trainer: Trainer) -> None:
        self.train_encoder(trainer, self.loss)

    def train_encoder(self, trainer: Trainer, loss: Callable[[Batch], Tensor]) -> None:
        """Muon moves the encoder's layers after the first. Under Adam, the codes keep few dimensions."""
        matrices = [weights for weights in self.encoder.parameters() if weights.ndim > 1][1:]
        objective = Objective(self.parameters(), loss, weight_decay=_WEIGHT_DECAY, matrices=matrices)
        trainer.train(self.options, objective, steps=self.steps(trainer))
