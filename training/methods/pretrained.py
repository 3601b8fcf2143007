"""A backbone that others have trained, such as DINOv2 (Oquab et al., 2023), as an encoder of these images."""

from typing import Annotated, Literal

from pydantic import Field

from ...data.schema import Schema
from ...models.backbones import DEFAULT_BACKBONE
from ..options import Auto, ClusterOptions
from ..trainer.loop import Trainer
from .base import ENCODING, Method, ModelContext
from .on_encoder import OnEncoder


class PretrainedOptions(ClusterOptions):
    backbone: str = Field(
        default=DEFAULT_BACKBONE,
        description="A model's name on the Hugging Face hub, or its folder. It may be given as the source.",
    )
    cluster_by: Literal["centres", "graph"] = Field(
        default="graph",
        description="k-means, or a cut of the codes' neighbour graph where the images are enough.",
    )
    side: Annotated[int, Field(ge=16, le=1024)] | Auto = Field(
        default="auto",
        description="The side in pixels at which it sees an image; auto is its own, often 224.",
    )


class Pretrained(OnEncoder):
    """A Hugging Face backbone as an encoder, with its resizing and normalising in the graph."""

    Options = PretrainedOptions
    data = ("image",)
    operations = ENCODING
    uses_source = "never"  # no stored model: its source is the `HubEncoder` that its options name

    @classmethod
    def setting(cls, schema: Schema, source: Method | None) -> ModelContext:
        assert source is not None
        return ModelContext(source.kind, source=source.requires_grad_(False))

    def fit(self, trainer: Trainer) -> None:
        """Only the shared heads learn from the images."""
