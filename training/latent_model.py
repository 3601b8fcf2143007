"""What a trained model computes: the interface that graphs, teachers and retrains use."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from ..models.manifest import Target
from .data.examples import Examples
from .features import Cells, DataKind
from .heads.clusters import Centres
from .heads.density import Density
from .layers.targets import Targets

# The operations of a model that has only an encoder, and of one that also has a decoder.
ENCODING = ("encode", "cluster")
DECODING = ("encode", "reconstruct", "cluster", "generate", "denoise")


class ModelContext(NamedTuple):
    """What a model is built from, besides its options."""

    kind: DataKind
    classes: int = 0  # how many the option `condition` has
    targets: tuple[Target, ...] = ()
    source: "LatentModel | None" = None  # a copy of another model, used as the encoder and frozen at first


class LatentModel(nn.Module):
    """A model that turns rows into codes, and may decode them, cluster them and predict labels from them.

    Its subclass `methods.base.Method` adds how it is trained. Options and context must be enough to build it,
    since stored weights are loaded into the result. A buffer may still take its shape from the fit.
    """

    operations: ClassVar[tuple[str, ...]] = DECODING  # at most; see `served`

    def __init__(self, options: Any, context: ModelContext) -> None:
        super().__init__()
        self.options, self.kind, self.classes = options, context.kind, context.classes
        self.source = context.source
        self.targets = Targets(context.targets)
        self.centres = Centres()
        self.density = Density()

    @property
    def decodes(self) -> bool:
        """Whether codes can be turned back into rows."""
        return "reconstruct" in self.operations and self.kind.decodes

    @property
    def served(self) -> tuple[str, ...]:
        """Those of `operations` that this model supports, given its options, labels and source."""
        able = (*(DECODING if self.decodes else ENCODING), *(["predict"] if self.targets.columns else []))
        return tuple(operation for operation in self.operations if operation in able)

    @property
    def code_size(self) -> int:
        return self.options.latent

    @property
    def cluster_count(self) -> int:
        """The first fit's `clusters`, plus any that retrains have added."""
        return len(self.centres.points) or self.options.clusters

    @property
    def clusters_by_graph(self) -> bool:
        """Whether its options ask for spectral clustering instead of k-means."""
        return getattr(self.options, "cluster_by", None) == "graph"

    @property
    def is_frozen(self) -> bool:
        """Whether an encoder that comes from another model keeps its weights through the fit."""
        return True

    def encode(self, cells: Cells) -> Tensor:
        """The rows' codes, `(rows, code_size)`."""
        raise NotImplementedError

    def decode(self, codes: Tensor) -> Tensor:
        """The prediction of the rows that have these codes, `(rows, width)`."""
        raise NotImplementedError

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        """The logits and standardised numbers behind `predict`, `(rows, targets.width)`."""
        raise NotImplementedError

    # Defaults, which a method overrides where it can do better

    def codes_of(self, examples: Examples) -> Tensor:
        """Encode all of `examples`, a chunk at a time."""
        return torch.cat([self.encode(cells) for cells in examples.chunks()])

    def reconstruct(self, cells: Cells, codes: Tensor) -> Tensor:
        """The prediction of rows whose cells and codes are both known."""
        return self.decode(codes)

    def denoise(self, cells: Cells, reconstruction: Tensor) -> Tensor:
        """The prediction of the clean rows, given what `reconstruct` made of the noisy ones."""
        return reconstruction

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        """The reply fields of `cluster`."""
        return self.centres(codes)

    @property
    def noise_width(self) -> int:
        """How many standard normal draws `sample` and `vary` use for a row."""
        return 1 + self.code_size

    def sample(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """The prediction of new rows, of the classes in `condition`, `(rows,)`, if the model has classes."""
        return self.decode(self.density.sample(noise, condition))

    def vary(self, codes: Tensor, noise: Tensor) -> Tensor:
        """The prediction of rows similar to those that have these codes."""
        return self.decode(self.density.perturb(codes, noise))

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """The method's own metrics, to add to the shared ones."""
        return {}
