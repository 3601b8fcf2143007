"""The options that methods share, so that each is spelled and described once."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ..api.errors import InvalidOption
from .features import DataKind

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1, le=4096)]
Widths = Annotated[list[Count], Field(min_length=1, max_length=8)]
BackboneName = Literal["auto", "mlp", "conv"]
Epochs = Annotated[float, Field(gt=0, le=1e6)]
Weight = Annotated[float, Field(gt=0, le=1e4)]  # of a term of a loss
BatchSize = Annotated[int, Field(ge=1, le=65536, description="Rows in each step.")]
LearningRate = Annotated[float, Field(gt=0, le=10, description="Adam's peak rate.")]


def option(default: Any, description: str, **bounds: Any) -> Any:
    """Declare an option. The description is published in the catalogue; `bounds` are `Field`'s."""
    return Field(default=default, description=description, **bounds)


def auto(description: str) -> Any:
    """Declare an option whose value the method chooses unless it is given."""
    return option("auto", description)


def count_steps(epochs: float | Auto, batch_size: int, default: int, rows: int) -> int:
    """The number of steps in `epochs` passes over `rows`, or `default` if `epochs` is auto."""
    return default if epochs == "auto" else math.ceil(epochs * rows / min(batch_size, rows))


def default_latent(kind: DataKind) -> int:
    """The usual code size: narrow enough that a model must learn how the columns go together."""
    if kind.shape:
        return min(32, max(2, kind.width // 4))
    if kind.input_width > kind.columns:  # a table with text
        return 32
    return min(32, kind.width, max(2, math.floor(1.5 * math.sqrt(min(kind.columns, kind.width)))))


class MethodOptions(BaseModel):
    """The options of every method."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    clusters: Annotated[int, Field(ge=2, le=1024)] | Auto = auto(
        "How many clusters; auto takes from 2 to 12, by stability and separation."
    )

    def updated(self, **values: Any) -> Self:
        """A copy with these values."""
        return self.model_copy(update=values)

    def with_auto(self, **values: Any) -> Self:
        """A copy with these values for the options that were left to auto."""
        return self.updated(**{name: own for name, own in values.items() if getattr(self, name) == "auto"})

    def with_sizes_of(self, owner: str, **sizes: int) -> Self:
        """A copy with the `sizes` that a source or a teacher dictates. Any other value is refused."""
        sizes = {name: size for name, size in sizes.items() if hasattr(self, name)}
        for name, size in sizes.items():
            if getattr(self, name) not in ("auto", size):
                raise InvalidOption(f"This model keeps its {owner}'s {name}={size}; set {name}=auto.")
        return self.updated(**sizes)


class GenerativeOptions(MethodOptions):
    """The options of a method that can generate rows."""

    condition: str | None = option(None, "A label column whose classes generate can draw.")


class EncoderOptions(MethodOptions):
    """The options of a method that trains an encoder by gradient descent."""

    latent: Count | Auto = auto("The code size; auto is 32 for images and grows with a table's columns.")
    backbone: BackboneName = auto("The sort of network; auto is conv for images of over 4,096 values.")
    hidden: Widths | Auto = auto("The encoder's layer widths, or its channels for conv, such as 512,256.")
    epochs: Epochs | Auto = auto("Passes over the data; auto is 100, within 400 to 3,000 steps.")
    batch_size: BatchSize = 128
    learning_rate: LearningRate = 4e-3

    def steps(self, default: int, rows: int) -> int:
        """`count_steps` with these options."""
        return count_steps(self.epochs, self.batch_size, default, rows)

    def scale_epochs(self, factor: float) -> Self:
        """A copy for a stage that is `factor` times as long."""
        return self if self.epochs == "auto" else self.updated(epochs=self.epochs * factor)


class NeuralOptions(EncoderOptions, GenerativeOptions):
    """The options of a method that trains an encoder and a decoder by gradient descent."""
