"""The density head: a Gaussian mixture on codes, one for each class, drawn from with given noise."""

import torch
from torch import Tensor, nn

from ..data.examples import UNLABELLED
from ..features import Cells
from ..features.categories import choose, uniform
from ..layers.prototypes import nearest, plus_plus

_MOST_COMPONENTS = 32
_MOST_ENTRIES = 2**18  # in all the covariance matrices
_STEPS = 10
_RIDGE = 1e-4  # of the codes' variance
_NUDGE = 0.5  # of a component's own spread


class Density(nn.Module):
    means: Tensor  # (components, latent)
    factors: Tensor  # (components, latent, latent): noise times one of these has its covariance
    cumulative: Tensor  # (1 + classes, components): the shares for any class, then for each
    nudge: Tensor  # (latent, latent)

    def __init__(self) -> None:
        super().__init__()
        for name in ("means", "factors", "cumulative", "nudge"):
            self.register_buffer(name, torch.empty(0))

    def draw(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """Codes from `noise` `(rows, 1 + latent)`, whose first column picks the component."""
        count, latent = self.means.shape
        cumulative = (
            self.cumulative[:1] if condition is None else self.cumulative.index_select(0, condition + 1)
        )
        component = choose(cumulative, uniform(noise[:, :1])).clamp(max=count - 1)
        # Every component's draw and then a choice: smaller than gathering a matrix for each row.
        draws = (noise[:, 1:] @ self.factors.transpose(0, 1).flatten(1)).view(-1, count, latent) + self.means
        chosen = component[:, None] == torch.arange(count, device=noise.device)
        return (draws * chosen[:, :, None]).sum(1)

    def near(self, codes: Tensor, noise: Tensor) -> Tensor:
        return codes + noise[:, 1:] @ self.nudge

    def fit(self, codes: Tensor, classes: Tensor, class_count: int) -> None:
        groups = [codes[classes == at] for at in range(class_count)] or [codes]
        latent = codes.shape[1]
        allowed = min(max(4, _MOST_COMPONENTS // len(groups)), _MOST_ENTRIES // latent**2 // len(groups))
        ridge = _RIDGE * codes.double().var(0, correction=0).mean().clamp(min=1e-6) * torch.eye(latent)
        counts = [max(1, min(allowed, len(group) // (10 + 3 * latent))) for group in groups]
        shares, means, covariances = zip(
            *(_mixture(group.double(), count, ridge) for group, count in zip(groups, counts, strict=True)),
            strict=True,
        )
        self.place(torch.cat(means), torch.cat(covariances), torch.block_diag(*shares), classes)

    def place(self, means: Tensor, covariances: Tensor, shares: Tensor, classes: Tensor) -> None:
        """Take these components, with `shares` `(classes, components)`. The rows' `classes` weigh those."""
        sizes = classes[classes != UNLABELLED].bincount(minlength=len(shares)).double().clamp(min=1e-9)
        overall = (sizes / sizes.sum()) @ shares.double()
        cumulative = torch.cat([overall[None], shares]).cumsum(1)
        # Past a class's last component no draw may fall, whatever the rounding.
        self.cumulative = cumulative.masked_fill(cumulative > 1 - 1e-7, 2).float()
        self.means, self.factors = means.float(), torch.linalg.cholesky(covariances).mT.float()
        pooled = (overall[:, None, None] * covariances).sum(0)
        self.nudge = _NUDGE * torch.linalg.cholesky(pooled).mT.float()


def _mixture(codes: Tensor, count: int, ridge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The shares, means and covariances of `count` Gaussians, by the stochastic EM of Celeux and Diebolt.

    A row is drawn into one component, and not shared among all, which divides a step's cost by `count`.
    """
    centre = codes.mean(0)
    points = (codes - centre).float()
    mixture = _maximised(points, nearest(Cells(points), plus_plus(points, count))[1], ridge)
    for _ in range(_STEPS if count > 1 else 0):
        mixture = _maximised(points, _drawn_components(points, *mixture), ridge)
    shares, means, covariances = mixture
    return shares, means + centre, covariances


def _maximised(points: Tensor, components: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A component that has lost all its rows is dropped."""
    sizes = components.unique(return_counts=True)[1]
    groups = points[components.argsort(stable=True)].double().split(sizes.tolist())
    means = torch.stack([group.mean(0) for group in groups])
    covariances = [
        (group - mean).T @ (group - mean) / len(group) for group, mean in zip(groups, means, strict=True)
    ]
    return sizes.double() / len(points), means, torch.stack(covariances) + ridge


def _drawn_components(points: Tensor, shares: Tensor, means: Tensor, covariances: Tensor) -> Tensor:
    factors = torch.linalg.cholesky(covariances)  # (components, latent, latent)
    # Not `inverse`: once the number of threads has been set, MKL fails or hangs on a batch of wide matrices.
    identity = torch.eye(points.shape[1], dtype=factors.dtype)
    whitening = torch.linalg.solve_triangular(factors, identity, upper=False).mT
    shifts, weights = (
        -(means[:, None] @ whitening).flatten().float(),
        whitening.transpose(0, 1).flatten(1).float(),
    )
    lengths = [
        torch.addmm(shifts, part, weights).view(-1, *means.shape).norm(dim=2) for part in points.split(256)
    ]
    odds = shares.log() - factors.diagonal(dim1=1, dim2=2).log().sum(1) - torch.cat(lengths).square() / 2
    return choose(odds.softmax(1).cumsum(1), torch.rand(len(points), 1)).clamp(max=len(shares) - 1)
