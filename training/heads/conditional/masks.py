"""Which cells a training row shows: the patterns of the questions that the model will be asked."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...structure.derived import HeadColumn
from ...structure.tensors import flags, padded

_SAMPLE, _SAMPLE_GIVEN, _IMPUTE, _SCORE = range(4)
_QUESTION_SHARES = (0.33, 0.2, 0.29, 0.18)
_SHOWN_SHARES = ((0, 0), (0, 0.35), (0.35, 1), (0.85, 1))  # of a row's cells: the least and the most


def keep_cells(sources: Tensor, shares: Tensor) -> Tensor:
    """`(columns, rows)`: whether each is left when a row keeps its share of the user's cells, at random.

    A column goes missing with any of its `padded` `sources`.
    """
    is_kept = torch.rand(int(sources.max()) + 2, len(shares)) < shares
    is_kept[-1] = True
    return is_kept[sources].all(1)


class Mask(NamedTuple):
    """Which cells the model sees, `(columns, rows)`. None sees itself."""

    is_shown: Tensor
    is_earlier: Tensor | None = None  # in training: those that only later columns see, as in sampling
    is_scoring: Tensor | bool = False  # in training, for each row


class Masks:
    """Draws a question for each row."""

    def __init__(self, columns: Sequence[HeadColumn]) -> None:
        self.sources = padded(column.sources for column in columns)
        self.is_sampled = flags(column.is_sampled for column in columns)
        self.is_imputed = flags(column.is_imputed for column in columns)
        self.is_judged = flags(column.is_judged for column in columns)
        uses = (self.sources + 1).flatten().bincount()
        uses[0] = 0
        is_alone = (uses[self.sources + 1] <= 1).all(1, keepdim=True)
        self.is_safe = is_alone & flags(column.size > 0 for column in columns)

    def draw(self, is_observed: Tensor) -> tuple[Mask, Tensor]:
        """A mask of the cells that are observed, and those that are to be predicted."""
        questions = torch.tensor(_QUESTION_SHARES).multinomial(is_observed.shape[1], replacement=True)
        least, most = torch.tensor(_SHOWN_SHARES)[questions].T
        is_shown = is_observed & keep_cells(self.sources, least.lerp(most, torch.rand_like(least)))
        is_shown &= (self.is_imputed | (questions != _IMPUTE)) & (self.is_judged | (questions != _SCORE))
        is_earlier = is_observed & ~is_shown & self.is_sampled & (questions <= _SAMPLE_GIVEN)
        # A shown cell is a target too, unless the copula or a column that is derived with it gives it away.
        is_target = is_observed & (~is_shown | self.is_safe | (questions == _SCORE))
        return Mask(is_shown, is_earlier, questions == _SCORE), is_target
