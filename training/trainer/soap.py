"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of Shampoo's preconditioner, for stacks of matrices."""

import torch
from torch import Tensor

_MOMENTUM, _SECOND_MOMENTUM = 0.9, 0.99
_MAX_SIDE = 128  # a longer side keeps its own axes
_FIRST_REFRESHES, _REFRESH_EVERY = (1, 4, 12), 40  # steps
_ACCUMULATE_EVERY = 2


class Soap:
    """The state for one parameter, `(stack, rows, columns)`. The moments are kept in the eigenbasis."""

    def __init__(self, weights: Tensor) -> None:
        stack, *sides = weights.shape
        self.weights, self.steps = weights, 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        self.grams = [weights.new_zeros(stack, side, side) if side <= _MAX_SIDE else None for side in sides]
        self.bases = [None if gram is None else gram + torch.eye(gram.shape[1]) for gram in self.grams]

    def step(self, gradient: Tensor, rate: float, weight_decay: float) -> None:
        """Update the weights."""
        self.steps += 1
        is_due = self.steps in _FIRST_REFRESHES or self.steps % _REFRESH_EVERY == 0
        if is_due or self.steps % _ACCUMULATE_EVERY == 0:
            for gram, own in zip(self.grams, (gradient, gradient.mT), strict=True):
                if gram is not None:
                    gram.baddbmm_(own, own.mT, beta=_SECOND_MOMENTUM**_ACCUMULATE_EVERY)
        if is_due:
            self._refresh()
            if self.steps == 1:  # in its own eigenbasis one gradient is diagonal, and the rest is rounding
                return
        rotated = _rotate(gradient, self.bases)
        self.mean.lerp_(rotated, 1 - _MOMENTUM)
        self.square.lerp_(rotated.square_(), 1 - _SECOND_MOMENTUM)
        taken = self.steps - 1
        size = rate * (1 - _SECOND_MOMENTUM**taken) ** 0.5 / (1 - _MOMENTUM**taken)
        back = [None if basis is None else basis.mT for basis in self.bases]
        update = _rotate(self.mean / self.square.sqrt().add_(1e-9), back)
        self.weights.mul_(1 - rate * weight_decay).sub_(update, alpha=size)

    def _refresh(self) -> None:
        """Find the eigenvectors anew, and carry the moments over to them."""
        turns: list[Tensor | None] = [None, None]
        for side, (gram, old) in enumerate(zip(self.grams, self.bases, strict=True)):
            if gram is not None and old is not None:
                scaled = gram / gram.amax((1, 2), keepdim=True).clamp(min=1e-30)
                # The uneven ridge parts equal eigenvalues, on which the solver may fail to converge.
                new = torch.linalg.eigh(scaled + torch.linspace(1e-6, 1e-5, gram.shape[1]).diag())[1]
                turns[side], self.bases[side] = old.mT @ new, new.contiguous()
        self.mean = _rotate(self.mean, turns)
        self.square = _rotate(self.square, [None if turn is None else turn.square() for turn in turns])


def _rotate(matrices: Tensor, bases: list[Tensor | None]) -> Tensor:
    left, right = bases
    matrices = matrices if left is None else left.mT @ matrices
    return matrices.clone() if right is None else matrices @ right
