"""Lloyd (1982), from the k-means++ start of Arthur and Vassilvitskii (2007)."""

import math
from typing import Any

from pydantic import Field
from torch import Tensor

from ..examples import Examples
from ..kinds import Cells
from ..loop import Trainer
from ..prototypes import has_settled, lloyd_step
from .base import Method
from .options import Auto, Count, MethodOptions

_START_ROWS = 4096


class KMeansOptions(MethodOptions):
    epochs: Count | Auto = Field(
        default="auto", description="The most Lloyd steps on all rows; auto is 30. It stops once settled."
    )


class KMeans(Method):
    """Cluster centres by Lloyd's steps. A code is the row's distance to each centre."""

    Options = KMeansOptions
    uses_source = "as codes"

    @property
    def code_size(self) -> int:
        return self.options.clusters

    def fit(self, trainer: Trainer) -> None:
        # Most of the way is made on a sample, where a step is cheap.
        sample = trainer.examples.sample(_START_ROWS).cells()
        self.place_centres(sample)
        centres, loss = self.centres.points.float(), math.inf
        for _ in trainer.schedule(30 if self.options.epochs == "auto" else self.options.epochs):
            before = loss
            centres, loss = lloyd_step(trainer.examples.chunks(), centres)
            trainer.record(loss)
            if has_settled(before, loss):
                break
        self.centres.place(centres, sample)

    def encode(self, cells: Cells) -> Tensor:
        return self.centres.squared_distances(cells).sqrt().float()

    def decode(self, codes: Tensor) -> Tensor:
        return self.kind.as_prediction(self.centres.points.float().index_select(0, codes.argmin(1)))

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """The centres are the clusters."""

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        return self.centres.assign(codes.double().square())

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"mean_squared_distance": self.centres.squared_distances(held_out).amin(1).mean()}
