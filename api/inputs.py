"""What a Python caller may pass as rows."""

import os
from collections.abc import Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from ..data.files.source import IMAGE_SUFFIXES, Source
from .errors import InvalidInput


def is_frame(inputs: object) -> bool:
    """Whether this is an Arrow table or a data frame, judged without importing any of them."""
    return hasattr(inputs, "__arrow_c_stream__")


def is_pillow_image(image: object) -> bool:
    """Whether this is one of Pillow's images, judged without importing it."""
    return hasattr(image, "getexif")


def is_path(inputs: object) -> bool:
    return isinstance(inputs, str | os.PathLike)


def is_numeric_array(inputs: object) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf"


def as_rows(inputs: Any) -> Any:
    """Python's shorthands, written out: one row or image alone, a dict of columns, and a list of paths."""
    if hasattr(type(inputs), "read_all"):  # a stream of Arrow batches can be read only once
        return inputs.read_all()
    if isinstance(inputs, Mapping):
        is_columns = inputs and all(isinstance(cells, list | tuple | np.ndarray) for cells in inputs.values())
        return _transposed(inputs) if is_columns else [dict(inputs)]
    if isinstance(inputs, bytes) or (not is_frame(inputs) and is_pillow_image(inputs)):
        return [inputs]
    if isinstance(inputs, list | tuple) and inputs and _names_image(inputs[0]):
        return [Source.from_path(each).read_bytes() if _names_image(each) else each for each in inputs]
    return inputs


def _transposed(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    if len(set(map(len, columns.values()))) > 1:
        raise InvalidInput("The columns differ in length; give each a cell for every row.")
    return columns_to_dicts(list(columns), list(columns.values()))


def columns_to_dicts(names: Sequence[str], columns: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    """A dict for each row. Filling copies of one, a column at a time, is twice as quick as `dict(zip())`."""
    rows = list(map(dict.copy, repeat(dict.fromkeys(names), len(columns[0]))))
    for name, cells in zip(names, columns, strict=True):
        for row, cell in zip(rows, cells, strict=True):
            row[name] = cell
    return rows


def _names_image(row: Any) -> bool:
    """Base64 has no full stop, so text with a suffix is a path."""
    if isinstance(row, str):
        return Path(row[-8:]).suffix.lower() in IMAGE_SUFFIXES
    return isinstance(row, os.PathLike)
