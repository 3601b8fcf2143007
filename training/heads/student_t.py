"""The anomaly detector's density model: mixtures of Student's t, on numbers that are made roughly normal."""

import torch
from torch import Tensor, nn

from ..features import Cells
from ..layers import FittedModule
from ..layers.prototypes import kmeans_plusplus, principal_axes, squared_distances

_TRANSFORM_ROWS = 400
_CENTRES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)  # quantiles
_WIDTHS = (0.25, 0.5, 1, 2, 4, 16)  # standard deviations; the widest leaves a column as it is
_MIN_STD = 0.1

_MAX_AXES = 48
_MAX_COMPONENTS = (3, 10, 32)  # of each mixture
_MIN_COMPONENT_ROWS = 25  # on average
_EM_STEPS = 8
_DOF = 8.0  # degrees of freedom
_RIDGE = 5e-3
_POOLING = 2.0  # with this many rows a dimension, a covariance is half its own and half the pooled one


class ArcsinhTransform(FittedModule):
    """Makes each number roughly normal, by Johnson's (1949) unbounded curves.

    A skewed column's long tail then scores no higher than a symmetric one's, and few components fit its rows.
    """

    centres: Tensor  # (numbers,), as are the rest
    widths: Tensor
    gains: Tensor
    offsets: Tensor

    def forward(self, numbers: Tensor) -> Tensor:
        """Apply the fitted arcsinh transform, then standardise. `(rows, numbers)`."""
        scaled = (numbers - self.centres) / self.widths
        arcsinh = scaled.sign() * (scaled.abs() + (scaled * scaled + 1).sqrt()).log()  # `asinh` won't export
        return arcsinh * self.gains + self.offsets

    def fit(self, numbers: Tensor) -> None:
        """Choose each column's centre and width from a grid, by maximum likelihood."""
        sample = numbers[:_TRANSFORM_ROWS]
        centres = sample.quantile(torch.tensor(_CENTRES), dim=0)  # (centres, numbers)

        def nll(width: float) -> Tensor:
            scaled = (sample[:, None] - centres) / width
            return (width * scaled.asinh().std(0) + 1e-6).log() + scaled.square().log1p().mean(0) / 2

        best = torch.cat([nll(width) for width in _WIDTHS]).argmin(0)
        self.centres = centres.gather(0, best[None] % len(centres))[0]
        self.widths = torch.tensor(_WIDTHS)[best // len(centres)]
        transformed = ((numbers - self.centres) / self.widths).asinh()
        self.gains = 1 / transformed.std(0).maximum(_MIN_STD / self.widths)
        self.offsets = -transformed.mean(0) * self.gains


class StudentTMixtures(FittedModule):
    """How unlikely a row is: high where its cells do not belong together.

    Heavy tails keep outliers in the training rows from stretching a component over themselves. Several
    mixtures, from coarse to fine, are averaged, since each alone depends much on its initialisation.
    """

    mean: Tensor  # (width,)
    axes: Tensor  # (width, size): empty unless the rows are wide
    whiteners: Tensor  # (size, components * size)
    shifts: Tensor  # (components * size,): minus the whitened centres
    log_weights: Tensor  # (mixtures, components): very low outside the mixture

    def forward(self, features: Tensor) -> Tensor:
        """The mean negative log-likelihood `(rows,)`, up to a constant."""
        size = len(self.whiteners)
        # One product and one norm, since every pass over the whitened points costs as much as the product.
        whitened = torch.addmm(self.shifts, self._project(features), self.whiteners)
        lengths = whitened.view(-1, self.log_weights.shape[1], size).norm(dim=2)
        joint = log_kernel(lengths * lengths, size)[:, None] + self.log_weights
        # Minus logsumexp, which ONNX Runtime works out a number at a time.
        return (joint.log_softmax(2).amax(2) - joint.amax(2)).mean(1)

    def _project(self, features: Tensor) -> Tensor:
        """Centre `features`. Wide rows become their leading axes and the length of the remainder."""
        centred = features - self.mean
        if not len(self.axes):
            return centred
        along = centred @ self.axes
        rest = centred - along @ self.axes.T
        return torch.cat([along, (rest * rest).sum(1, keepdim=True).sqrt()], 1)

    def fit(self, features: Tensor) -> None:
        """Fit each mixture to `features`, `(rows, width)`."""
        self.mean = features.mean(0)
        if features.shape[1] > _MAX_AXES:
            self.axes = principal_axes(features - self.mean, min(_MAX_AXES, len(features) // 4 + 1))[0]
        points = self._project(features)
        counts = [max(1, min(most, len(points) // _MIN_COMPONENT_ROWS)) for most in _MAX_COMPONENTS]
        means, whiteners, log_weights = zip(*(_fit_mixture(points, count) for count in counts), strict=True)
        self.whiteners = torch.cat(whiteners).transpose(0, 1).flatten(1)
        self.shifts = -(torch.cat(means)[:, None] @ torch.cat(whiteners)).flatten()
        inside = torch.block_diag(*map(torch.ones_like, log_weights)) > 0
        self.log_weights = torch.where(inside, torch.cat(log_weights), -1e9)


def log_kernel(squares: Tensor, size: int) -> Tensor:
    """The log density of a standard Student's t in `size` dimensions, plus a constant, at squared radii."""
    return (1 + squares / _DOF).log() * (-(_DOF + size) / 2)


def _fit_mixture(points: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """By EM: each component's mean, its whitening matrix, and the logarithm of its share over its volume."""
    rows, size = points.shape
    start = squared_distances(Cells(points), kmeans_plusplus(points, count)).argmin(1)
    members = weights = nn.functional.one_hot(start, count).T.float()  # (components, rows)
    prior, eye = _POOLING * (size + 2), torch.eye(size, dtype=torch.float64)
    means = whiteners = log_weights = torch.empty(0)
    for _ in range(_EM_STEPS):
        sizes = members.sum(1)
        means = weights @ points / weights.sum(1, keepdim=True).clamp(min=1e-9)
        centred = points - means[:, None]  # (components, rows, size)
        scatters = ((centred * weights[:, :, None]).mT @ centred).double()
        # A component of few rows takes its shape from the others, and so cannot collapse onto its rows.
        covariances = (scatters + prior * scatters.sum(0) / rows) / (sizes + prior)[:, None, None]
        factors = torch.linalg.cholesky(covariances + _RIDGE * eye)
        whiteners = torch.linalg.solve_triangular(factors, eye, upper=False).mT.float()
        log_weights = (sizes / rows + 1e-12).log() + whiteners.diagonal(dim1=1, dim2=2).log().sum(1)
        squares = (centred @ whiteners).square().sum(2)
        members = (log_weights[:, None] + log_kernel(squares, size)).softmax(0)
        members = members * (members > 1e-6)  # subnormal numbers are slow
        weights = members * (_DOF + size) / (_DOF + squares)
    return means, whiteners, log_weights
