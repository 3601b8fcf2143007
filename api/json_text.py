"""Writes JSON, for the service and for the client."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

CELL = orjson.Fragment(b"\n")
"""Stands for a number in a layout. JSON has no line break of its own."""


def _spelled(cell: Any) -> Any:
    """What orjson cannot write: a strided array, some numpy scalars, or a kept cell such as a decimal."""
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, _spelled, orjson.OPT_SERIALIZE_NUMPY)


def json_objects(names: Sequence[str], numbers: np.ndarray) -> list[orjson.Fragment]:
    """(rows, names) numbers as an object for each row, for `dumps`."""
    return laid_out(_flat_layout(*names), numbers)


def laid_out(layout: bytes, numbers: np.ndarray) -> list[orjson.Fragment]:
    """Each row of (rows, cells) numbers in `layout`, which is JSON with a `CELL` for each.

    The numbers are written as one list, whose commas then give way to the keys: twice as fast as dicts.
    """
    opening, *between, closing = layout.split(b"\n")
    holes = dumps(numbers.ravel())[1:-1].replace(b",", b"%b")
    text = b"%%b%b%%b" % holes % (opening, *(*between, closing + b"\n" + opening) * len(numbers))
    return list(map(orjson.Fragment, text.split(b"\n")[:-1]))


@lru_cache(maxsize=32)
def _flat_layout(*names: str) -> bytes:
    return dumps(dict.fromkeys(names, CELL))
