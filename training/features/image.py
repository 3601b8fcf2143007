"""Images: pixels as shares of their range, less the mean image, with a Bernoulli loss."""

import torch
from torch import Tensor, nn

from ...data.schema import ImageSchema
from .base import Cells, DataKind

_LEAST_SHARE = 1e-6  # keeps a logit finite
_LEAST_TYPICAL = 1e-3  # a pixel that starts further out than this is too slow to come back
_CHUNK_CELLS = 2**22


class Image(DataKind):
    dtype = torch.float32
    encodes_gaps = False
    mean: Tensor
    offset: Tensor

    def __init__(self, schema: ImageSchema) -> None:
        super().__init__()
        self.columns = self.width = schema.width
        self.shape = (schema.height, schema.image_width, schema.channels)
        self.low, self.high = map(float, schema.pixel_range)
        self.span = self.high - self.low or 1.0
        self.register_buffer("mean", torch.zeros(self.width))  # as a share of the range
        self.register_buffer("offset", torch.zeros(self.width))

    def fit(self, inputs: Tensor) -> None:
        total, count = torch.zeros(2, self.width, dtype=torch.float64)
        for chunk in inputs.split(max(1, _CHUNK_CELLS // self.width)):
            total += chunk.float().nansum(0)
            count += len(chunk) - chunk.isnan().sum(0) if chunk.is_floating_point() else len(chunk)
        self.mean = ((total / count).nan_to_num(self.low) - self.low).div(self.span).float()
        self.offset = -self.low / self.span - self.mean

    def cells(self, inputs: Tensor, gaps: bool = True) -> Cells:
        # One product and one sum, which export folds into a first dense layer.
        features = inputs.float() * (1 / self.span) + self.offset
        if not gaps:
            return Cells(features)
        missing = features.isnan()
        return Cells(features.masked_fill(missing, 0), (~missing).float())

    def as_prediction(self, features: Tensor) -> Tensor:
        shares = (features + self.mean).clamp(_LEAST_SHARE, 1 - _LEAST_SHARE)
        return (shares / (1 - shares)).log()

    def as_features(self, prediction: Tensor) -> Tensor:
        return prediction.sigmoid() - self.mean

    def typical(self) -> Tensor:
        return self.as_prediction(self.mean.clamp(_LEAST_TYPICAL, 1 - _LEAST_TYPICAL) - self.mean)[None]

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        shares = (target.features + self.mean).clamp(0, 1)
        nats = nn.functional.binary_cross_entropy_with_logits(prediction, shares, reduction="none")
        return target.masked(nats).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        """Squared error, with the pixel range as 1."""
        target = self.cells(inputs)
        misses = self.as_features(prediction) - target.features
        return target.masked(misses * misses)

    def outputs(self, prediction: Tensor) -> Tensor:
        return (prediction.sigmoid() * self.span + self.low).clamp(self.low, self.high)

    def jittered(self, features: Tensor, deviation: Tensor) -> Tensor:
        noisy = super().jittered(features, deviation)
        # A noisy file is clipped to the pixel range and a noisy array may not be, so both are learned.
        clipped = (noisy + self.mean).clamp(0, 1) - self.mean
        return torch.lerp(noisy, clipped, torch.rand_like(deviation).round())

    def zeros(self, features: Tensor) -> Tensor:
        return -self.mean.expand_as(features)

    def extremes(self, features: Tensor) -> Tensor:
        return torch.rand_like(features).round() - self.mean
