"""How unlikely a row is under mixtures of Student's t: high where its cells do not belong together.

Heavy tails keep odd training rows from stretching a component over themselves. Several mixtures, from
coarse to fine, are averaged, since each alone depends much on where its components started.
"""

import torch
from torch import Tensor, nn

from ..features import Cells
from ..layers.prototypes import leading_axes, plus_plus, squared_distances

_MOST_AXES = 48
_MOST_COMPONENTS = (3, 10, 32)
_ROWS_EACH = 25  # the fewest that a component has on average
_STEPS = 8
_FREEDOM = 8.0
_RIDGE = 5e-3
_POOL = 2.0  # a component's shape is its own by half at this many rows for each value


class Mixtures(nn.Module):
    mean: Tensor  # (width,)
    axes: Tensor  # (width, size): wide rows are projected, and what is left over counts as one more value
    whiteners: Tensor  # (size, components * size)
    shifts: Tensor  # (components * size,): minus the whitened centres
    log_weights: Tensor  # (mixtures, components): very low outside the mixture

    def __init__(self) -> None:
        super().__init__()
        for name in Mixtures.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, features: Tensor) -> Tensor:
        """The mean negative log-likelihood `(rows,)`, up to a constant."""
        size = len(self.whiteners)
        # One product and one norm, since every pass over the whitened points costs as much as the product.
        whitened = torch.addmm(self.shifts, self._points(features), self.whiteners)
        lengths = whitened.view(-1, self.log_weights.shape[1], size).norm(dim=2)
        joint = log_kernel(lengths * lengths, size)[:, None] + self.log_weights
        # Minus logsumexp, which ONNX Runtime works out a number at a time.
        return (joint.log_softmax(2).amax(2) - joint.amax(2)).mean(1)

    def _points(self, features: Tensor) -> Tensor:
        centred = features - self.mean
        if not len(self.axes):
            return centred
        along = centred @ self.axes
        rest = centred - along @ self.axes.T
        return torch.cat([along, (rest * rest).sum(1, keepdim=True).sqrt()], 1)

    def fit(self, features: Tensor) -> None:
        self.mean = features.mean(0)
        if features.shape[1] > _MOST_AXES:
            self.axes = leading_axes(features - self.mean, min(_MOST_AXES, len(features) // 4 + 1))[0]
        points = self._points(features)
        counts = [max(1, min(most, len(points) // _ROWS_EACH)) for most in _MOST_COMPONENTS]
        means, whiteners, log_weights = zip(*(_fitted(points, count) for count in counts), strict=True)
        self.whiteners = torch.cat(whiteners).transpose(0, 1).flatten(1)
        self.shifts = -(torch.cat(means)[:, None] @ torch.cat(whiteners)).flatten()
        inside = torch.block_diag(*map(torch.ones_like, log_weights)) > 0
        self.log_weights = torch.where(inside, torch.cat(log_weights), -1e9)


def log_kernel(squares: Tensor, size: int) -> Tensor:
    """The log density of a standard Student's t of `size` values, up to a constant, at squared distances."""
    return (1 + squares / _FREEDOM).log() * (-(_FREEDOM + size) / 2)


def _fitted(points: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """By EM: each component's mean, its whitening matrix, and the logarithm of its share over its volume."""
    rows, size = points.shape
    start = squared_distances(Cells(points), plus_plus(points, count)).argmin(1)
    members = weights = nn.functional.one_hot(start, count).T.float()  # (components, rows)
    prior, eye = _POOL * (size + 2), torch.eye(size, dtype=torch.float64)
    means = whiteners = log_weights = torch.empty(0)
    for _ in range(_STEPS):
        sizes = members.sum(1)
        means = weights @ points / weights.sum(1, keepdim=True).clamp(min=1e-9)
        centred = points - means[:, None]  # (components, rows, size)
        scatters = ((centred * weights[:, :, None]).mT @ centred).double()
        # A component of few rows takes its shape from the others, and so cannot close in on its own.
        covariances = (scatters + prior * scatters.sum(0) / rows) / (sizes + prior)[:, None, None]
        factors = torch.linalg.cholesky(covariances + _RIDGE * eye)
        whiteners = torch.linalg.solve_triangular(factors, eye, upper=False).mT.float()
        log_weights = (sizes / rows + 1e-12).log() + whiteners.diagonal(dim1=1, dim2=2).log().sum(1)
        squares = (centred @ whiteners).square().sum(2)
        members = (log_weights[:, None] + log_kernel(squares, size)).softmax(0)
        members = members * (members > 1e-6)  # subnormal numbers are slow
        weights = members * (_FREEDOM + size) / (_FREEDOM + squares)
    return means, whiteners, log_weights
