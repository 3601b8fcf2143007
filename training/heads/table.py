"""The heads of the default table model: an imputer, an anomaly detector and a sampler. None reads codes."""

import torch
from torch import nn

from ..data.examples import Examples
from ..features.table import TableKind
from .anomaly import AnomalyDetector
from .budget import TrainingBudget
from .imputer import Imputer
from .sampler import Sampler
from .sampler_fit import fit_sampler

_MAX_SAMPLED_COLUMNS = 256  # the sampler draws a column at a time, so wider tables are drawn from their codes
_MAX_ROWS = 60_000
_VALIDATION_SHARE = 0.1


class TableHeads(nn.Module):
    """`filler` is the imputer and `oddness` the anomaly detector: the names are keys of stored weights."""

    def __init__(self, kind: TableKind, classes: int) -> None:
        super().__init__()
        self.filler, self.oddness = Imputer(kind), AnomalyDetector(kind)
        self.sampler = Sampler(kind.is_number, classes) if kind.columns <= _MAX_SAMPLED_COLUMNS else None

    def fit(self, examples: Examples, held_out: Examples, budget: TrainingBudget) -> None:
        """Fit each head. `held_out` rows set the threshold and stop the sampler; the imputer learns them."""
        kind, examples, held_out = examples.kind, examples.sample(_MAX_ROWS), held_out.sample(len(held_out))
        examples = examples.take(torch.randperm(len(examples)))
        inputs = torch.cat([examples.inputs, held_out.inputs])
        rows = Examples.of(kind, inputs, torch.cat([examples.classes, held_out.classes]))
        self.filler.fit(rows, budget)
        imputed = torch.cat(
            [kind.impute(inputs[at], self.filler(kind, rows.cells(at))) for at in rows.chunk_slices()]
        )
        self.oddness.fit(rows, imputed, len(held_out), budget)
        if self.sampler is not None and self.sampler.classes:  # held-out rows come without their classes
            validation_rows = max(1, round(_VALIDATION_SHARE * len(examples)))
            fit_sampler(self.sampler, examples, imputed[: len(examples)], validation_rows, budget)
        elif self.sampler is not None:
            fit_sampler(self.sampler, rows, imputed, len(held_out), budget)
