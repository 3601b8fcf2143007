"""Novelty detection: which new rows lie where the old data had none, and whether they form a group.

An anomaly score misses most of a group that the old model happens to reconstruct well, such as an eleventh
digit. But such a row has many new neighbours before its first old ones, and that can be counted.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_MAX_NEIGHBOUR_ROWS = 3000
_DIMENSIONS = 32  # wider rows are first projected on principal axes
_VOTERS = 10  # the nearest new rows, which decide together whether a row is novel
_OLD_NEIGHBOURS = 2  # not 1, so that one old outlier cannot hide a whole new group
# How many old rows a region that has none would be expected to hold: around one row, and in all such regions.
_EXPECTED_NEARBY, _EXPECTED_IN_ALL = 6, 12
_MIN_GROUP_SHARE, _MIN_GROUP_ROWS = 0.03, 8  # fewer novel rows are outliers and not a group
_MAX_NOVEL_SHARE = 0.8  # past this, all the data has shifted, as dates do


class Novelty(NamedTuple):
    """Which new rows are unlike any old one."""

    rows: Tensor  # (rows,), boolean
    has_group: bool  # whether they form a group, and are not only outliers


def min_group_size(rows: int) -> float:
    """The fewest of so many `rows` that count as a group."""
    return max(_MIN_GROUP_ROWS, _MIN_GROUP_SHARE * rows)


def find_novelty(new: Tensor, old: Tensor, is_anomaly: Tensor) -> Novelty:
    """Compare the features of `new` and `old` rows. `is_anomaly` is the old model's view of each new one."""
    nothing = Novelty(torch.zeros_like(is_anomaly), False)
    if len(new) <= _VOTERS or len(old) < _OLD_NEIGHBOURS:
        return nothing
    chosen = torch.randperm(len(new))[:_MAX_NEIGHBOUR_ROWS]
    if min(new.shape[1], len(chosen)) > _DIMENSIONS:
        axes = torch.pca_lowrank(new[chosen], q=_DIMENSIONS)[2]
        new, old = new @ axes, old @ axes
    sample = new[chosen]
    radius = torch.cdist(sample, old).kthvalue(_OLD_NEIGHBOURS, keepdim=True).values
    # The margin leaves out rows that tie, as rows of categories do.
    new_neighbours = (torch.cdist(sample, sample) < 0.999 * radius - 0.01).sum(1)
    expected_old = new_neighbours * (len(old) / len(sample))

    voters = [torch.cdist(rows, sample).topk(_VOTERS, largest=False).indices for rows in new.split(2048)]
    voters = torch.cat(voters)
    is_isolated = expected_old[voters].median(1).values > _EXPECTED_NEARBY
    among_anomalies = is_anomaly & (is_anomaly[chosen][voters].float().mean(1) > 0.7)
    is_novel, least = is_isolated | is_anomaly, min_group_size(len(new))
    if is_novel.float().mean() > _MAX_NOVEL_SHARE:
        return nothing
    least_isolated = max(least, _EXPECTED_IN_ALL * len(new) / len(old))
    return Novelty(is_novel, bool(among_anomalies.sum() >= least or is_isolated.sum() >= least_isolated))
