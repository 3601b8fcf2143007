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

from ..features.grid import round_to_grid
from ..layers import FittedModule
from ..onnx_ops import look_up, normal_cdf, repeat, search_sorted

NO_BIN = 0  # pads the columns to one length, and stands for a class that is not known
_KNOTS = 16  # quantiles within each bin

_QUANTILE_BINS = 36
_OUTERMOST_EDGE = 2.6  # standard deviations: the outermost bins hold half a percent of the rows
_SPIKE_SHARE = 0.03  # a value that this share of the rows has gets a bin of its own
_FEW_INTEGERS = 128
_MAX_DISCRETE_VALUES = 512


class Bins(NamedTuple):
    """One column's bins, and the values that each stands for."""

    edges: np.ndarray  # (bins - 1,): a value belongs to the bin after the last edge below it
    knots: np.ndarray  # (bins, _KNOTS): equally likely values, or the starts of equally likely intervals
    lengths: np.ndarray  # (bins, _KNOTS): of those intervals
    counts: np.ndarray  # (bins,)
    scores: np.ndarray  # (bins,): normal scores, each bin's mean were the column normal; 0 for a category


def category_bins(column: np.ndarray) -> Bins:
    """A bin for each value in `column`."""
    values, counts = np.unique(column, return_counts=True)
    knots = values[:, None].repeat(_KNOTS, 1)
    return Bins(_midpoints(values), knots, np.zeros_like(knots), counts, np.zeros(len(values)))


def number_bins(column: np.ndarray, max_exact: int) -> Bins:
    """A bin for each value if there are at most `max_exact`; otherwise for each spike and each quantile.

    The quantiles are evenly spaced on a normal scale, so the tails, which carry much of a correlation,
    are cut as finely as the middle.
    """
    values, counts = np.unique(column, return_counts=True)
    spikes = counts >= max(5, _SPIKE_SHARE * len(column))
    z_scores = _normal_quantiles((counts.cumsum() - counts / 2) / len(column))
    quantile_bin = np.digitize(z_scores, np.linspace(-_OUTERMOST_EDGE, _OUTERMOST_EDGE, _QUANTILE_BINS - 1))
    cuts = (np.diff(quantile_bin) > 0) | spikes[1:] | spikes[:-1] | (len(values) <= max_exact)
    edges = _midpoints(values)[cuts]
    contents = np.split(np.sort(column), counts.cumsum()[:-1][cuts])

    # Values that repeat may be codes, such as 0, 10, ... 490, between which nothing may be drawn.
    is_integer = bool((values == values.round()).all())
    most = max(max_exact, _FEW_INTEGERS * is_integer, min(_MAX_DISCRETE_VALUES, len(column) // 10))
    limits = [values[0], *edges, values[-1]]
    knots, lengths = np.zeros((2, len(contents), _KNOTS))
    for at, members in enumerate(contents):
        if len(values) <= most or (members[0] == members[-1] and len(members) > 1):
            knots[at] = members[((np.arange(_KNOTS) + 0.5) * len(members) / _KNOTS).astype(int)]
        else:
            ranks = [0, *(np.arange(len(members)) + 0.5) / len(members), 1]
            ends = np.interp(np.linspace(0, 1, _KNOTS + 1), ranks, [limits[at], *members, limits[at + 1]])
            knots[at], lengths[at] = ends[:-1], np.diff(ends)
    sizes = np.array([len(members) for members in contents])
    return Bins(edges, knots, lengths, sizes, _normal_scores(sizes))


def _midpoints(values: np.ndarray) -> np.ndarray:
    return values[:-1] / 2 + values[1:] / 2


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
