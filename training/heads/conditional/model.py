"""`ConditionalModel`: one masked network, to which sampling, imputing and scoring are questions.

Each visible cell adds its embedding to the row's context, as in an order-agnostic NADE (Uria, Murray and
Larochelle, 2014). From the context, a small network for each column gives that column's distribution. The
columns lie in groups, categories first, and are drawn in that order. Cells are `(columns, rows)`.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from ...layers import FittedModule
from ...structure.derived import HeadColumn
from ...structure.tensors import flags, indices
from .copula import Copula, Normal
from .groups import Categories, Mixture, Neighbours, Numbers
from .masks import Mask
from .ranks import MAX_SCORE, Ranked

UNSURPRISING = -20.0  # nats
_LEAST_RATIO, _MOST_NATS = 1e-12, 80.0
_NATS_BEYOND = 3.0  # for each unit of a score past the greatest
_GROUP_SIZES = (12, 60, 200)  # categories of like sizes go together, so that a long one does not pad all


class Reading(NamedTuple):
    """Rows as the model reads them, in its own order of columns."""

    cells: Tensor  # (columns, rows), with 0 for a missing cell
    is_observed: Tensor  # (columns, rows)
    bins: Tensor  # (columns, rows): each cell's row of `embeddings`
    classes: list[Tensor]  # for each group of categories
    ranked: Ranked | None  # of the numbers

    def take(self, rows: Tensor) -> "Reading":
        """The rows at these indices."""

        def of(cells: Tensor) -> Tensor:
            return cells.gather(1, rows.expand(len(cells), -1))

        ranked = self.ranked and Ranked(*map(of, self.ranked))
        return Reading(
            of(self.cells), of(self.is_observed), of(self.bins), list(map(of, self.classes)), ranked
        )


class Prediction(NamedTuple):
    """Every cell's distribution."""

    logits: list[Tensor]  # for each group of categories
    mixture: Mixture | None
    seen: Neighbours | None


class ConditionalModel(FittedModule):
    """Its public methods take and give `(rows, columns)` of the `columns`, in their order."""

    embeddings: Tensor  # (1 + all bins, hidden): the first is 0, for a hidden cell
    first_bins: Tensor  # (groups,)
    hides: Tensor  # (columns, columns): [i, j] is 1 if i is missing whenever the state j is not 0

    def __init__(self, columns: Sequence[HeadColumn]) -> None:
        super().__init__()

        def group_of(at: int) -> int:
            size = columns[at].size
            return sum(size > most for most in _GROUP_SIZES) if size else len(_GROUP_SIZES) + 1

        def place(at: int) -> tuple[int, ...]:
            return group_of(at), not columns[at].is_sampled, not columns[at].is_state, columns[at].size

        order = sorted(range(len(columns)), key=place)
        self.columns = [columns[at] for at in order]
        self.order = nn.Buffer(indices(order), persistent=False)
        self.places = nn.Buffer(self.order.argsort(), persistent=False)
        groups = list(map(group_of, order))
        ends = accumulate(map(groups.count, sorted(set(groups))), initial=0)
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.categories = nn.ModuleList(Categories() for span in self.spans if self.columns[span][0].size)
        self.numbers = None if self.columns[-1].size else Numbers()

    @property
    def groups(self) -> list[Categories | Numbers]:
        """In the order of `spans`."""
        return [module for module in self.modules() if isinstance(module, Categories | Numbers)]

    def category_groups(self) -> list[tuple[Categories, slice]]:
        """Each group of categories, and where its columns lie. The numbers come after them."""
        pairs = zip(self.groups, self.spans, strict=True)
        return [(group, span) for group, span in pairs if isinstance(group, Categories)]

    def read(self, rows: Tensor) -> Reading:
        """Find each cell's bin."""
        cells = rows.T.index_select(0, self.order)
        is_missing = cells.isnan()
        cells, classes, bins, ranked = cells.masked_fill(is_missing, 0), [], [], None
        for group, span, first in zip(self.groups, self.spans, self.first_bins, strict=True):
            if isinstance(group, Categories):
                classes.append(group.read(cells[span]))
                bins.append(group.bins(classes[-1], _all_of(span)) + first)
            else:
                ranked = group.ranks(cells[span], _all_of(span))
                bins.append(ranked.bins + first)
        return Reading(cells, ~is_missing, torch.cat(bins), classes, ranked)

    def predict(self, reading: Reading, mask: Mask, noise: float = 0) -> Prediction:
        """Each cell's distribution, given the others that `mask` shows. Training adds `noise`."""
        is_shown, is_earlier = mask.is_shown, mask.is_earlier
        if is_earlier is None:
            shown = embedding(reading.bins * is_shown.long(), self.embeddings)  # (columns, rows, hidden)
            context = shown.sum(0, keepdim=True) - shown
        else:
            embedded, ones = embedding(reading.bins.T, self.embeddings), torch.ones(2 * [len(self.columns)])
            sees = ones.tril(-1) * is_earlier.T[:, None] + ones.fill_diagonal_(0) * is_shown.T[:, None]
            context = sees.to(embedded.dtype) @ embedded + noise * torch.randn_like(embedded[:, :1])
            context = context.transpose(0, 1).contiguous()
        contexts = context.split([span.stop - span.start for span in self.spans])
        outputs = [group.layers(own, None) for group, own in zip(self.groups, contexts, strict=True)]
        if self.numbers is None or reading.ranked is None:
            return Prediction(outputs, None, None)
        numbers, span, at = self.numbers, self.spans[-1], _all_of(self.spans[-1])

        def is_visible(others: Tensor) -> Tensor:
            visible = embedding(others, is_shown[span].float()) * (others != at).float()[:, :, None]
            return (
                visible
                if is_earlier is None
                else visible + is_earlier[span][others] * (others < at)[:, :, None]
            )

        normal = self._normal(numbers, reading.ranked.scores, mask)
        scores, copies, normal = numbers.neighbours(reading.ranked.scores, reading.cells[span], normal, at)
        if numbers.copied.shape[1]:
            copies = copies.masked_fill(is_visible(numbers.copied) == 0, nan)
        seen = Neighbours(scores * is_visible(numbers.regressors), copies, normal)
        return Prediction(outputs[:-1], numbers.mixture(outputs[-1], seen), seen)

    def _normal(self, numbers: Numbers, scores: Tensor, mask: Mask) -> Normal:
        """The copula's. Scoring has its own, since a total that was filled in would give its parts away."""
        is_shown, at = mask.is_shown[self.spans[-1]].float(), _all_of(self.spans[-1])
        judging = numbers.judging_copula if len(numbers.judging_copula.means) else numbers.copula

        def by(copula: Copula) -> tuple[Normal, Tensor]:
            expected = copula.expected(standard := copula.standardise(scores), is_shown)
            return copula.given(expected, is_shown), standard - expected

        if mask.is_earlier is None:
            return by(judging if mask.is_scoring else numbers.copula)[0]
        (normal, shifts), is_sampled = by(numbers.copula), mask.is_earlier.any(0)
        normal = numbers.copula.after(normal, shifts * is_sampled, at, is_sampled)
        if judging is numbers.copula:
            return normal
        return Normal(*map(partial(torch.where, torch.as_tensor(mask.is_scoring)), by(judging)[0], normal))

    def likelihood_ratios(self, reading: Reading, prediction: Prediction) -> Tensor:
        """`(columns, rows)`: how many times as likely each cell is by `prediction` as by its column alone."""
        ratios = [
            group.likelihoods(logits, classes) / group.shares.gather(1, classes)
            for (group, _), logits, classes in zip(
                self.category_groups(), prediction.logits, reading.classes, strict=True
            )
        ]
        if self.numbers is not None and prediction.mixture and prediction.seen and reading.ranked:
            cells = reading.cells[self.spans[-1]]
            found = self.numbers.likelihoods(prediction.mixture, cells, reading.ranked, prediction.seen)
            ratios.append(found / reading.ranked.marginals)
        return torch.cat(ratios)

    def surprises(self, rows: Tensor) -> Tensor:
        """How much less likely each cell is, in nats, once the row's other cells are known.

        It is `UNSURPRISING` for a cell that is missing or is not judged.
        """
        reading = self.read(rows)
        is_judged = reading.is_observed & flags(column.is_judged for column in self.columns)
        ratios = self.likelihood_ratios(reading, self.predict(reading, Mask(is_judged, is_scoring=True)))
        nats = -(ratios + _LEAST_RATIO).log()
        if reading.ranked:  # training says nothing of how unlikely a value far outside its range is
            beyond = (reading.ranked.scores.abs() - MAX_SCORE).clamp(min=0) * _NATS_BEYOND
            nats = nats + pad(beyond, (0, 0, self.spans[-1].start, 0))
        return self.in_given_order(nats.clamp(max=_MOST_NATS).masked_fill(~is_judged, UNSURPRISING))

    def in_given_order(self, cells: Tensor) -> Tensor:
        """`(columns, rows)` in the model's order, as `(rows, columns)` in the caller's."""
        return cells.index_select(0, self.places).T


def _all_of(span: slice) -> Tensor:
    return torch.arange(span.stop - span.start)[:, None]
