"""PyTorch's AdamW (Loshchilov and Hutter, 2019) and Muon (Jordan et al., 2024), and gradient whitening.

It calls their functional forms, because building any `torch.optim` class imports the compiler, which would
add 0.7 s to every command.
"""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor, nn
from torch.optim._muon import muon
from torch.optim.adamw import adamw

from .devices import has_bfloat16
from .soap import Soap

_ADAMW_RMS = 0.2  # the root mean square of AdamW's steps, which Muon's are given so that one rate suits both
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4  # one fewer than PyTorch's, since `orthogonalise` starts from a tighter bound

_WHITENED_DIRECTIONS = 24
_FIRST_ESTIMATES = 4  # the directions are estimated at each of the first steps, and then at intervals
_ESTIMATE_EVERY = 8
_ESTIMATE_WEIGHT = 0.25  # of a new estimate in the moving average
_EIGENVALUE_FLOOR = 1e-4  # of the largest, so that no direction is stopped altogether


class Optimiser:
    """Updates `muon_parameters` by Muon, `soap_parameters` by SOAP, and the other `parameters` by AdamW."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        momentum: float,
        weight_decay: float,
        muon_parameters: Iterable[nn.Parameter] = (),
        soap_parameters: Iterable[Tensor] = (),
    ) -> None:
        self.parameters = [weights for weights in parameters if weights.requires_grad]
        self.momentum, self.weight_decay, self.muon_parameters = momentum, weight_decay, set(muon_parameters)
        self.soaps = {weights: Soap(weights.data) for weights in soap_parameters}
        self.exp_avgs = [torch.zeros_like(weights) for weights in self.parameters]
        self.exp_avg_sqs = [torch.zeros_like(weights) for weights in self.parameters]
        self.steps = [weights.new_zeros(()) for weights in self.parameters]

    def tensors(self) -> list[Tensor]:
        """The parameters and the optimiser's state, for a checkpoint to save or to overwrite."""
        return [*self.parameters, *self.exp_avgs, *self.exp_avg_sqs, *self.steps]

    def step(self, rate: float) -> None:
        """Update each parameter that has a gradient, and clear the gradient."""
        by_adamw: dict[int, Tensor] = {}
        for at, weights in enumerate(self.parameters):
            gradient, weights.grad = weights.grad, None
            if gradient is not None and weights in self.muon_parameters:
                matrices = [own.view(len(own), -1) for own in (weights.data, gradient, self.exp_avgs[at])]
                (self._muon if has_bfloat16(weights.device) else self._float32_muon)(*matrices, rate=rate)
            elif gradient is not None and weights in self.soaps:
                self.soaps[weights].step(gradient, rate, self.weight_decay)
            elif gradient is not None:
                by_adamw[at] = gradient
        adamw(
            [self.parameters[at] for at in by_adamw],
            list(by_adamw.values()),
            [self.exp_avgs[at] for at in by_adamw],
            [self.exp_avg_sqs[at] for at in by_adamw],
            [],
            [self.steps[at] for at in by_adamw],
            fused=True,
            amsgrad=False,
            beta1=self.momentum,
            beta2=0.95,
            lr=rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, weights: Tensor, gradient: Tensor, exp_avg: Tensor, rate: float) -> None:
        muon(
            [weights],
            [gradient],
            [exp_avg],
            lr=rate,
            weight_decay=self.weight_decay,
            momentum=self.momentum,
            nesterov=True,
            ns_coefficients=_NEWTON_SCHULZ,
            ns_steps=5,
            eps=1e-7,
            adjust_lr_fn="match_rms_adamw",
            has_complex=False,
        )

    def _float32_muon(self, weights: Tensor, gradient: Tensor, exp_avg: Tensor, rate: float) -> None:
        """The same step for a processor without bfloat16, in which PyTorch's Muon always computes.

        On one core that is limited to AVX2, PyTorch's takes 200 to 340 ms a step for an image encoder, and
        this takes 4 to 6 ms.
        """
        nesterov = gradient.lerp_(exp_avg.lerp_(gradient, 1 - self.momentum), self.momentum)
        size = rate * _ADAMW_RMS * max(weights.shape) ** 0.5
        weights.mul_(1 - rate * self.weight_decay).sub_(orthogonalise(nesterov), alpha=size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values brought near 1, except those that are tiny beside the largest.

    Each Newton-Schulz iteration multiplies X by a polynomial in XXᵀ. Here the iterations run on that small
    square alone, so X itself is multiplied twice in all and not twice an iteration. That needs float32.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    gram = matrix @ matrix.T
    bound = gram.norm().clamp(min=1e-30)  # on the largest eigenvalue, and tighter than the trace
    gram, factors = gram / bound, []
    for _ in range(_ITERATIONS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.addmm(gram, gram, gram, beta=_NEWTON_SCHULZ[1], alpha=_NEWTON_SCHULZ[2]))
        factors[-1].diagonal().add_(_NEWTON_SCHULZ[0])
    return (reduce(torch.mm, factors) * bound.rsqrt()) @ matrix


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
