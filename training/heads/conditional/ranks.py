"""Normal scores of a table's numbers: z = Φ⁻¹(rank), and the way back to values that may be given out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from ...features.common_values import MIN_ROWS
from ...features.grid import round_to_grid
from ...features.marginals import Marginal
from ...layers import FittedModule
from ...onnx_ops import look_up, search_sorted
from ...structure.tensors import indices

_SIDE = 13  # a column has at most its square of bins, so that two short searches find one
_QUANTILE_BINS, _TAIL_BINS, _TAIL_SCORES = 64, 16, (-3.6, -2.2)
_MAX_EXACT, _MIN_EXACT_ROWS, _MIN_EXACT_SHARE = 32, 10, 0.002
_MAX_SHARE = 0.03  # of the ranks, for one value: a spike would otherwise squeeze all the others together
_MIN_HALF_WIDTH = 0.002
MAX_SCORE = 4.0
_ROWS_BEYOND, _MIN_MARGIN = 1.5, 2e-4
_MAX_QUANTILES, _MIN_QUANTILES = 2048, 256
# A bin's features. One that is smaller is learned more slowly, so fine detail needs more rows.
_FREQUENCIES, _FREQUENCY_DECAY, _CLASS_SCALE = 24, 1.25, 0.5


class Ranked(NamedTuple):
    """Numbers as the model reads them. Each is `(columns, rows)`."""

    bins: Tensor  # numbered across all columns
    scores: Tensor
    half_widths: Tensor  # of the interval of scores that the value stands for
    classes: Tensor  # its place among the column's exact values, or their count if it is not one
    marginals: Tensor  # its probability with no other cell known


class RankTransform(FittedModule):
    """Cuts each column into bins, within which the score is linear. An exact value has a bin of its own.

    A method's `at`, `(columns, 1)`, says which columns its tensors hold.
    """

    coarse_edges: Tensor  # (columns, _SIDE - 1): where every `_SIDE`th bin starts
    fine_edges: Tensor  # (columns * _SIDE, _SIDE - 1): where the others do
    origins: Tensor  # (all bins,): a value
    bins: Tensor  # (5, all bins): the score at the origin, its slope, and the last three fields of `Ranked`
    exact: Tensor  # (columns, most): the values that are classes of the output, padded with the first
    starts: Tensor  # (columns, quantiles): of the values that even steps of the score stand for
    lengths: Tensor
    grids: Tensor  # (3, columns): see `find_grid`

    def fit(self, marginals: Sequence[Marginal]) -> Tensor:
        """Lay out the bins, and return their features, `(columns, bins, features)`."""
        exact = [_exact_values(marginal) for marginal in marginals]
        most, count = max(1, *map(len, exact)), _SIDE**2
        capped = [_with_capped_shares(marginal) for marginal in marginals]
        edges, tables, features = zip(
            *(_bins(*own, most) for own in zip(marginals, capped, exact, strict=True)), strict=True
        )
        self.origins = torch.cat([pad(own, (0, count - len(own))) for own in edges])
        starts = torch.stack([pad(own, (0, count - len(own)), value=math.inf) for own in edges])
        starts = starts.view(-1, _SIDE, _SIDE)
        self.coarse_edges = starts[:, 1:, 0].contiguous()
        self.fine_edges = starts[:, :, 1:].flatten(0, 1).contiguous()
        self.bins = torch.cat([pad(own, (0, count - own.shape[1])) for own in tables], 1).float()
        firsts = [
            own[0] if len(own) else marginal.low for own, marginal in zip(exact, marginals, strict=True)
        ]
        self.exact = torch.tensor(
            [[*own, *[first] * (most - len(own))] for own, first in zip(exact, firsts, strict=True)],
            dtype=torch.float64,
        )
        steps = min(_MAX_QUANTILES, max(_MIN_QUANTILES, *(marginal.rows // 4 for marginal in marginals)))
        scores = np.linspace(-MAX_SCORE, MAX_SCORE, steps + 1)
        self.starts, self.lengths = torch.tensor(np.stack([_intervals(own, scores) for own in capped], 1))
        self.grids = torch.tensor([marginal.grid for marginal in marginals], dtype=torch.float64).T
        return torch.stack([pad(own, (0, 0, 0, count - len(own))) for own in features]).float()

    @property
    def all_columns(self) -> Tensor:
        """The `at` of every column."""
        return indices(range(len(self.exact)))[:, None]

    def forward(self, values: Tensor, at: Tensor) -> Ranked:
        """Rank `values`, `(columns, rows)`, which hold no NaN."""
        coarse = embedding(at[:, 0], self.coarse_edges)[:, :, None] <= values[:, None]
        blocks = at * _SIDE + coarse.float().sum(1).long()
        bins = blocks * _SIDE + search_sorted(embedding(blocks, self.fine_edges), values[:, :, None])
        starts, slopes, half_widths, classes, marginals = (look_up(own, bins) for own in self.bins)
        scores = starts + (slopes.double() * (values - look_up(self.origins, bins))).clamp(-1e9, 1e9).float()
        # Beyond the training range, a score grows with the logarithm of the distance.
        held = scores.clamp(-MAX_SCORE, MAX_SCORE)
        scores = held + scores.sign() * (1 + (scores - held).abs()).log()
        return Ranked(bins, scores, half_widths, classes.long(), marginals)

    def inverse(self, scores: Tensor, at: Tensor) -> Tensor:
        """The values at `scores`, `(columns, any)`, not yet rounded."""
        steps = self.starts.shape[1]
        held = scores.clamp(-MAX_SCORE + 1e-4, MAX_SCORE - 1e-4)
        beyond = (scores - held).clamp(-1e3, 1e3)
        held = held - (beyond - beyond.long().float()) / 2  # folded back, or each end would be a spike
        places = (held + MAX_SCORE) * (steps / 2 / MAX_SCORE)
        entries = places.long() + at * steps
        within = (places - places.floor()).double()
        return look_up(self.starts.flatten(), entries) + look_up(self.lengths.flatten(), entries) * within

    def rounded(self, values: Tensor, at: Tensor) -> Tensor:
        """`values`, `(columns, any)`, on their columns' grids."""
        return round_to_grid(values, self.grids.index_select(1, at[:, 0])[:, :, None])


def _exact_values(marginal: Marginal) -> np.ndarray:
    """The common values that are frequent enough to be classes, or all of them if they are few."""
    counts = marginal.shares * marginal.rows
    least = 0 if marginal.is_discrete(_MAX_EXACT) else max(_MIN_EXACT_ROWS, _MIN_EXACT_SHARE * marginal.rows)
    order = np.argsort(-counts, kind="stable")[:_MAX_EXACT]
    return marginal.values[order[counts[order] >= least]]


def _with_capped_shares(marginal: Marginal) -> Marginal:
    shares = marginal.shares.clip(max=max(_MAX_SHARE, 2 / marginal.distinct))
    total = shares.sum() + marginal.smooth_share
    return replace(marginal, shares=shares / total, knot_shares=marginal.knot_shares / total)


def _margin(marginal: Marginal) -> float:
    """The share of new rows that is taken to lie beyond each end of `marginal`."""
    return min(0.1, max(_MIN_MARGIN, _ROWS_BEYOND / marginal.rows))


def _normal_scores(ranks: np.ndarray, margin: float) -> np.ndarray:
    return torch.special.ndtri(torch.from_numpy(margin + (1 - 2 * margin) * ranks.clip(0, 1))).numpy()


def _intervals(marginal: Marginal, scores: np.ndarray) -> np.ndarray:
    """`(2, steps)`: the start and length of the values between each two `scores`.

    A score beyond an end stands for one of the values just inside it.
    """
    margin = _margin(marginal)
    end = _normal_scores(np.ones(1), margin)
    ranks = (torch.special.ndtr(torch.from_numpy(scores)).numpy() - margin) / (1 - 2 * margin)
    inwards = (np.abs(scores) - end) / (MAX_SCORE - end) * 3 * margin
    ranks = np.where(inwards <= 0, ranks, np.where(scores < 0, inwards, 1 - inwards))
    return np.array(marginal.intervals(np.sort(np.column_stack([ranks[:-1], ranks[1:]]), 1)))[:, :, 0]


def _edges(capped: Marginal, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the bins within a column's range, and where each `exact` value's bin starts."""
    tails = torch.special.ndtr(torch.linspace(*_TAIL_SCORES, _TAIL_BINS // 2).double()).numpy()
    count = min(_QUANTILE_BINS, max(8, capped.rows // MIN_ROWS))
    cuts = capped.quantiles(np.concatenate([np.linspace(0, 1, count + 1), tails, 1 - tails]))
    # An exact value's bin takes in what float64 may lose of it in a sum.
    slack, top = 1e-13 * np.abs(exact) + 1e-300, capped.quantiles(np.ones(1))
    cuts = cuts[(cuts < top) & ~np.isclose(cuts[:, None], exact, rtol=1e-12, atol=0).any(1)]
    edges = np.concatenate([cuts, exact - slack, exact + slack, top + 1e-13 * abs(top)])
    return np.unique(edges), exact - slack


def _bins(
    marginal: Marginal, capped: Marginal, exact: np.ndarray, most: int
) -> tuple[Tensor, Tensor, Tensor]:
    """One column's origins, its part of `RankTransform.bins`, and its features.

    The first bin holds all that lies under the column's range, and the last all that lies over it.
    """
    (edges, exact_starts), margin = _edges(capped, exact), _margin(marginal)
    ranks, matches = capped.cdf(edges, inclusive=False), edges[:-1, None] == exact_starts
    scores, is_exact = _normal_scores(ranks, margin), matches.any(1)
    classes, widths = np.where(is_exact, matches @ np.arange(len(exact)), most), np.diff(scores)

    scale, _, step = marginal.grid
    starts, slopes = scores[:-1] + is_exact * widths / 2, np.where(is_exact, 0, widths / np.diff(edges))
    # A value stands for its whole bin if it is exact, and otherwise for one step of the grid.
    spans = np.where(is_exact, widths, np.minimum(slopes * step / scale, widths)).clip(
        min=2 * _MIN_HALF_WIDTH
    )
    shares = np.diff(marginal.cdf(edges, inclusive=False)) * spans / widths.clip(min=spans)

    (mean, spread), outer_share = _moments(marginal), 6 * _MIN_HALF_WIDTH * margin
    outer = [1 / spread, _MIN_HALF_WIDTH, most, outer_share]
    inner = np.stack([starts, slopes.clip(max=1e30), spans / 2, classes, shares.clip(min=outer_share / 4)])
    table = np.column_stack([[scores[0], *outer], inner, [scores[-1], *outer]])
    middles = (ranks[:-1] + ranks[1:]) / 2
    standard = (np.r_[edges[0], capped.quantiles(middles), edges[-1]] - mean) / spread
    features = _features(np.r_[0, middles, 1], standard, table[3, :, None] == np.arange(most), margin)
    return torch.tensor(np.r_[edges[0], edges]), torch.tensor(table), torch.tensor(features)


def _features(ranks: np.ndarray, standard: np.ndarray, one_hots: np.ndarray, margin: float) -> np.ndarray:
    """`(bins, features)`, from their middle `ranks`, their `standard` values and their exact classes."""
    waves = np.arange(1, _FREQUENCIES + 1)
    return np.column_stack(
        [
            np.ones_like(ranks),
            _normal_scores(ranks, margin),
            standard / np.sqrt(1 + standard**2 / 16),
            np.cos(np.pi * ranks[:, None] * waves) / waves**_FREQUENCY_DECAY,
            one_hots * _CLASS_SCALE,
        ]
    )


def _moments(marginal: Marginal) -> tuple[float, float]:
    values = marginal.quantiles((np.arange(512) + 0.5) / 512)
    return values.mean(), values.std() or max(1, abs(values[0])) / 10
