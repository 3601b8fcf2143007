"""The autoregressive sampler of tables, and the bins that it draws among. `sampler_fit` fits it.

This is NADE (Larochelle and Murray, 2011) over bins. Columns are drawn one after another, and a column's
position is its place in that order. Bins are numbered across all columns. A drawn bin adds an embedding to
the row's context, and the context gives the next column's logits. A number's logits are a Gaussian over its
bins, centred by a linear regression on the earlier columns, which the network then shifts, narrows and
reshapes. So a small table gets little more than a Gaussian copula, which cannot memorise its rows, and a
large one gets any shape.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from ...data.schema.column import UNKNOWN
from ..features.grid import round_to_grid
from ..features.marginals import Marginal
from ..layers import FittedModule
from ..onnx_ops import look_up, normal_cdf, repeat, search_sorted

NO_BIN = 0  # pads the columns to one length, and stands for a class that is not known or a rare category
_KNOTS = 16  # quantiles within each bin

_QUANTILE_BINS = 36


class Bins(NamedTuple):
    """One column's bins, and the values that each stands for."""

    knots: np.ndarray  # (bins, _KNOTS): equally likely values, or the starts of equally likely intervals
    lengths: np.ndarray  # (bins, _KNOTS): of those intervals
    counts: np.ndarray  # (bins,): in proportion to how often each is to be drawn
    scores: np.ndarray  # (bins,): normal scores, each bin's mean were the column normal; 0 for a category
    indices: np.ndarray  # (rows,): the bin of each cell of the column, or -1 for none


def category_bins(values: np.ndarray, counts: np.ndarray, column: np.ndarray) -> Bins:
    """A bin for each of the sorted `values`. With none, the one bin stands for an unknown value."""
    if not len(values):
        values, counts = np.array([UNKNOWN]), np.ones(1)
    knots = values[:, None].repeat(_KNOTS, 1).astype(float)
    indices = np.where(np.isin(column, values), values.searchsorted(column), -1)
    return Bins(knots, np.zeros_like(knots), counts, np.zeros(len(values)), indices)


def number_bins(marginal: Marginal, max_exact: int, column: np.ndarray) -> Bins:
    """A bin for each spike and each quantile, and for each value of a column with at most `max_exact`."""
    cuts = marginal.cuts(_QUANTILE_BINS, exact=marginal.is_discrete(max_exact))
    knots, lengths = marginal.intervals(np.linspace(cuts[:-1], cuts[1:], _KNOTS + 1, axis=1))
    shares = np.diff(cuts)
    return Bins(
        knots, lengths, shares, _normal_scores(shares), cuts[1:-1].searchsorted(marginal.ranks(column))
    )


def _normal_quantiles(probabilities: np.ndarray) -> np.ndarray:
    return torch.special.ndtri(torch.from_numpy(probabilities)).numpy()


def _normal_scores(counts: np.ndarray) -> np.ndarray:
    """The mean of a standard normal within each bin's quantile range, scaled to a variance of 1."""
    shares = counts / counts.sum()
    densities = np.exp(-np.square(_normal_quantiles(shares.cumsum()[:-1])) / 2)
    means = -np.diff(densities, prepend=0, append=0) / shares
    return means / max(1e-9, np.sqrt(shares @ np.square(means)))


class NADE(FittedModule):
    """The logits of each column's bins, given the bins that were drawn before it."""

    slots: Tensor  # (positions, most bins): the numbers of each position's bins, padded with NO_BIN
    bounds: Tensor  # (positions, 2): its first bin, and the next position's
    scores: Tensor  # (all bins,): see `Bins.scores`
    biases: Tensor  # (all bins,)
    writes: Tensor  # (all bins, hidden): input embeddings, which a drawn bin adds to the context
    pulls: Tensor  # (all bins, positions): regression terms, which it adds to each later number's mean
    reads: Tensor  # (all bins, hidden): output embeddings
    offsets: Tensor  # (positions, hidden): the hidden layer's biases
    bells: Tensor  # (positions, hidden, 2): weights that shift the Gaussian's mean and its `sharpness`
    sharpness: Tensor  # (positions,): the logarithm of 1 / (σ √2)

    def forward(self, positions: Tensor, bins: Tensor, context: Tensor, means: Tensor) -> Tensor:
        """Logits `(..., rows, bins)` for `positions` `(..., 1)` and their `bins` `(..., bins)`.

        `context` is `(..., rows, hidden)` and `means` is `(..., rows, 1)`. A graph takes one position at a
        time, with no leading axis, which spares it a dozen nodes in each.
        """
        hidden = (context + embedding(positions, self.offsets)).relu()
        weights = embedding(positions, self.bells.flatten(1)).view(*map(int, positions.shape[:-1]), -1, 2)
        shift, sharpen = (hidden @ weights).split([1, 1], -1)
        sharpness = (embedding(positions, self.sharpness[:, None]) + sharpen.clamp(-4, 4)).exp()
        by_bin = embedding(bins, torch.stack([self.scores, self.biases], 1)).transpose(-1, -2)
        scores, biases = by_bin.contiguous().split([1, 1], -2)
        residuals = (scores - (means + shift)) * sharpness
        return hidden @ embedding(bins, self.reads).transpose(-1, -2) + biases - residuals * residuals

    def logits_at(self, position: Tensor, context: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        """The bins `(bins,)` of `position`, `(1,)`, and their logits `(rows, bins)`."""
        first, end = self.bounds.index_select(0, position)[0]
        bins = torch.arange(first, end)  # pyright: ignore[reportCallIssue, reportArgumentType]
        return bins, self(position, bins, context, means.index_select(1, position))

    def advance(self, bins: Tensor, context: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        """The context `(rows, hidden)` and the means `(rows, positions)` once `bins` `(rows,)` are drawn."""
        return context + embedding(bins, self.writes), means + embedding(bins, self.pulls)


class Sampler(FittedModule):
    """Draws rows of a table. With `classes`, the class comes first, and its bins are 1, 2 and so on."""

    sizes: Tensor  # (positions,): how many bins
    turn_of: Tensor  # (columns,): each column's position
    knots: Tensor  # (all bins * _KNOTS,), float64, in the user's units: see `Bins.knots`
    spans: Tensor  # the same shape: see `Bins.lengths`
    grains: Tensor  # (3, columns): the scale, start and step of the grid that a column's values lie on

    def __init__(self, is_number: Sequence[bool], classes: int) -> None:
        super().__init__()
        self.is_number, self.columns, self.classes = is_number, len(is_number), classes
        self.positions = self.columns + bool(classes)
        self.noise_width = self.positions + self.columns
        self.odds = NADE()  # the name is a key of the stored weights

    def forward(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """Rows from `noise` `(rows, noise_width)`, which first picks each bin and then a value within it."""
        nade, uniform = self.odds, normal_cdf(noise)
        one_hots = torch.eye(self.positions).long()

        def draw_column(at: Tensor, row_bins: Tensor, context: Tensor, means: Tensor) -> tuple[Tensor, ...]:
            position = at.view(1)
            bins, logits = nade.logits_at(position, context, means)
            index = search_sorted(logits.softmax(1).cumsum(1), uniform.index_select(1, position))
            chosen = (bins[:1] + index).minimum(bins[-1:])
            if condition is not None:
                chosen = torch.where((position == 0) & (condition >= 0), condition + 1, chosen)
            row_bins = row_bins + chosen[:, None] * embedding(position, one_hots)
            return row_bins, *nade.advance(chosen, context, means)

        zeros = noise[:, :1] * 0
        context, means = zeros + nade.writes[NO_BIN], zeros + nade.pulls[NO_BIN]
        row_bins, *_ = repeat(draw_column, torch.tensor(self.positions), means.long(), context, means)
        return self._draw_values(row_bins.index_select(1, self.turn_of), uniform[:, self.positions :])

    def _draw_values(self, bins: Tensor, uniform: Tensor) -> Tensor:
        """A value within each of `bins`, `(rows, columns)`, rounded to its column's grid."""
        quantile = uniform.double() * (_KNOTS * (1 - 1e-9))
        knot = bins * _KNOTS + quantile.long()
        values = look_up(self.knots, knot) + look_up(self.spans, knot) * (quantile - quantile.floor())
        return round_to_grid(values, self.grains)
