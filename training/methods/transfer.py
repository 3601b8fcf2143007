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
from ..data.augment import view
from ..data.examples import Examples
from ..features import Cells
from ..hub.budget import affordable_descent
from ..hub.encoder import backbone_in
from ..layers.label_spreading import spread
from ..layers.targets import Readout
from ..options import Auto, Count, EncoderOptions
from ..retrain.reference import ReferenceSet
from ..retrain.warm_start import inherit_weights
from ..teacher import Teacher
from ..trainer.early_stopping import train_with_early_stopping
from ..trainer.loop import Batch, Objective, Trainer
from .base import ENCODING, ModelContext
from .neural import NeuralMethod
from .on_encoder import OnEncoder
from .self_supervised import SelfSupervised, SelfSupervisedOptions

Finetune = Annotated[bool, Field(description="Train the source's encoder too, which changes its codes.")]

_SIZES = {"latent", "backbone", "hidden"}
_HEAD_UNITS = 128
_LABELS_FOR_A_BEND = 8  # for each number of a code
_HEAD_RATE = 8  # times `learning_rate`
_TUNING_RATE, _BACKBONE_RATE = 0.15, 0.005  # the same for a stored encoder, and for a pretrained backbone
_SCALE_ROWS, _SPREAD_ROWS = 2000, 8000


class TransferOptions(EncoderOptions):
    latent: Count | Auto = Field(
        default="auto", description="The code size; auto is the source's, or else 256, or 64 for a table."
    )
    backbone: Literal["auto", "mlp", "conv"] = Field(
        default="auto", description="The sort of encoder, if there is no source; auto is conv for images."
    )
    finetune: Finetune = False
    head: Literal["auto", "linear", "mlp"] = Field(
        default="auto", description="auto is mlp on a frozen encoder with 8 labels for each number of a code."
    )
    ridge: float = Field(
        default=1.0, ge=0, le=1e6, description="The weight of a head's ½‖β‖², beside its labels' summed loss."
    )
    spread: bool = Field(
        default=True,
        description="On a frozen encoder, also learn from unlabelled rows' neighbours, if that helps.",
    )
    augment: float = Field(
        default=0.5, ge=0, le=3, description="How much an image is changed each time an encoder learns it."
    )


class Transfer(OnEncoder, NeuralMethod):
    """A head that predicts labels, on another model's encoder, frozen or fine-tuned, or on a new one."""

    Options = TransferOptions
    operations = (*ENCODING, "predict")
    uses_labels = "always"

    def __init__(self, options: Any, setting: ModelContext) -> None:
        super().__init__(options, setting)
        if self.source is None:
            self.encoder = self.backbone.encoder(self.code_size)
            self.backbone.strengthen(self.encoder)
        self.head = Readout(self.code_size, self.targets.widths, _HEAD_UNITS * (options.head == "mlp"))

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        """With no encoder to start from, the new one is sized as a self-supervised one would be."""
        if not examples.is_borrowed:
            given = SelfSupervisedOptions(**options.model_dump(include=_SIZES))
            sizes = SelfSupervised.settle(given, examples, None).model_dump(include=_SIZES)
            options = options.changed(**sizes)
        elif options.backbone != "auto" or options.hidden != "auto":
            raise InvalidOption("With --from, the encoder is that model's; leave out backbone and hidden.")
        is_frozen = examples.is_borrowed and not options.finetune
        bends = is_frozen and len(examples.labelled()) >= _LABELS_FOR_A_BEND * options.latent
        return super().settle(options.with_auto(head="mlp" if bends else "linear"), examples, teacher)

    @property
    def is_frozen(self) -> bool:
        return self.source is not None and not self.options.finetune

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features) if self.source is None else super().encode(cells)

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        return self.head(codes)

    def fit(self, trainer: Trainer) -> None:
        if self.source is not None:
            self.fit_head(trainer, share=1.0 if self.is_frozen else 0.15)
        if not self.is_frozen:
            self.fit_whole(trainer)

    def refit(self, trainer: Trainer, anchor: ReferenceSet) -> None:
        """An encoder that learns goes on from what it had learned."""
        earlier = anchor.earlier
        assert isinstance(earlier, Transfer)
        self.head.mean, self.head.gain = (own.to(self.head.mean) for own in earlier.head.buffers())
        if self.source is not None and earlier.source is not None and not self.is_frozen:
            inherit_weights(self.source, earlier.source, anchor.slots, self.kind.width)
            if backbone := backbone_in(self):
                backbone.forget()
                trainer.stability = (
                    None  # its rows would be most of the work, and the low rate holds the codes
                )
        self.fit(trainer)

    def fit_head(self, trainer: Trainer, share: float = 1.0) -> None:
        """Σᵢ L(g(zᵢ, β), yᵢ) + ridge · ½‖β‖² for each target, on codes that are worked out once."""
        examples = self._with_guesses(trainer.examples) if self.options.spread else trainer.examples
        labelled = examples.labelled()
        codes, counts = self.codes_of(labelled), (~labelled.labels.isnan()).sum(0).to(labelled.device)
        self.head.restart(self.codes_of(trainer.examples.sample(_SCALE_ROWS)))

        def loss(batch: Batch) -> Tensor:
            penalty = self.options.ridge / 2 * (self.head.squared_weights() / counts).sum()
            return self.targets.loss(self.head(codes[batch.places]), batch.labels) + penalty

        options = self.options.changed(learning_rate=_HEAD_RATE * self.options.learning_rate)
        objective = Objective(self.head.parameters(), loss, weight_decay=0)
        steps = min(3000, max(300, 50 * len(labelled) // options.batch_size))
        trainer.train(options, objective, steps=steps, share=share, examples=labelled)

    def fit_whole(self, trainer: Trainer, share: float = 1.0) -> None:
        """Descend `loss` with the encoder and the head together."""
        labelled, options = trainer.examples.labelled(), self.options
        steps = self.backbone.steps(len(labelled), options.batch_size, bool(trainer.time_limit))
        if self.source is not None:
            self._thaw(labelled)
            rate = options.learning_rate * (_BACKBONE_RATE if backbone_in(self) else _TUNING_RATE)
            options, steps = affordable_descent(self, options, steps, trainer)
            options = options.changed(learning_rate=rate)
        train_with_early_stopping(
            trainer,
            options,
            Objective(self.parameters(), self.loss),
            labelled,
            self.targets,
            lambda batch: self.head(self.encode(batch.cells)),
            steps=steps,
            share=share,
        )

    def loss(self, batch: Batch) -> Tensor:
        """Each label in the batch counts the same, whatever its target."""
        cells = batch.cells
        if self.kind.shape and self.options.augment:
            cells = view(self.kind, cells, self.options.augment)
        return self.targets.row_losses(self.head(self.encode(cells)), batch.labels).sum(1).mean()

    def _with_guesses(self, examples: Examples) -> Examples:
        """Where most rows have no label, some of them, with the classes that their neighbours suggest."""
        is_labelled = ~examples.labels.isnan().all(1)
        if not self.is_frozen or 2 * is_labelled.sum() > min(len(examples), _SPREAD_ROWS):
            return examples
        examples = examples.take((torch.rand(len(examples)) - is_labelled.float()).argsort()[:_SPREAD_ROWS])
        codes = self.codes_of(examples).cpu()
        columns = [
            spread(codes, labels, len(target.classes)) if target.classes else labels
            for target, labels in zip(self.targets.columns, examples.labels.T, strict=True)
        ]
        return replace(examples, labels=torch.stack(columns, 1))

    def _thaw(self, examples: Examples) -> None:
        assert self.source is not None
        self.source.requires_grad_(True)
        with torch.enable_grad():
            if not self.encode(examples.cells(slice(2))).requires_grad:
                raise InvalidOption("The model of --from has no network to fine-tune; set finetune=false.")
