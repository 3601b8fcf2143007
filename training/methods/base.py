"""The base classes of methods: what a method declares, and the hooks through which it is trained.

What a trained method computes (`encode`, `decode`, `cluster` and so on) is in `training/latent_model.py`.
A method's file imports the types in the hooks' signatures from here, along with its base class.
"""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ...data.readers.dataset import Dataset
from ...data.schema import Schema
from ...metrics.labels import UNLABELLED
from ..data.examples import Examples
from ..features import Cells, CodesKind, DateLayout, kind_of
from ..features.codes import encode_along_chain, root_kind
from ..features.spikes import Spikes
from ..heads.cluster_count import count_by_silhouette, count_by_stability
from ..latent_model import LatentModel, ModelContext
from ..layers.backbones import Activation, Backbone
from ..layers.prototypes import count_distinct, kmeans
from ..layers.targets import Readout
from ..options import GenerativeOptions, MethodOptions, NeuralOptions, default_latent
from ..retrain.novel_clusters import find_novel_clusters
from ..retrain.reference import ReferenceSet
from ..teacher import Teacher
from ..trainer.loop import Batch, Objective, Trainer

_CALIBRATION_ROWS, _MIN_CALIBRATION_ROWS, _CALIBRATION_CELLS = 4000, 500, 2**18
_HIDDEN_GROUPS = 8  # of columns, which are hidden in turn


class Method(LatentModel):
    """A way to train a model. The first line of a subclass's docstring is its summary in the catalogue.

    `fitting.fit_network` reads the declarations, and calls the hooks in the order in which they stand here.
    """

    Options: ClassVar[type[MethodOptions]] = GenerativeOptions
    data: ClassVar[tuple[str, ...]] = ("table", "image")
    uses_source: ClassVar[Literal["never", "as codes", "as encoder", "as teacher"]] = "never"
    needs_source: ClassVar[bool] = False
    uses_labels: ClassVar[Literal["never", "optional", "always"]] = "never"
    is_few_shot: ClassVar[bool] = False  # every label is a class, and two rows are enough
    needs_all_rows: ClassVar[bool] = True  # if not, a pretrained backbone encodes only a sample for the heads
    has_table_heads: ClassVar[bool] = (
        False  # a table gets the conditional model, for scores, fills and samples
    )
    decodes_means: ClassVar[bool] = True  # a decoded row is a mean, so `generate` adds noise to its cells
    retrains_on_cpu: ClassVar[bool] = True  # a retrain compares a few small candidates, and needs no GPU
    teacher: Teacher | None = None  # set while a student is fitted
    reference: ReferenceSet | None = None  # set while it is retrained

    @classmethod
    def wants_labels(cls, options: Any) -> bool:
        """Whether it learns from labels with these options. Override it if `uses_labels` is "optional"."""
        return cls.uses_labels == "always"

    @classmethod
    def load_source(cls, options: Any, dataset: Dataset, earlier: LatentModel | None) -> LatentModel | None:
        """The model to build on if --from names none. `earlier` is the version that a retrain starts from."""
        return None

    @classmethod
    def make_context(cls, schema: Schema, source: LatentModel | None, dates: DateLayout) -> ModelContext:
        """Choose its kind of data: the schema's, its source's, or in a chain the source's codes."""
        if source is None:
            return ModelContext(kind_of(schema, dates))
        if cls.uses_source == "as codes":
            return ModelContext(CodesKind(source))
        return ModelContext(source.kind, source=source.requires_grad_(False))

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        """Refuse options that are impossible for these rows, and choose values for those left to auto."""
        if options.clusters != "auto":
            distinct = count_distinct(examples.sample(2 * options.clusters).cells().features)
            if options.clusters > distinct:  # only then is a larger sample worth its time
                distinct = count_distinct(examples.sample(20_000).cells().features)
            if options.clusters > distinct:
                raise InvalidOption(
                    f"The option clusters={options.clusters} is more than the {distinct} distinct rows to "
                    "train on; ask for fewer clusters."
                )
        return options

    @classmethod
    def resolve_student_options(cls, options: Any, examples: Examples, teacher: Teacher) -> Any:
        """Called in place of `resolve_options` when the source is a teacher."""
        raise NotImplementedError

    def fit(self, trainer: Trainer) -> None:
        """Learn from `trainer.examples`."""
        raise NotImplementedError

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """Called in place of `fit` in a retrain, starting from the parameters of `reference.earlier`.

        `trainer.train` keeps the codes stable by a penalty. A method that does not use it overrides this.
        """
        self.fit(trainer)

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """Fit the cluster head to a sample of the training rows and its codes."""
        if not (self.reference and self.reference.keeps_clusters):
            self.place_centres(Cells(codes))
            return
        # The old centres stay: running k-means again, even on the same codes, would move a tenth of the rows.
        self.centres.inherit(self.reference.earlier.centres)
        added = find_novel_clusters(self.reference, self.centres, lambda rows: Cells(self.codes_of(rows)))
        self.centres.add(*added)

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        """Fit the density that `sample` and `vary` draw codes from."""
        self.density.fit(codes, sample.classes, self.classes, sample.holders)

    def calibrate(self, prediction: Tensor, inputs: Tensor) -> None:
        """Teach the kind how this model's predictions relate to real rows, from its own of some `inputs`."""
        if self.decodes_means:
            self.kind.fit_residual_std(prediction, inputs)
        if any(isinstance(module, Spikes) and len(module.columns) for module in self.kind.modules()):
            count = min(
                _CALIBRATION_ROWS, max(_MIN_CALIBRATION_ROWS, _CALIBRATION_CELLS // prediction.shape[1])
            )
            classes = torch.full((count,), UNLABELLED) if self.classes else None
            sampled = self.sample(torch.randn(count, self.noise_width), classes)
            inputs = inputs[: 0 if self.has_table_heads else count]  # those have an imputer of their own
            self.kind.fit_spikes(
                sampled, self._predict_hidden(inputs) if len(inputs) else sampled[:0], inputs
            )

    def _predict_hidden(self, inputs: Tensor) -> Tensor:
        """A prediction of `inputs` in which no column's part has seen that column."""
        groups, parts = torch.arange(self.kind.columns) % _HIDDEN_GROUPS, []
        for group in groups.unique():
            cells = self.kind.cells(inputs.masked_fill(groups == group, torch.nan))
            prediction = self.denoise(cells, self.reconstruct(cells, self.encode(cells)))
            parts.append(prediction * (groups[root_kind(self.kind).feature_columns()] == group))
        return torch.stack(parts).sum(0)

    def on_fit_end(self, held_out: Examples) -> None:
        """Called just before `measure`, with the held-out rows' labels and privileged columns."""

    # For subclasses to call

    def record_options(self, **chosen: Any) -> None:
        """Record values that the fit chose for options, so that the manifest and a retrain have them."""
        self.options = self.options.updated(**chosen)

    def choose_cluster_count(self, cells: Cells) -> int:
        """The number of clusters in some rows' features or codes, for `clusters=auto`."""
        is_image = root_kind(self.kind).shape is not None
        return count_by_silhouette(cells) if is_image else count_by_stability(cells.features)

    def place_centres(self, cells: Cells) -> None:
        """Cluster `cells` by k-means, or by a cut of their neighbour graph."""
        count = None if self.options.clusters == "auto" else int(self.options.clusters)
        if not (self.clusters_by_graph and self.centres.place_by_graph(cells.features, count)):
            self.centres.place(kmeans(cells, count or self.choose_cluster_count(cells)), cells)
        self.record_options(clusters=len(self.centres.points))


class NeuralMethod(Method):
    """A method whose networks come from `self.backbone` and learn by gradient descent.

    The defaults are a plain autoencoder's, so a subclass overrides only what differs.
    """

    Options = NeuralOptions
    retrains_on_cpu = False
    small: ClassVar[bool] = False  # its layers have half the usual widths
    encoder: nn.Sequential
    decoder: nn.Sequential
    head: Readout  # from codes to scores, in a method that predicts labels

    def __init__(self, options: Any, context: ModelContext) -> None:
        super().__init__(options, context)
        self.backbone = Backbone.choose(self.kind, options.backbone, options.hidden, self.small)

    def build_autoencoder(self, decoder_activation: Activation = nn.SiLU) -> None:
        """Make `encoder` and `decoder` the backbone's plain pair."""
        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size, decoder_activation)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        return super().resolve_options(options.with_auto(latent=default_latent(examples.kind)), examples)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features)

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        return self.head(codes)

    def reconstruction_loss(self, codes: Tensor, cells: Cells) -> Tensor:
        """The mean loss of decoding `codes` to `cells`."""
        return self.kind.loss(self.decode(codes), cells).mean()

    def loss(self, batch: Batch) -> Tensor:
        """The scalar that `fit` minimises."""
        return self.reconstruction_loss(self.encode(batch.cells), batch.cells)

    def steps(self, trainer: Trainer) -> int:
        """The length of a fit whose `epochs` is auto."""
        return self.backbone.steps(len(trainer.examples), self.options.batch_size, bool(trainer.time_limit))

    def fit(self, trainer: Trainer) -> None:
        trainer.train(self.options, Objective(self.parameters(), self.loss), steps=self.steps(trainer))


class DerivedMethod(Method):
    """A method whose encoder is a copy of its source model. It reads rows, even if that source is a chain."""

    uses_source = "as encoder"
    retrains_on_cpu = False

    @classmethod
    def make_context(cls, schema: Schema, source: LatentModel | None, dates: DateLayout) -> ModelContext:
        context = super().make_context(schema, source, dates)
        return context._replace(kind=root_kind(context.kind))

    @property
    def code_size(self) -> int:
        return self.options.latent if self.source is None else self.source.code_size

    def encode(self, cells: Cells) -> Tensor:
        assert self.source is not None
        return self.source.encode(encode_along_chain(self.source.kind, cells))


def hidden_matrices(network: nn.Module) -> list[nn.Parameter]:
    """The weights of each layer after the first, which are those that Muon should update."""
    return [weights for weights in network.parameters() if weights.ndim > 1][1:]
