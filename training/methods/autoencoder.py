"""The base of `ae` and `vae`: how they choose a backbone, a batch size and a learning rate."""

# pyright: reportIncompatibleVariableOverride=false

import math
from typing import Annotated, Any, Literal

from pydantic import Field
from torch import Tensor

from ..layers.backbones import Backbone
from ..options import Auto, NeuralOptions, Widths, auto, option
from .base import Batch, Cells, Examples, NeuralMethod, Objective, Trainer

_RESIDUAL_ROWS = 10_000  # from this many images, auto is the residual backbone
_MAX_DENSE_VALUES = 1024  # with fewer rows, dense layers overfit larger images
_RESIDUAL_WEIGHT_DECAY = 0.1
_RATE = 4e-3
_AMPLE_STEPS, _MAX_RATE_FACTOR = 700, 2.5  # a fit on images that has fewer steps gets a higher rate


class AutoencoderOptions(NeuralOptions):
    """The options that `ae` and `vae` share."""

    backbone: Literal["auto", "mlp", "conv", "residual"] = auto(
        "The sort of network; auto goes by the size and the number of images."
    )
    hidden: Widths | Auto = auto("The widths of the encoder's layers or blocks, or its channels for conv.")
    batch_size: Annotated[int, Field(ge=1, le=65536)] | Auto = auto(
        "Rows in each step; auto is 128, or 256 for residual."
    )
    learning_rate: Annotated[float, Field(gt=0, le=10)] | Auto = auto(
        "Adam's peak rate; auto is 0.004, and up to 0.01 in a short fit on images."
    )
    cluster_by: Literal["centres", "graph"] = option(
        "centres", "k-means on the codes, or a cut of their neighbour graph."
    )


class Autoencoder(NeuralMethod):
    """An autoencoder whose backbone and schedule suit the size and the number of its images."""

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        """The backbone is recorded, so that a retrain on more rows or on fewer keeps it."""
        if options.backbone == "auto":
            options = options.updated(backbone=_default_backbone(examples, options.hidden))
        return super().resolve_options(options, examples)

    def augment(self, batch: Batch, trainer: Trainer) -> Cells:
        """The batch's rows, after any augmentation."""
        raise NotImplementedError

    def fit(self, trainer: Trainer) -> None:
        def loss(batch: Batch) -> Tensor:
            return self.loss(batch._replace(cells=self.augment(batch, trainer)))

        rows, is_residual = len(trainer.examples), self.backbone.residual
        options = self.options.with_auto(batch_size=256 if is_residual else 128)
        steps = options.steps(self.backbone.steps(rows, options.batch_size, bool(trainer.time_limit)), rows)
        factor = min(_MAX_RATE_FACTOR, max(1, math.sqrt(_AMPLE_STEPS / steps))) if self.kind.shape else 1
        objective = Objective(self.parameters(), loss, whiten_gradients=True)
        if is_residual:
            objective = objective._replace(weight_decay=_RESIDUAL_WEIGHT_DECAY)
        trainer.train(options.with_auto(learning_rate=_RATE * factor), objective, steps=steps)


def _default_backbone(examples: Examples, hidden: list[int] | str) -> str:
    if Backbone.choose(examples.kind, "auto", hidden).conv:
        return "conv"
    if examples.kind.shape is None or hidden != "auto":
        return "mlp"
    if len(examples) >= _RESIDUAL_ROWS:
        return "residual"
    return "conv" if examples.kind.width > _MAX_DENSE_VALUES else "mlp"
