"""Filling a table's gaps: the conditional model's expectation, blended with the centroids', and intervals."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from ..data.examples import Examples
from ..features import Cells
from ..features.common_values import common_values
from ..features.table import TableKind
from ..layers import FittedModule
from ..onnx_ops import search_sorted
from ..structure.tensors import fill_nan, gather, indices
from .centroids import Centroids
from .conditional.masks import Mask
from .conditional.model import ConditionalModel, Prediction

COVERAGE = 0.9
_MEAN_POINTS, _INTERVAL_POINTS = 8, 32  # for each logistic
_TAILS = (0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.085, 0.1, 0.12, 0.15)  # outside each end
_PRIOR_CELLS = 100  # with this many held-out cells, a column's own estimate counts as much as the table's

_MAX_MODES = 6
_MIN_ODDS = 2  # how many times as likely a mode must be as what would be filled in otherwise
_FEW_VALUES_SHARE = 0.9  # of the cells, that the modes hold
_SPIKE_SHARE, _SPIKE_LEAD = 0.1, 3  # of the cells, and times the next value's count


class Estimate(NamedTuple):
    """What is expected in some rows' missing cells."""

    values: Tensor  # (rows, columns): such as the training rows have
    prediction: Tensor  # (rows, width), as a `TableKind` takes it
    distributions: Prediction | None


class Imputer(FittedModule):
    """Takes rows of the `kind`'s columns. A table that is too wide for a `model` has only the centroids."""

    sources: Tensor  # (width,): each feature's place among the model's numbers and then its classes, or -1
    blend: Tensor  # (width,): the centroids' share of each feature's estimate
    has_few_values: Tensor  # (numbers, 1), as a float
    has_modes: Tensor  # the same: it has few values, or a spike
    tails: Tensor  # (numbers, 1): the probability that an interval leaves out at each end
    margins: Tensor  # (2, columns): without a model, the ends of an interval from its fill

    def __init__(self, kind: TableKind, model: ConditionalModel | None) -> None:
        super().__init__()
        self.kind, self.model, self.centroids = kind, model, Centroids()
        self.numbers = sum(kind.is_number)

    def forward(self, rows: Tensor) -> Estimate:
        """Estimate the missing cells of `rows`, `(rows, columns)`."""
        kind, prediction = self.kind, self.kind.as_prediction(self.centroids(self.kind.cells(rows)))
        if self.model is None:
            return Estimate(kind.fills(prediction), prediction, None)
        distributions, expected, modes = self._ask_model(self.model, rows)
        blended = expected + self.blend * (self._linear(prediction) - expected)
        prediction = torch.cat([blended[:, : self.numbers], (blended[:, self.numbers :] + 1e-9).log()], 1)
        values = kind.valid_outputs(prediction)
        return Estimate(
            values if modes is None else fill_nan(self._by_column(modes), values), prediction, distributions
        )

    def intervals(self, rows: Tensor, estimate: Estimate) -> tuple[Tensor, Tensor]:
        """The ends of each missing number's interval, which holds its fill. Other cells keep the fill."""
        values, kind = estimate.values, self.kind
        if self.model is None or self.model.numbers is None:
            ends = (kind.cells(values + margin).features for margin in self.margins)
            low, high = (kind.valid_outputs(kind.as_prediction(end)) for end in ends)
        else:
            ends = self._quantiles(rows, estimate, torch.cat([self.tails, 1 - self.tails], 1))
            low, high = (fill_nan(self._by_column(ends[:, :, end]), values) for end in range(2))
        return low.minimum(values), high.maximum(values)

    def _quantiles(self, rows: Tensor, estimate: Estimate, levels: Tensor) -> Tensor:
        """`(rows, the model's numbers, levels)`: the missing cells' quantiles at each column's `levels`."""
        numbers, found = self.model and self.model.numbers, estimate.distributions
        assert numbers is not None and found and found.mixture and found.seen

        def quantiles(atoms: Tensor, weights: Tensor, at: Tensor) -> Tensor:
            ordered, order = atoms.sort(1)
            places = search_sorted(
                weights.gather(1, order).cumsum(1)[:, None], embedding(at[:, 0], levels)[:, :, None]
            )
            return numbers.ranks.rounded(ordered.gather(1, places), at)

        is_missing, count = self._is_missing(rows), int(levels.shape[1])
        return numbers.summarise(found.mixture, found.seen, is_missing, _INTERVAL_POINTS, quantiles, count)

    def _linear(self, prediction: Tensor) -> Tensor:
        """`prediction` with probabilities in place of its logits."""
        return torch.cat([prediction[:, : self.numbers], prediction[:, self.numbers :].exp().clamp(max=1)], 1)

    def _ask_model(self, model: ConditionalModel, rows: Tensor) -> tuple[Prediction, Tensor, Tensor | None]:
        """Its distributions, its `_linear` prediction, and each number's mode, or NaN if none stands out."""
        reading = model.read(rows)
        found, parts, modes = model.predict(reading, Mask(reading.is_observed)), [], None
        if model.numbers is not None and found.mixture and found.seen:
            both = model.numbers.summarise(
                found.mixture, found.seen, self._is_missing(rows), _MEAN_POINTS, self._mean_and_mode, 2
            )
            means, modes = both[:, :, 0].index_select(1, self._number_places), both[:, :, 1]
            parts.append(self.kind.parts[0].kind.cells(means).features.T)
        for (group, _), logits in zip(model.category_groups(), found.logits, strict=True):
            parts.append(group.common_probabilities(logits).flatten(0, 1))
        return found, gather(torch.cat(parts), self.sources, 0).T, modes

    def _mean_and_mode(self, atoms: Tensor, weights: Tensor, at: Tensor) -> Tensor:
        """A mean fills a refund that is mostly 0 with a small sum, and a plan of 30 or 90 days with 60."""
        assert self.model is not None and self.model.numbers is not None
        mean = (atoms * weights).sum(1, keepdim=True)
        modes = embedding(at[:, 0], self.model.numbers.ranks.exact[:, :_MAX_MODES])
        chances = ((atoms[:, None] == modes[:, :, None]).float() @ weights.float()[:, :, None])[:, :, 0]
        best, place = chances.max(1, keepdim=True)
        nearest = (modes - mean).abs().argmin(1, keepdim=True)
        has_few = embedding(at[:, 0], self.has_few_values) > 0
        is_clear = best > _MIN_ODDS * torch.where(has_few, chances.gather(1, nearest), 1 - best)
        is_clear = is_clear & (embedding(at[:, 0], self.has_modes) > 0)
        otherwise = modes.gather(1, nearest).masked_fill(~has_few, torch.nan)
        return torch.cat([mean, torch.where(is_clear, modes.gather(1, place), otherwise)], 1)

    @property
    def _number_columns(self) -> Tensor:
        """The column of each of the model's numbers."""
        assert self.model is not None
        return self.model.order[len(self.model.order) - self.numbers :]

    @property
    def _number_places(self) -> Tensor:
        """Each of the kind's numbers' place among the model's."""
        return indices(np.argsort(self._number_columns.tolist()).tolist())

    def _is_missing(self, rows: Tensor) -> Tensor:
        return rows.T.index_select(0, self._number_columns).isnan()

    def _by_column(self, numbers: Tensor) -> Tensor:
        """`(rows, the model's numbers)` as `(rows, columns)`, with NaN for the categories."""
        places = {column: at for at, column in enumerate(self._number_columns.tolist())}
        return gather(numbers.T, indices(places.get(at, -1) for at in range(self.kind.columns)), torch.nan).T

    def fit(self, examples: Examples, is_used: Tensor, held_out: Tensor, shown: Tensor) -> None:
        """Fit all but the model. `shown` is the `held_out` rows with some cells hidden."""
        kind, hidden = self.kind, held_out.where(shown.isnan(), torch.nan)
        cells, target = kind.cells(shown), kind.cells(hidden)
        self.centroids.fit(examples, is_used, cells, target)
        local = kind.as_prediction(self.centroids(cells))
        if self.model is None:
            kind.fit_spikes(local, local, hidden)
        else:
            self._lay_out(self.model, examples)
            self._fit_blend(self._ask_model(self.model, shown)[1], self._linear(local), target)
        estimate = self(shown)
        if self.model is None or self.model.numbers is None:
            errors = (hidden - estimate.values) * torch.tensor(kind.is_number)
            spreads = errors.square().nanmean(0).sqrt().nan_to_num()
            # One column has too few hidden cells to show its tails, so all share their shape.
            levels = torch.tensor([1 - COVERAGE, 1 + COVERAGE], dtype=torch.float64) / 2
            self.margins = (errors / spreads).nanquantile(levels).nan_to_num()[:, None] * spreads
        else:
            self._fit_tails(shown, hidden, estimate)

    def _lay_out(self, model: ConditionalModel, examples: Examples) -> None:
        places, start = {}, self.numbers
        for group, span in model.category_groups():
            for column, values, is_drawn in zip(
                model.order[span].tolist(), group.values, group.is_drawn, strict=True
            ):
                places |= {(column, int(values[at])): start + at for at in is_drawn.nonzero()[:, 0].tolist()}
                start += len(values)
        columns = self.kind.feature_columns().tolist()
        self.sources = indices(
            at if at < self.numbers else places.get((column, at - columns.index(column)), -1)
            for at, column in enumerate(columns)
        )
        holders = None if examples.holders is None else examples.holders.numpy()
        found = [_find_modes(examples.inputs[:, at].numpy(), holders) for at in self._number_columns]
        self.has_few_values, self.has_modes = (
            torch.tensor(found).float().view(-1, 2).T.contiguous()[:, :, None]
        )

    def _fit_blend(self, expected: Tensor, local: Tensor, target: Cells) -> None:
        """By least squares for each column, shrunk towards that of all columns, and that towards a half."""
        kind, columns = self.kind, self.kind.feature_columns()
        actual = self._linear(kind.as_prediction(target.features))
        step, error = (target.masked(own - expected).clamp(-5, 5) for own in (local, actual))
        gains, sizes, counts = (
            torch.zeros(kind.columns).index_add_(0, columns, own.sum(0))
            for own in (
                step * error,
                step * step,
                target.masked(torch.ones(())) / columns.bincount()[columns],
            )
        )
        shares = (gains / (sizes + 1e-9)).clamp(0, 1)
        overall = _shrunk((shares * counts).sum() / counts.sum().clamp(min=1), counts.sum(), 0.5)
        self.blend = _shrunk(shares, counts, overall)[columns]

    def _fit_tails(self, shown: Tensor, hidden: Tensor, estimate: Estimate) -> None:
        """For each number, the tails at which intervals hold nearest to `COVERAGE` of the hidden cells."""
        columns, tails = self._number_columns, torch.tensor(_TAILS, dtype=torch.float64)
        ends = self._quantiles(shown, estimate, torch.cat([tails, 1 - tails]).expand(self.numbers, -1))
        (lows, highs), fills, actual = (
            ends.chunk(2, 2),
            estimate.values[:, columns, None],
            hidden[:, columns, None],
        )
        held = ((lows.minimum(fills) <= actual) & (actual <= highs.maximum(fills))).sum(0).T.double()
        counts = (~actual.isnan()).sum((0, 2))
        overall = held.sum(1, keepdim=True) / counts.sum().clamp(min=1)
        misses = (_shrunk(held / counts.clamp(min=1), counts, overall) - COVERAGE).abs()
        self.tails = tails[(misses + 0.1 * (tails[:, None] - (1 - COVERAGE) / 2).abs()).argmin(0), None]


def _shrunk(estimates: Tensor, counts: Tensor, prior: Tensor | float) -> Tensor:
    return prior + (estimates - prior) * counts / (counts + _PRIOR_CELLS)


def _find_modes(cells: np.ndarray, holders: np.ndarray | None) -> tuple[bool, bool]:
    """Whether a few common values hold nearly all `cells`, and whether that is so or one is a spike."""
    (values, counts), given = common_values(cells, holders), cells[~np.isnan(cells)]
    first, second = np.sort(np.r_[0, 0, counts])[:-3:-1]
    has_spike = bool(first >= max(1, _SPIKE_SHARE * len(given), _SPIKE_LEAD * second))
    if len(values) < 2 or np.sort(counts)[-_MAX_MODES:].sum() < _FEW_VALUES_SHARE * len(given):
        return False, has_spike
    # On a scale such as 1 to 5, rounding the mean does as well, unless that gives a rare value.
    is_scale = np.diff(values).min() == np.median(np.diff(values)) == 1
    has_few = not (is_scale and _MIN_ODDS * np.count_nonzero(given == given.mean().round()) >= first)
    return has_few, has_few or has_spike
