"""What a model predicts, and the graph's `predictions` and `probabilities` in the user's terms.

The graph gives `predictions` as `(rows, targets)`, where a class is its index, and `probabilities` as
`(rows, classes of each target in turn)`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict

from .inputs import columns_to_dicts

PREDICTION_FIELDS = ("predictions", "probabilities")


class Target(BaseModel):
    """A label column that a model predicts."""

    model_config = ConfigDict(frozen=True)

    column: str
    classes: tuple[str | bool | int | float, ...] = ()  # empty for a regression target

    @property
    def is_text(self) -> bool:
        """Whether any class is a string."""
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
    return {target: part for target, part in parts if target.classes}


def python_rows(targets: Sequence[Target], field: str, values: np.ndarray) -> list[dict[str, Any]]:
    """`predictions` or `probabilities` as a dict for each row."""
    if field == "predictions":
        columns = {name: cells.tolist() for name, cells in predicted_columns(targets, values).items()}
    else:
        parts = class_probabilities(targets, values).items()
        columns = {each.column: columns_to_dicts(each.class_names, part.T.tolist()) for each, part in parts}
    return columns_to_dicts(list(columns), list(columns.values()))
