"""Vincent et al. (2008, 2010): an autoencoder that rebuilds the clean row from a corrupted one."""

import math
from itertools import cycle
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..data import augment
from ..features import DataKind
from ..heads.segments import find_segments
from ..layers.backbones import mlp
from ..layers.text_encoder import encoder_with_text
from ..options import NeuralOptions, default_latent, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod

_MAX_CLEANER_WIDTH = 256  # features; the cleaner's size is quadratic in them
_STRESS_WEIGHT = 0.3


def _wrong_cells(kind: DataKind, cells: Cells, strength: Tensor) -> Cells:
    return (augment.salt_and_pepper if kind.shape else augment.outlier_noise)(kind, cells, strength)


_NOISES = {
    "gaussian": [augment.gaussian_noise],
    "masking": [augment.masking_noise],
    "salt-and-pepper": [augment.salt_and_pepper],
    "mixed": [augment.gaussian_noise, augment.masking_noise, _wrong_cells, augment.hide_cells],
}


class DenoisingAEOptions(NeuralOptions):
    """The options of `denoising-ae`."""

    noise: Literal["mixed", "gaussian", "masking", "salt-and-pepper"] = option(
        "mixed", "The corruption; mixed takes the three in turn, and gaps."
    )
    noise_level: float = option(
        0.5, "The strongest noise, as a deviation or a share of cells. Each row draws up to it.", gt=0, le=1
    )


class DenoisingAE(NeuralMethod):
    """An autoencoder trained on corrupted rows, fresh at each step. It fills gaps and cleans noise best."""

    Options = DenoisingAEOptions
    has_table_heads = True

    def __init__(self, options: DenoisingAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.noises = cycle(_NOISES[options.noise])
        self.is_table = self.kind.shape is None
        self.encoder = encoder_with_text(self.backbone, self.code_size, augment.missing_flag_width(self.kind))
        self.decoder = self.backbone.decoder(self.code_size)
        cleans = self.is_table and self.kind.width <= _MAX_CLEANER_WIDTH
        self.cleaner = Cleaner(self.kind.width, self.backbone.hidden) if cleans else None

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        """A table's code may be wide enough for a model downstream, since the noise prevents copying."""
        kind = examples.kind
        if kind.shape is None:
            columns = min(kind.columns, kind.width)
            wide = min(32, columns - 1, math.ceil(2 * math.sqrt(columns)))
            options = options.with_auto(latent=max(wide, default_latent(kind)))
        return super().resolve_options(options, examples)

    def encode(self, cells: Cells) -> Tensor:
        return self.encoder(augment.with_missing_flags(self.kind, cells))

    def denoise(self, cells: Cells, reconstruction: Tensor) -> Tensor:
        if self.cleaner is None:
            return reconstruction
        return reconstruction + self.cleaner(augment.with_missing_flags(self.kind, cells))

    def loss(self, batch: Batch) -> Tensor:
        clean = batch.cells
        # Strengths down to 0, so that one model serves clean rows and noisy ones.
        strength = self.options.noise_level * torch.rand_like(clean.features[:, :1])  # (rows, 1)
        corrupted = next(self.noises)(self.kind, clean, strength)
        codes = self.encode(corrupted)
        reconstruction = self.decode(codes)  # (rows, width)
        loss = self.kind.loss(reconstruction, clean)
        if self.cleaner is not None:
            loss = loss + self.kind.loss(self.denoise(corrupted, reconstruction.detach()), clean)
        if self.is_table:
            loss = loss + _STRESS_WEIGHT * _stress(codes.float(), clean.features)
        return loss.mean()

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """Cluster a table by its features, which the bottleneck has not distorted."""
        if not self.is_table or self.clusters_by_graph or (self.reference and self.reference.keeps_clusters):
            super().fit_clusters(sample, codes)
            return
        asked = None if self.options.clusters == "auto" else self.options.clusters
        rows, clusters, count = find_segments(sample, asked)
        self.record_options(clusters=count)
        self.centres.place_by_groups(codes[rows], clusters, count)


def _stress(codes: Tensor, features: Tensor) -> Tensor:
    """Kruskal's stress between each row and the next, which keeps codes as far apart as their rows."""
    distances = [(values - values.roll(1, 0)).norm(dim=1) for values in (codes, features)]
    return (distances[0] - distances[1]).square()


class Cleaner(nn.Module):
    """A residual correction that bypasses the bottleneck, and so keeps detail that the codes lose."""

    def __init__(self, width: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.deep = mlp([2 * width, *hidden, width], nn.SiLU)
        self.skip = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.skip.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.deep(inputs) + self.skip(inputs)
