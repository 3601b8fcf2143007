"""Le, Patterson and White (2018): an autoencoder whose codes must also predict the labels that there are."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from ..data import augment
from ..latent_model import DECODING
from ..layers.targets import Readout
from ..options import Auto, NeuralOptions, Weight, auto, default_latent, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer

_HEAD_UNITS = 64
_FEW_LABELS = 50  # a table with more labels than this gets less noise
_HIDDEN_SHARE = 0.4  # the share of cells that are hidden, at a noise of one standard deviation


class SupervisedAEOptions(NeuralOptions):
    """The options of `supervised-ae`."""

    label_weight: Weight = option(1.0, "The weight λ of the labels' loss, scaled to the rows' variance.")
    label_noise: Annotated[float, Field(ge=0, le=2)] | Auto = auto(
        "The most noise on rows whose labels are learned, in deviations; auto is up to 1."
    )
    consistency: float = option(
        3.0, "How firmly an unlabelled row keeps its prediction under that noise.", ge=0, le=1e4
    )


class SupervisedAE(NeuralMethod):
    """An autoencoder on all rows, whose codes also predict the labels of the rows that have them."""

    Options = SupervisedAEOptions
    operations = (*DECODING, "predict")
    uses_labels = "always"
    activation: ClassVar[type[nn.Module]] = nn.SiLU  # the decoder's

    def __init__(self, options: SupervisedAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.build_autoencoder(self.activation)
        self.head = Readout(self.code_size, self.targets.widths, _HEAD_UNITS)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if examples.kind.shape is None:  # a label may need a unit of its own
            options = options.with_auto(latent=default_latent(examples.kind) + examples.labels.shape[1])
        return super().resolve_options(options, examples)

    def fit(self, trainer: Trainer) -> None:
        options, examples = self.options, trainer.examples.labelled()
        share, level = len(examples) / len(trainer.examples), options.label_noise
        if level == "auto":
            level = 1.0 if self.kind.shape else min(1.0, _FEW_LABELS / len(examples)) ** 0.25
        # Labels may be so rare that most batches hold none, so each step draws labelled rows of its own.
        labelled = examples.batches(options.batch_size // 2 or 1)

        def loss(batch: Batch) -> Tensor:
            cells, known = batch.cells, next(labelled)
            codes = self.encode(cells)
            error = self.reconstruction_loss(codes, cells)
            label_loss = self.targets.loss(self._noisy_scores(known.cells, level), known.labels)
            if share < 1 and options.consistency and level:  # Laine and Aila (2017)
                drift = self.targets.distillation_loss(
                    self._noisy_scores(cells, level), self.head(codes).detach()
                )
                ramp = min(1, 2 * batch.fraction)  # early predictions count little
                label_loss = label_loss + options.consistency * (1 - share) * ramp * drift
            # Few labels get less weight, or the codes would overfit them.
            return error + options.label_weight * share**0.5 * cells.variance * label_loss

        objective = Objective(self.parameters(), loss, whiten_gradients=True)
        trainer.train(options, objective, steps=self.steps(trainer))

    def _noisy_scores(self, cells: Cells, level: float) -> Tensor:
        strength = level * torch.rand_like(cells.features[:, :1])  # (rows, 1)
        deviation = strength * (cells.variance / self.kind.width).sqrt()
        jittered = augment.gaussian_noise(self.kind, cells, deviation)
        return self.head(self.encode(augment.hide_cells(self.kind, jittered, _HIDDEN_SHARE * strength)))
