"""The base of the self-supervised encoders: their sizes, their augmented views, and their optimiser."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..data.augment import Flips, random_view
from ..latent_model import ENCODING
from ..options import Auto, BackboneName, Count, EncoderOptions, Epochs, LearningRate, auto, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer, hidden_matrices

Temperature = Annotated[float, Field(ge=0.01, le=10, description="τ, which divides the cosines.")]

_FOR_IMAGES: dict[str, Any] = {"latent": 256, "backbone": "conv", "cluster_by": "graph"}
_FOR_TABLES: dict[str, Any] = {"latent": 64, "backbone": "mlp", "cluster_by": "centres"}
_LARGEST_MAP = 4  # the side of the last feature map
_PIXELS_SEEN = 200_000 * 28 * 28  # in a default fit, which is then about two minutes of one core
_MIN_STEPS = 100
_WEIGHT_DECAY = 0.05


class SelfSupervisedOptions(EncoderOptions):
    """The options of every self-supervised encoder."""

    latent: Count | Auto = auto("The code size; auto is 256, or 64 for a table.")
    backbone: BackboneName = auto("The sort of network; auto is conv for images.")
    epochs: Epochs | Auto = auto("Passes over the data; auto is 100, within about two minutes' work.")
    learning_rate: LearningRate = 1e-2
    cluster_by: Literal["auto", "centres", "graph"] = auto(
        "k-means, or a cut of the codes' neighbour graph; auto is graph for images."
    )


class ViewOptions(SelfSupervisedOptions):
    """The options of an encoder that learns from augmented views."""

    augment: float = option(
        1.0, "How much the views differ; 1 keeps a digit or a letter legible.", gt=0, le=3
    )
    flips: Flips = option("none", "Mirror images too; all adds quarter turns, for pictures with no up.")


class SelfSupervised(NeuralMethod):
    """A method with no decoder. A subclass adds the layers that only its loss uses."""

    operations = ENCODING

    def __init__(self, options: Any, context: ModelContext) -> None:
        super().__init__(options, context)
        self.encoder = self.build_encoder()
        # PyTorch's default initialisation shrinks a signal at each ReLU, until all rows look alike.
        for name, weights in self.encoder.named_parameters():
            nn.init.zeros_(weights) if name.endswith("bias") else nn.init.kaiming_normal_(weights)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        shape = examples.kind.shape
        if shape is None and getattr(options, "flips", "none") != "none":
            raise InvalidOption("Only images can be flipped; leave out the option flips.")
        options = options.with_auto(**(_FOR_IMAGES if shape else _FOR_TABLES))
        if shape and options.backbone != "mlp":
            stages = max(2, math.ceil(math.log2(cls.input_side(max(shape[:2])) / _LARGEST_MAP)))
            first = 32 if stages <= 3 else 16
            options = options.with_auto(hidden=[min(128, first * 2**stage) for stage in range(stages)])
        return super().resolve_options(options, examples)

    @staticmethod
    def input_side(side: int) -> int:
        """How much of an image's side the encoder reads at once, in pixels."""
        return side

    def build_encoder(self) -> nn.Sequential:
        """Build the network that `encode` runs."""
        return self.backbone.encoder(self.code_size, partial(nn.ReLU, inplace=True))

    def view(self, cells: Cells, share: float = 1.0) -> Cells:
        """A random view of each row, at a `share` of the strength that the options give."""
        return random_view(self.kind, cells, share * self.options.augment, self.options.flips)

    def steps(self, trainer: Trainer) -> int:
        steps = super().steps(trainer)
        if trainer.time_limit or not (self.backbone.conv and self.kind.shape):
            return steps
        pixels = self.options.batch_size * math.prod(self.kind.shape[:2])
        return min(steps, max(_MIN_STEPS, _PIXELS_SEEN // pixels))

    def fit(self, trainer: Trainer) -> None:
        self.train_encoder(trainer, self.loss)

    def train_encoder(self, trainer: Trainer, loss: Callable[[Batch], Tensor]) -> None:
        """Minimise `loss`, with Muon for the encoder's hidden layers: under Adam, the codes lose rank."""
        matrices = hidden_matrices(self.encoder)
        objective = Objective(self.parameters(), loss, weight_decay=_WEIGHT_DECAY, muon_parameters=matrices)
        trainer.train(self.options, objective, steps=self.steps(trainer))
