"""What a method is. Its file gives options, networks and a loss; the rest has a default here."""

from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ...data.schema import Schema
from ...models.manifest import Target
from ..data.examples import Examples
from ..features import Cells, Codes, DataKind, kind_of
from ..heads.clusters import Centres
from ..heads.density import Density
from ..layers.prototypes import best_count, count_distinct, kmeans
from ..layers.targets import Targets
from ..options import ClusterOptions, MethodOptions
from ..retrain.novel_clusters import find_newcomers
from ..retrain.reference import ReferenceSet
from ..teacher import Teacher
from ..trainer.loop import Trainer

# What a method serves if it has an encoder alone, and if it has a decoder too.
ENCODING = ("encode", "cluster")
DECODING = ("encode", "reconstruct", "cluster", "generate", "denoise")


class ModelContext(NamedTuple):
    """What a method is built around, beside its options."""

    kind: DataKind
    classes: int = 0  # of the option `condition`
    targets: tuple[Target, ...] = ()
    source: "Method | None" = None  # with `uses_source = "as encoder"`: its own copy, frozen at first


class Method(nn.Module):
    """The first line of a subclass's docstring is its summary in the catalogue.

    It must be possible to build one from its settled options and its setting, since stored weights are loaded
    into that. A buffer may still take its shape from the fit.
    """

    Options: ClassVar[type[ClusterOptions]] = MethodOptions
    data: ClassVar[tuple[str, ...]] = ("table", "image")
    operations: ClassVar[tuple[str, ...]] = DECODING  # at most; see `served`
    uses_source: ClassVar[Literal["never", "as codes", "as encoder", "as teacher"]] = "never"
    needs_source: ClassVar[bool] = False
    uses_labels: ClassVar[Literal["never", "optional", "always"]] = "never"
    scatters: ClassVar[bool] = True  # whether a decoded row is a mean, to which a sample adds noise
    teacher: Teacher | None = None  # while a student is fitted
    anchor: ReferenceSet | None = None  # while it is retrained: the promoted version's answers

    def __init__(self, options: Any, setting: ModelContext) -> None:
        super().__init__()
        self.options, self.kind, self.classes = options, setting.kind, setting.classes
        self.source = setting.source
        self.targets = Targets(setting.targets)
        self.centres = Centres()
        self.density = Density()

    @classmethod
    def setting(cls, schema: Schema, source: "Method | None") -> ModelContext:
        """Its kind of data is the schema's, its source's, or in a chain the source's codes."""
        if source is None:
            return ModelContext(kind_of(schema))
        if cls.uses_source == "as codes":
            return ModelContext(Codes(source))
        return ModelContext(source.kind, source=source.requires_grad_(False))

    @classmethod
    def wants_labels(cls, options: Any) -> bool:
        """A method whose labels are "optional" says here which options ask for them."""
        return cls.uses_labels == "always"

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        """Before any training: refuse what is impossible, and decide the sizes that were left to auto."""
        if options.clusters != "auto":
            distinct = count_distinct(examples.sample(2 * options.clusters).cells().features)
            if options.clusters > distinct:  # only then is it worth a closer look
                distinct = count_distinct(examples.sample(20_000).cells().features)
            if options.clusters > distinct:
                raise InvalidOption(
                    f"The option clusters={options.clusters} is more than the {distinct} distinct rows to "
                    "train on; ask for fewer clusters."
                )
        return options

    def fix(self, **decided: Any) -> None:
        """Record what the fit decided for an option, for the manifest and for a retrain."""
        self.options = self.options.changed(**decided)

    @property
    def decodes(self) -> bool:
        return "reconstruct" in self.operations and self.kind.decodes

    @property
    def served(self) -> tuple[str, ...]:
        """Those of `operations` that this very model has, with its options, labels and source."""
        able = (*(DECODING if self.decodes else ENCODING), *(["predict"] if self.targets.columns else []))
        return tuple(operation for operation in self.operations if operation in able)

    # The method itself

    @property
    def code_size(self) -> int:
        return self.options.latent

    @property
    def cluster_count(self) -> int:
        """The first fit's `clusters`, and any that retrains have added."""
        return len(self.centres.points) or self.options.clusters

    def fit(self, trainer: Trainer) -> None:
        raise NotImplementedError

    def refit(self, trainer: Trainer, anchor: ReferenceSet) -> None:
        """Fit as a drop-in for `anchor.earlier`, whose parameters this method starts with.

        `trainer.train` sees to that by itself. A method that does not descend says here how it is held.
        """
        self.fit(trainer)

    def encode(self, cells: Cells) -> Tensor:
        """Codes, `(rows, code_size)`."""
        raise NotImplementedError

    def decode(self, codes: Tensor) -> Tensor:
        """A prediction, `(rows, width)`."""
        raise NotImplementedError

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        """What `predict` is read from, `(rows, targets.width)`."""
        raise NotImplementedError

    def codes_of(self, examples: Examples) -> Tensor:
        return torch.cat([self.encode(cells) for cells in examples.chunks()])

    def rebuild(self, cells: Cells, codes: Tensor) -> Tensor:
        """The prediction for rows whose codes are known."""
        return self.decode(codes)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """The metrics that are this method's own."""
        return {}

    # Shared heads, which a method replaces where it knows better

    def denoise(self, cells: Cells, rebuilt: Tensor) -> Tensor:
        """The prediction of the clean row. `rebuilt` is `decode(encode(cells))`."""
        return rebuilt

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        if not (self.anchor and self.anchor.keeps_clusters):
            self.place_centres(Cells(codes))
            return
        # The old centres stay: k-means on the very same codes would move a tenth of the rows.
        self.centres.inherit(self.anchor.earlier.centres)
        self.centres.add(*find_newcomers(self.anchor, self.centres, lambda rows: Cells(self.codes_of(rows))))

    @property
    def clusters_by_graph(self) -> bool:
        return getattr(self.options, "cluster_by", None) == "graph"

    def place_centres(self, cells: Cells) -> None:
        """k-means on `cells`, or a cut of their neighbour graph."""
        count = None if self.options.clusters == "auto" else int(self.options.clusters)
        if not (self.clusters_by_graph and self.centres.place_by_graph(cells.features, count)):
            self.centres.place(kmeans(cells, count or best_count(cells)), cells)
        self.fix(clusters=len(self.centres.points))

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        return self.centres(codes)

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        self.density.fit(codes, sample.classes, self.classes)

    @property
    def noise_width(self) -> int:
        """How many standard normal draws `sample` and `vary` use for a row."""
        return 1 + self.code_size

    def sample(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """The prediction of a new row, of the class `condition` `(rows,)` if the model has classes."""
        return self.decode(self.density.draw(noise, condition))

    def vary(self, codes: Tensor, noise: Tensor) -> Tensor:
        """The prediction of a row like the one that has these codes."""
        return self.decode(self.density.near(codes, noise))
