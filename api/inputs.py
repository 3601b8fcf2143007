"""Recognises and normalises the kinds of input that a Python caller may pass as rows."""

import os
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from .errors import InvalidInput


def is_frame(inputs: object) -> bool:
    """Whether this is an Arrow table or a data frame, judged without importing any of them."""
    return hasattr(inputs, "__arrow_c_stream__")


def is_pillow_image(image: object) -> bool:
    """Whether this is one of Pillow's images, judged without importing it."""
    return hasattr(image, "getexif")


def is_path(inputs: object) -> bool:
    """Whether this names a file or a folder."""
    return isinstance(inputs, str | os.PathLike)


def is_numeric_array(inputs: object) -> bool:
    """Whether this is a numpy array of booleans, integers or floats."""
    return isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf"


def as_rows(inputs: Any) -> Any:
    """Expand the shorthands for rows: one row or image alone, a dict of columns, or an Arrow stream."""
    if hasattr(type(inputs), "read_all"):  # a stream of Arrow batches can be read only once
        return inputs.read_all()
    if not isinstance(inputs, Mapping):
        is_one_image = isinstance(inputs, bytes) or (not is_frame(inputs) and is_pillow_image(inputs))
        return [inputs] if is_one_image else inputs
    if not inputs or not all(isinstance(cells, list | tuple | np.ndarray) for cells in inputs.values()):
        return [dict(inputs)]
    if len(set(map(len, inputs.values()))) > 1:
        raise InvalidInput("The columns differ in length; give each a cell for every row.")
    return columns_to_dicts(list(inputs), list(inputs.values()))


def columns_to_dicts(names: Sequence[str], columns: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    """A dict for each row. Filling copies of one, a column at a time, is twice as quick as `dict(zip())`."""
    rows = list(map(dict.copy, repeat(dict.fromkeys(names), len(columns[0]))))
    for name, cells in zip(names, columns, strict=True):
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell
    return rows
