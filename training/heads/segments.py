"""Finds a table's clusters among its features, which are first rescaled for the purpose.

Plain k-means on standardised columns splits off a long tail, follows columns that are only noise, and counts
a quantity as many times as columns repeat it. The rescaling is used only here: the cluster head then learns
to tell the groups apart by their codes.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..data.examples import Examples
from ..features import Cells
from ..layers.prototypes import kmeans, nearest_prototype, principal_axes
from .cluster_count import count_by_stability, fixed_draws, shuffle_columns
from .mixture import MAX_COMPONENTS, Mixture, keeps_every_cluster

_AXES = 32
_MIXTURE_ROWS, _MIXTURE_STEPS = 3000, 8
_MAX_CELLS, _ROWS_EACH = 2**20, 10  # a wide table gets fewer rows, but so many for each cluster
_FIT_ROWS = 2000  # for the columns' statistics
_MAX_SKEW = 1
_PLAIN_KURTOSIS, _MIN_KURTOSIS = 2.5, 1.5
_FILL_ROUNDS, _FILL_STEPS = 3, 7
_CELL_NOISE = 0.25  # the variance that a cell is taken to have beside the axes
_RIDGE = 0.05
_MIN_RELEVANCE = 0.2  # the share of its variance that a column keeps if no other tells anything about it
_MAX_RELATED_WIDTH = 768  # features; finding relevance takes their number cubed
_WHITENING = 0.3  # 1 would give every strong axis the same variance


class Segments(NamedTuple):
    """Some rows, and the cluster of each."""

    rows: Tensor  # indices into the examples
    clusters: Tensor
    cluster_count: int


@fixed_draws()
def find_segments(examples: Examples, count: int | None) -> Segments:
    """Find `count` clusters, or the best number, among some of the `examples`."""
    limit = max(_FIT_ROWS, _MAX_CELLS // examples.kind.width, _ROWS_EACH * (count or 0))
    rows, columns = torch.randperm(len(examples))[:limit], examples.kind.feature_columns()
    cells = examples.cells(rows)
    features = _fill_gaps(_shorten_tails(cells), cells.observed)
    features = features * _relevance(features[:_FIT_ROWS], columns).sqrt()
    axes, variances, _ = principal_axes(features[:_FIT_ROWS], _AXES)
    points = Cells(features @ (axes * variances.clamp(min=1) ** (-_WHITENING / 2)))
    count = count or count_by_stability(points.features, shuffle_columns(features[:_FIT_ROWS], columns))
    clusters = nearest_prototype(points, kmeans(points, count))[1]
    if count <= MAX_COMPONENTS:
        clusters = _refine(points.features, clusters, count)
    return Segments(rows, clusters, count)


def _refine(points: Tensor, clusters: Tensor, count: int) -> Tensor:
    """Move the borders that k-means drew, by a few steps of EM."""
    sample = points[:_MIXTURE_ROWS]
    mixture = Mixture.fit(sample, torch.nn.functional.one_hot(clusters[:_MIXTURE_ROWS], count))
    for _ in range(_MIXTURE_STEPS):
        mixture = Mixture.fit(sample, mixture(sample).softmax(1))
    refined = mixture(points).argmax(1)
    return refined if keeps_every_cluster(clusters, refined, count) else clusters


def _shorten_tails(cells: Cells) -> Tensor:
    """Take the arcsinh of each skewed number, and give less weight to one whose tails are still heavy."""
    features = cells.features.clone()
    given = features if cells.observed is None else features.where(cells.observed > 0, torch.nan)
    low, high = (features.amin(0), features.amax(0))
    # A one-hot has two values, and the 0 of a gap.
    is_number = ((features > low) & (features < high) & (features != 0)).any(0)
    if not is_number.any():
        return features
    numbers, spreads = _standardise(given[:, is_number])
    offsets = numbers - numbers.nanmedian(0).values
    bent, _ = _standardise((2 * offsets / offsets.abs().nanmean(0)).asinh())
    numbers = torch.where(numbers.pow(3).nanmean(0).abs() > _MAX_SKEW, bent, numbers)
    weights = (_PLAIN_KURTOSIS / numbers.pow(4).nanmean(0).clamp(min=_MIN_KURTOSIS)) ** 0.25
    features[:, is_number] = (numbers * spreads * weights).nan_to_num()
    return features


def _standardise(numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Each column with a mean of 0 and a deviation of 1, and the deviations that they had. NaN is kept."""
    numbers = numbers - numbers.nanmean(0)
    spreads = numbers.square().nanmean(0).sqrt()
    return numbers / spreads, spreads


def _fill_gaps(features: Tensor, observed: Tensor | None) -> Tensor:
    """Impute gaps from the principal axes, or rows with the same gaps would look like a cluster."""
    if observed is not None and len(at := (observed == 0).any(1).nonzero()[:, 0]):
        is_given = observed[at] > 0
        for _ in range(_FILL_ROUNDS):  # each round's axes are less blurred by the gaps
            axes, variances, _ = principal_axes(features[:_FIT_ROWS], _AXES)
            rows, shrunk = features[at], axes * variances / (variances + _CELL_NOISE)
            for _ in range(_FILL_STEPS):
                rows = rows.where(is_given, rows @ shrunk @ axes.T)
            features[at] = rows
    return features - features.mean(0)


def _relevance(features: Tensor, columns: Tensor) -> Tensor:
    """Each feature's weight, from the share of its column's variance that the other columns explain."""
    width, weights = features.shape[1], torch.zeros(features.shape[1])
    if width > _MAX_RELATED_WIDTH:
        return weights + 1
    covariance = (features.T @ features / len(features)).double()
    precision = torch.linalg.inv(covariance + _RIDGE * torch.eye(width))
    for column in columns.unique():
        at = (columns == column).nonzero()[:, 0]
        unexplained = torch.linalg.inv(precision[at][:, at]).trace() - _RIDGE * len(at)
        weights[at] = float(1 - unexplained / total) if (total := covariance[at, at].sum()) > 1e-9 else 0
    best = weights.max().clamp(min=_MIN_RELEVANCE)  # a lower one may be chance
    return _MIN_RELEVANCE + (1 - _MIN_RELEVANCE) * weights.clamp(min=0) / best
