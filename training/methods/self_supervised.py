"""What the self-supervised encoders share: their sizes, their views, and how they descend."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..augment import view
from ..examples import Examples
from ..kinds import Cells
from ..loop import Objective, Trainer
from ..teacher import Teacher
from .base import ENCODING, NeuralMethod, Setting
from .options import Auto, Count, EncoderOptions, Epochs

Temperature = Annotated[float, Field(ge=0.01, le=10, description="τ, which divides the cosines.")]

_LARGEST_MAP = 4  # the side of the last feature map
_PIXELS_SEEN = 220_000 * 28 * 28  # in a default fit, which is then about two minutes of one core
_FEWEST_STEPS = 100


class SelfSupervisedOptions(EncoderOptions):
    latent: Count | Auto = Field(default="auto", description="The code size; auto is 256, or 64 for a table.")
    backbone: Literal["auto", "mlp", "conv"] = Field(
        default="auto", description="The sort of network; auto is conv for images."
    )
    epochs: Epochs | Auto = Field(
        default="auto", description="Passes over the data; auto is 100, within about two minutes' work."
    )


class ViewOptions(SelfSupervisedOptions):
    augment: float = Field(
        default=1.0, gt=0, le=3, description="How much the views differ; 1 keeps a digit or a letter legible."
    )
    flips: Literal["none", "horizontal", "all"] = Field(
        default="none", description="Mirror images too; all adds quarter turns, for pictures with no up."
    )


class SelfSupervised(NeuralMethod):
    """An encoder alone. A subclass adds the layers that only its loss reads."""

    operations = ENCODING

    def __init__(self, options: Any, setting: Setting) -> None:
        super().__init__(options, setting)
        self.encoder = self.backbone.encoder(self.code_size)
        for layer in self._layers():
            # PyTorch's own first weights shrink a signal at each ReLU, until all rows look alike.
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.get_parameter("bias"))

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        shape = examples.kind.shape
        if shape is None and getattr(options, "flips", "none") != "none":
            raise InvalidOption("Only images can be flipped; leave out the option flips.")
        sizes = {"latent": 256 if shape else 64, "backbone": "conv" if shape else "mlp"}
        if shape and options.backbone != "mlp":
            stages = max(2, math.ceil(math.log2(max(shape[:2]) / _LARGEST_MAP)))
            sizes["hidden"] = [min(128, (32 if stages <= 3 else 16) * 2**stage) for stage in range(stages)]
        decided = {name: size for name, size in sizes.items() if getattr(options, name) == "auto"}
        return super().settle(options.model_copy(update=decided), examples, teacher)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features)

    def view(self, cells: Cells) -> Cells:
        return view(self.kind, cells, self.options.augment, self.options.flips)

    def steps(self, trainer: Trainer) -> int:
        steps = super().steps(trainer)
        if trainer.time_limit or not (self.backbone.conv and self.kind.shape):
            return steps
        pixels = self.options.batch_size * math.prod(self.kind.shape[:2])
        return min(steps, max(_FEWEST_STEPS, _PIXELS_SEEN // pixels))

    def fit(self, trainer: Trainer) -> None:
        trainer.descend(self.options, Objective(self.parameters(), self.loss), steps=self.steps(trainer))

    def _layers(self) -> list[nn.Linear | nn.Conv2d]:
        return [layer for layer in self.encoder.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
