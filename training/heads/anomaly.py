"""Anomaly scores, calibrated so that about 1% of new rows score over 1.

The default table model has an `AnomalyDetector`. Every other model has a `ReconstructionScore`.
"""

import math
from typing import Self, cast

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..features.table import TableKind
from ..layers import FittedModule
from .budget import TrainingBudget
from .isolation_forest import IsolationForest
from .student_t import ArcsinhTransform, StudentTMixtures, log_kernel

_FALSE_POSITIVE_RATE = 0.01
_MIN_TAIL_ROWS = 15
_ERROR_FLOOR = 1e-5  # errors under this are rounding
_MIN_ERROR_SPREAD = 0.2

_FIT_ROWS = 4000
_CALIBRATION_ROWS = 1500  # enough to show the top 1%
_FEW_ROWS = 500
_MIN_SPREADS = (0.005, 0.1)  # of the forest's scores and of the mixtures'
_MARGINAL_DISCOUNT = 0.5  # share of the marginal NLL to subtract; the forest covers marginal outliers
_MIXTURES_UNIT = 0.6  # of their spread, so that the forest's ordinary tail does not drown them
_RANGE_ORIGIN, _RANGE_UNIT = 0.5, 0.25  # standard deviations outside the range
_MIN_SINGLES, _MIN_SINGLE_SHARE = 5, 0.002  # values seen once, for a category to count as long-tailed


class ReconstructionScore(nn.Module):
    """A score from a row's reconstruction error, and from the error of predicting the mean row for it.

    The first finds cells that do not belong together. The second finds a row that is far out along a
    direction that the model reconstructs well.
    """

    def __init__(self) -> None:
        super().__init__()
        self.median, self.spread = nn.Buffer(torch.zeros(2)), nn.Buffer(torch.ones(2))
        self.threshold = nn.Buffer(torch.ones(()))

    def forward(self, errors: Tensor) -> Tensor:
        """Scores `(rows,)` from the two `errors`, `(rows, 2)`. They grow with the logarithm of either."""
        standardised = ((errors + _ERROR_FLOOR).log().float() - self.median) / self.spread
        # log(1 + Σ exp): near the larger of the two, yet positive, and rising with each.
        top = standardised.amax(1, keepdim=True).clamp(min=0)
        total = (standardised - top).exp().sum(1, keepdim=True) + (-top).exp()
        return (top + total.log())[:, 0] / self.threshold

    def fit(self, errors: Tensor) -> None:
        """Calibrate on the errors of held-out rows."""
        median, upper = (errors + _ERROR_FLOOR).log().float().quantile(torch.tensor([0.5, 0.84]), dim=0)
        self.median, self.spread = median, (upper - median).clamp(min=_MIN_ERROR_SPREAD)
        self.threshold = torch.ones(())
        self.threshold = _find_threshold(self(errors))


class DetectorEnsemble(FittedModule):
    """Three uncalibrated outlier scores of a table's rows.

    An isolation forest finds rows that lie far out, even where the training rows hold many such. Mixtures
    find rows whose cells are each ordinary but do not belong together. The columns' ranges find one extreme
    cell among many.
    """

    lows: Tensor  # (width,)
    highs: Tensor

    def __init__(self, kind: TableKind, transform: ArcsinhTransform) -> None:
        super().__init__()
        self.forest, self.mixtures = IsolationForest(), StudentTMixtures()
        self.margins = transform  # the name is a key of the stored weights
        self.numbers = sum(kind.is_number)  # the first features

    def forward(self, features: Tensor) -> Tensor:
        """`(rows, 3)`."""
        normal, points = self._transform(features)
        joint_nll = self.mixtures(points) + _MARGINAL_DISCOUNT * log_kernel(normal * normal, 1).sum(1)
        outside = (self.lows - features).maximum(features - self.highs).amax(1)
        return torch.stack([self.forest(features), joint_nll, outside], 1)

    def _transform(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The numbers made roughly normal, and `features` with those in their place."""
        if not self.numbers:
            return features[:, :1] * 0, features
        normal = self.margins(features[:, : self.numbers])
        return normal, torch.cat([normal, features[:, self.numbers :]], 1)

    def fit(self, features: Tensor, split_weights: Tensor) -> Self:
        """Fit all three. The transform must be fitted already."""
        self.forest.fit(features, split_weights)
        self.mixtures.fit(self._transform(features)[1])
        self.lows, self.highs = features.aminmax(dim=0)
        self.lows[self.numbers :], self.highs[self.numbers :] = -1, 1  # a category is never out of range
        return self


class AnomalyDetector(FittedModule):
    """The largest of a `DetectorEnsemble`'s standardised scores.

    The ensemble fits in moments, so training rows are scored by cross-validation, and a few hundred rows are
    enough to set the threshold.
    """

    origins: Tensor  # (3,)
    spreads: Tensor  # (3,)
    threshold: Tensor
    strictness: Tensor  # (columns,): the weight of each column's `DataKind.out_of_range`

    def __init__(self, kind: TableKind) -> None:
        super().__init__()
        self.signals = DetectorEnsemble(kind, ArcsinhTransform())  # the name is a key of the stored weights

    def forward(self, features: Tensor, out_of_range: Tensor) -> Tensor:
        """Scores `(rows,)`, from the `features` of imputed rows and each cell's `DataKind.out_of_range`."""
        beyond = (1 + (out_of_range * self.strictness).sum(1)).log().float()
        return self._combine(self.signals(features)) / self.threshold + beyond

    def _combine(self, scores: Tensor) -> Tensor:
        return nn.functional.softplus(((scores - self.origins) / self.spreads).amax(1))

    def fit(self, rows: Examples, imputed: Tensor, held_out: int, budget: TrainingBudget) -> None:
        """Fit on `imputed`, which is `rows` with no missing values. The last `held_out` only calibrate."""
        kind, transform = cast(TableKind, rows.kind), self.signals.margins
        features = kind.cells(imputed).features
        training = features[:-held_out][:_FIT_ROWS]
        if self.signals.numbers:
            transform.fit(training[:, : self.signals.numbers])
        column = kind.feature_columns()
        weights = 1 / column.bincount()[column]  # the forest tries each column as often
        scores = [self.signals.fit(training, weights)(features[-held_out:])]
        # A fit on fewer rows scores new ones higher, so small tables leave out fewer at a time.
        folds = min(len(training), 10 if len(training) < _FEW_ROWS else 6)
        for fold in range(budget.steps(folds, 0.2)):
            if sum(map(len, scores)) >= _CALIBRATION_ROWS:
                break
            in_fold = torch.arange(len(training)) % folds == fold
            scores.append(
                DetectorEnsemble(kind, transform).fit(training[~in_fold], weights)(training[in_fold])
            )
        self._calibrate(torch.cat(scores))
        unknown_share = _expected_unknown(kind, rows.inputs[:-held_out])
        self.strictness = torch.where(unknown_share > 0, 0.01 / (1 + 100 * unknown_share), 1)

    def _calibrate(self, scores: Tensor) -> None:
        # The lower half gives the scale, since the upper one may be full of anomalies.
        low, median, upper, high = scores[:, :2].quantile(torch.tensor([0.1, 0.5, 0.75, 0.93]), dim=0)
        spreads = ((median - low) / 1.28).maximum((upper - median) / 3).maximum(torch.tensor(_MIN_SPREADS))
        # A forest whose scores have no long tail has found nothing, and its noise would drown the mixtures.
        handicap = (3 - (high - median)[0] / spreads[0]).clamp(0, 1.5)
        self.origins = torch.tensor([median[0] + handicap * spreads[0], median[1], _RANGE_ORIGIN])
        self.spreads = torch.tensor([spreads[0], _MIXTURES_UNIT * spreads[1], _RANGE_UNIT])
        self.threshold = _find_threshold(self._combine(scores))


def _expected_unknown(kind: TableKind, inputs: Tensor) -> Tensor:
    """For each column, the share of ordinary rows that will hold a category that the model does not know.

    Some do where the vocabulary is full. By Good and Turing's estimate, so do as many as have a value of
    their own now, if those are more than a few strays.
    """
    singles = torch.zeros(kind.columns, dtype=torch.float64)
    for at in (at for at, is_number in enumerate(kind.is_number) if not is_number):
        singles[at] = (inputs[inputs[:, at] >= 0, at].unique(return_counts=True)[1] == 1).sum()
    has_long_tail = singles >= max(_MIN_SINGLES, _MIN_SINGLE_SHARE * len(inputs))
    return ((kind.out_of_range(inputs) > 0).sum(0) + singles * has_long_tail) / len(inputs)


def _find_threshold(scores: Tensor) -> Tensor:
    """The score that `_FALSE_POSITIVE_RATE` of rows exceed.

    A few dozen rows cannot show it, so it is read from an exponential tail that is fitted to the highest
    scores. With thousands of rows, that is close to the plain quantile.
    """
    rows = len(scores)
    count = min(rows // 2, max(_MIN_TAIL_ROWS, min(25, rows // 12), round(1.5 * _FALSE_POSITIVE_RATE * rows)))
    if not count:
        return 2 * scores.max()
    highest = scores.topk(count + 1).values
    # How far the very highest go says nothing of the threshold, so they are censored.
    start, censored = highest[-1], rows // 150
    mean_excess = (highest[:-1].clamp(max=highest[censored]) - start).sum() / (count - censored)
    # From a few hundred rows, the true rate is more often far under the aim than far over it.
    rate = _FALSE_POSITIVE_RATE + 0.5 / max(rows, 300)
    # The margin keeps rows that tie, as rows of categories do, from all falling just over the line.
    return 1.001 * start + mean_excess * math.log((count + 1) / (rows + 1) / rate)
