"""What a model predicts, and the graph's `predictions` and `probabilities` in the user's terms.

The graph gives `predictions` as `(rows, targets)`, where a class is its index, and `probabilities` as
`(rows, classes of each target in turn)`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict

from .errors import NotAcceptable, quoted
from .inputs import columns_to_dicts
from .serialisation import CELL, dumps, laid_out

FIELDS = ("predictions", "probabilities")


class Target(BaseModel):
    """A label column that a model predicts."""

    model_config = ConfigDict(frozen=True)

    column: str
    classes: tuple[str | bool | int | float, ...] = ()  # none for a number

    @property
    def is_text(self) -> bool:
        return any(isinstance(value, str) for value in self.classes)

    @property
    def class_names(self) -> list[str]:
        """The classes as text, for where they are keys or headings."""
        return [value if isinstance(value, str) else orjson.dumps(value).decode() for value in self.classes]


def predicted_columns(targets: Sequence[Target], predictions: np.ndarray) -> dict[str, np.ndarray]:
    """Each label column's `(rows,)` numbers or classes. Text has the dtype `object`."""
    columns = {}
    for target, cells in zip(targets, np.ascontiguousarray(predictions.T), strict=True):
        classes = np.array(target.class_names, object) if target.is_text else np.array(target.classes)
        columns[target.column] = classes[cells.astype(np.intp)] if target.classes else cells
    return columns


def class_probabilities(targets: Sequence[Target], probabilities: np.ndarray) -> dict[Target, np.ndarray]:
    """`(rows, classes)` for each target that has classes."""
    ends = np.cumsum([len(target.classes) for target in targets])
    parts = zip(targets, np.split(probabilities, ends[:-1], axis=1), strict=True)
    return {target: shares for target, shares in parts if target.classes}


def predicted_array(targets: Sequence[Target], predictions: np.ndarray, *, text: bool) -> np.ndarray:
    """`(rows, targets)` of the user's numbers. With `text`, it may be all text instead."""
    columns = list(predicted_columns(targets, predictions).values())
    worded = [target for target in targets if target.is_text]
    if not worded:
        return np.stack(columns, axis=1)
    if not text or len(worded) < len(targets):
        raise NotAcceptable(
            f"The classes of {quoted(worded[0].column)} are text, so the predictions do not fit in an array "
            "of numbers; ask for named rows or Arrow."
        )
    longest = max(len(name) for target in targets for name in target.class_names)
    return np.stack(columns, axis=1).astype(f"U{longest}")  # so that every chunk has the same dtype


def python_rows(targets: Sequence[Target], field: str, values: np.ndarray) -> list[dict[str, Any]]:
    """Either field as a dict for each row."""
    if field == "predictions":
        columns = {name: cells.tolist() for name, cells in predicted_columns(targets, values).items()}
    else:
        parts = class_probabilities(targets, values).items()
        columns = {
            each.column: columns_to_dicts(each.class_names, shares.T.tolist()) for each, shares in parts
        }
    return columns_to_dicts(list(columns), list(columns.values()))


def json_rows(targets: Sequence[Target], field: str, values: np.ndarray) -> list[Any]:
    """Either field as an object for each row, for `dumps`. A Python float would show a float32's noise."""
    if field == "probabilities":
        layout = {each.column: dict.fromkeys(each.class_names, CELL) for each in targets if each.classes}
        return laid_out(dumps(layout), values)
    columns = [_json_cells(target, cells) for target, cells in zip(targets, values.T, strict=True)]
    return columns_to_dicts([target.column for target in targets], columns)


def _json_cells(target: Target, predictions: np.ndarray) -> list[Any]:
    if target.classes:
        return np.array(target.classes, object)[predictions.astype(np.intp)].tolist()
    return laid_out(dumps(CELL), predictions[:, None])
