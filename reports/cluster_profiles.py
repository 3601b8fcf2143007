"""The columns that set each cluster apart from the other rows."""

from collections.abc import Iterator
from heapq import nlargest
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from ..metrics.table_space import TableSpace

Sort = Literal["number", "value", "blank"]

_LEAST_STRENGTH = 0.2
_SURE = 3.0  # standard errors


class Trait(NamedTuple):
    """`strength` is from -1 to 1: how much likelier a row of the cluster is than another to be the higher,
    or to hold the value. So numbers and categories are on one scale."""

    strength: float
    column: int
    sort: Sort
    value: int  # the category's index
    inside: float  # a typical number, or a share of the rows
    outside: float


def traits(
    space: TableSpace, rows: np.ndarray, groups: np.ndarray, count: int, most: int
) -> list[list[Trait]]:
    """For each of `count` groups, up to `most` columns that differ beyond chance, the clearest first.

    `groups` is each row's, or `count` for a row that is only among the others.
    """
    found: list[dict[int, Trait]] = [{} for _ in range(count)]
    for at, cells in enumerate(rows.T):
        given = ~np.isnan(cells)
        values, own = cells[given], groups[given]
        contrasts = [_of_values(at, "blank", np.where(given, -1, 0), groups, count)]
        if space.is_number[at]:
            contrasts.append(_of_ranks(at, values, own, count))
        else:
            contrasts.append(_of_values(at, "value", values.astype(np.intp), own, count))
        for group, trait in sorted(chain(*contrasts), key=lambda pair: _clarity(pair[1])):
            found[group][at] = trait
    return [
        [_in_units(trait, rows, groups == group) for trait in nlargest(most, best.values(), _clarity)]
        for group, best in enumerate(found)
    ]


def _clarity(trait: Trait) -> float:
    """What a cluster is says more than what it is not."""
    return abs(trait.strength) * (0.8 if trait.sort != "number" and trait.strength < 0 else 1)


def _of_ranks(at: int, values: np.ndarray, groups: np.ndarray, count: int) -> Iterator[tuple[int, Trait]]:
    """With ranks from 0 to 2, the difference in means is twice the ROC AUC, less 1."""
    if len(values):
        _, places, repeats = np.unique(values, return_inverse=True, return_counts=True)
        ranks = (2 * repeats.cumsum() - repeats)[places] / len(values)
        yield from _contrasts(
            at, "number", np.bincount(groups, ranks, count + 1)[:, None], ranks.std(), groups
        )


def _of_values(
    at: int, sort: Sort, values: np.ndarray, groups: np.ndarray, count: int
) -> Iterator[tuple[int, Trait]]:
    """`values` are indices, or -1 for none that could be named."""
    if (named := values >= 0).any():
        counts = np.zeros((count + 1, values.max() + 1))
        np.add.at(counts, (groups[named], values[named]), 1)
        shares = counts.sum(0) / len(values)
        yield from _contrasts(at, sort, counts, np.sqrt(shares * (1 - shares)), groups)


def _contrasts(
    at: int, sort: Sort, sums: np.ndarray, deviations: np.ndarray, groups: np.ndarray
) -> Iterator[tuple[int, Trait]]:
    """Where a group's mean of a term is clearly not the other rows'. `sums` is `(groups + 1, terms)`."""
    sizes = np.bincount(groups, minlength=len(sums))[:-1, None]
    sizes = np.where((sizes > 0) & (sizes < len(groups)), sizes, np.nan)  # NaN is never clear
    inside, outside = sums[:-1] / sizes, (sums.sum(0) - sums[:-1]) / (len(groups) - sizes)
    errors = deviations * np.sqrt(1 / sizes + 1 / (len(groups) - sizes))
    for group, term in np.argwhere(np.abs(inside - outside) > np.maximum(_LEAST_STRENGTH, _SURE * errors)):
        own, others = inside.item(group, term), outside.item(group, term)
        yield group, Trait(own - others, at, sort, term, own, others)


def _in_units(trait: Trait, rows: np.ndarray, members: np.ndarray) -> Trait:
    """A number's trait with its medians or, where those tie as in a column of mostly zeros, its means."""
    if trait.sort != "number":
        return trait
    sides = rows[members, trait.column], rows[~members, trait.column]
    inside, outside = (float(np.nanmedian(cells)) for cells in sides)
    if (inside - outside) * trait.strength <= 0:
        inside, outside = (float(np.nanmean(cells)) for cells in sides)
    return trait._replace(inside=inside, outside=outside)
