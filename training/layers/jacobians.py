"""An encoder's Jacobian J, `(latent, width)` at each row: how its codes move when its features do."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..features import Cells

TensorFunction = Callable[[Tensor], Tensor]

_MAX_BACKWARD_PASSES = 64

# Each activation's derivative, from its input and its output.
_DERIVATIVES: dict[type[nn.Module], Callable[[Tensor, Tensor], Tensor]] = {
    nn.Sigmoid: lambda _, after: after * (1 - after),
    nn.SiLU: lambda before, after: after + before.sigmoid() * (1 - after),
    nn.ReLU: lambda _, after: (after > 0).to(after.dtype),
}


def encode_with_vjp(encoder: nn.Sequential, features: Tensor) -> tuple[Tensor, TensorFunction]:
    """The codes, and the differentiable vector-Jacobian product: from v `(rows, latent)` to vᵀJ.

    Through dense layers it is the closed form vᵀ diag(s'ₙ) Wₙ ⋯ diag(s'₁) W₁, which fits a table about
    a tenth sooner than autograd, and otherwise it is autograd's.
    """
    if not all(isinstance(layer, (nn.Linear, *_DERIVATIVES)) for layer in encoder):
        codes = encoder(features := features.detach().requires_grad_())
        return codes, lambda along: torch.autograd.grad(codes, features, along, create_graph=True)[0]
    values = [features]
    for layer in encoder:
        values.append(layer(values[-1]))

    def vjp(directions: Tensor) -> Tensor:
        for layer, (before, after) in reversed(list(zip(encoder, pairwise(values), strict=True))):
            if isinstance(layer, nn.Linear):
                directions = directions @ layer.weight
            else:
                directions = directions * _DERIVATIVES[type(layer)](before, after)
        return directions

    return values[-1], vjp


def squared_jacobian_norms(encoder: nn.Sequential, features: Tensor) -> tuple[Tensor, Tensor]:
    """The codes, and ‖J‖² `(rows,)`.

    For one dense layer it is exactly Σⱼ s'ⱼ² ‖Wⱼ‖². A deeper J would cost a pass for each unit of the
    code, so this is ‖vᵀJ‖² for random signs v, whose mean is ‖J‖² (Hutchinson, 1990).
    """
    match list(encoder):
        case [nn.Linear() as dense, activation] if type(activation) in _DERIVATIVES:
            codes = activation(before := dense(features))
            derivatives = _DERIVATIVES[type(activation)](before, codes)
            return codes, derivatives.square() @ dense.weight.square().sum(1)
    codes, vjp = encode_with_vjp(encoder, features)
    return codes, vjp(random_signs(codes)).float().square().flatten(1).sum(1)


def random_signs(like: Tensor) -> Tensor:
    """Rademacher noise: -1 or 1 for each value of `like`."""
    return 2 * torch.randint_like(like, 2) - 1


def contraction_ratio(encode: TensorFunction, features: Tensor) -> Tensor:
    """How far a small random step moves a row's code, for each unit of its length.

    Codes and features are each measured against their own spread, so that shrinking the codes gains nothing.
    """
    steps = 0.01 * features.std() * torch.randn_like(features)
    codes = encode(features)
    ratio = ((encode(features + steps) - codes).norm(dim=1) / steps.norm(dim=1)).mean()
    return ratio * (features.var(0, correction=0).sum() / codes.var(0, correction=0).sum()).sqrt()


def leading_tangents(encode: Callable[[Cells], Tensor], cells: Cells, count: int) -> Tensor:
    """J's first `count` right singular vectors at each row, `(rows, count, width)`, in rising order."""
    features = cells.features.detach().requires_grad_()
    with torch.enable_grad():
        codes = encode(Cells(features, cells.observed))
    latent, most = codes.shape[1], max(_MAX_BACKWARD_PASSES, 2 * count)
    # Each row of J costs a pass. Random mixtures of many rows have about the same leading vectors.
    mixtures = torch.eye(latent) if latent <= most else torch.randn(most, latent)
    gradients = [
        torch.autograd.grad(codes, features, mixture.expand_as(codes), retain_graph=True)[0]
        for mixture in mixtures.to(codes)
    ]
    jacobians = torch.stack(gradients, 1)
    left = torch.linalg.eigh(jacobians @ jacobians.mT).eigenvectors[:, :, -count:]  # far quicker than an SVD
    return nn.functional.normalize(left.mT @ jacobians, dim=2)
