"""The anomaly score of tables: the larger of two signals, set so that about 1% of fresh rows pass 1.

A forest finds rows that lie far out, even where the training rows hold many such. Mixtures find rows
whose cells are each ordinary but do not belong together. Both fit in moments, so every training row
can be scored by a fit that has not seen it, and a few hundred rows are enough to set the threshold.
"""

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..kinds import DataKind
from .anomaly import upper_quantile
from .effort import Effort
from .forest import Forest
from .mixtures import Mixtures

_FIT_ROWS = 4000
_SCORED_ROWS = 1500  # enough to show the top 1%
_FEW_ROWS = 500
_LEAST_SPREADS = (0.005, 0.1)


class Signals(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.forest, self.mixtures = Forest(), Mixtures()

    def forward(self, features: Tensor) -> Tensor:
        """`(rows, 2)`."""
        return torch.stack([self.forest(features), self.mixtures(features)], 1)

    def fit(self, kind: DataKind, features: Tensor) -> "Signals":
        column = kind.spread(torch.arange(kind.columns)[None].float())[0].long()
        self.forest.fit(features, odds=1 / column.bincount()[column])  # each column as often
        self.mixtures.fit(features)
        return self


class Oddness(nn.Module):
    origins: Tensor  # (2,)
    spreads: Tensor  # (2,)
    threshold: Tensor
    strictness: Tensor  # (columns,): how much a cell counts that the features cannot show

    def __init__(self) -> None:
        super().__init__()
        self.signals = Signals()
        for name in Oddness.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, features: Tensor, excess: Tensor) -> Tensor:
        """Scores `(rows,)`, from the `features` of filled rows and each cell's `DataKind.excess`."""
        beyond = (1 + (excess * self.strictness).sum(1)).log().float()
        return self._level(self.signals(features)) / self.threshold + beyond

    def _level(self, signals: Tensor) -> Tensor:
        return nn.functional.softplus(((signals - self.origins) / self.spreads).amax(1))

    def fit(self, rows: Examples, filled: Tensor, held_out: int, effort: Effort) -> None:
        """`filled` is `rows` with no gaps. The last `held_out` rows are scored and never learned."""
        kind = rows.kind
        features = kind.cells(filled).features
        known, fresh = features[:-held_out][:_FIT_ROWS], features[-held_out:]
        scored = [self.signals.fit(kind, known)(fresh)]
        # A fit on fewer rows finds fresh ones odder, so small tables give up fewer at a time.
        folds = min(len(known), 10 if len(known) < _FEW_ROWS else 6)
        for fold in range(effort.steps(folds, 0.2)):
            if sum(map(len, scored)) >= _SCORED_ROWS:
                break
            apart = torch.arange(len(known)) % folds == fold
            scored.append(Signals().fit(kind, known[~apart])(known[apart]))
        self._calibrate(torch.cat(scored))
        # Where a column has more values than its vocabulary holds, an unknown one is nothing new.
        strays = (kind.excess(rows.inputs[:-held_out]) > 0).double().mean(0)
        self.strictness = torch.where(strays > 0, 0.01 / (1 + 100 * strays), 1)

    def _calibrate(self, signals: Tensor) -> None:
        # The lower half gives the scale, since the upper one may be full of anomalies.
        low, median, upper, high = signals.quantile(torch.tensor([0.1, 0.5, 0.75, 0.93]), dim=0)
        self.spreads = ((median - low) / 1.28).maximum((upper - median) / 3)
        self.spreads = self.spreads.maximum(torch.tensor(_LEAST_SPREADS))
        # A forest whose scores have no long tail has found nothing, and its noise would drown the mixtures.
        tail = (high - median)[0] / self.spreads[0]
        handicap = (3 - 0.75 * tail).clamp(0.5, 1.5)
        self.origins = median + self.spreads * torch.stack([handicap, torch.zeros(())])
        self.threshold = upper_quantile(self._level(signals))
