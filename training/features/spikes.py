"""Spikes, such as a refund that is mostly zero, for a decoder that predicts only each number's mean."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ..onnx_ops import look_up, search_sorted
from .common_values import MIN_ROWS
from .grid import round_to_grid
from .marginals import Steps

_FEW_VALUES = 10  # a column with no more is filled with its likeliest value, even if that is not a majority
_MAX_FILL_BINS, _FILL_BIN_ROWS = 64, 30
_DIGITS = 64  # a normal draw times this has a uniform fraction that says nothing of the draw


class Spikes(nn.Module):
    """Maps predictions to the values of the columns that have a spike. The tables have a row for each.

    Samples go through quantile matching, so that each value comes as often as it should. Fills go through
    histogram binning: a bin of predictions gives the value that real rows with such a prediction have.
    """

    added_buffers = (
        *("columns", "order", "starts", "lengths", "cumulative"),
        *("draw_edges", "fill_edges", "fill_values"),
    )
    columns: Tensor  # (spiky,): their indices among the numbers
    order: Tensor  # (numbers,): each column's place among all numbers followed by the spiky ones
    starts: Tensor  # see `Steps`
    lengths: Tensor
    cumulative: Tensor
    draw_edges: Tensor  # the prediction at which each step ends
    fill_edges: Tensor  # the same for each bin
    fill_values: Tensor  # NaN where the prediction itself is the best guess

    def __init__(self) -> None:
        super().__init__()
        for name in self.added_buffers:
            self.register_buffer(name, torch.empty(0))

    def set_steps(self, steps: Mapping[int, Steps], count: int) -> None:
        """Keep the distribution of each spiky one of `count` columns."""
        if not steps:
            return
        self.columns = torch.tensor(list(steps))
        self.order = torch.arange(count).index_copy(0, self.columns, count + torch.arange(len(steps)))
        self.starts = _padded((own.starts for own in steps.values()), np.nan)
        self.lengths = _padded((own.lengths for own in steps.values()), 0)
        self.cumulative = _padded((own.cumulative for own in steps.values()), 1)

    def fit_draws(self, sampled: Tensor) -> None:
        """Place the steps' edges at the quantiles of `sampled`, the noisy predictions of new rows."""
        if len(self.columns):
            ordered = sampled[:, self.columns].T.sort().values
            edges = ordered.gather(1, (self.cumulative * len(sampled)).long().clamp(max=len(sampled) - 1))
            self.draw_edges = edges.masked_fill(self.cumulative == 1, torch.inf)

    def fit_fills(self, imputed: Tensor, inputs: Tensor, placeholders: Tensor) -> None:
        """Bin the predictions that were `imputed` for hidden cells of `inputs`, if there are any."""
        self.fill_edges = self.fill_values = torch.empty(0)
        if not (len(self.columns) and len(inputs)):
            return
        tables = []
        for at, starts, lengths in zip(self.columns, self.starts.numpy(), self.lengths.numpy(), strict=True):
            known = ~inputs[:, at].isnan()
            exact = np.unique(starts[(lengths == 0) & ~np.isnan(starts)])
            tables.append(
                _fill_bins(
                    imputed[known, at].numpy(), inputs[known, at].numpy(), exact, float(placeholders[at])
                )
            )
        edges, values = zip(*tables, strict=True)
        self.fill_edges, self.fill_values = _padded(edges, np.inf).float(), _padded(values, np.nan)

    def covers(self, count: int) -> Tensor:
        """Whether `draw` replaces each of `count` columns."""
        return self.order >= count if len(self.draw_edges) else torch.zeros(count, dtype=torch.bool)

    def draw(self, values: Tensor, prediction: Tensor, noise: Tensor, grids: Tensor) -> Tensor:
        """`values` with each spiky column drawn anew, from the noisy `prediction` and its `noise`."""
        if not len(self.draw_edges):
            return values
        steps = self._places(self.draw_edges, prediction)
        drawn = look_up(self.starts.view(-1), steps)
        if self.lengths.any():
            digits = self._spiky(noise) * _DIGITS
            drawn = drawn + look_up(self.lengths.view(-1), steps) * (digits - digits.floor()).double()
            drawn = round_to_grid(drawn, grids[:, self.columns])
        return self._merge(values, drawn)

    def fill(self, values: Tensor, prediction: Tensor, grids: Tensor) -> Tensor:
        """`values` with the likeliest value for `prediction`, where a spiky column has one."""
        if not len(self.fill_edges):
            return values
        filled = look_up(self.fill_values.view(-1), self._places(self.fill_edges, prediction))
        filled = round_to_grid(filled, grids[:, self.columns])
        return self._merge(values, torch.where(filled.isnan(), self._spiky(values), filled))

    def _places(self, edges: Tensor, prediction: Tensor) -> Tensor:
        """`(rows, spiky)`: the index of each prediction's step or bin in a flattened table."""
        spiky, most = edges.shape
        within = search_sorted(edges, self._spiky(prediction)[:, :, None])
        return within.clamp(max=int(most) - 1) + torch.arange(int(spiky), device=edges.device) * int(most)

    @property
    def _has_all(self) -> bool:
        """Whether every column is spiky, as in a table of counts. Then a graph need not part or join any."""
        return len(self.columns) == len(self.order)

    def _spiky(self, values: Tensor) -> Tensor:
        return values if self._has_all else values.index_select(1, self.columns)

    def _merge(self, values: Tensor, spiky: Tensor) -> Tensor:
        return spiky if self._has_all else torch.cat([values, spiky], 1).index_select(1, self.order)


def _padded(rows: Iterable[np.ndarray], padding: float) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.float64) for row in rows]
    return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=padding)


def _fill_bins(
    predictions: np.ndarray, actual: np.ndarray, exact: np.ndarray, placeholder: float
) -> tuple[np.ndarray, np.ndarray]:
    """The upper edges of bins of `predictions`, and the fill of each: one of `exact`, a mean or NaN."""
    if not (len(actual) and len(exact)):
        return np.array([np.inf]), np.array([np.nan])
    count = np.clip(len(actual) // _FILL_BIN_ROWS, 1, _MAX_FILL_BINS)
    ordered = np.sort(predictions)
    firsts = np.unique(ordered.searchsorted(ordered[np.arange(count) * len(actual) // count]))[1:]
    edges = np.append((ordered[firsts - 1] + ordered[firsts]) / 2, np.inf)
    bins = edges.searchsorted(predictions, "right")

    def totals(weights: np.ndarray) -> np.ndarray:
        return np.bincount(bins, weights, len(edges))

    votes = np.stack([totals(actual == value) for value in exact], 1)
    fills = np.full(len(edges), np.nan)
    if not np.isnan(placeholder):  # which pulls every prediction towards itself
        counts = totals(actual != placeholder)
        np.divide(totals(actual * (actual != placeholder)), counts, out=fills, where=counts >= MIN_ROWS)
    has_few = len(exact) <= _FEW_VALUES and votes.sum() >= 0.9 * len(actual)
    is_likeliest = votes.max(1) > (0 if has_few else np.bincount(bins, minlength=len(edges)) / 2)
    return edges, np.where(is_likeliest, exact[votes.argmax(1)], fills)
