"""What `ae` and `vae` share: their choice of network, its first weights, and how it descends."""

# pyright: reportIncompatibleVariableOverride=false

import math
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor

from ..data.examples import Examples
from ..features import Cells
from ..layers.backbones import Backbone
from ..options import Auto, Count, GeneratorOptions
from ..teacher import Teacher
from ..trainer.loop import Batch, Objective, Trainer
from .neural import NeuralMethod

_RESIDUAL_ROWS = 10_000
_MOST_DENSE_VALUES = 1024  # with fewer rows, dense layers learn larger images by heart
_RESIDUAL_DECAY = 0.1
_RATE = 4e-3
_AMPLE_STEPS = 700  # a fit on images that has fewer takes longer ones
_MOST_HASTE = 2.5


class BottleneckOptions(GeneratorOptions):
    backbone: Literal["auto", "mlp", "conv", "residual"] = Field(
        default="auto", description="The sort of network; auto goes by the size and the number of images."
    )
    hidden: Annotated[list[Count], Field(min_length=1, max_length=8)] | Auto = Field(
        default="auto", description="The widths of the encoder's layers or blocks, or its channels for conv."
    )
    batch_size: Annotated[int, Field(ge=1, le=65536)] | Auto = Field(
        default="auto", description="Rows in each step; auto is 128, or 256 for residual."
    )
    learning_rate: Annotated[float, Field(gt=0, le=10)] | Auto = Field(
        default="auto",
        description="Adam's peak rate; auto is 0.004, and up to 0.01 in a short fit on images.",
    )
    cluster_by: Literal["centres", "graph"] = Field(
        default="centres", description="k-means on the codes, or a cut of their neighbour graph."
    )


class Bottleneck(NeuralMethod):
    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        """The backbone is recorded, so that a retrain on more rows or on fewer keeps it."""
        if options.backbone == "auto":
            options = options.changed(backbone=_suited(examples, options.hidden))
        return super().settle(options, examples, teacher)

    def varied(self, batch: Batch, trainer: Trainer) -> Cells:
        """The rows that a step learns from."""
        raise NotImplementedError

    def fit(self, trainer: Trainer) -> None:
        def loss(batch: Batch) -> Tensor:
            return self.loss(batch._replace(cells=self.varied(batch, trainer)))

        rows, is_residual = len(trainer.examples), self.backbone.residual
        options = self.options.with_auto(batch_size=256 if is_residual else 128)
        steps = options.steps(self.backbone.steps(rows, options.batch_size, bool(trainer.time_limit)), rows)
        haste = min(_MOST_HASTE, max(1, math.sqrt(_AMPLE_STEPS / steps))) if self.kind.shape else 1
        objective = Objective(self.parameters(), loss, whitens=True)
        if is_residual:
            objective = objective._replace(weight_decay=_RESIDUAL_DECAY)
        trainer.train(options.with_auto(learning_rate=_RATE * haste), objective, steps=steps)


def _suited(examples: Examples, hidden: list[int] | str) -> str:
    if Backbone.choose(examples.kind, "auto", hidden).conv:
        return "conv"
    if examples.kind.shape is None or hidden != "auto":
        return "mlp"
    if len(examples) >= _RESIDUAL_ROWS:
        return "residual"
    return "conv" if examples.kind.width > _MOST_DENSE_VALUES else "mlp"
