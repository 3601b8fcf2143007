"""Which cell of a surprising row is to blame, and whether it is so plainly wrong that it may be repaired.

A wrong cell makes those that it predicts surprising too. So each of a few suspects is hidden in turn, with
the columns that are derived from it, and the culprit is the one that leaves the least surprise.
"""

from collections.abc import Callable, Sequence
from math import log, nan

import torch
from torch import Tensor, nn

from ..layers import FittedModule
from ..onnx_ops import look_up, recompute_rows
from ..structure.derived import HeadColumn
from ..structure.tensors import padded

_SUSPECTS = 3
_OWN_WEIGHT = 0.2  # of a suspect's own surprise, which decides between two that leave about the same
_NOTABLE, _ORDINARY = 2.0, 5.0  # nats
_SOUND_QUANTILES = (0.95, 0.998)  # of held-out rows' greatest surprises: the least `limits`
_AMPLE_ROWS = 10_000  # fewer leave much unseen that is sound, so a repair takes more surprise

Surprises = Callable[[Tensor], Tensor]
"""From rows to their cells' surprises, both `(rows, columns)`."""


class Blame(FittedModule):
    """Takes `(rows, columns)` of the `columns`."""

    limits: Tensor  # (2,): under the first surprise a row is ordinary; over the second a cell may be repaired

    def __init__(self, columns: Sequence[HeadColumn]) -> None:
        super().__init__()
        self.sources = nn.Buffer(padded(column.sources for column in columns), persistent=False)

    def forward(self, rows: Tensor, surprises_of: Surprises) -> tuple[Tensor, Tensor]:
        """The cells' surprises, with a culprit's victims cleared, and 1 for a cell that is plainly wrong.

        That one has an extreme surprise, little is left without it, and no other suspect would do.
        """
        surprises, (ordinary, extreme), width = surprises_of(rows), self.limits, len(self.sources)

        def judge(at: Tensor) -> Tensor:
            own = surprises[at]
            top, (is_culprit, is_rival, rest) = (
                own.amax(1, keepdim=True),
                self._try(rows[at], own, surprises_of),
            )
            is_plain = (top > extreme) & (rest.amax(1, keepdim=True) < ordinary.maximum(top / 4))
            is_plain = is_plain & (is_rival.float().sum(1, keepdim=True) == 0)
            others = torch.where(is_rival, own, rest).minimum(top - 0.01)
            return torch.cat([torch.where(is_culprit, top, others), (is_culprit & is_plain).float()], 1)

        both = recompute_rows(torch.cat([surprises, surprises * 0], 1), surprises.amax(1) > ordinary, judge)
        return both[:, :width], both[:, width:]

    def _try(self, rows: Tensor, surprises: Tensor, surprises_of: Surprises) -> tuple[Tensor, Tensor, Tensor]:
        """The culprit, any cells that could as well be, and the surprises once the culprit is hidden."""
        width, count = len(self.sources), min(_SUSPECTS, len(self.sources))
        own, suspects = surprises.topk(count)  # (rows, suspects)
        cells = look_up(self.sources[:, 0], suspects)[:, :, None]
        goes_missing = (self.sources.T[:, None, None] == cells).float().sum(0)  # (rows, suspects, columns)
        trials = rows[:, None] + goes_missing.double().masked_fill(goes_missing > 0, nan)
        rests = surprises_of(trials.flatten(0, 1)).view(-1, count, width)
        left = rests.amax(2).clamp(min=0)
        is_best = (left - _OWN_WEIGHT * own).argmin(1, keepdim=True) == torch.arange(count)
        halfway = ((left * is_best.float()).sum(1, keepdim=True) + own[:, :1]) / 2
        is_close = ~is_best & (left < halfway) & (own > _NOTABLE)
        places, best = (suspects[:, :, None] == torch.arange(width)).float(), is_best.float()[:, None]
        return (best @ places)[:, 0] > 0, (is_close.float()[:, None] @ places)[:, 0] > 0, (best @ rests)[:, 0]

    def fit(self, surprises: Tensor, rows: int) -> None:
        """Set the limits from the `surprises` of held-out rows, for a model that learned from `rows`."""
        ordinary, extreme = surprises.amax(1).quantile(torch.tensor(_SOUND_QUANTILES), interpolation="lower")
        ordinary, caution = ordinary.clamp(min=_ORDINARY), 2 * max(0, log(_AMPLE_ROWS / rows))
        self.limits = torch.stack([ordinary, extreme.maximum(2 * ordinary) + caution])
