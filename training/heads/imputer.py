"""The filling head of tables: what a Gaussian expects in the gaps, and a network that corrects it.

The Gaussian is exact where columns go together linearly, which a network needs many rows to learn.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..data.examples import Examples
from ..data.noise import hidden
from ..features import Cells, DataKind
from ..layers.backbones import mlp
from ..layers.onnx_loop import redone, repeat
from ..layers.prototypes import leading_axes
from .budget import Head, TrainingBudget

_MOST_AXES = 96
_SOLVER_TURNS = 12
_SOLVED = 1e-18
_GAUSSIAN_ROWS = 5000
_EM_STEPS = 8
_HIDDEN = 128
_BATCH = 128
_BATCHES_AT_ONCE = 16
_STEPS = 2500
_FEATURE_EPOCHS = 3000  # epochs times features: with more features, a network learns rows by heart sooner
_LEAST_EPOCHS = 60
_WORK = 3e5  # steps times features
_HEAD = Head("filler of gaps", rate=6e-3)
_RIDGE = 0.3


class Gaussian(nn.Module):
    """Probabilistic PCA. Its precision matrix is `I - axes @ axes.T`, up to a factor."""

    mean: Tensor  # (width,)
    axes: Tensor  # (width, axes)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("axes", torch.empty(0))

    def forward(self, cells: Cells) -> Tensor:
        """The features with each gap at its conditional mean, found by conjugate gradients."""
        assert cells.given is not None
        gaps, (width, count) = 1 - cells.given, self.axes.shape
        # On all but a wide table, one square matrix is less work than two thin ones.
        square = torch.eye(int(width)) - self.axes @ self.axes.T if width <= 2 * count else None

        def pushed(values: Tensor) -> Tensor:
            """`values` times the precision matrix, at the gaps."""
            return (values - values @ self.axes @ self.axes.T if square is None else values @ square) * gaps

        def dot(left: Tensor, right: Tensor) -> Tensor:
            return (left * right).sum(1, keepdim=True) + _SOLVED

        def turn(
            _: Tensor, filled: Tensor, rest: Tensor, heading: Tensor, size: Tensor
        ) -> tuple[Tensor, ...]:
            change = pushed(heading)
            length = size / dot(heading, change)
            rest = rest - length * change
            left = dot(rest, rest)
            return filled + length * heading, rest, rest + left / size * heading, left

        start = cells.features + gaps * self.mean
        rest = pushed(self.mean - start)
        return repeat(turn, torch.tensor(_SOLVER_TURNS), start, rest, rest, dot(rest, rest))[0]

    def fit(self, cells: Cells) -> None:
        """With gaps, by stochastic EM: each step learns from rows whose gaps were drawn from the last."""
        assert cells.given is not None
        rows, width = cells.features.shape
        ridge = 1e-3 + _RIDGE * min(width, rows) / rows
        spread, floor = self._place(cells.features, ridge)
        if cells.given.all():
            return
        cells = cells.take(torch.arange(rows).repeat(max(1, min(8, 2**16 // (rows * width)))))
        for _ in range(_EM_STEPS if width <= 4 * _MOST_AXES else 1):
            # Matheron's rule: a free draw, moved to agree with the given cells, is a conditional draw.
            free = torch.randn(len(cells.features), len(spread)) @ spread
            free += floor**0.5 * torch.randn_like(free)
            drawn = free + self(Cells(cells.masked(cells.features - free), cells.given))
            spread, floor = self._place(drawn, ridge)

    def _place(self, features: Tensor, ridge: float) -> tuple[Tensor, float]:
        """Returns the axes `(axes, width)`, each as long as its deviation, and the variance off them."""
        self.mean = features.mean(0)
        axes, variances, floor = leading_axes(features - self.mean, _MOST_AXES)
        self.axes = axes * (variances / (variances + floor + ridge)).sqrt()
        return (axes * variances.sqrt()).T, floor


class Imputer(nn.Module):
    def __init__(self, kind: DataKind) -> None:
        super().__init__()
        self.gaussian = Gaussian()
        self.network = mlp([2 * kind.width, _HIDDEN, _HIDDEN, kind.width], nn.SiLU)
        for weights in self.network[-1].parameters():
            nn.init.zeros_(weights)

    def forward(self, kind: DataKind, cells: Cells) -> Tensor:
        """A prediction `(rows, width)`, which holds only at the gaps."""

        def guess(rows: Tensor) -> Tensor:
            start, read = self._started(kind, cells.take(rows))
            return start + self.network(read)

        return redone(cells.features, cells.is_holed, guess)

    def _started(self, kind: DataKind, cells: Cells) -> tuple[Tensor, Tensor]:
        """The Gaussian's prediction, and what the network reads."""
        assert cells.given is not None
        expected = self.gaussian(cells)
        return kind.as_prediction(expected), torch.cat([expected, 1 - cells.given], 1)

    def fit(self, examples: Examples, effort: TrainingBudget) -> None:
        kind = examples.kind
        self.gaussian.fit(examples.sample(_GAUSSIAN_ROWS).cells())

        def batches() -> Iterator[tuple[Tensor, ...]]:
            while True:
                clean = examples.cells(torch.randint(len(examples), (_BATCH * _BATCHES_AT_ONCE,)))
                holed = hidden(kind, clean, 0.05 + 0.35 * torch.rand(len(clean.features), 1))
                with torch.no_grad():
                    start, read = self._started(kind, holed)
                parts = start, read, clean.features, clean.masked(1 - holed.masked(torch.ones(())))
                yield from zip(*(part.split(_BATCH) for part in parts), strict=True)

        stream = batches()

        def loss() -> Tensor:
            start, read, features, asked = next(stream)
            return kind.loss(start + self.network(read), Cells(features, asked)).mean()

        per_epoch = len(examples) / _BATCH
        epochs = max(_LEAST_EPOCHS, _FEATURE_EPOCHS / max(3, kind.width))
        steps = effort.steps(min(_STEPS, epochs * per_epoch, _WORK / kind.width), per_epoch)
        for _ in effort.train(_HEAD, loss, self.network.parameters(), steps):
            pass
