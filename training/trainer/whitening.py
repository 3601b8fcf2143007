"""Damps the few directions that fill a layer's gradient, so that the many others are learned too.

Neighbouring pixels, and the units that read them, rise and fall together. A gradient G is then mostly a few
patterns, which bound the rate, and Adam cannot tell, since it scales each weight alone. This is one side of
Shampoo (Gupta et al., 2018), G (GᵀG)^(-1/2), on the leading eigenvectors only: two thin products a step.
"""

import torch
from torch import Tensor, nn

_DIRECTIONS = 24
_FIRST_LOOKS = 4  # the directions are updated at each of the first steps, and then at every so many
_LOOK_EVERY = 8
_NEWS = 0.25  # the weight of a new look
_FLOOR = 1e-4  # of the largest eigenvalue, so that no direction is stopped altogether


class Whitener:
    def __init__(self, weights: nn.Parameter) -> None:
        """`weights` is `(outputs, ...)`."""
        self.weights, self.steps = weights, 0
        inputs = weights[0].numel()
        start = torch.randn(inputs, min(_DIRECTIONS, inputs // 2), device=weights.device)
        self.directions = torch.linalg.qr(start).Q  # (inputs, directions)
        self.strengths = self.cuts = weights.new_zeros(start.shape[1])

    @staticmethod
    def suits(weights: Tensor) -> bool:
        return weights.ndim > 1 and min(weights.flatten(1).shape) > 1

    def whiten(self) -> None:
        """Change the weights' gradient in place."""
        if self.weights.grad is None:
            return
        slope = self.weights.grad.view(len(self.weights), -1)
        self.steps += 1
        if self.steps <= _FIRST_LOOKS or self.steps % _LOOK_EVERY == 0:
            self._look(slope)
        slope.addmm_(slope @ self.directions * self.cuts, self.directions.T, alpha=-1)

    def _look(self, slope: Tensor) -> None:
        """One round of orthogonal iteration on a moving mean of GᵀG, scaled to a trace of 1."""
        seen = slope.T @ (slope @ self.directions) / slope.norm().square().clamp(min=1e-30)
        mean = torch.lerp(self.directions * self.strengths, seen, max(_NEWS, 1 / self.steps))
        self.directions, triangle = torch.linalg.qr(mean)
        self.strengths = triangle.diagonal().abs() + 1e-30
        level = self.strengths.min() + _FLOOR * self.strengths.max()
        self.cuts = 1 - (level / self.strengths).clamp(max=1).sqrt()
