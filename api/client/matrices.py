"""Named columns of plain numbers as one `(rows, columns)` float64 array, which is the quickest to send.

Whatever else a table holds is for the service to read or to refuse, so these then give None.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import iadd, itemgetter
from typing import Any

import numpy as np

_FEW_CELLS = 200  # short JSON has a quicker way through the service
_NUMBER_TYPES = {float, int, type(None)}


def frame_matrix(frame: Any, columns: list[str], *, same_types: bool) -> np.ndarray | None:
    """From a pandas frame. With `same_types` only from float64, so that outputs have the frame's types."""
    if not hasattr(frame, "iloc") or not len(frame):
        return None
    if (names := frame.columns.tolist()) != columns:
        if len(set(names)) < len(names) or not set(names).issuperset(columns):
            return None
        frame = frame[columns]
    types = set(frame.dtypes.tolist())
    are_numbers = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in types)
    fits = types == {np.dtype(np.float64)} if same_types else are_numbers
    return frame.to_numpy(np.float64) if fits else None


def rows_matrix(rows: Sequence[Any], columns: list[str]) -> np.ndarray | None:
    """From a dict for each row."""
    if len(columns) > 1 and len(rows) * len(columns) > _FEW_CELLS and set(map(type, rows)) == {dict}:
        with suppress(KeyError, OverflowError):
            cells = reduce(iadd, map(itemgetter(*columns), rows), [])
            if _NUMBER_TYPES.issuperset(map(type, cells)):
                return np.fromiter(cells, np.float64, len(cells)).reshape(len(rows), -1)
    return None
