"""An encoder for a table with text, in which each text column has some numbers of the code to itself.

Equal texts then have equal numbers there, whatever else their rows hold. A model downstream can tell one job
title from the next by them, which it cannot once a dense network has mixed the titles with the other cells.
"""

import math

import torch
from torch import Tensor, nn

from ...data.schema.ngrams import TEXT_FEATURES
from ..features import TableKind
from ..features.text import TextKind
from .backbones import Backbone


def encoder_with_text(backbone: Backbone, latent: int, extra: int) -> nn.Sequential:
    """`backbone.encoder`, unless its kind is a table with text and the code is long enough to share out."""
    kind = backbone.kind
    if not isinstance(kind, TableKind) or not (texts := len(kind.text_at)):
        return backbone.encoder(latent, extra=extra)
    others = kind.columns - texts
    each = (latent - min(others, math.ceil(2 * math.sqrt(others)))) // texts
    if each < 2:
        return backbone.encoder(latent, extra=extra)
    return nn.Sequential(_SplitEncoder(backbone, kind, each, latent - each * texts, extra))


class _SplitEncoder(nn.Module):
    """The code is `rest` numbers from the other columns, and then a linear map of each text's features."""

    def __init__(self, backbone: Backbone, kind: TableKind, each: int, rest: int, extra: int) -> None:
        super().__init__()
        self.span = next(part.features for part in kind.parts if isinstance(part.kind, TextKind))
        self.texts = nn.ModuleList(nn.Linear(TEXT_FEATURES, each, bias=False) for _ in kind.text_at)
        # It keeps an input for every feature, so that a retrain finds each one's weights in their place.
        self.others = backbone.encoder(rest, extra=extra) if rest else None
        is_other = torch.ones(kind.width + extra)
        is_other[self.span] = float(kind.columns == len(kind.text_at))
        self.is_other = nn.Buffer(is_other, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        ngrams = inputs[:, self.span].split(TEXT_FEATURES, 1)
        codes = [linear(own) for linear, own in zip(self.texts, ngrams, strict=True)]
        return torch.cat([self.others(inputs * self.is_other), *codes] if self.others else codes, 1)
