"""The conditional model before training: its bins and classes, and weights that leave its copula as it is."""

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
from .ranks import MAX_SCORE

_COMPARED_ROWS = 4000
_MAX_REGRESSORS = 16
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
        is_judged = flags(column.is_judged for column in model.columns[model.spans[-1]])
        features.append(_lay_out_numbers(model.numbers, cells[model.spans[-1]], is_judged, holders))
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


def _lay_out_numbers(
    group: Numbers, cells: np.ndarray, is_judged: Tensor, holders: np.ndarray | None
) -> Tensor:
    marginals = [Marginal.fit(own, holders) for own in cells]
    features, sample = group.ranks.fit(marginals), torch.from_numpy(cells[:, :_COMPARED_ROWS])
    group.copied = _find_copied(sample, flags(own.distinct >= _MIN_COPYING_VALUES for own in marginals))

    ranked, is_observed = group.ranks(sample.nan_to_num(), group.ranks.all_columns), ~sample.isnan()
    scores = ranked.scores.clamp(-MAX_SCORE, MAX_SCORE)
    group.copula.fit(scores, is_observed, torch.ones_like(is_judged))
    if not is_judged.all():
        group.judging_copula.fit(scores, is_observed, is_judged)
    standard = (scores - group.copula.means) / group.copula.spreads * is_observed
    strengths = (standard @ standard.T).abs().fill_diagonal_(-1)
    group.regressors = strengths.topk(max(1, min(_MAX_REGRESSORS, len(cells) - 1))).indices

    counts = torch.zeros(len(cells), group.ranks.exact.shape[1] + 1).scatter_add_(
        1, ranked.classes, is_observed.float()
    )
    exact = _EXACT_SHARE * counts[:, :-1] / counts.sum(1, keepdim=True).clamp(min=1)
    biases = (
        exact.log().clamp(min=NEVER),
        torch.full((1, group.copied.shape[1]), _COPY_LOGIT),
        ((1 - exact.sum(1, keepdim=True)) / LOGISTICS).log().expand(-1, LOGISTICS),
        _MEANS_SPREAD * torch.special.ndtri((torch.arange(LOGISTICS) + 0.5) / LOGISTICS)[None],
        torch.full((1, LOGISTICS), math.log(_SCALE)),
        torch.zeros(1, group.regressors.shape[1] + 1),
    )
    group.layers.last_biases = torch.cat([own.expand(len(cells), -1) for own in biases], 1)[:, :, None]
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
