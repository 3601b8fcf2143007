"""The conditional model's groups of like columns: how each reads its cells, and its output distribution.

Cells are `(columns, rows)` and a group's outputs are `(columns, outputs, rows)`. With the rows last, ONNX
Runtime broadcasts over long runs of memory. `at`, `(columns, 1)`, says which of a group's columns they are.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from ...layers import FittedModule
from ...onnx_ops import look_up, recompute_rows
from ...structure.tensors import fill_nan
from .copula import Copula, Normal
from .ranks import MAX_SCORE, Ranked, RankTransform

LOGISTICS = 8
NEVER = -1e4  # a logit
_LOG_SCALES = (-6.0, 2.0)
_EXPONENTS = (-40.0, 15.0)

Summary = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From some cells' distributions, as values and weights `(cells, any)`, and their `at`, to a row for each."""


class Group(FittedModule):
    """Columns whose hidden layers and outputs are computed together. Each column has weights of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = Layers()

    def __len__(self) -> int:
        return len(self.layers.offsets)


class Layers(FittedModule):
    """For each target column, a residual network from the sum of the visible cells' embeddings."""

    offsets: Tensor  # (columns, 1, hidden)
    first: Tensor  # (columns, hidden, hidden)
    first_biases: Tensor  # (columns, 1, hidden)
    second: Tensor
    second_biases: Tensor
    last: Tensor  # (columns, hidden, outputs)
    last_biases: Tensor  # (columns, outputs, 1)

    def forward(self, context: Tensor, at: Tensor | None) -> Tensor:
        """The outputs for `context`, `(columns or 1, rows, hidden)`. With no `at`, those of every column."""

        def own(weights: Tensor, dtype: torch.dtype = context.dtype) -> Tensor:
            return (weights if at is None else weights.index_select(0, at[:, 0])).to(dtype)

        hidden = (context + own(self.offsets)).relu_()
        hidden = (hidden @ own(self.first)).add_(own(self.first_biases)).relu_()
        hidden = hidden + (hidden @ own(self.second)).add_(own(self.second_biases)).relu_()
        outputs = hidden @ own(self.last)
        outputs = _Transpose.apply(outputs) if outputs.requires_grad else outputs.transpose(1, 2)
        return outputs.float() + own(self.last_biases, torch.float32)


class _Transpose(torch.autograd.Function):
    """Swaps the last two axes, in memory too. With strided gradients, a step takes a third longer."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return values.mT.contiguous()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0].mT.contiguous()


def _draw_class(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """A class `(columns, 1, rows)` for `probabilities`, which need not sum to 1. None is drawn that has 0."""
    cumulative = probabilities.cumsum(1)
    threshold = cumulative[:, -1:] * uniform.clamp(1e-7, 1 - 1e-6)
    return (cumulative < threshold).float().sum(1, keepdim=True).long()


class Categories(Group):
    """A softmax over a column's common values, and one more class for all its rare and unknown ones."""

    classes: (
        Tensor  # (columns, values + 2): the class of an unknown value, of each known one, and of any more
    )
    values: Tensor  # (columns, classes)
    shares: Tensor  # (columns, classes)
    is_drawn: Tensor  # (columns, classes, 1), as a float

    def read(self, cells: Tensor) -> Tensor:
        """The classes of all the columns' `cells`, which hold no NaN."""
        return self.classes.gather(1, (cells + 1).clamp(0, self.classes.shape[1] - 1).long())

    def bins(self, classes: Tensor, at: Tensor) -> Tensor:
        """`classes` numbered across the columns."""
        return classes + at * self.values.shape[1]

    def likelihoods(self, outputs: Tensor, classes: Tensor) -> Tensor:
        """The probability of each cell's class."""
        return outputs.softmax(1).gather(1, classes[:, None])[:, 0]

    def draw(self, outputs: Tensor, uniform: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        """Common values of one column, `(1, rows)`, and their bins, from `uniform` draws `(2, rows)`."""
        chances = (outputs + self._exclusions.index_select(0, at[:, 0])).softmax(1)
        bins = self.bins(_draw_class(chances, uniform[:1])[:, 0], at)
        return look_up(self.values.flatten(), bins), bins

    def common_probabilities(self, outputs: Tensor) -> Tensor:
        """Each class's probability, among the common values alone."""
        return (outputs + self._exclusions).softmax(1)

    @property
    def _exclusions(self) -> Tensor:
        return (1 - self.is_drawn) * NEVER


class Neighbours(NamedTuple):
    """What a number sees of the other numbers, beside their embeddings."""

    scores: Tensor  # (columns, regressors, rows), with 0 for a hidden cell
    copies: Tensor  # (columns, copies, rows): the values that it may repeat, with NaN for a hidden cell
    normal: Normal  # the copula's, of its score


class Mixture(NamedTuple):
    """A number's distribution: over its exact values, copies of other cells, and logistics of its score."""

    weights: Tensor  # (columns, exact + copies + LOGISTICS, rows)
    means: Tensor  # (columns, LOGISTICS, rows)
    log_scales: Tensor


class Numbers(Group):
    """A `Mixture` for each number, around the copula's normal. A gated sum of its regressors moves it."""

    regressors: Tensor  # (columns, regressors): the numbers that are most correlated with it
    copied: Tensor  # (columns, copies): those that it often equals, padded with itself

    def __init__(self) -> None:
        super().__init__()
        self.ranks, self.copula = RankTransform(), Copula()
        self.judging_copula = Copula()  # of the numbers that are judged, if some are not

    def mixture(self, outputs: Tensor, seen: Neighbours) -> Mixture:
        """The distribution that the network's `outputs` stand for."""
        exact, copies = self.ranks.exact.shape[1], self.copied.shape[1]
        sizes = [exact + copies + LOGISTICS, LOGISTICS, LOGISTICS, self.regressors.shape[1] + 1]
        logits, means, log_scales, gates = outputs.split(list(map(int, sizes)), 1)
        if copies:
            logits = logits + pad(seen.copies.isnan().float() * NEVER, (0, 0, int(exact), LOGISTICS))
        centres, log_widths = seen.normal.centres[:, None], seen.normal.log_widths[:, None]
        means = means + (gates * torch.cat([seen.scores, centres], 1)).sum(1, keepdim=True)
        return Mixture(
            logits.softmax(1),
            centres + means * log_widths.exp(),
            (log_scales + log_widths).clamp(*_LOG_SCALES),
        )

    def likelihoods(self, mixture: Mixture, cells: Tensor, ranked: Ranked, seen: Neighbours) -> Tensor:
        """The probability of each of `cells`: the sum over every component that covers it."""
        weights, exact = mixture.weights, int(self.ranks.exact.shape[1])
        sharpness = (-mixture.log_scales).exp()
        distances, half_widths = (ranked.scores[:, None] - mixture.means).abs(), ranked.half_widths[:, None]
        # The difference of two sigmoids, in a form that keeps its precision far out in a tail.
        near, far = (
            ((edge - distances) * sharpness).clamp(*_EXPONENTS).exp() for edge in (half_widths, -half_widths)
        )
        found = (weights[:, -LOGISTICS:] * (near - far) / ((1 + near) * (1 + far))).sum(1)
        found = found + weights.gather(1, ranked.classes[:, None])[:, 0] * (ranked.classes < exact).float()
        if self.copied.shape[1]:
            found = found + (weights[:, exact:-LOGISTICS] * (seen.copies == cells[:, None]).float()).sum(1)
        return found

    def draw(self, outputs: Tensor, uniform: Tensor, seen: Neighbours, at: Tensor) -> Tensor:
        """Values of one column, `(1, rows)`, from `uniform` draws `(2, rows)`."""
        exact, copies = int(self.ranks.exact.shape[1]), int(self.copied.shape[1])
        mixture = self.mixture(outputs, seen)
        chosen, within = _draw_class(mixture.weights, uniform[:1]), uniform[1:].clamp(1e-5, 1 - 1e-5)
        logistic = (chosen - (exact + copies)).clamp(min=0)
        spread = mixture.log_scales.gather(1, logistic).exp() * (within / (1 - within)).log()
        values = self.ranks.inverse((mixture.means.gather(1, logistic) + spread)[:, 0], at)
        values, first = self.ranks.rounded(values, at), chosen[:, 0]
        if copies:
            repeated = seen.copies.gather(1, (chosen - exact).clamp(0, copies - 1))[:, 0]
            values = torch.where(first < exact + copies, repeated, values)
        listed = look_up(self.ranks.exact.flatten(), at * exact + first.clamp(max=exact - 1))
        return torch.where(first < exact, listed, values)

    def summarise(
        self, mixture: Mixture, seen: Neighbours, is_wanted: Tensor, points: int, summary: Summary, size: int
    ) -> Tensor:
        """`(rows, columns, size)`: a `summary` of each cell that `is_wanted`, and 0 for the others.

        Each logistic stands as so many equally likely `points`.
        """
        columns, levels = len(self), (torch.arange(points) + 0.5) / points
        weights, means, log_scales, copies = (
            own.permute(2, 0, 1).flatten(0, 1) if own.shape[1] else None for own in (*mixture, seen.copies)
        )

        def compute(cells: Tensor) -> Tensor:
            assert weights is not None and means is not None and log_scales is not None
            at, own = (cells % columns)[:, None], weights[cells]
            scores = means[cells][:, :, None] + log_scales[cells].exp()[:, :, None] * levels.logit()
            values = [embedding(at[:, 0], self.ranks.exact), self.ranks.inverse(scores.flatten(1), at)]
            if copies is not None:  # a hidden one has no weight
                values.insert(1, fill_nan(copies[cells], values[0][:, :1]))
            shared = (own[:, -LOGISTICS:, None] + torch.zeros(points)).flatten(1) / points
            return summary(torch.cat(values, 1), torch.cat([own[:, :-LOGISTICS], shared], 1).double(), at)

        chosen = is_wanted.T.flatten()
        zeros = chosen[:, None].double() * torch.zeros(size, dtype=torch.float64)
        return recompute_rows(zeros, chosen, compute).view(-1, columns, size)

    def neighbours(self, scores: Tensor, cells: Tensor, normal: Normal, at: Tensor) -> Neighbours:
        """From all the numbers' `scores` and `cells`, in which hidden ones are 0 and NaN.

        `normal` is the copula's, for the columns `at`.
        """
        buffers = self.regressors, self.copied, self.copula.means, self.copula.spreads
        regressors, copied, means, spreads = (own.index_select(0, at[:, 0]) for own in buffers)
        normal = Normal(means + spreads * normal.centres, normal.log_widths + spreads.log())
        return Neighbours(
            embedding(regressors, scores.clamp(-MAX_SCORE, MAX_SCORE)), embedding(copied, cells), normal
        )
