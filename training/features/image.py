"""The features of images, with a Bernoulli loss."""

import torch
from torch import Tensor, nn

from ...data.schema import ImageSchema
from .base import Cells, DataKind

_EPSILON = 1e-6  # keeps a logit finite
_MIN_MEAN = 1e-3  # a decoder's output that starts nearer to 0 or 1 than this learns too slowly
_CHUNK_CELLS = 2**22


class ImageKind(DataKind):
    """Pixels are scaled to lie from 0 to 1, and centred on the mean image. A prediction is a logit."""

    dtype = torch.float32
    encodes_missing = False

    def __init__(self, schema: ImageSchema) -> None:
        super().__init__()
        self.columns = self.width = schema.width
        self.shape = (schema.height, schema.image_width, schema.channels)
        self.low, self.high = map(float, schema.pixel_range)
        self.span = self.high - self.low or 1.0
        self.mean = nn.Buffer(torch.zeros(self.width))  # of the scaled pixels
        self.offset = nn.Buffer(torch.zeros(self.width))

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        total, count = torch.zeros(2, self.width, dtype=torch.float64)
        for chunk in inputs.split(max(1, _CHUNK_CELLS // self.width)):
            total += chunk.float().nansum(0)
            count += len(chunk) - chunk.isnan().sum(0) if chunk.is_floating_point() else len(chunk)
        self.mean = ((total / count).nan_to_num(self.low) - self.low).div(self.span).float()
        self.offset = -self.low / self.span - self.mean

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        # One product and one sum, which export folds into a first dense layer.
        features = inputs.float() * (1 / self.span) + self.offset
        if not maybe_missing:
            return Cells(features)
        missing = features.isnan()
        return Cells(features.masked_fill(missing, 0), (~missing).float())

    def as_prediction(self, features: Tensor) -> Tensor:
        pixels = (features + self.mean).clamp(_EPSILON, 1 - _EPSILON)
        return (pixels / (1 - pixels)).log()

    def as_features(self, prediction: Tensor) -> Tensor:
        return prediction.sigmoid() - self.mean

    def mean_prediction(self) -> Tensor:
        return self.as_prediction(self.mean.clamp(_MIN_MEAN, 1 - _MIN_MEAN) - self.mean)[None]

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        pixels = (target.features + self.mean).clamp(0, 1)
        nats = nn.functional.binary_cross_entropy_with_logits(prediction, pixels, reduction="none")
        return target.masked(nats).sum(1)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        """Squared error, with the pixel range as 1."""
        target = self.cells(inputs)
        residuals = self.as_features(prediction) - target.features
        return target.masked(residuals * residuals)

    def outputs(self, prediction: Tensor) -> Tensor:
        return (prediction.sigmoid() * self.span + self.low).clamp(self.low, self.high)

    def add_noise(self, features: Tensor, std: Tensor) -> Tensor:
        noisy = super().add_noise(features, std)
        # A noisy file is clipped to the pixel range and a noisy array may not be, so both are learned.
        clipped = (noisy + self.mean).clamp(0, 1) - self.mean
        return torch.lerp(noisy, clipped, torch.rand_like(std).round())

    def black_features(self, features: Tensor) -> Tensor:
        return -self.mean.expand_as(features)

    def random_extremes(self, features: Tensor) -> Tensor:
        return torch.rand_like(features).round() - self.mean
