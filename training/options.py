"""The options that methods share, so that each is spelled and described once."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from .features import DataKind

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1, le=4096)]
Epochs = Annotated[float, Field(gt=0, le=1e6)]
BatchSize = Annotated[int, Field(ge=1, le=65536, description="Rows in each step.")]
LearningRate = Annotated[float, Field(gt=0, le=10, description="Adam's peak rate.")]


def count_steps(epochs: float | Auto, batch_size: int, default: int, rows: int) -> int:
    """The length of a fit in batches of `rows`: `default`, unless `epochs` is set."""
    return default if epochs == "auto" else math.ceil(epochs * rows / min(batch_size, rows))


def default_latent(kind: DataKind) -> int:
    """Narrow enough that a model must learn how the columns go together."""
    if kind.shape:
        return min(32, max(2, kind.width // 4))
    return min(32, kind.width, max(2, math.floor(1.5 * math.sqrt(min(kind.columns, kind.width)))))


class ClusterOptions(BaseModel):
    """What every method has."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    clusters: Annotated[int, Field(ge=2, le=1024)] | Auto = Field(
        default="auto", description="How many clusters; auto takes the best silhouette from 2 to 12."
    )

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)

    def with_auto(self, **usual: Any) -> Self:
        """These options with their `usual` values, where they were left to auto."""
        return self.changed(**{name: value for name, value in usual.items() if getattr(self, name) == "auto"})


class MethodOptions(ClusterOptions):
    """For a method that generates."""

    condition: str | None = Field(default=None, description="A label column whose classes generate can draw.")


class EncoderOptions(ClusterOptions):
    """For a method that descends a loss."""

    latent: Count | Auto = Field(
        default="auto", description="The code size; auto is 32 for images and grows with a table's columns."
    )
    backbone: Literal["auto", "mlp", "conv"] = Field(
        default="auto", description="The sort of network; auto is conv for images of over 4,096 values."
    )
    hidden: Annotated[list[Count], Field(min_length=1, max_length=8)] | Auto = Field(
        default="auto", description="The encoder's layer widths, or its channels for conv, such as 512,256."
    )
    epochs: Epochs | Auto = Field(
        default="auto", description="Passes over the data; auto is 100, within 400 to 3,000 steps."
    )
    batch_size: BatchSize = 128
    learning_rate: LearningRate = 4e-3

    def steps(self, default: int, rows: int) -> int:
        return count_steps(self.epochs, self.batch_size, default, rows)

    def part(self, share: float) -> Self:
        """These options for a stage that takes `share` of the `epochs`."""
        return self if self.epochs == "auto" else self.changed(epochs=self.epochs * share)


class GeneratorOptions(EncoderOptions, MethodOptions):
    """For a method that descends a loss and generates."""
