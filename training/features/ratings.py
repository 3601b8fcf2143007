"""The features of users' ratings: a column for each item, all on one scale, and mostly missing."""

import torch
from torch import Tensor, nn

from ...data.schema import RatingsSchema
from ..onnx_ops import look_up
from .base import Cells
from .numbers import NumbersKind

_CHUNK_CELLS = 2**22


class RatingsKind(NumbersKind):
    """Numbers that share one centre, scale and range. A prediction is a standardised expected rating."""

    def __init__(self, schema: RatingsSchema) -> None:
        super().__init__([False] * schema.width)
        self.levels = torch.tensor(schema.levels, dtype=self.dtype)
        self.low, self.high = self.levels.aminmax(dim=0, keepdim=True)
        # The logarithm of how many users rated each item, less its mean over the ratings.
        self.popularity = nn.Buffer(torch.zeros(self.width, 1))
        self.log_shares = nn.Buffer(torch.zeros(len(self.levels)))  # of each rating level

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        chunks = inputs.split(max(1, _CHUNK_CELLS // self.width))
        found = [(chunk, *(~chunk.isnan()).nonzero().T) for chunk in chunks]
        ratings = torch.cat([chunk[users, items] for chunk, users, items in found]).to(self.dtype)
        self.centre = ratings.mean()[None]
        self.scale = ratings.std(correction=0).clamp(min=(self.high - self.low) / 100)
        self.gain = 1 / self.scale

        counts = torch.cat([items for _, _, items in found]).bincount(minlength=self.width)[:, None]
        self.popularity = counts.log1p() - (counts * counts.log1p()).sum() / len(ratings)
        values, times = ratings.unique(return_counts=True)
        levels = self.nearest_level(self._standardise(values).float())
        self.log_shares = (levels.bincount(times, len(self.levels)) + 1).log().log_softmax(0).float()

    def inherit(self, earlier: NumbersKind) -> None:
        self.centre, self.scale, self.gain = earlier.centre, earlier.scale, earlier.gain

    @property
    def level_features(self) -> Tensor:
        """The feature of each rating level, `(levels,)`."""
        return self._standardise(self.levels).float()

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        missing = inputs.isnan()
        features = self._standardise(inputs.to(self.dtype).clamp(self.low, self.high)).float()
        return Cells(features.masked_fill(missing, 0), (~missing).float())

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            return self.outputs(prediction).clamp(self.low, self.high)
        return look_up(self.levels, self.nearest_level(prediction + noise * self.scatter))

    def nearest_level(self, features: Tensor) -> Tensor:
        """The index of the rating level nearest to each of `features`."""
        return (features[..., None] - self.level_features).abs().argmin(-1)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        self.scatter = (self.errors(prediction, inputs).sum() / (~inputs.isnan()).sum()).sqrt().float()
