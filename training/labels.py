"""Label columns as a generator's classes. A label is never an input."""

import numpy as np

from ..api.errors import InvalidOption, quoted
from ..models.manifest import Condition
from ..reports.agreement import MOST_CLASSES, classes_of


def condition_on(column: str, labels: np.ndarray) -> tuple[Condition, np.ndarray]:
    """The classes that a generator can be asked for, and each row's."""
    values, classes = classes_of(labels)
    if not 2 <= len(values) <= MOST_CLASSES:
        raise InvalidOption(
            f"The column {quoted(column)} has {len(values)} distinct values in the training rows; "
            f"condition on one with 2 to {MOST_CLASSES} classes."
        )
    return Condition(column=column, values=tuple(values)), classes
