"""Gradient whitening."""

import torch
from torch import Tensor, nn

_WHITENED_DIRECTIONS = 24
_FIRST_ESTIMATES = 4  # the directions are estimated at each of the first steps, and then at intervals
_ESTIMATE_EVERY = 8
_ESTIMATE_WEIGHT = 0.25  # of a new estimate in the moving average
_EIGENVALUE_FLOOR = 1e-4  # of the largest, so that no direction is stopped altogether


class Whitener:
    """Damps the few directions that dominate a layer's gradient, so that the many others are learned too.

    Neighbouring pixels, and the units that read them, are correlated. A gradient G is then mostly a few
    patterns, which limit the learning rate, and Adam cannot tell, since it scales each weight alone. This is
    one side of Shampoo (Gupta et al., 2018), G (GᵀG)^(-1/2), on the leading eigenvectors only.
    """

    def __init__(self, weights: nn.Parameter) -> None:
        self.weights, self.steps = weights, 0  # (outputs, ...)
        inputs = weights[0].numel()
        start = torch.randn(inputs, min(_WHITENED_DIRECTIONS, inputs // 2), device=weights.device)
        self.directions = torch.linalg.qr(start).Q  # (inputs, directions)
        self.eigenvalues = self.damping = weights.new_zeros(start.shape[1])

    @staticmethod
    def supports(weights: Tensor) -> bool:
        """Whether `weights` has more than one input and more than one output."""
        return weights.ndim > 1 and min(weights.flatten(1).shape) > 1

    def whiten(self) -> None:
        """Change the weights' gradient in place, by two thin matrix products."""
        if self.weights.grad is None:
            return
        gradient = self.weights.grad.view(len(self.weights), -1)
        self.steps += 1
        if self.steps <= _FIRST_ESTIMATES or self.steps % _ESTIMATE_EVERY == 0:
            self._estimate_directions(gradient)
        gradient.addmm_(gradient @ self.directions * self.damping, self.directions.T, alpha=-1)

    def _estimate_directions(self, gradient: Tensor) -> None:
        """One round of orthogonal iteration on a moving average of GᵀG, scaled to a trace of 1."""
        latest = gradient.T @ (gradient @ self.directions) / gradient.norm().square().clamp(min=1e-30)
        mean = torch.lerp(self.directions * self.eigenvalues, latest, max(_ESTIMATE_WEIGHT, 1 / self.steps))
        self.directions, triangle = torch.linalg.qr(mean)
        self.eigenvalues = triangle.diagonal().abs() + 1e-30
        level = self.eigenvalues.min() + _EIGENVALUE_FLOOR * self.eigenvalues.max()
        self.damping = 1 - (level / self.eigenvalues).clamp(max=1).sqrt()
