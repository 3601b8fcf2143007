"""The conditional model before training: its bins and classes, and weights that make it a Gaussian copula.

So a table with few rows, or a fit with few steps, still keeps its numbers' correlations.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ....data.schema.column import UNKNOWN
from ...features.common_values import common_values
from ...features.marginals import Marginal
from ...structure.tensors import flags
from .groups import LOGISTICS, NEVER, Categories, Layers, Numbers
from .model import ConditionalModel

_COMPARED_ROWS = 4000
_MAX_REGRESSORS, _MIN_PAIRS = 16, 10
_MAX_COPIES, _COPY_LOGIT = 3, -3.0
_MIN_COPY_SHARE, _MIN_COPY_ROWS = 0.01, 10  # over what chance gives
_MIN_COPYING_VALUES = 33  # with fewer, a column's classes can learn to repeat another
_EXACT_SHARE = 0.5  # of an exact value's rows, that its class starts with; the logistics cover the rest
_MEANS_SPREAD, _SCALE = 0.85, 0.33  # of the logistics, such that together they are a standard normal


def lay_out(model: ConditionalModel, rows: Tensor, holders: np.ndarray | None, hidden: int) -> list[Tensor]:
    """Prepare `model` for `rows`, and return each group's features, `(columns, bins, features)`."""
    cells = rows.T[model.order].numpy()
    features = [
        _lay_out_categories(group, cells[span], [column.size for column in model.columns[span]], holders)
        for group, span in model.category_groups()
    ]
    if model.numbers is not None:
        features.append(_lay_out_numbers(model.numbers, cells[model.spans[-1]], holders))
    model.first_bins = torch.tensor([1, *(own.shape[0] * own.shape[1] for own in features[:-1])]).cumsum(0)
    in_state = (torch.from_numpy(cells > 0) & flags(column.is_state for column in model.columns)).float()
    missing_counts = torch.from_numpy(np.isnan(cells)).float() @ in_state.T
    model.hides = ((missing_counts == in_state.sum(1)) & (missing_counts > 0)).float()
    for group in model.groups:
        _initialise(group.layers, hidden)
    return features


def _lay_out_categories(
    group: Categories, cells: np.ndarray, sizes: list[int], holders: np.ndarray | None
) -> Tensor:
    commons = [common_values(np.where(own >= 0, own, np.nan), holders) for own in cells]
    count = 1 + max(len(values) for values, _ in commons)
    group.classes = torch.zeros(len(cells), max(sizes) + 2, dtype=torch.int64)
    group.values = torch.full((len(cells), count), UNKNOWN, dtype=torch.float64)
    counts = torch.zeros(len(cells), count)
    for at, (values, own) in enumerate(commons):
        group.classes[at, values.astype(int) + 1] = torch.arange(1, len(values) + 1)
        group.values[at, 1 : len(values) + 1] = torch.from_numpy(values)
        rare = np.count_nonzero(~np.isnan(cells[at])) - own.sum()
        counts[at, : len(values) + 1] = torch.tensor([rare + 0.5, *own])
    group.shares, is_drawn = counts / counts.sum(1, keepdim=True), counts > 0
    is_drawn[:, 0] = is_drawn.sum(1) == 1  # a column with no common value is drawn as unknown
    group.is_drawn = is_drawn.float()[:, :, None]
    group.layers.last_biases = group.shares.log().clamp(min=NEVER)[:, :, None]
    return torch.cat([torch.ones(count, 1), torch.eye(count)], 1).expand(len(cells), -1, -1)


def _lay_out_numbers(group: Numbers, cells: np.ndarray, holders: np.ndarray | None) -> Tensor:
    marginals = [Marginal.fit(own, holders) for own in cells]
    features, sample = group.ranks.fit(marginals), torch.from_numpy(cells[:, :_COMPARED_ROWS])
    group.copied = _find_copied(sample, flags(own.distinct >= _MIN_COPYING_VALUES for own in marginals))

    (count, rows), is_observed = sample.shape, ~sample.isnan()
    ranked, sizes = group.ranks(sample.nan_to_num(), group.ranks.all_columns), is_observed.sum(1).clamp(min=1)
    means = (ranked.scores * is_observed).double().sum(1) / sizes
    centred = (ranked.scores - means[:, None]) * is_observed
    pairs = is_observed.double() @ is_observed.double().T
    variances, axes = torch.linalg.eigh(centred @ centred.T / pairs.clamp(min=_MIN_PAIRS))
    covariance = axes * (variances.abs() + 1e-3) @ axes.T  # with gaps, some variances come out negative
    strengths = (covariance.abs() / covariance.diagonal().sqrt()).fill_diagonal_(-1)
    group.regressors = strengths.topk(max(1, min(_MAX_REGRESSORS, count - 1))).indices

    most, levels = (
        group.ranks.exact.shape[1],
        torch.special.ndtri((torch.arange(LOGISTICS) + 0.5) / LOGISTICS),
    )
    biases = []
    for at, regressors in enumerate(group.regressors):
        earlier, gates = regressors[regressors < at], torch.zeros(len(regressors), dtype=torch.float64)
        ridge = (1 + len(earlier) / 4) / rows * torch.eye(len(earlier))
        slopes = torch.linalg.solve(covariance[earlier][:, earlier] + ridge, covariance[earlier, at])
        gates[regressors < at], spread = (
            slopes,
            (covariance[at, at] - slopes @ covariance[earlier, at]).sqrt(),
        )
        counts = ranked.classes[at, is_observed[at]].bincount(minlength=most + 1)
        exact = _EXACT_SHARE * counts[:most] / sizes[at]
        parts = (
            exact.log().clamp(min=NEVER),
            torch.full((group.copied.shape[1],), _COPY_LOGIT),
            ((1 - exact.sum()) / LOGISTICS).log().expand(LOGISTICS),
            means[at] - slopes @ means[earlier] + _MEANS_SPREAD * spread * levels,
            (_SCALE * spread).log().expand(LOGISTICS),
            gates,
        )
        biases.append(torch.cat(parts))
    group.layers.last_biases = torch.stack(biases).float()[:, :, None]
    return features


def _find_copied(cells: Tensor, may_copy: Tensor) -> Tensor:
    """`Numbers.copied`: for each column, the others that it equals more often than chance would have it."""
    excess = torch.stack([((own == cells).float() - (own.roll(1) == cells).float()).mean(1) for own in cells])
    best = excess.fill_diagonal_(0).topk(min(_MAX_COPIES, len(cells)))
    is_copied = may_copy & (best.values > max(_MIN_COPY_SHARE, _MIN_COPY_ROWS / cells.shape[1]))
    return best.indices.where(is_copied, torch.arange(len(cells))[:, None])[:, : int(is_copied.sum(1).max())]


def _initialise(layers: Layers, hidden: int) -> None:
    columns, outputs, _ = layers.last_biases.shape
    layers.offsets, layers.first_biases, layers.second_biases = (
        torch.zeros(columns, 1, hidden) for _ in range(3)
    )
    layers.first, layers.second = (
        torch.randn(columns, hidden, hidden) / math.sqrt(4 * hidden) for _ in range(2)
    )
    layers.last = torch.zeros(columns, hidden, outputs)
