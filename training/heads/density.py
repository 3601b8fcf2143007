"""The density head: a Gaussian mixture on the codes of each class, from which new codes are sampled."""

import numpy as np
import torch
from torch import Tensor

from ...metrics.labels import UNLABELLED
from ..features import Cells
from ..features.common_values import in_common_group
from ..layers import FittedModule
from ..layers.prototypes import kmeans_plusplus, nearest_prototype
from ..onnx_ops import normal_cdf, search_sorted

_MAX_COMPONENTS = 32
_MAX_ENTRIES = 2**18  # in all the covariance matrices
_EM_STEPS = 10
_RIDGE = 1e-4  # of the codes' variance
_PERTURBATION = 0.5  # of a component's own spread


class Density(FittedModule):
    """A mixture of Gaussians with full covariances."""

    means: Tensor  # (components, latent)
    factors: Tensor  # (components, latent, latent): Cholesky factors of the covariances
    cumulative: Tensor  # (1 + classes, components): cumulative weights for any class, then for each
    nudge: Tensor  # (latent, latent): the same as a factor, for the noise that perturbs a code

    def sample(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """Codes from `noise` `(rows, 1 + latent)`, whose first column picks the component."""
        count, latent = self.means.shape
        edges = self.cumulative[:1] if condition is None else self.cumulative.index_select(0, condition + 1)
        component = search_sorted(edges, normal_cdf(noise[:, :1])).clamp(max=count - 1)
        # Every component's draw and then a choice: smaller than gathering a matrix for each row.
        draws = (noise[:, 1:] @ self.factors.transpose(0, 1).flatten(1)).view(-1, count, latent) + self.means
        chosen = component[:, None] == torch.arange(count, device=noise.device)
        return (draws * chosen[:, :, None]).sum(1)

    def perturb(self, codes: Tensor, noise: Tensor) -> Tensor:
        """Random codes near `codes`, from the same `noise` as new codes take."""
        return codes + noise[:, 1:] @ self.nudge

    def fit(self, codes: Tensor, classes: Tensor, class_count: int, holders: Tensor | None = None) -> None:
        """Fit a mixture to the `codes` of each class, or one to all if there are no classes."""
        groups = [(classes == at).nonzero()[:, 0] for at in range(class_count)] or [torch.arange(len(codes))]
        latent = codes.shape[1]
        allowed = min(max(4, _MAX_COMPONENTS // len(groups)), _MAX_ENTRIES // latent**2 // len(groups))
        ridge = _RIDGE * codes.double().var(0, correction=0).mean().clamp(min=1e-6) * torch.eye(latent)
        counts = [max(1, min(allowed, len(group) // (10 + 3 * latent))) for group in groups]
        mixtures = [
            _fit_mixture(
                codes[rows].double(), count, ridge, None if holders is None else holders[rows].numpy()
            )
            for rows, count in zip(groups, counts, strict=True)
        ]
        shares, means, covariances = zip(*mixtures, strict=True)
        self.set_components(torch.cat(means), torch.cat(covariances), torch.block_diag(*shares), classes)

    def set_components(self, means: Tensor, covariances: Tensor, shares: Tensor, classes: Tensor) -> None:
        """Set the components, with weights `shares` `(classes, components)`. `classes` gives the priors."""
        sizes = classes[classes != UNLABELLED].bincount(minlength=len(shares)).double().clamp(min=1e-9)
        overall = (sizes / sizes.sum()) @ shares.double()
        cumulative = torch.cat([overall[None], shares]).cumsum(1)
        # Past a class's last component no draw may fall, whatever the rounding.
        self.cumulative = cumulative.masked_fill(cumulative > 1 - 1e-7, 2).float()
        self.means, self.factors = means.float(), torch.linalg.cholesky(covariances).mT.float()
        pooled = (overall[:, None, None] * covariances).sum(0)
        self.nudge = _PERTURBATION * torch.linalg.cholesky(pooled).mT.float()


def _fit_mixture(
    codes: Tensor, count: int, ridge: Tensor, holders: np.ndarray | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The shares, means and covariances of `count` Gaussians, by the stochastic EM of Celeux and Diebolt.

    A row is drawn into one component, and not shared among all, which divides a step's cost by `count`.
    """
    centre = codes.mean(0)
    points = (codes - centre).float()
    components = nearest_prototype(Cells(points), kmeans_plusplus(points, count))[1]
    for _ in range(_EM_STEPS if count > 1 else 0):
        components = _sample_components(points, *_maximise(points, components, ridge))
    shares, means, covariances = _maximise(points, _merge_rare(points, components, holders), ridge)
    return shares, means + centre, covariances


def _merge_rare(points: Tensor, components: Tensor, holders: np.ndarray | None) -> Tensor:
    """A component of a few rows or one holder would copy them, so its rows join the nearest other."""
    is_common = torch.from_numpy(in_common_group(components.numpy(), holders))
    if not is_common.any():
        return torch.zeros_like(components)
    kept = components[is_common].unique()
    means = torch.stack([points[components == at].mean(0) for at in kept])
    return components.where(is_common, kept[nearest_prototype(Cells(points), means)[1]])


def _maximise(points: Tensor, components: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The M step: each component's weight, mean and covariance. An empty component is dropped."""
    sizes = components.unique(return_counts=True)[1]
    groups = points[components.argsort(stable=True)].double().split(sizes.tolist())
    means = torch.stack([group.mean(0) for group in groups])
    covariances = [
        (group - mean).T @ (group - mean) / len(group) for group, mean in zip(groups, means, strict=True)
    ]
    return sizes.double() / len(points), means, torch.stack(covariances) + ridge


def _sample_components(points: Tensor, shares: Tensor, means: Tensor, covariances: Tensor) -> Tensor:
    """The stochastic E step: a component for each point, drawn from its posterior."""
    factors = torch.linalg.cholesky(covariances)  # (components, latent, latent)
    # Not `inverse`: once the number of threads has been set, MKL fails or hangs on a batch of wide matrices.
    identity = torch.eye(points.shape[1], dtype=factors.dtype)
    whitening = torch.linalg.solve_triangular(factors, identity, upper=False).mT
    shifts = -(means[:, None] @ whitening).flatten().float()
    weights = whitening.transpose(0, 1).flatten(1).float()
    lengths = [
        torch.addmm(shifts, part, weights).view(-1, *means.shape).norm(dim=2) for part in points.split(256)
    ]
    logits = shares.log() - factors.diagonal(dim1=1, dim2=2).log().sum(1) - torch.cat(lengths).square() / 2
    return search_sorted(logits.softmax(1).cumsum(1), torch.rand(len(points), 1)).clamp(max=len(shares) - 1)
