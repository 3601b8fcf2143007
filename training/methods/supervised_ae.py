"""Le, Patterson and White (2018): an autoencoder whose codes must also predict the labels that there are."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from ..data import noise
from ..data.examples import Examples
from ..features import Cells
from ..layers.targets import Readout
from ..options import Auto, GeneratorOptions, default_latent
from ..teacher import Teacher
from ..trainer.loop import Batch, Objective, Trainer
from .base import DECODING, ModelContext
from .neural import NeuralMethod

_HEAD_UNITS = 64
_FEW_LABELS = 50  # a table with more needs less noise
_HIDDEN = 0.4  # the share of cells that are hidden beside noise of one deviation


class SupervisedAEOptions(GeneratorOptions):
    label_weight: float = Field(
        default=1.0,
        gt=0,
        le=1e4,
        description="The weight λ of the labels' loss, scaled to the rows' variance.",
    )
    label_noise: Annotated[float, Field(ge=0, le=2)] | Auto = Field(
        default="auto",
        description="The most noise on rows whose labels are learned, in deviations; auto is up to 1.",
    )
    consistency: float = Field(
        default=3.0,
        ge=0,
        le=1e4,
        description="How firmly an unlabelled row keeps its prediction under that noise.",
    )


class SupervisedAE(NeuralMethod):
    """An autoencoder on all rows, whose codes also predict the labels of the rows that have them."""

    Options = SupervisedAEOptions
    operations = (*DECODING, "predict")
    uses_labels = "always"
    activation: ClassVar[type[nn.Module]] = nn.SiLU  # the decoder's

    def __init__(self, options: SupervisedAEOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size, self.activation)
        self.head = Readout(self.code_size, self.targets.widths, _HEAD_UNITS)

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        if examples.kind.shape is None:  # a label may need a unit of its own
            options = options.with_auto(latent=default_latent(examples.kind) + examples.labels.shape[1])
        return super().settle(options, examples, teacher)

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        return self.head(codes)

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
            rebuilding = self.kind.loss(self.decode(codes), cells).mean()
            predicting = self.targets.loss(self._noisy_scores(known.cells, level), known.labels)
            if share < 1 and options.consistency and level:  # Laine and Aila (2017)
                drift = self.targets.imitation(self._noisy_scores(cells, level), self.head(codes).detach())
                trust = min(1, 2 * batch.fraction)  # early guesses count little
                predicting = predicting + options.consistency * (1 - share) * trust * drift
            # Few labels get less say, or the codes would learn them by heart.
            return rebuilding + options.label_weight * share**0.5 * cells.variance * predicting

        objective = Objective(self.parameters(), loss, whitens=True)
        trainer.train(options, objective, steps=self.steps(trainer))

    def _noisy_scores(self, cells: Cells, level: float) -> Tensor:
        strength = level * torch.rand_like(cells.features[:, :1])  # (rows, 1)
        jittered = noise.gaussian(self.kind, cells, strength * (cells.variance / self.kind.width).sqrt())
        return self.head(self.encode(noise.hidden(self.kind, jittered, _HIDDEN * strength)))
