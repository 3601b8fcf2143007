"""Pearson (1901) and Hotelling (1933): the directions of greatest variance."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..examples import Examples
from ..kinds import Cells, DataKind
from ..loop import Trainer
from ..teacher import Teacher
from .base import Method, default_latent
from .options import Auto, Count, MethodOptions

_WIDEST_COVARIANCE = 2048
_MOST_FOR_A_SHARE = 512  # of the components of wider rows


class PCAOptions(MethodOptions):
    latent: Count | Annotated[float, Field(gt=0, lt=1)] | Auto = Field(
        default="auto", description="How many components, or the share of variance to keep, such as 0.95."
    )


class PCA(Method):
    """Centred principal components."""

    Options = PCAOptions
    uses_source = "as codes"
    axes: Tensor  # (latent, width), orthonormal

    def __init__(self, options: PCAOptions, kind: DataKind, classes: int) -> None:
        super().__init__(options, kind, classes)
        self.register_buffer("axes", torch.empty(0))

    @classmethod
    def settle(cls, options: PCAOptions, examples: Examples, teacher: Teacher | None) -> PCAOptions:
        most = min(examples.kind.width, len(examples))
        if options.latent == "auto":
            options = options.model_copy(update={"latent": min(most, default_latent(examples.kind))})
        elif options.latent > most:
            raise InvalidOption(
                f"The option latent={options.latent} is more components than {len(examples)} training rows "
                f"of {examples.kind.width} values have; ask for at most {most}."
            )
        return super().settle(options, examples, teacher)

    def fit(self, trainer: Trainer) -> None:
        latent = self.options.latent
        axes, shares = principal_axes(trainer.examples, latent if latent >= 1 else _MOST_FOR_A_SHARE)
        if latent < 1:
            self.fix(latent=min(len(axes), int((shares.cumsum(0) < latent).sum()) + 1))
        self.axes = axes[: self.code_size]

    def encode(self, cells: Cells) -> Tensor:
        return nn.functional.linear(cells.features, self.axes)

    def decode(self, codes: Tensor) -> Tensor:
        return self.kind.as_prediction(codes @ self.axes)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"explained_variance": self.encode(held_out).square().sum() / held_out.features.square().sum()}


def principal_axes(examples: Examples, count: int) -> tuple[Tensor, Tensor]:
    """At least the leading `count` axes `(axes, width)` that exist, and each one's share of the variance.

    Features are already centred. Rows too wide for a covariance matrix get a randomised SVD of a sample.
    """
    if examples.kind.width <= _WIDEST_COVARIANCE:
        scatter = torch.zeros(
            examples.kind.width, examples.kind.width, dtype=torch.float64, device=examples.device
        )
        for cells in examples.chunks():
            scatter += cells.features.T @ cells.features
        variances, vectors = torch.linalg.eigh(scatter)
        variances, axes, total = variances.flip(0), vectors.flip(1).T.float(), scatter.trace()
    else:
        features = examples.sample(len(examples)).cells().features
        _, singular, vectors = torch.svd_lowrank(features, q=min(count + 16, *features.shape), niter=4)
        variances, axes, total = singular.square(), vectors.T, features.square().sum()
    # An axis has two signs. Taking the one whose largest entry is positive makes refits agree.
    return axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign(), variances / total
