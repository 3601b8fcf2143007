"""Le, Patterson and White (2018): an autoencoder whose codes must also predict the labels that there are."""

from pydantic import Field
from torch import Tensor, nn

from ..kinds import Cells
from ..loop import Batch, Objective, Trainer
from .base import DECODING, NeuralMethod, Setting
from .options import DescentOptions


class SupervisedAEOptions(DescentOptions):
    label_weight: float = Field(default=1.0, gt=0, le=1e6, description="The weight λ of the labels' loss.")


class SupervisedAE(NeuralMethod):
    """An autoencoder on all rows, whose codes also predict the labels of the rows that have them."""

    Options = SupervisedAEOptions
    operations = (*DECODING, "predict")
    uses_labels = "always"

    def __init__(self, options: SupervisedAEOptions, setting: Setting) -> None:
        super().__init__(options, setting)
        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        self.predictor = nn.Linear(self.code_size, self.targets.width)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(cells.features)

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        return self.predictor(codes)

    def fit(self, trainer: Trainer) -> None:
        # Labels may be so rare that most batches hold none, so each step draws labelled rows of its own.
        labelled = trainer.examples.labelled().batches(self.options.batch_size // 4 or 1)

        def loss(batch: Batch) -> Tensor:
            rebuilding = self.kind.loss(self.decode(self.encode(batch.cells)), batch.cells).mean()
            known = next(labelled)
            predicting = self.targets.loss(self.predictor(self.encode(known.cells)), known.labels)
            return rebuilding + self.options.label_weight * predicting

        trainer.descend(self.options, Objective(self.parameters(), loss), steps=self.steps(trainer))
