"""Users' ratings: a column of numbers for each item, all on one scale, and mostly gaps."""

import torch
from torch import Tensor

from ...data.schema import RatingsSchema
from .base import Cells
from .indexing import looked_up
from .numbers import Numbers

_CHUNK_CELLS = 2**22


class Ratings(Numbers):
    """Its centre, scale and range are single numbers. A prediction is a standardised expected rating."""

    popularity: Tensor  # (items, 1): the logarithm of how many rated each, less its mean over the ratings
    log_shares: Tensor  # (levels,)

    def __init__(self, schema: RatingsSchema) -> None:
        super().__init__([False] * schema.width)
        self.levels = torch.tensor(schema.levels, dtype=self.dtype)
        self.low, self.high = self.levels.aminmax(dim=0, keepdim=True)
        self.register_buffer("popularity", torch.zeros(self.width, 1))
        self.register_buffer("log_shares", torch.zeros(len(self.levels)))

    def fit(self, inputs: Tensor) -> None:
        chunks = inputs.split(max(1, _CHUNK_CELLS // self.width))
        found = [(chunk, *(~chunk.isnan()).nonzero().T) for chunk in chunks]
        given = torch.cat([chunk[users, items] for chunk, users, items in found]).to(self.dtype)
        self.centre = given.mean()[None]
        self.scale = given.std(correction=0).clamp(min=(self.high - self.low) / 100)
        self.gain = 1 / self.scale

        counts = torch.cat([items for _, _, items in found]).bincount(minlength=self.width)[:, None]
        self.popularity = counts.log1p() - (counts * counts.log1p()).sum() / len(given)
        values, times = given.unique(return_counts=True)
        levels = self.nearest_level(self._standardised(values).float())
        self.log_shares = (levels.bincount(times, len(self.levels)) + 1).log().log_softmax(0).float()

    @property
    def level_features(self) -> Tensor:
        """`(levels,)`."""
        return self._standardised(self.levels).float()

    def cells(self, inputs: Tensor, gaps: bool = True) -> Cells:
        missing = inputs.isnan()
        features = self._standardised(inputs.to(self.dtype).clamp(self.low, self.high)).float()
        return Cells(features.masked_fill(missing, 0), (~missing).float())

    def plausible(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            return self.outputs(prediction).clamp(self.low, self.high)
        return looked_up(self.levels, self.nearest_level(prediction + noise * self.scatter))

    def nearest_level(self, features: Tensor) -> Tensor:
        return (features[..., None] - self.level_features).abs().argmin(-1)

    def fit_scatter(self, prediction: Tensor, inputs: Tensor) -> None:
        self.scatter = (self.errors(prediction, inputs).sum() / (~inputs.isnan()).sum()).sqrt().float()
