"""A table as small groups of like rows: their centroids, and one Gaussian for the scatter around them.

It does what a network of few rows cannot. The Gaussian is exact where columns are related linearly, and the
centroids act as nearest neighbours, though each is a mean of at least five rows.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding

from ..data.examples import Examples
from ..features import Cells
from ..features.common_values import MIN_ROWS
from ..layers import FittedModule
from ..layers.prototypes import cluster_sums, nearest_prototype
from ..layers.public_prototypes import public_points
from .gaussian import ProbabilisticPCA

_MAX_CENTROIDS, _MAX_CENTROID_CELLS = 4096, 2**17
_CLUSTERED_ROWS, _LLOYD_STEPS, _CHUNK_ROWS = 20_000, 4, 1024
_TEMPERATURES = (1, 1.7, 3, 5, 9, 16)  # times the mean squared distance to a centroid, for each column

_GAUSSIAN_ROWS = 5000


class Centroids(FittedModule):
    """Takes a `TableKind`'s cells."""

    points: Tensor  # (centroids, width)
    temperature: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.scatter = ProbabilisticPCA()

    def forward(self, cells: Cells) -> Tensor:
        """The features, with each missing one at its expected value."""
        assert cells.observed is not None
        points = _arcsinh(self.points)  # so that a long tail does not decide which are near
        terms = torch.cat([2 * points, -points * points], 1).T / self.temperature
        centres = (torch.cat([_arcsinh(cells.features), cells.observed], 1) @ terms).softmax(1) @ self.points
        return centres + self.scatter(Cells(cells.masked(cells.features - centres), cells.observed))

    def nearest(self, features: Tensor, is_used: Tensor, count: int, skip: int = 0) -> tuple[Tensor, Tensor]:
        """The distances to so many nearest centroids, and each row less the nearest, over the used features.

        The very nearest are left out with `skip`, as a training row's own had better be.
        """
        points = self.points * is_used
        closeness = features @ (2 * points.T) - (points * points).sum(1)
        found, skip = closeness.topk(min(count + skip, len(points))), min(skip, len(points) - 1)
        squares = (features * features).sum(1, keepdim=True) - found.values[:, skip:]
        return squares.clamp(min=0).sqrt(), features - embedding(found.indices[:, skip], points)

    def fit(self, examples: Examples, is_used: Tensor, shown: Cells, hidden: Cells) -> None:
        """Cluster `examples` by the columns that are used, `(columns,)`.

        The temperature is the one that best predicts held-out rows' `hidden` cells from those `shown`.
        """
        sample, used = examples.sample(_CLUSTERED_ROWS), is_used[examples.kind.feature_columns()].float()
        features, observed = sample.cells()
        assert observed is not None
        cells = Cells(features * used, observed.maximum(1 - used))
        few, features = cells.take(slice(_GAUSSIAN_ROWS)), cells.features
        if not observed[:, used > 0].all():  # a centroid of rows with gaps would not keep the correlations
            self.scatter.fit(few)
            features = torch.cat([self.scatter(cells.take(at)) for at in sample.chunk_slices()])
        count = min(_MAX_CENTROIDS, _MAX_CENTROID_CELLS // len(used), len(sample) // MIN_ROWS)
        points = means = features[: max(1, count)]
        for _ in range(_LLOYD_STEPS):
            points, means = (
                means,
                cluster_sums(map(Cells, features.split(_CHUNK_ROWS)), means).means(torch.zeros(())),
            )
        self.points = public_points(points, Cells(features), sample.holders, math.inf, kept=means)

        nearest = nearest_prototype(Cells(features[:_GAUSSIAN_ROWS]), self.points)[1]
        residuals = few.masked(few.features - self.points[nearest])
        variance = residuals.square().sum(1).mean().clamp(min=1e-3) / sample.kind.columns
        self.scatter.fit(Cells(residuals / residuals.square().mean().sqrt().clamp(min=1e-3), few.observed))

        def error(temperature: Tensor) -> float:
            self.temperature = temperature
            return float(hidden.masked(self(shown) - hidden.features).square().sum())

        self.temperature = min((variance * factor for factor in _TEMPERATURES), key=error)


def _arcsinh(values: Tensor) -> Tensor:
    return values.sign() * (values.abs() + (values * values + 1).sqrt()).log()  # `asinh` does not export
