"""Supervised contrast: a row's code is a query, which must pick out the learned key of its label."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ...api.errors import InvalidOption
from ..latent_model import ENCODING
from ..options import option
from .base import Batch, Cells, ModelContext, Trainer
from .self_supervised import SelfSupervised, Temperature, ViewOptions


class ContrastiveOptions(ViewOptions):
    """The options of `contrastive`."""

    augment: float = option(0.7, "How much rows are changed at first; it fades to nothing.", ge=0, le=3)
    temperature: Temperature = 0.1


class Contrastive(SelfSupervised):
    """An encoder trained on labels: a code lies near the learned key of its class, and so predicts it."""

    Options = ContrastiveOptions
    operations = (*ENCODING, "predict")
    uses_labels = "always"

    def __init__(self, options: ContrastiveOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        for target in context.targets:
            if not target.classes:
                raise InvalidOption(
                    f"The label '{target.column}' holds numbers, and contrastive needs classes; pass "
                    f"--kind {target.column}=category, or use --method supervised-ae."
                )
        self.keys = nn.Parameter(normalize(torch.randn(self.targets.width, self.code_size)))

    def encode(self, cells: Cells) -> Tensor:
        return normalize(super().encode(cells).float())

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        return codes @ normalize(self.keys).T / self.options.temperature

    def fit(self, trainer: Trainer) -> None:
        trainer.examples = trainer.examples.labelled()
        super().fit(trainer)

    def loss(self, batch: Batch) -> Tensor:
        """-log(exp(q·k₊) / Σ exp(q·k)), over the keys of each label column."""
        views = self.view(batch.cells, 1 - batch.fraction)
        return self.targets.loss(self.scores(views, self.encode(views)), batch.labels)
