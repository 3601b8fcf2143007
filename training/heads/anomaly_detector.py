"""The anomaly score of tables: the largest of three signals, set so that about 1% of fresh rows pass 1.

A forest finds rows that lie far out, even where the training rows hold many such. Mixtures find rows
whose cells are each ordinary but do not belong together. The columns' ranges find one wild cell among
many. All fit in moments, so every training row can be scored by a fit that has not seen it, and a few
hundred rows are enough to set the threshold.
"""

from typing import cast

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..features.table import Table
from .anomaly import upper_quantile
from .budget import TrainingBudget
from .isolation_forest import IsolationForest
from .margins import Margins
from .mixtures import Mixtures, log_kernel

_FIT_ROWS = 4000
_SCORED_ROWS = 1500  # enough to show the top 1%
_FEW_ROWS = 500
_LEAST_SPREADS = (0.005, 0.1)
_FORGIVEN = 0.5  # of the numbers' own surprise, which is the forest's to find
_MIXTURES_UNIT = 0.6  # of their spread, so that the forest's ordinary tail does not drown them
_RANGE_ORIGIN, _RANGE_UNIT = 0.5, 0.25  # standard deviations outside the range


class Signals(nn.Module):
    lows: Tensor  # (width,)
    highs: Tensor

    def __init__(self, kind: Table, margins: Margins) -> None:
        super().__init__()
        self.forest, self.margins, self.mixtures = IsolationForest(), margins, Mixtures()
        self.numbers = sum(kind.is_number)  # the first features
        for name in Signals.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, features: Tensor) -> Tensor:
        """`(rows, 3)`."""
        normal, points = self._bent(features)
        apart = self.mixtures(points) + _FORGIVEN * log_kernel(normal * normal, 1).sum(1)
        outside = (self.lows - features).maximum(features - self.highs).amax(1)
        return torch.stack([self.forest(features), apart, outside], 1)

    def _bent(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The numbers made normal, and `features` with those."""
        if not self.numbers:
            return features[:, :1] * 0, features
        normal = self.margins(features[:, : self.numbers])
        return normal, torch.cat([normal, features[:, self.numbers :]], 1)

    def fit(self, features: Tensor, odds: Tensor) -> "Signals":
        self.forest.fit(features, odds)
        self.mixtures.fit(self._bent(features)[1])
        self.lows, self.highs = features.aminmax(dim=0)
        self.lows[self.numbers :], self.highs[self.numbers :] = -1, 1  # a category has no outside
        return self


class AnomalyDetector(nn.Module):
    origins: Tensor  # (3,)
    spreads: Tensor  # (3,)
    threshold: Tensor
    strictness: Tensor  # (columns,): how much a cell counts that the features cannot show

    def __init__(self, kind: Table) -> None:
        super().__init__()
        self.signals = Signals(kind, Margins())
        for name in AnomalyDetector.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, features: Tensor, excess: Tensor) -> Tensor:
        """Scores `(rows,)`, from the `features` of filled rows and each cell's `DataKind.excess`."""
        beyond = (1 + (excess * self.strictness).sum(1)).log().float()
        return self._level(self.signals(features)) / self.threshold + beyond

    def _level(self, signals: Tensor) -> Tensor:
        return nn.functional.softplus(((signals - self.origins) / self.spreads).amax(1))

    def fit(self, rows: Examples, filled: Tensor, held_out: int, effort: TrainingBudget) -> None:
        """`filled` is `rows` with no gaps. The last `held_out` rows are scored and never learned."""
        kind, margins = cast(Table, rows.kind), self.signals.margins
        features = kind.cells(filled).features
        known, fresh = features[:-held_out][:_FIT_ROWS], features[-held_out:]
        if self.signals.numbers:
            margins.fit(known[:, : self.signals.numbers])
        column = kind.feature_columns()
        odds = 1 / column.bincount()[column]  # the forest tries each column as often
        scored = [self.signals.fit(known, odds)(fresh)]
        # A fit on fewer rows finds fresh ones odder, so small tables give up fewer at a time.
        folds = min(len(known), 10 if len(known) < _FEW_ROWS else 6)
        for fold in range(effort.steps(folds, 0.2)):
            if sum(map(len, scored)) >= _SCORED_ROWS:
                break
            apart = torch.arange(len(known)) % folds == fold
            scored.append(Signals(kind, margins).fit(known[~apart], odds)(known[apart]))
        self._calibrate(torch.cat(scored))
        # Where a column has more values than its vocabulary holds, an unknown one is nothing new.
        strays = (kind.excess(rows.inputs[:-held_out]) > 0).double().mean(0)
        self.strictness = torch.where(strays > 0, 0.01 / (1 + 100 * strays), 1)

    def _calibrate(self, signals: Tensor) -> None:
        # The lower half gives the scale, since the upper one may be full of anomalies.
        low, median, upper, high = signals[:, :2].quantile(torch.tensor([0.1, 0.5, 0.75, 0.93]), dim=0)
        spreads = ((median - low) / 1.28).maximum((upper - median) / 3).maximum(torch.tensor(_LEAST_SPREADS))
        # A forest whose scores have no long tail has found nothing, and its noise would drown the mixtures.
        handicap = (3 - (high - median)[0] / spreads[0]).clamp(0, 1.5)
        self.origins = torch.tensor([median[0] + handicap * spreads[0], median[1], _RANGE_ORIGIN])
        self.spreads = torch.tensor([spreads[0], _MIXTURES_UNIT * spreads[1], _RANGE_UNIT])
        self.threshold = upper_quantile(self._level(signals))
