"""Which new rows lie where the old data had none, and whether they are a group or only strays.

An anomaly score misses most of a group that the old model happens to rebuild well, such as an eleventh
digit. But such a row has many new neighbours before its first old ones, and that can be counted.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_REFERENCE_ROWS = 3000
_DIMENSIONS = 32
_VOTERS = 10
_OLD_NEIGHBOURS = 2  # not 1, so that a stray old row does not vouch for a whole group
# How many old rows chance would have put in a place that has none: around one row, and in all such places.
_SURPRISING, _CONVINCING = 6, 12
_LEAST_GROUP = 0.03  # of the new rows
_FEWEST_IN_A_GROUP = 8
_EVERYTHING = 0.8  # when more of the rows than this are novel, all the data has moved, as dates do


class Novelty(NamedTuple):
    rows: Tensor  # (rows,), boolean
    is_news: bool  # whether they hold a group


def least_group(rows: int) -> float:
    """Fewer than this, among so many `rows`, are strays."""
    return max(_FEWEST_IN_A_GROUP, _LEAST_GROUP * rows)


def find_novelty(new: Tensor, old: Tensor, odd: Tensor) -> Novelty:
    """From the rows' features, `(rows, width)`, and whether the old model finds each new row `odd`."""
    nothing = Novelty(torch.zeros_like(odd), False)
    if len(new) <= _VOTERS or len(old) < _OLD_NEIGHBOURS:
        return nothing
    chosen = torch.randperm(len(new))[:_REFERENCE_ROWS]
    if min(new.shape[1], len(chosen)) > _DIMENSIONS:
        axes = torch.pca_lowrank(new[chosen], q=_DIMENSIONS)[2]
        new, old = new @ axes, old @ axes
    reference = new[chosen]
    reach = torch.cdist(reference, old).kthvalue(_OLD_NEIGHBOURS, keepdim=True).values
    # The margin leaves out rows that tie, as rows of categories do.
    nearer = (torch.cdist(reference, reference) < 0.999 * reach - 0.01).sum(1)
    expected = nearer * (len(old) / len(reference))

    voters = torch.cat(
        [torch.cdist(rows, reference).topk(_VOTERS, largest=False).indices for rows in new.split(2048)]
    )
    apart = expected[voters].median(1).values > _SURPRISING
    among_odd = odd & (odd[chosen][voters].float().mean(1) > 0.7)
    rows, least = apart | odd, least_group(len(new))
    if rows.float().mean() > _EVERYTHING:
        return nothing
    is_news = among_odd.sum() >= least or apart.sum() >= max(least, _CONVINCING * len(new) / len(old))
    return Novelty(rows, bool(is_news))
