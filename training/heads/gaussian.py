"""A Gaussian of low rank plus noise, which fills any pattern of missing features."""

import math

import torch
from torch import Tensor

from ..features import Cells
from ..layers import FittedModule
from ..layers.prototypes import principal_axes
from ..onnx_ops import repeat

_MAX_AXES = 96
_SOLVER_ITERATIONS = 12
_EM_STEPS, _EM_TOLERANCE = 8, 1e-5
_RIDGE = 0.3


class ProbabilisticPCA(FittedModule):
    """A Gaussian whose precision matrix is `I - axes @ axes.T`, up to a factor."""

    mean: Tensor  # (width,)
    axes: Tensor  # (width, axes)

    def forward(self, cells: Cells) -> Tensor:
        """The features with each missing one at its conditional mean, found by conjugate gradients."""
        assert cells.observed is not None
        missing, (width, count) = 1 - cells.observed, self.axes.shape
        # On all but a wide table, one square matrix is less work than two thin ones.
        square = torch.eye(int(width)) - self.axes @ self.axes.T if width <= 2 * count else None

        def times_precision(values: Tensor) -> Tensor:
            product = values - values @ self.axes @ self.axes.T if square is None else values @ square
            return product * missing

        def dot(left: Tensor, right: Tensor) -> Tensor:
            return (left * right).sum(1, keepdim=True) + 1e-18  # so that a solved row divides safely

        def iterate(_: Tensor, guess: Tensor, residual: Tensor, direction: Tensor, error: Tensor) -> list:
            change = times_precision(direction)
            length = error / dot(direction, change)
            residual = residual - length * change
            new_error = dot(residual, residual)
            return [guess + length * direction, residual, residual + new_error / error * direction, new_error]

        start = cells.features + missing * self.mean
        first = times_precision(self.mean - start)
        return repeat(iterate, torch.tensor(_SOLVER_ITERATIONS), start, first, first, dot(first, first))[0]

    def explained(self, features: Tensor) -> Tensor:
        """The part of centred `features` that lies along the axes, shrunk as the noise warrants."""
        return features @ self.axes @ self.axes.T

    def distances(self, features: Tensor) -> Tensor:
        """The Mahalanobis lengths of centred `features`, `(rows,)`, up to a factor."""
        along = features @ self.axes
        return ((features * features).sum(1) - (along * along).sum(1)).clamp(min=0).sqrt()

    def fit(self, cells: Cells) -> None:
        """Fit by stochastic EM: each step learns from rows whose missing cells were drawn from the last."""
        assert cells.observed is not None
        rows, width = cells.features.shape
        ridge = 1e-3 + _RIDGE * min(width, rows) / rows
        loadings, noise_variance = self._maximise(cells.features, ridge)
        if cells.observed.all():
            return
        # Each step leaves about the missing share of the error.
        missing = min(0.9, 1 - float(cells.observed.mean(0).amin()))
        steps = math.ceil(math.log(_EM_TOLERANCE) / math.log(missing))
        cells = cells.take(torch.arange(rows).repeat(max(1, min(8, 2**16 // (rows * width)))))
        for _ in range(min(steps, _EM_STEPS if width <= 4 * _MAX_AXES else 1)):
            # Matheron's rule: a free draw, moved to agree with the observed cells, is a conditional draw.
            free = torch.randn(len(cells.features), len(loadings)) @ loadings
            free += noise_variance**0.5 * torch.randn_like(free)
            conditional = free + self(Cells(cells.masked(cells.features - free), cells.observed))
            loadings, noise_variance = self._maximise(conditional, ridge)

    def _maximise(self, features: Tensor, ridge: float) -> tuple[Tensor, float]:
        """Fit to complete `features`. Returns the loadings `(axes, width)` and the variance off the axes."""
        self.mean = features.mean(0)
        axes, variances, noise_variance = principal_axes(features - self.mean, _MAX_AXES)
        self.axes = axes * (variances / (variances + noise_variance + ridge)).sqrt()
        return (axes * variances.sqrt()).T, noise_variance
