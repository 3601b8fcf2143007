"""The exact values that a model may keep and give out: those that many rows, and several holders, share."""

from typing import NamedTuple, Self

import numpy as np

from ...data.readers.dataset import has_many_holders
from ...data.schema.column import MIN_ROWS
from ...data.schema.dates import YEAR

_PLACEHOLDER_GAP = 3  # times the range of the other values
_PLACEHOLDER_YEARS = 20


class Tally(NamedTuple):
    """A column's distinct values, in order, and who holds each."""

    values: np.ndarray
    counts: np.ndarray
    sole_holders: np.ndarray  # (identifiers, values): the one holder of all its rows, or NaN for several

    @classmethod
    def of(cls, column: np.ndarray, holders: np.ndarray | None = None) -> Self:
        """Count the values of `column`, `(rows,)`. `holders` is `Dataset.holders` for these rows."""
        is_given = ~np.isnan(column)
        if holders is None or not is_given.any():
            values, counts = np.unique(column[is_given], return_counts=True)
            return cls(values, counts, np.empty((0, len(values))))
        order = np.flatnonzero(is_given)[column[is_given].argsort()]
        firsts = np.flatnonzero(np.diff(column[order], prepend=-np.inf))
        least, greatest = (extreme.reduceat(holders[order], firsts) for extreme in (np.minimum, np.maximum))
        counts = np.diff(firsts, append=len(order))
        return cls(column[order[firsts]], counts, np.where(least == greatest, least, np.nan).T)

    @property
    def is_common(self) -> np.ndarray:
        """Whether each value has enough rows, and more than one holder of every identifier."""
        return (self.counts >= MIN_ROWS) & np.isnan(self.sole_holders).all(0)

    def placeholder(self, is_date: bool = False) -> float | None:
        """See `find_placeholder`."""
        values, is_common = self.values, self.is_common
        if len(values) <= MIN_ROWS:
            return None
        for end, nearest, furthest in ((-1, -2, 0), (0, 1, -1)):
            gap, spread = abs(values[end] - values[nearest]), abs(values[nearest] - values[furthest])
            least = min(
                _PLACEHOLDER_GAP * spread, spread / 2 + _PLACEHOLDER_YEARS * YEAR if is_date else np.inf
            )
            if is_common[end] and gap > least and (is_date or values[end] != 0):
                return float(values[end])
        return None


def common_values(column: np.ndarray, holders: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values of `column`, `(rows,)`, that are common, and how many rows hold each.

    `holders` is `Dataset.holders` for these rows. A value that comes from one holder alone is not common.
    """
    tally = Tally.of(column, holders)
    return tally.values[tally.is_common], tally.counts[tally.is_common]


def find_placeholder(column: np.ndarray, is_date: bool, holders: np.ndarray | None = None) -> float | None:
    """The value that stands for "none" or "still open", such as 9999-12-31 or -999, if `column` has one.

    It is the least or the greatest value, it is common, and it lies far from the many others.
    """
    return Tally.of(column, holders).placeholder(is_date)


def find_placeholders(column: np.ndarray, is_date: bool, holders: np.ndarray | None = None) -> list[float]:
    """Two, or NaN for each that there is not, such as 9999-12-31 for "open" and 1900-01-01 for "unknown"."""
    first = find_placeholder(column, is_date, holders)
    if first is None:
        return [np.nan, np.nan]
    second = find_placeholder(np.where(column == first, np.nan, column), is_date, holders)
    return [first, np.nan if second is None else second]


def in_common_group(groups: np.ndarray, holders: np.ndarray | None = None) -> np.ndarray:
    """`(rows,)`: whether each row's group, such as its cluster, is large and mixed enough to be sampled."""
    many = None if holders is None else holders[:, has_many_holders(holders)]
    return np.isin(groups, common_values(groups.astype(float), many)[0])
