"""Which new rows lie where the old data had none.

An anomaly score misses most of a group that the old model happens to rebuild well, such as an eleventh
digit. But such a row has many new neighbours before its first old ones, and that can be counted.
"""

import torch
from torch import Tensor

_REFERENCE_ROWS = 3000
_DIMENSIONS = 32
_OLD_NEIGHBOURS = 2  # not 1, so that a stray old row does not vouch for a whole group
_VOTERS = 10
_SURPRISING = 7  # old rows that chance would have put where there are fewer than `_OLD_NEIGHBOURS`


def is_novel(new: Tensor, old: Tensor) -> Tensor:
    """For each of the `new` rows' features `(rows, width)`, whether the `old` rows have nothing like it."""
    if min(len(new), len(old)) <= _VOTERS:
        return torch.zeros(len(new), dtype=torch.bool)
    chosen = torch.randperm(len(new))[:_REFERENCE_ROWS]
    if min(new.shape[1], len(chosen)) > _DIMENSIONS:
        axes = torch.pca_lowrank(new[chosen], q=_DIMENSIONS)[2]
        new, old = new @ axes, old @ axes
    reference = new[chosen]
    reach = torch.cdist(reference, old).kthvalue(_OLD_NEIGHBOURS, keepdim=True).values
    # The margin leaves out rows that tie, as rows of categories do.
    nearer = (torch.cdist(reference, reference) < 0.999 * reach - 0.01).sum(1)
    expected = nearer * (len(old) / len(reference))
    voters = [torch.cdist(rows, reference).topk(_VOTERS, largest=False).indices for rows in new.split(2048)]
    return expected[torch.cat(voters)].median(1).values > _SURPRISING
