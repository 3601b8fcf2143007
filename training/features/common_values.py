"""The exact values that a model may keep and give out: those that many rows, and several holders, share."""

import numpy as np

from ...data.schema.dates import DAY

MIN_ROWS = 5
_PLACEHOLDER_GAP = 3  # times the range of the other values
_PLACEHOLDER_YEARS = 20


def common_values(column: np.ndarray, holders: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values of `column`, `(rows,)`, that are common, and how many rows hold each.

    `holders` is `Dataset.holders` for these rows. A value that comes from one holder alone is not common.
    """
    is_given = ~np.isnan(column)
    values, firsts, indices, counts = np.unique(
        column[is_given], return_index=True, return_inverse=True, return_counts=True
    )
    is_common = counts >= MIN_ROWS
    for holder in () if holders is None else holders[is_given].T:
        is_common &= np.bincount(indices, holder != holder[firsts][indices], len(values)) > 0
    return values[is_common], counts[is_common]


def find_placeholder(column: np.ndarray, is_date: bool) -> float | None:
    """The value that stands for "none" or "still open", such as 9999-12-31 or -999, if `column` has one.

    It is the least or the greatest value, it is common, and it lies far from the many others.
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) <= MIN_ROWS:
        return None
    for end, others in ((-1, values[:-1]), (0, values[1:])):
        gap, spread = np.abs(others - values[end]).min(), others[-1] - others[0]
        least = min(
            _PLACEHOLDER_GAP * spread, spread / 2 + _PLACEHOLDER_YEARS * 365 * DAY if is_date else np.inf
        )
        if counts[end] >= MIN_ROWS and gap > least and (is_date or values[end] != 0):
            return float(values[end])
    return None
