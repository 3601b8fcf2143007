"""Draws a table's labels for generated rows, each from the row's cells and the labels before it."""

from collections.abc import Sequence
from math import nan

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...data.schema import Column
from ...data.schema.column import CHOICE_KINDS
from ...metrics.labels import UNLABELLED
from ..data.augment import with_missing_flags
from ..data.examples import Examples
from ..features import DataKind
from ..features.common_values import MIN_ROWS, common_values
from ..features.grid import NO_GRID, round_to_grid
from ..features.marginals import Marginal
from ..layers.backbones import mlp
from ..onnx_ops import look_up, normal_cdf, search_sorted
from ..trainer.loop import Objective
from .budget import TrainingBudget

_BINS, _HIDDEN = 40, (96, 96)
_MAX_CELLS = 2**23  # of features to learn from
_BATCH_ROWS, _LEARNING_RATE = 256, 0.01
_EPOCHS, _STEPS = 12, (60, 500)  # few enough that it learns no one row's label, within these steps


class _Label(nn.Module):
    """One label's distribution over its bins: each a class, an interval of a number, or the blank."""

    def __init__(self, column: Column, cells: np.ndarray, holders: np.ndarray | None, width: int) -> None:
        super().__init__()
        if is_choice := column.kind in CHOICE_KINDS:
            starts = common_values(np.where(cells < 0, nan, cells), holders)[0]
            lengths, grid = np.zeros_like(starts), NO_GRID
        else:
            marginal = Marginal.fit(cells, holders)
            starts, lengths = marginal.intervals(marginal.cuts(_BINS, exact=marginal.is_discrete(_BINS)))
            grid = marginal.grid
        if np.isnan(cells).sum() >= MIN_ROWS or not len(starts):
            starts, lengths = np.append(starts, nan), np.append(lengths, 0)
        self.is_choice = is_choice
        self.starts, self.lengths = (nn.Buffer(torch.tensor(own)) for own in (starts, lengths))
        self.grid = nn.Buffer(torch.tensor(grid, dtype=torch.float64)[:, None])
        bins = self.bins_of(cells)
        shares = (bins[bins >= 0].bincount(minlength=len(starts)) + 0.1).float()
        shares /= shares.sum()
        self.log_shares = nn.Buffer(shares.log())
        # A number's bins are in order, so a Gaussian over their normal scores shapes them all at once.
        scores = torch.special.ndtri(shares.cumsum(0) - shares / 2)
        self.is_ordered = nn.Buffer(self.starts.isfinite().float() * (not is_choice))
        self.scores = nn.Buffer(scores * self.is_ordered)
        self.network = mlp([width, *_HIDDEN, len(starts) + 2], nn.SiLU)
        for weights in self.network[-1].parameters():
            nn.init.zeros_(weights)

    def bins_of(self, cells: np.ndarray) -> Tensor:
        """Each encoded cell's bin, or `UNLABELLED` for one that is never drawn."""
        starts = self.starts.numpy()
        if self.is_choice:
            bins = np.where(np.isin(cells, starts), starts.searchsorted(cells), UNLABELLED)
        else:
            bins = (starts.searchsorted(cells, "right") - 1).clip(min=0)
        blank = len(starts) - 1 if np.isnan(starts[-1]) else UNLABELLED
        return torch.from_numpy(np.where(np.isnan(cells), blank, bins))

    def logits(self, features: Tensor) -> Tensor:
        """`(rows, bins)`."""
        hidden = self.network(features)
        mean, log_precision, own = hidden[:, :1], hidden[:, 1:2].clamp(max=4), hidden[:, 2:]
        if self.is_choice:
            return self.log_shares + own
        ratios = (self.scores.square() - ((self.scores - mean) * log_precision.exp()).square()) / 2
        return self.log_shares + own + (ratios + log_precision) * self.is_ordered

    def features(self, bins: Tensor) -> Tensor:
        """What the later labels read of this one, `(rows, bins + 1)`."""
        one_hot = (bins[:, None] == torch.arange(len(self.starts))).float()
        return torch.cat([one_hot, one_hot @ self.scores[:, None]], 1)

    def values(self, bins: Tensor, uniform: Tensor) -> Tensor:
        """An encoded cell from within each of `bins`, `(rows, 1)`."""
        values = look_up(self.starts, bins) + look_up(self.lengths, bins) * uniform.double()
        return round_to_grid(values[:, None], self.grid)


class LabelSampler(nn.Module):
    """It is fitted after all else and read by nothing else, so a label is still never an input."""

    def __init__(
        self, kind: DataKind, columns: Sequence[Column], cells: np.ndarray, holders: np.ndarray | None
    ) -> None:
        """`cells` are the training rows' encoded labels, `(rows, labels)`."""
        super().__init__()
        self.kind, self.labels, width = kind, nn.ModuleList(), 2 * kind.width
        for column, own in zip(columns, cells.T, strict=True):
            self.labels.append(label := _Label(column, own, holders, width))
            width += len(label.starts) + 1
        self.noise_width = 2 * len(columns)
        self.condition_bins: dict[int, Tensor] = {}  # for the label that is a condition: each class's bin

    @property
    def _chain(self) -> list[_Label]:
        return [label for label in self.labels if isinstance(label, _Label)]

    def condition_on(self, at: int, classes: np.ndarray) -> None:
        """Say that the label `at` is the model's condition, whose classes are these encoded cells."""
        self.condition_bins[at] = self._chain[at].bins_of(classes)

    def _features(self, inputs: Tensor) -> Tensor:
        return with_missing_flags(self.kind, self.kind.cells(inputs))

    def fit(self, examples: Examples, budget: TrainingBudget) -> None:
        """Learn from the examples' `labels`, all at once, since each is given the real ones before it."""
        examples = examples.sample(max(_BATCH_ROWS, _MAX_CELLS // self.kind.width))
        bins = [
            label.bins_of(cells.numpy()) for label, cells in zip(self._chain, examples.labels.T, strict=True)
        ]
        inputs = examples.inputs.clone()
        inputs[::2, self.kind.columns :] = nan  # a new row has text only if that is given
        features, size = self._features(inputs), min(_BATCH_ROWS, len(examples))

        def loss(rows: Tensor) -> Tensor:
            known, total = features[rows], torch.zeros(())
            for label, own in zip(self._chain, bins, strict=True):
                total = total + cross_entropy(
                    label.logits(known), own[rows], ignore_index=UNLABELLED, reduction="sum"
                )
                known = torch.cat([known, label.features(own[rows])], 1)
            return total / size

        steps_per_epoch, batches = len(examples) / size, examples.shuffled(size)
        budget.trainer(examples).optimise(
            [Objective(self.labels.parameters(), loss)],
            lambda _: next(batches),
            steps=budget.steps(min(max(_EPOCHS * steps_per_epoch, _STEPS[0]), _STEPS[1]), steps_per_epoch),
            learning_rate=_LEARNING_RATE,
        )

    def forward(self, inputs: Tensor, noise: Tensor, condition: Tensor | None = None) -> Tensor:
        """The encoded labels of `inputs`, `(rows, labels)`, from standard normal `noise`."""
        features, uniform, drawn = self._features(inputs), normal_cdf(noise), []
        for at, label in enumerate(self._chain):
            cumulative = label.logits(features).softmax(1).cumsum(1)
            bins = search_sorted(cumulative[:, :-1], uniform[:, 2 * at, None])
            if condition is not None and at in self.condition_bins:
                asked = look_up(self.condition_bins[at], condition.clamp(min=0))
                bins = torch.where((condition >= 0) & (asked >= 0), asked, bins)
            drawn.append(label.values(bins, uniform[:, 2 * at + 1]))
            features = torch.cat([features, label.features(bins)], 1)
        return torch.cat(drawn, 1)
