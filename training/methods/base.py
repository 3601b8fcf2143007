"""What a method is. Its file gives options, networks and a loss; the rest has a default here."""

import math
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ...api.operations import OPERATIONS
from ..backbones import Backbone
from ..examples import Examples
from ..heads.clusters import Centres
from ..heads.density import Density
from ..kinds import Cells, DataKind
from ..loop import Batch, Objective, Trainer
from ..prototypes import best_count, count_distinct, kmeans
from ..retraining.anchor import Anchor
from ..retraining.newcomers import find_newcomers
from ..teacher import Teacher
from .options import DescentOptions, MethodOptions

_CLASS_DISTANCE = 4  # of a class's prior mean from the origin, in standard deviations


class Method(nn.Module):
    """The first line of a subclass's docstring is its summary in the catalogue.

    It must be possible to build one from its settled options alone, since stored weights are loaded
    into that. A buffer may still take its shape from the fit.
    """

    Options: ClassVar[type[MethodOptions]] = MethodOptions
    data: ClassVar[tuple[str, ...]] = ("table", "image")
    operations: ClassVar[tuple[str, ...]] = tuple(OPERATIONS)
    uses_source: ClassVar[Literal["never", "as codes", "as teacher"]] = "never"
    scatters: ClassVar[bool] = True  # whether a decoded row is a mean, to which a sample adds noise
    anchor: Anchor | None = None  # while it is retrained: the promoted version's answers

    def __init__(self, options: Any, kind: DataKind, classes: int) -> None:
        super().__init__()
        self.options, self.kind, self.classes = options, kind, classes
        self.centres = Centres()
        self.density = Density()

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        """Before any training: refuse what is impossible, and decide the sizes that were left to auto."""
        if options.clusters != "auto":
            distinct = count_distinct(examples.sample(20_000).cells().features)
            if options.clusters > distinct:
                raise InvalidOption(
                    f"The option clusters={options.clusters} is more than the {distinct} distinct rows to "
                    "train on; ask for fewer clusters."
                )
        return options

    def fix(self, **decided: Any) -> None:
        """Record what the fit decided for an option, for the manifest and for a retrain."""
        self.options = self.options.model_copy(update=decided)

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

    def refit(self, trainer: Trainer, anchor: Anchor) -> None:
        """Fit as a drop-in for `anchor.earlier`, whose parameters this method starts with.

        `trainer.descend` sees to that by itself. A method that does not descend says here how it is held.
        """
        self.fit(trainer)

    def encode(self, cells: Cells) -> Tensor:
        """Codes, `(rows, code_size)`."""
        raise NotImplementedError

    def decode(self, codes: Tensor) -> Tensor:
        """A prediction, `(rows, width)`."""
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

    def place_centres(self, cells: Cells) -> None:
        """k-means on `cells`."""
        count = best_count(cells) if self.options.clusters == "auto" else int(self.options.clusters)
        self.fix(clusters=count)
        self.centres.place(kmeans(cells, count), cells)

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        return self.centres.assign(self.centres.squared_distances(Cells(codes)))

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        self.density.fit(codes, sample.classes, self.classes)


class NeuralMethod(Method):
    """A method whose networks come from a backbone and descend a loss."""

    Options = DescentOptions
    small: ClassVar[bool] = False

    def __init__(self, options: Any, kind: DataKind, classes: int) -> None:
        super().__init__(options, kind, classes)
        self.backbone = Backbone.choose(kind, options.backbone, options.hidden, self.small)

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        if options.latent == "auto":
            options = options.model_copy(update={"latent": default_latent(examples.kind)})
        return super().settle(options, examples, teacher)

    def steps(self, trainer: Trainer) -> int:
        return self.backbone.steps(len(trainer.examples), self.options.batch_size)

    def fit(self, trainer: Trainer) -> None:
        trainer.descend(self.options, Objective(self.parameters(), self.loss), steps=self.steps(trainer))

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError


def default_latent(kind: DataKind) -> int:
    """Narrow enough that a model must learn how the columns go together."""
    if kind.shape:
        return min(32, max(2, kind.width // 4))
    return min(32, kind.width, max(2, math.floor(1.5 * math.sqrt(min(kind.columns, kind.width)))))


class ClassPrior(nn.Module):
    """A prior on codes of N(μ_class, I). Labels are never an input, so a class is a place among the codes."""

    def __init__(self, classes: int, latent: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.randn(classes, latent) * _CLASS_DISTANCE / math.sqrt(latent))

    def forward(self, classes: Tensor) -> Tensor:
        """Each row's prior mean, `(rows, latent)`: 0 for a row with no class."""
        return (classes[:, None] == torch.arange(len(self.means), device=classes.device)).float() @ self.means
