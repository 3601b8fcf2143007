"""The imputer of tables: a Gaussian's conditional mean at the missing cells, and a network that corrects it.

The Gaussian is exact where columns are related linearly, which a network needs many rows to learn.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..features import Cells, DataKind
from ..layers import FittedModule
from ..layers.backbones import mlp
from ..layers.prototypes import principal_axes
from ..onnx_ops import repeat
from ..trainer.loop import Objective
from .budget import WEIGHT_DECAY, TrainingBudget

_MAX_AXES = 96
_SOLVER_ITERATIONS = 12
_GAUSSIAN_ROWS = 5000
_EM_STEPS = 8
_RIDGE = 0.3
_HIDDEN = 128
_LEARNING_RATE = 6e-3
_BATCH_SIZE = 128
_BATCHES_AT_ONCE = 16  # that the Gaussian solves for in one call
_SHRINKAGE_ROWS = 150  # with this many rows, the network's correction is halved
_MAX_STEPS = 2500
_FEATURE_EPOCHS = 3000  # epochs times features: with more features, a network memorises rows sooner
_MIN_EPOCHS = 60
_COMPUTE_BUDGET = 3e5  # steps times features


class ProbabilisticPCA(FittedModule):
    """A Gaussian whose precision matrix is `I - axes @ axes.T`, up to a factor."""

    mean: Tensor  # (width,)
    axes: Tensor  # (width, axes)

    def forward(self, cells: Cells) -> Tensor:
        """The features with each missing one at its conditional mean, found by conjugate gradients."""
        assert cells.observed is not None
        missing, (width, count) = 1 - cells.observed, self.axes.shape
        # On all but a wide table, one square matrix is less work than two thin ones.
        square = torch.eye(int(width)) - self.axes @ self.axes.T if width <= 2 * count else None

        def times_precision(values: Tensor) -> Tensor:
            product = values - values @ self.axes @ self.axes.T if square is None else values @ square
            return product * missing

        def dot(left: Tensor, right: Tensor) -> Tensor:
            return (left * right).sum(1, keepdim=True) + 1e-18  # so that a solved row divides safely

        def iterate(_: Tensor, guess: Tensor, residual: Tensor, direction: Tensor, error: Tensor) -> list:
            change = times_precision(direction)
            length = error / dot(direction, change)
            residual = residual - length * change
            new_error = dot(residual, residual)
            return [guess + length * direction, residual, residual + new_error / error * direction, new_error]

        start = cells.features + missing * self.mean
        first = times_precision(self.mean - start)
        return repeat(iterate, torch.tensor(_SOLVER_ITERATIONS), start, first, first, dot(first, first))[0]

    def fit(self, cells: Cells) -> None:
        """Fit by stochastic EM: each step learns from rows whose missing cells were drawn from the last."""
        assert cells.observed is not None
        rows, width = cells.features.shape
        ridge = 1e-3 + _RIDGE * min(width, rows) / rows
        loadings, noise_variance = self._maximise(cells.features, ridge)
        if cells.observed.all():
            return
        cells = cells.take(torch.arange(rows).repeat(max(1, min(8, 2**16 // (rows * width)))))
        for _ in range(_EM_STEPS if width <= 4 * _MAX_AXES else 1):
            # Matheron's rule: a free draw, moved to agree with the observed cells, is a conditional draw.
            free = torch.randn(len(cells.features), len(loadings)) @ loadings
            free += noise_variance**0.5 * torch.randn_like(free)
            conditional = free + self(Cells(cells.masked(cells.features - free), cells.observed))
            loadings, noise_variance = self._maximise(conditional, ridge)

    def _maximise(self, features: Tensor, ridge: float) -> tuple[Tensor, float]:
        """Fit to complete `features`. Returns the loadings `(axes, width)` and the variance off the axes."""
        self.mean = features.mean(0)
        axes, variances, noise_variance = principal_axes(features - self.mean, _MAX_AXES)
        self.axes = axes * (variances / (variances + noise_variance + ridge)).sqrt()
        return (axes * variances.sqrt()).T, noise_variance


class Imputer(nn.Module):
    """Predicts a row's missing cells from its observed ones."""

    def __init__(self, kind: DataKind) -> None:
        super().__init__()
        self.gaussian = ProbabilisticPCA()
        self.network = mlp([2 * kind.width, _HIDDEN, _HIDDEN, kind.width], nn.SiLU)
        for weights in self.network[-1].parameters():
            nn.init.zeros_(weights)

    def forward(self, kind: DataKind, cells: Cells) -> Tensor:
        """A prediction `(rows, width)`, which is valid only at the missing cells."""
        linear, inputs = self._linear_guess(kind, cells)
        return linear + self.network(inputs)

    def _linear_guess(self, kind: DataKind, cells: Cells) -> tuple[Tensor, Tensor]:
        """The Gaussian's prediction, and the network's inputs."""
        assert cells.observed is not None
        expected = self.gaussian(cells)
        return kind.as_prediction(expected), torch.cat([expected, 1 - cells.observed], 1)

    def fit(self, examples: Examples, sources: Sequence[Sequence[int]], budget: TrainingBudget) -> None:
        """Fit the Gaussian, then train the network to predict cells that are hidden at random.

        It is the user's cells that go missing, each with all the columns that have it among their `sources`.
        """
        kind, most = examples.kind, max(map(len, sources))
        by_feature = torch.tensor([[*own, *[own[0]] * (most - len(own))] for own in sources])[
            kind.feature_columns()
        ]
        self.gaussian.fit(examples.sample(_GAUSSIAN_ROWS).cells())

        def make_batches() -> Iterator[tuple[Tensor, ...]]:
            while True:
                clean = examples.cells(torch.randint(len(examples), (_BATCH_SIZE * _BATCHES_AT_ONCE,)))
                shares = 0.05 + 0.35 * torch.rand(len(clean.features))
                is_kept = torch.rand(int(by_feature.max()) + 1, len(shares)) >= shares
                kept = is_kept[by_feature].all(1).T.float()
                shown = Cells(clean.features * kept, clean.masked(kept))
                is_hidden = clean.masked(1 - shown.masked(torch.ones(())))
                parts = *self._linear_guess(kind, shown), clean.features, is_hidden
                yield from zip(*(part.split(_BATCH_SIZE) for part in parts), strict=True)

        def loss(batch: tuple[Tensor, ...]) -> Tensor:
            linear, inputs, features, is_hidden = batch
            return kind.loss(linear + self.network(inputs), Cells(features, is_hidden)).mean()

        batches, per_epoch = make_batches(), len(examples) / _BATCH_SIZE
        epochs = max(_MIN_EPOCHS, _FEATURE_EPOCHS / max(3, kind.width))
        steps = budget.steps(min(_MAX_STEPS, epochs * per_epoch, _COMPUTE_BUDGET / kind.width), per_epoch)
        objective = Objective(self.network.parameters(), loss, weight_decay=WEIGHT_DECAY)
        taken = budget.trainer(examples).optimise(
            [objective], lambda _: next(batches), steps=steps, learning_rate=_LEARNING_RATE
        )
        for weights in self.network[-1].parameters():  # from few rows, much of the correction is noise
            weights *= len(examples) / (len(examples) + _SHRINKAGE_ROWS)
        budget.warn_if_cut_short("imputer", taken, steps)
