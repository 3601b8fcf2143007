"""The heads of the default table model: for each job the model that suits it. None reads the codes."""

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..features.table import Table
from .anomaly_detector import AnomalyDetector
from .budget import TrainingBudget
from .imputer import Imputer
from .sampler import Sampler
from .sampler_fit import fit_sampler

_MOST_SAMPLED_COLUMNS = 256  # drawing takes a turn for each, so wider tables are drawn from their codes
_MOST_ROWS = 60_000
_OWN_CHECKS = 0.1


class TableHeads(nn.Module):
    def __init__(self, kind: Table, classes: int) -> None:
        super().__init__()
        self.filler, self.oddness = Imputer(kind), AnomalyDetector(kind)
        self.sampler = Sampler(kind.is_number, classes) if kind.columns <= _MOST_SAMPLED_COLUMNS else None

    def fit(self, examples: Examples, held_out: Examples, effort: TrainingBudget) -> None:
        """The held-out rows set the threshold and stop the sampler. Only the filler learns from them."""
        examples, held_out = examples.sample(_MOST_ROWS), held_out.sample(len(held_out))
        examples = examples.take(torch.randperm(len(examples)))
        rows = Examples.of(
            examples.kind,
            torch.cat([examples.inputs, held_out.inputs]),
            torch.cat([examples.classes, held_out.classes]),
        )
        self.filler.fit(rows, effort)
        filled = torch.cat([self._filled(rows, span) for span in rows.spans()])
        self.oddness.fit(rows, filled, len(held_out), effort)
        if self.sampler is not None and self.sampler.classes:  # held-out rows come without their classes
            checks = max(1, round(_OWN_CHECKS * len(examples)))
            fit_sampler(self.sampler, examples, filled[: len(examples)], checks, effort)
        elif self.sampler is not None:
            fit_sampler(self.sampler, rows, filled, len(held_out), effort)

    def _filled(self, rows: Examples, span: slice) -> Tensor:
        kind, inputs = rows.kind, rows.inputs[span]
        return kind.filled(inputs, self.filler(kind, rows.cells(span)))
