"""The anomaly detector of the default table model.

The conditional model finds a cell that does not belong with the others. It cannot find rows that are odd as a
whole, above all if the training rows hold a group of them, so four signals of the whole row stand beside it.
"""

import torch
from torch import Tensor, nn

from ..features.table import TableKind
from ..layers import FittedModule
from .anomaly import find_threshold
from .centroids import Centroids
from .conditional.model import UNSURPRISING

_NEIGHBOURS = 16  # centroids
_DISTANCE_FLOOR = 0.05
_RANGE_ORIGIN, _RANGE_UNIT = 0.5, 0.25  # standard deviations outside the range
_MIN_SPREAD = 0.05
_CALIBRATION_ROWS = 1500  # enough to show the top 1%
_MIN_SINGLES, _MIN_SINGLE_SHARE = 5, 0.002  # values seen once, for a category to count as long-tailed

# The surprise's place beside the other signals, in their spreads. It rises with the rows of training.
_SURPRISE_WEIGHT, _SURPRISE_OFFSETS, _TRUSTED_ROWS = 0.45, (-2.0, 1.25), 5000
_WHOLE_ROW_SHARE = 0.2  # of the other signals' evidence, that the surprise's includes
_SHARPNESS = 3.0  # of the soft maximum


class AnomalyDetector(FittedModule):
    """Takes the features of a `TableKind`, `(rows, width)`, with no gaps, and 0 where they are not scored."""

    is_scored: Tensor  # (width,), as a float
    tail_weights: Tensor  # (2, width): of a value under the mean, and of one over it
    lows: Tensor  # (width,)
    highs: Tensor
    weights: Tensor  # (5, 3): from `signals` to the evidence of the whole row, its cells and their ranges
    offsets: Tensor  # (3,)
    threshold: Tensor
    strictness: Tensor  # (columns,): the weight of each column's `DataKind.out_of_range`

    def forward(self, signals: Tensor, out_of_range: Tensor) -> Tensor:
        """Scores `(rows,)`. Each cell's `out_of_range` adds to them."""
        # Not a product with a vector, which ONNX Runtime gets wrong once it has fused a transpose into it.
        beyond = (1 + (out_of_range * self.strictness).sum(1)).log().float()
        return self._combine(signals) / self.threshold + beyond

    def signals(
        self, centroids: Centroids, features: Tensor, surprises: Tensor | None, skip: int = 0
    ) -> Tensor:
        """`(rows, 5)`, of training rows if they `skip` their own centroid.

        The first four are logarithms: of the Mahalanobis distance from the nearest centroid; of the mean
        distance to the nearest few; of how far the cells lie in their columns' long tails; and of the cells'
        mean likelihood ratio. The last is how far any number lies outside its column's range.
        """
        distances, residuals = centroids.nearest(features, self.is_scored, _NEIGHBOURS, skip)
        bent = (1 + features * features).log()  # so that no one cell decides
        tails = (bent * torch.where(features < 0, self.tail_weights[0], self.tail_weights[1])).sum(1)
        parts = (
            centroids.scatter.distances(residuals) + _DISTANCE_FLOOR,
            distances.mean(1) + _DISTANCE_FLOOR,
            1 + tails,
        )
        ratios = tails * 0 + 1
        if surprises is not None:  # a row with no cell to judge keeps its ratio of 1
            ratios = (surprises.exp().sum(1) + 1e-2) / ((surprises > UNSURPRISING).float().sum(1) + 1e-2)
        lows, highs = self._inner_ends if skip else (self.lows, self.highs)
        outside = (lows - features).maximum(features - highs).amax(1, keepdim=True)
        return torch.cat([torch.stack([*parts, ratios], 1).log(), outside], 1)

    def _combine(self, signals: Tensor) -> Tensor:
        evidence = signals @ self.weights + self.offsets
        top = evidence.amax(1, keepdim=True)
        soft = top + ((evidence - top) * _SHARPNESS).exp().sum(1, keepdim=True).log() / _SHARPNESS
        return nn.functional.softplus(soft[:, 0])

    def fit_columns(self, kind: TableKind, inputs: Tensor, is_scored: Tensor) -> None:
        """Learn each column's range and skew from the training rows. `is_scored` is `(columns,)`."""
        self.is_scored, numbers = is_scored[kind.feature_columns()].float(), sum(kind.is_number)
        features = kind.cells(inputs).features * self.is_scored
        lows, highs = (features.topk(min(2, len(features)), 0, largest).values for largest in (False, True))
        lows, highs = -_rounded_up(-lows), _rounded_up(highs)
        lows[:, numbers:], highs[:, numbers:] = -1, 1  # a category is never out of range
        self.lows, self.highs = lows[0], highs[0]
        self._inner_ends = lows[-1], highs[-1]  # a training row is measured against the others' range
        upper = (4 * features.pow(3).mean(0)).sigmoid()
        self.tail_weights = torch.stack([1 - upper, upper])
        self.tail_weights[:, numbers:] = 1
        unknown_share = _expected_unknown(kind, inputs)
        self.strictness = torch.where(unknown_share > 0, 0.01 / (1 + 100 * unknown_share), 1) * is_scored

    def calibrate(self, held_out: Tensor, training: Tensor, rows: int) -> None:
        """Scale the `signals` of the `held_out` rows, and set the threshold.

        A few dozen cannot show the top 1%. So those of some of the `rows` of `training` join them, moved to
        the same median and as widely spread.
        """
        training, medians = training[: max(0, _CALIBRATION_ROWS - len(held_out))], held_out.median(0).values
        pooled = held_out
        if len(training):
            widening = (_upper_spreads(held_out) / _upper_spreads(training)).clamp(1, 3)
            moved = (training - training.median(0).values) * widening + medians
            pooled = torch.cat([held_out, torch.cat([moved[:, :4], training[:, 4:]], 1)])
        # The lower half gives a scale, since the upper one may be full of anomalies.
        low, upper, high = (pooled - medians).quantile(torch.tensor([0.1, 0.75, 0.9]), dim=0)
        spreads = (-low / 1.28).maximum(upper).clamp(min=_MIN_SPREAD)
        self.weights = torch.zeros(5, 3)
        self.weights[:3, :2] = torch.tensor([1, _WHOLE_ROW_SHARE]) / spreads[:3, None] / 3
        self.weights[3, 1] = _SURPRISE_WEIGHT / ((high - low)[3] / 2.56).clamp(min=_MIN_SPREAD)
        self.weights[4, 2], medians[4] = 1 / _RANGE_UNIT, _RANGE_ORIGIN
        (least, most), trust = _SURPRISE_OFFSETS, 1 / (1 + (_TRUSTED_ROWS / rows) ** 1.5)
        self.offsets = torch.tensor([0, least + (most - least) * trust, 0]) - medians @ self.weights
        self.threshold = find_threshold(self._combine(pooled))


def _rounded_up(ends: Tensor) -> Tensor:
    """To a quarter of a standard deviation, and far out to a power of √2, so that no extreme is stored."""
    return torch.where(ends > 4, 2 ** ((2 * ends.log2()).ceil() / 2), (4 * ends).ceil() / 4)


def _upper_spreads(signals: Tensor) -> Tensor:
    return (signals - signals.median(0).values).clamp(min=0).mean(0) + 1e-3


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
