"""SimCLR (Chen et al., 2020): each view of a row must pick out the row's other view from its batch."""

import math
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ..options import Auto, auto
from .base import Batch, Examples, ModelContext
from .self_supervised import SelfSupervised, Temperature, ViewOptions

_BATCH_PIXELS = 2**19  # with more, a step takes gigabytes and a short fit has too few of them


class SimCLROptions(ViewOptions):
    """The options of `simclr`."""

    batch_size: Annotated[int, Field(ge=2, le=8192)] | Auto = auto(  # pyright: ignore[reportIncompatibleVariableOverride]
        "Rows in each step; auto is 256, and down to 32 for large images."
    )
    temperature: Temperature = 0.2


class SimCLR(SelfSupervised):
    """A contrastive encoder: two views of a row get like codes, and other rows unlike ones."""

    Options = SimCLROptions

    def __init__(self, options: SimCLROptions, context: ModelContext) -> None:
        super().__init__(options, context)
        # The loss discards information that a code should keep, so it reads a projection. That is
        # never served, and its batch norms keep no statistics.
        self.projector = nn.Sequential(
            nn.BatchNorm1d(self.code_size, track_running_stats=False),
            nn.ReLU(),
            nn.Linear(self.code_size, 256),
            nn.BatchNorm1d(256, track_running_stats=False),
            nn.ReLU(),
            nn.Linear(256, 64),
        )

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        pixels = math.prod((examples.kind.shape or ())[:2])
        options = options.with_auto(batch_size=min(256, max(32, _BATCH_PIXELS // pixels)))
        return super().resolve_options(options, examples)

    def loss(self, batch: Batch) -> Tensor:
        rows = torch.arange(len(batch.indices), device=batch.cells.features.device)
        views = self.view(batch.cells.take(rows.repeat(2)))  # (2 * rows, width)
        return info_nce(self.projector(self.encode(views)), self.options.temperature)


def info_nce(projections: Tensor, temperature: float) -> Tensor:
    """NT-Xent of `(2 * rows, width)`, whose second half holds the first half's other views, in order."""
    points = normalize(projections.float())
    logits = (points @ points.T / temperature).fill_diagonal_(-math.inf)
    partners = torch.arange(len(points), device=points.device).roll(len(points) // 2)
    return cross_entropy(logits, partners)
