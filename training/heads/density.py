"""The density head: a Gaussian mixture on codes, one for each class, drawn from with given noise."""

import torch
from torch import Tensor, nn

from ..examples import UNLABELLED
from ..kinds import Cells
from ..kinds.categories import choose, uniform
from ..prototypes import plus_plus, squared_distances

_MOST_COMPONENTS = 32
_MOST_ENTRIES = 2**18  # in all the covariance matrices
_STEPS = 15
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
    """Expectation-maximisation: the shares, means and covariances of `count` Gaussians."""
    start = squared_distances(Cells(codes), plus_plus(codes, count)).argmin(1)
    weights = nn.functional.one_hot(start, count).T.double()  # (components, rows)
    mixture = _maximised(codes, weights, ridge)
    for _ in range(_STEPS if count > 1 else 0):
        weights = torch.stack([_log_weight(codes, *component) for component in zip(*mixture, strict=True)])
        mixture = _maximised(codes, weights.softmax(0), ridge)
    return mixture


def _maximised(codes: Tensor, weights: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    totals = weights.sum(1, keepdim=True).clamp(min=1e-12)
    weights = weights / totals
    means = weights @ codes
    covariances = [(codes - mean).T * own @ (codes - mean) for mean, own in zip(means, weights, strict=True)]
    return totals[:, 0] / totals.sum(), means, torch.stack(covariances) + ridge


def _log_weight(codes: Tensor, share: Tensor, mean: Tensor, covariance: Tensor) -> Tensor:
    factor = torch.linalg.cholesky(covariance)
    whitened = (codes - mean) @ factor.inverse().T
    return share.log() - factor.diagonal().log().sum() - whitened.square().sum(1) / 2
