"""Meng et al. (2017): an autoencoder that also rebuilds how alike each two rows are."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from ...api.errors import InvalidOption
from ..features import DataKind
from ..options import Auto, Weight, auto, option
from .ae import AE, AEOptions
from .base import Batch, Cells, Examples

_MIN_ROWS = 4  # in a batch, so that their dot products have a variance
_MEASURED_ROWS = 1000


class RelationalAEOptions(AEOptions):
    """The options of `relational-ae`."""

    relation_weight: Weight = option(6.0, "The weight λ of the relations, scaled to the rows' variance.")
    threshold: Annotated[float, Field(ge=-1e9, le=1e9)] | Auto = auto(
        "The dot product s₀ under which rows are unrelated; auto is the median."
    )


class RelationalAE(AE):
    """An autoencoder whose reconstructions also keep the dot products between similar rows."""

    Options = RelationalAEOptions

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if options.batch_size != "auto" and options.batch_size < _MIN_ROWS:
            raise InvalidOption(
                f"Relations are between the rows of a batch; give a batch_size of at least {_MIN_ROWS}."
            )
        products = _dot_products(examples.kind, examples.sample(_MEASURED_ROWS).cells().features)
        if options.threshold == "auto":
            options = options.updated(threshold=float(f"{products.median():.4g}"))
        elif options.threshold >= products.max():
            raise InvalidOption(
                f"The option threshold={options.threshold:g} leaves no two rows related; "
                f"give less than {products.max():.4g}, or auto."
            )
        return super().resolve_options(options, examples)

    def output_loss(self, decoded: Tensor, batch: Batch) -> Tensor:
        # The relations' loss is steep in a few directions, so its weight rises as the learning rate falls.
        weight = self.options.relation_weight * batch.cells.variance * batch.fraction
        return super().output_loss(decoded, batch) + weight * self._relation_error(decoded, batch.cells)

    def _relation_error(self, decoded: Tensor, cells: Cells) -> Tensor:
        """The mean over pairs of (σ(x̂ᵢ·x̂ⱼ) - σ(xᵢ·xⱼ))², with σ(s) = (s - s₀)₊, in variances of xᵢ·xⱼ."""
        true = _dot_products(self.kind, cells.features)
        features = decoded if self.options.linear else self.kind.as_features(decoded)
        predicted = _dot_products(self.kind, cells.masked(features))
        errors = (predicted - self.options.threshold).relu() - (true - self.options.threshold).relu()
        return errors.square().mean() / true.var(correction=0).clamp(min=1e-6)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        cells = held_out.take(slice(_MEASURED_ROWS))
        if len(cells.features) < _MIN_ROWS:
            return {}
        return {"relation_error": self._relation_error(self.decoder(self.encode(cells)), cells)}


def _dot_products(kind: DataKind, features: Tensor) -> Tensor:
    """xᵢ·xⱼ for each i < j, of a table's standardised rows or of pixels from 0 to 1."""
    black = kind.black_features(features)
    rows = features if black is None else features - black
    first, second = torch.triu_indices(len(rows), len(rows), 1, device=rows.device)
    with torch.autocast(rows.device.type, enabled=False):  # bfloat16 would round off more than the errors
        return (rows.float() @ rows.float().T).flatten().index_select(0, first * len(rows) + second)
