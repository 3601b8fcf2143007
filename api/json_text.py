"""Writes JSON, for the service and for the client."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import iadd
from typing import Any

import numpy as np
import orjson


def _spelled(cell: Any) -> Any:
    """What orjson cannot write: a strided array, some numpy scalars, or a kept cell such as a decimal."""
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, _spelled, orjson.OPT_SERIALIZE_NUMPY)


def json_objects(names: Sequence[str], rows: np.ndarray | list[list[Any]]) -> list[orjson.Fragment]:
    """(rows, names) scalars as an object for each row, for `dumps`.

    The cells are written as one list, whose commas then give way to the keys. That is twice as fast as dicts.
    """
    if isinstance(rows, np.ndarray):
        holes = dumps(rows.ravel())[1:-1].replace(b",", b"%b")
    else:  # Text may hold a comma, but never a line break.
        lines = orjson.dumps(
            reduce(iadd, rows, []), _spelled, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_INDENT_2
        )
        holes = lines[4:-2].replace(b"%", b"%%").replace(b",\n  ", b"%b")
    text = b"%%b%b}" % holes % (_keys(tuple(names)) * len(rows))
    return list(map(orjson.Fragment, text.split(b"\n")[1:]))


@lru_cache(maxsize=32)
def _keys(names: tuple[str, ...]) -> tuple[bytes, ...]:
    """What goes before each cell. The first key closes the row before, and starts a line."""
    return tuple(b"%b%b:" % (b"," if at else b"}\n{", orjson.dumps(name)) for at, name in enumerate(names))
