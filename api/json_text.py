"""Writes JSON, for the service and for the client."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import orjson


def _spelled(cell: Any) -> Any:
    """What orjson cannot write: a strided array, some numpy scalars, or a kept cell such as a decimal."""
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, _spelled, orjson.OPT_SERIALIZE_NUMPY)


def json_objects(names: Sequence[str], numbers: np.ndarray) -> list[orjson.Fragment]:
    """(rows, names) numbers as an object for each row, for `dumps`.

    The numbers are written as one list whose commas then give way to the keys, with no dict or float made.
    """
    holes = b"%%b%b}" % dumps(numbers.ravel())[1:-1].replace(b",", b"%b")
    return list(map(orjson.Fragment, (holes % (_keys(tuple(names)) * len(numbers))).split(b"\n")[1:]))


@lru_cache(maxsize=32)
def _keys(names: tuple[str, ...]) -> tuple[bytes, ...]:
    """What goes before each cell. The first key closes the row before, and starts a line."""
    return tuple(b"%b%b:" % (b"," if at else b"}\n{", orjson.dumps(name)) for at, name in enumerate(names))
