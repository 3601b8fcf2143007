"""Pearson (1901) and Hotelling (1933): the directions of greatest variance."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..options import Auto, Count, GenerativeOptions, auto, default_latent
from ..retrain.stability import CandidateSearch
from .base import Cells, Examples, Method, ModelContext, ReferenceSet, Trainer

_WIDEST_COVARIANCE = 2048
_MAX_FOR_A_SHARE = 512  # the most components that wider rows get, if latent is a share
_ROUNDING = 1e-6  # of a sum of shares in float32
_SPARE_AXES = 32  # beyond `latent`, among which a retrain chooses
_PANEL = 112  # columns of the covariance matrix that are summed at once
_PASSES = 3  # over all rows, where they are too many for one SVD
# The bonuses that a retrain tries for the old subspace, as multiples of the weakest kept axis's variance.
_OLD_SUBSPACE_BONUSES = (1e6, 10, 3, 1, 0.3, 0.1, 0)


class PCAOptions(GenerativeOptions):
    """The options of `pca`."""

    latent: Count | Annotated[float, Field(gt=0, le=1)] | Auto = auto(
        "How many components, or the share of variance to keep, such as 0.95; 1.0 is all."
    )


class PCA(Method):
    """Centred principal components."""

    Options = PCAOptions
    uses_source = "as codes"

    def __init__(self, options: PCAOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.axes = nn.Buffer(torch.empty(0))  # (latent, width), orthonormal
        # (width,): the part of the mean row outside the axes, after a retrain moves it. A stored name.
        self.beside = nn.Buffer(torch.zeros(self.kind.width))

    @classmethod
    def resolve_options(cls, options: PCAOptions, examples: Examples) -> PCAOptions:
        most = min(examples.kind.width, len(examples))
        options = options.with_auto(latent=min(most, default_latent(examples.kind)))
        if float(options.latent) > most:
            raise InvalidOption(
                f"The option latent={options.latent} is more components than {len(examples)} training rows "
                f"of {examples.kind.width} values have; ask for at most {most}."
            )
        return super().resolve_options(options, examples)

    def fit(self, trainer: Trainer) -> None:
        latent = self.options.latent
        is_share = isinstance(latent, float)
        axes, shares = _fit_axes(trainer.examples, _MAX_FOR_A_SHARE if is_share else latent)
        if is_share:
            wanted = int((shares.cumsum(0) < latent - _ROUNDING).sum()) + 1
            self.record_options(latent=min(len(axes), wanted))
            if shares.sum() < latent - 100 * _ROUNDING:
                trainer.progress.note(
                    f"Warning: rows this wide get at most {len(axes)} components for a share, which keep "
                    f"{shares.sum():.1%} of the variance; for more, give latent as a count."
                )
        self.axes = axes[: self.code_size]

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """Find the new rows' leading axes, biased towards the old ones, and rotate them to the old codes."""
        assert isinstance(reference.earlier, PCA)
        old, examples = reference.expand(reference.earlier.axes), trainer.examples
        if reference.sound is not None:  # a date that is months out would pull the mean and the axes to it
            examples = reference.sound
        mean = torch.stack([cells.features.sum(0) for cells in examples.chunks()]).sum(0) / len(examples)
        leading = _fit_axes(examples, self.code_size + _SPARE_AXES)[0][: self.code_size + _SPARE_AXES]
        basis = torch.linalg.qr(torch.cat([old, leading, mean[None]]).T).Q  # (width, few): all that matters
        parts = ((cells.features - mean) @ basis for cells in examples.chunks())
        scatter = sum((part.T @ part).double() for part in parts)
        inside = (old @ basis).double()
        weakest = torch.linalg.eigvalsh(scatter)[-self.code_size].clamp(min=1e-6)
        rows = reference.validation.examples.cells().features
        self.centres.inherit(reference.earlier.centres)
        search = CandidateSearch(self, reference)
        for bonus in _OLD_SUBSPACE_BONUSES:
            vectors = torch.linalg.eigh(scatter + bonus * weakest * inside.T @ inside)[1]
            axes = (basis @ vectors[:, -self.code_size :].float()).T
            left, _, right = torch.linalg.svd(reference.validation.codes.T @ (rows @ axes.T))  # Procrustes
            self.axes = left @ right @ axes
            self.beside = mean - mean @ self.axes.T @ self.axes
            search.consider()
        search.restore_best()

    def encode(self, cells: Cells) -> Tensor:
        return nn.functional.linear(cells.features, self.axes)

    def decode(self, codes: Tensor) -> Tensor:
        return self.kind.as_prediction(torch.addmm(self.beside, codes, self.axes))

    def denoise(self, cells: Cells, reconstruction: Tensor) -> Tensor:
        """A missing cell is read as its column's mean, which biases its estimate, so it is read twice."""
        if cells.observed is None:
            return reconstruction
        estimate = torch.addmm(self.beside, self.encode(cells), self.axes)
        return self.decode(self.encode(Cells(estimate + cells.masked(cells.features - estimate))))

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"explained_variance": self.encode(held_out).square().sum() / held_out.features.square().sum()}


def _fit_axes(examples: Examples, count: int) -> tuple[Tensor, Tensor]:
    """At least the leading `count` axes `(axes, width)` that exist, and each one's share of the variance.

    Features are already centred. Rows too wide for a covariance matrix get a randomised SVD.
    """
    if (width := examples.kind.width) <= _WIDEST_COVARIANCE:
        scatter = torch.zeros(width, width, dtype=torch.float64, device=examples.device)
        for features, _ in examples.chunks():
            for at in range(0, width, _PANEL):  # only the lower triangle, which is all that eigh reads
                scatter[at:, at : at + _PANEL] += features[:, at:].T @ features[:, at : at + _PANEL]
        variances, vectors = torch.linalg.eigh(scatter.float())
        variances, axes, total = variances.flip(0), vectors.flip(1).T.float(), scatter.trace()
    else:
        axes, variances, total = _randomised_svd(examples, min(count + 16, len(examples), width))
    # An axis has two signs. Taking the one whose largest entry is positive makes refits agree.
    return axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign(), variances / total


def _randomised_svd(examples: Examples, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """`count` axes, the sum of squares along each, and its total: from a sample, then from every row."""
    features = examples.sample(len(examples)).cells().features
    _, singular, basis = torch.svd_lowrank(features, q=min(count, len(features)), niter=4)
    sums, total = singular.square(), features.square().sum()
    if len(features) < len(examples):
        basis = torch.cat([basis, basis.new_empty(len(basis), count - len(singular)).normal_()], 1)
        for _ in range(_PASSES):  # subspace iteration, which never forms the covariance
            product, total = torch.zeros_like(basis), total.new_zeros(())
            for chunk, _ in examples.chunks():
                product.addmm_(chunk.T, chunk @ basis)
                total += chunk.square().sum()
            basis, sums, _ = torch.linalg.svd(product, full_matrices=False)
    return basis.T, sums, total
