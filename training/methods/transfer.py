"""Transfer learning (Pan and Yang, 2010; Yosinski et al., 2014): a new head g on a trained encoder f.

The head is fitted first, on fixed codes, so that its first errors do not spoil the encoder when that is
fine-tuned too (Kumar et al., 2022).
"""

from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from ...api.errors import InvalidOption
from ..data.augment import random_view
from ..hub.budget import limit_finetuning
from ..hub.encoder import backbone_in
from ..latent_model import ENCODING
from ..layers.label_spreading import spread_labels
from ..layers.targets import Readout
from ..options import Auto, BackboneName, Count, EncoderOptions, auto, option
from ..retrain.warm_start import inherit_weights
from ..trainer.early_stopping import train_with_early_stopping
from .base import (
    Batch,
    Cells,
    DerivedMethod,
    Examples,
    ModelContext,
    NeuralMethod,
    Objective,
    ReferenceSet,
    Trainer,
)
from .self_supervised import SelfSupervised, SelfSupervisedOptions

Finetune = Annotated[bool, Field(description="Train the source's encoder too, which changes its codes.")]

_SIZES = {"latent", "backbone", "hidden"}
_HEAD_UNITS = 128
_LABELS_FOR_MLP = 8  # for each number of a code, from which the head gets a hidden layer
_HEAD_RATE = 8  # times `learning_rate`
_TUNING_RATE, _BACKBONE_RATE = 0.15, 0.005  # likewise, to fine-tune a stored encoder or a backbone
_SCALE_ROWS, _SPREAD_ROWS = 2000, 8000


class TransferOptions(EncoderOptions):
    """The options of `transfer`."""

    latent: Count | Auto = auto("The code size; auto is the source's, or else 256, or 64 for a table.")
    backbone: BackboneName = auto("The sort of encoder, if there is no source; auto is conv for images.")
    finetune: Finetune = False
    head: Literal["auto", "linear", "mlp"] = auto(
        "auto is mlp on a frozen encoder with 8 labels for each number of a code."
    )
    ridge: float = option(1.0, "The weight of a head's ½‖β‖², beside its labels' summed loss.", ge=0, le=1e6)
    spread: bool = option(
        True, "On a frozen encoder, also learn from unlabelled rows' neighbours, if that helps."
    )
    augment: float = option(0.5, "How much an image is changed each time an encoder learns it.", ge=0, le=3)


class Transfer(DerivedMethod, NeuralMethod):
    """A head that predicts labels, on another model's encoder, frozen or fine-tuned, or on a new one."""

    Options = TransferOptions
    operations = (*ENCODING, "predict")
    uses_labels = "always"

    def __init__(self, options: Any, context: ModelContext) -> None:
        super().__init__(options, context)
        if self.source is None:
            self.encoder = self.backbone.encoder(self.code_size)
            self.backbone.init_he(self.encoder)
        self.head = Readout(self.code_size, self.targets.widths, _HEAD_UNITS * (options.head == "mlp"))

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        """With no encoder to start from, the new one is sized as a self-supervised one would be."""
        if not examples.shares_kind:
            given = SelfSupervisedOptions(**options.model_dump(include=_SIZES))
            sizes = SelfSupervised.resolve_options(given, examples).model_dump(include=_SIZES)
            options = options.updated(**sizes)
        elif options.backbone != "auto" or options.hidden != "auto":
            raise InvalidOption("With --from, the encoder is that model's; leave out backbone and hidden.")
        is_frozen = examples.shares_kind and not options.finetune
        suits_mlp = is_frozen and len(examples.labelled()) >= _LABELS_FOR_MLP * options.latent
        return super().resolve_options(options.with_auto(head="mlp" if suits_mlp else "linear"), examples)

    @property
    def is_frozen(self) -> bool:
        return self.source is not None and not self.options.finetune

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features) if self.source is None else super().encode(cells)

    def fit(self, trainer: Trainer) -> None:
        if self.source is not None:
            self.fit_head(trainer, share=1.0 if self.is_frozen else 0.15)
        if not self.is_frozen:
            self.fit_whole(trainer)

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """Keep the head's scaling. A fine-tuned encoder continues from its earlier weights."""
        earlier = reference.earlier
        assert isinstance(earlier, Transfer)
        self.head.mean, self.head.gain = (own.to(self.head.mean) for own in earlier.head.buffers())
        if self.source is not None and earlier.source is not None and not self.is_frozen:
            inherit_weights(self.source, earlier.source, reference.positions, self.kind.width)
            if backbone := backbone_in(self):
                backbone.clear_cache()
                # The penalty's rows would be most of the work, and the low rate keeps the codes stable.
                trainer.stability = None
        self.fit(trainer)

    def fit_head(self, trainer: Trainer, share: float = 1.0) -> None:
        """Train the head on fixed codes, by Σᵢ L(g(zᵢ, β), yᵢ) + ridge · ½‖β‖² for each target."""
        examples = self._with_pseudo_labels(trainer.examples) if self.options.spread else trainer.examples
        labelled = examples.labelled()
        codes, counts = self.codes_of(labelled), (~labelled.labels.isnan()).sum(0).to(labelled.device)
        self.head.reset(self.codes_of(trainer.examples.sample(_SCALE_ROWS)))

        def loss(batch: Batch) -> Tensor:
            penalty = self.options.ridge / 2 * (self.head.squared_weights() / counts).sum()
            return self.targets.loss(self.head(codes[batch.indices]), batch.labels) + penalty

        options = self.options.updated(learning_rate=_HEAD_RATE * self.options.learning_rate)
        objective = Objective(self.head.parameters(), loss, weight_decay=0)
        steps = min(3000, max(300, 50 * len(labelled) // options.batch_size))
        trainer.train(options, objective, steps=steps, share=share, examples=labelled)

    def fit_whole(self, trainer: Trainer, share: float = 1.0) -> None:
        """Train the encoder and the head together."""
        labelled, options = trainer.examples.labelled(), self.options
        steps = self.backbone.steps(len(labelled), options.batch_size, bool(trainer.time_limit))
        if self.source is not None:
            self._unfreeze(labelled)
            if backbone := backbone_in(self):
                options, steps = limit_finetuning(backbone, options, steps, trainer)
            factor = _BACKBONE_RATE if backbone else _TUNING_RATE
            options = options.updated(learning_rate=options.learning_rate * factor)

        def scores(batch: Batch) -> Tensor:
            return self.head(self.encode(batch.cells))

        objective = Objective(self.parameters(), self.loss)
        train_with_early_stopping(
            trainer, options, objective, labelled, self.targets, scores, steps=steps, share=share
        )

    def loss(self, batch: Batch) -> Tensor:
        """Each label in the batch counts the same, whatever its target."""
        cells = batch.cells
        if self.kind.shape and self.options.augment:
            cells = random_view(self.kind, cells, self.options.augment)
        return self.targets.row_losses(self.head(self.encode(cells)), batch.labels).sum(1).mean()

    def _with_pseudo_labels(self, examples: Examples) -> Examples:
        """If most rows have no label, a sample in which they take classes from their neighbours."""
        is_labelled = ~examples.labels.isnan().all(1)
        if not self.is_frozen or 2 * is_labelled.sum() > min(len(examples), _SPREAD_ROWS):
            return examples
        examples = examples.take((torch.rand(len(examples)) - is_labelled.float()).argsort()[:_SPREAD_ROWS])
        codes = self.codes_of(examples).cpu()
        columns = [
            spread_labels(codes, labels, len(target.classes)) if target.classes else labels
            for target, labels in zip(self.targets.columns, examples.labels.T, strict=True)
        ]
        return replace(examples, labels=torch.stack(columns, 1))

    def _unfreeze(self, examples: Examples) -> None:
        assert self.source is not None
        self.source.requires_grad_(True)
        with torch.enable_grad():
            if not self.encode(examples.cells(slice(2))).requires_grad:
                raise InvalidOption("The model of --from has no network to fine-tune; set finetune=false.")
