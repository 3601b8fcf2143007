"""Kohonen (1982): competitive learning, in which the winner takes all of a row, or most of it.

    w_y += η (x - w_y) K(ρ(x, w_y))

The rank kernel is that of the neural gas (Martinetz, Berkovich and Schulten, 1993).
"""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ..layers.prototypes import kmeans_plusplus, squared_distances
from ..options import Auto, BatchSize, Epochs, GenerativeOptions, auto, count_steps, option
from .base import Cells, Trainer
from .kmeans import KMeans

_START_ROWS = 2048
_STEPS = 1200
_DECAY_SHARE = 0.5  # the share of the schedule in which the kernel and the rate fall
_MIN_WIDTH = 1e-3  # of the kernel's first width
_MIN_RATE = 0.03  # of the first rate
_FORGETTING = 0.02  # λ, of the moving average
_PATIENCE = 100  # steps


class KohonenOptions(GenerativeOptions):
    """The options of `kohonen`."""

    rule: Literal["wtm", "wta"] = option(
        "wtm", "Whether the winner takes most, by a shrinking kernel, or takes all."
    )
    kernel: Literal["rank", "gaussian"] = option(
        "rank", "With wtm, a centre's share falls with its rank or its squared distance."
    )
    start: Literal["k-means++", "random"] = option(
        "k-means++", "The first centres: rows that lie apart, or random weights."
    )
    epochs: Epochs | Auto = auto("The most passes; auto is 1,200 steps. It stops once the loss has settled.")
    batch_size: BatchSize = 128
    learning_rate: float = option(0.5, "The first rate η, which then falls.", gt=0, le=1)


class Kohonen(KMeans):
    """Cluster centres by competitive learning. A code is the row's membership of each cluster."""

    Options = KohonenOptions

    def fit(self, trainer: Trainer) -> None:
        options, examples = self.options, trainer.examples
        sample = examples.sample(_START_ROWS).cells()
        if options.clusters == "auto":
            self.record_options(clusters=self.choose_cluster_count(sample))
        centres = kmeans_plusplus(sample.features, self.code_size)  # (clusters, width)
        if options.start == "random":
            centres = 3 * sample.features.std() * torch.randn_like(centres)
        size = min(options.batch_size, len(examples))
        steps = count_steps(options.epochs, options.batch_size, _STEPS, len(examples))

        average, lowest, waited = None, math.inf, 0
        batches = zip(trainer.schedule(steps), examples.shuffled(size), strict=False)
        for step, (fraction, index) in enumerate(batches):
            cells, decay = examples.cells(index), min(1, fraction / _DECAY_SHARE)
            squares = squared_distances(cells, centres)  # (rows, clusters)
            shares = self._kernel(squares, _MIN_WIDTH**decay).T
            totals = shares.sum(1, keepdim=True) if cells.observed is None else shares @ cells.observed
            rate = options.learning_rate * _MIN_RATE ** (decay**4)  # mostly once the kernel is narrow
            centres += rate * (shares @ cells.features - totals * centres) / totals.clamp(min=1)

            loss = float(squares.amin(1).mean())
            average = loss if average is None else (1 - _FORGETTING) * average + _FORGETTING * loss
            lowest, waited = (average, 0) if average < lowest or decay < 1 else (lowest, waited + 1)
            if step % (steps // 50 + 1) == 0:
                trainer.record(average)
            if waited > _PATIENCE:
                break
        self.centres.place(centres, sample)

    def _kernel(self, squares: Tensor, width: float) -> Tensor:
        """K, `(rows, clusters)`: 1 for a row's winner. `width` falls from 1."""
        winners = one_hot(squares.argmin(1), self.code_size).float()
        if self.options.rule == "wta" or width <= _MIN_WIDTH:
            return winners
        if self.options.kernel == "rank":
            exponent = squares.argsort(1).argsort(1) / (self.code_size / 2 * math.sqrt(width))
        else:
            excess = squares - squares.amin(1, keepdim=True)
            # At first it spans each row's farthest centre, so that none is out of reach.
            exponent = excess / (excess.amax(1, keepdim=True) * width + 1e-30)
        # The winner leads by a half however near the others are, or coinciding centres could never separate.
        return (winners + (-exponent.clamp(max=40)).exp()) / 2

    def encode(self, cells: Cells) -> Tensor:
        squares = squared_distances(cells, self.centres.points[: self.code_size])
        return self.centres.assign(squares, costs=squares)["memberships"]

    def features_of(self, codes: Tensor, centres: Tensor) -> Tensor:
        """The centres, mixed by membership."""
        shares = codes.relu() + 1e-12
        return shares / shares.sum(1, keepdim=True) @ centres[: self.code_size]

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        return self.centres.assign(self.centres.squared_distances(cells))
