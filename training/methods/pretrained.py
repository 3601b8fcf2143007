"""A backbone that others have trained, such as DINOv2 (Oquab et al., 2023), as an encoder of these images."""

from typing import Annotated, Any, Literal, cast

from pydantic import Field

from ...data.readers.dataset import Dataset
from ...models.catalogue import DEFAULT_BACKBONE
from ..hub.fetching import fetch
from ..latent_model import ENCODING
from ..options import Auto, MethodOptions, auto, option
from .base import DerivedMethod, LatentModel, Trainer


class PretrainedOptions(MethodOptions):
    """The options of `pretrained`."""

    backbone: str = option(
        DEFAULT_BACKBONE,
        "A model's name on the Hugging Face hub, or its folder. It may be given as the source.",
    )
    cluster_by: Literal["centres", "graph"] = option(
        "graph", "k-means, or a cut of the codes' neighbour graph where the images are enough."
    )
    side: Annotated[int, Field(ge=16, le=1024)] | Auto = auto(
        "The side in pixels at which it sees an image; auto is its own, often 224."
    )


class Pretrained(DerivedMethod):
    """A Hugging Face backbone as an encoder, with its resizing and normalising in the graph."""

    Options = PretrainedOptions
    data = ("image",)
    operations = ENCODING
    uses_source = "never"  # no stored model: its source is the `HubEncoder` that its options name
    needs_all_rows = False

    @classmethod
    def load_source(cls, options: Any, dataset: Dataset, earlier: LatentModel | None) -> LatentModel | None:
        """Fetch the backbone. A retrain keeps the one it has, whatever the hub or the folder now holds."""
        if earlier:
            return earlier.source
        side = None if options.side == "auto" else options.side
        return cast(LatentModel, fetch(options.backbone, side, dataset))

    def fit(self, trainer: Trainer) -> None:
        """Only the shared heads learn from the images."""
