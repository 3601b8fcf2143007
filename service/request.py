"""What a request asks, apart from its rows."""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from ..api.errors import InvalidOption, quoted
from ..api.operations import GenerateOptions, Operation, Options
from .executors import LIGHT_CELLS

_LONGEST_KEPT = 1000  # bytes of options


class Question:
    """An operation, a model and checked options."""

    def __init__(self, operation: Operation, given: Mapping[str, Any]) -> None:
        options = dict(given)
        model = options.pop("model", None)
        if not model or not isinstance(model, str):
            problem = f"The model {quoted(model)} is not a name" if model else "No model is named"
            raise InvalidOption(f"{problem}; add model=NAME to the query, or beside the inputs.")
        self.operation, self.model = operation, model
        self.options: Options = operation.parse_options(options)
        self.keep: tuple[str, ...] = getattr(self.options, "keep", ())
        self.lane = " ".join([operation.name, *operation.field_names(self.options)])

    def likeness(self, piece: Any) -> Hashable | None:
        """What requests have in common if they can be answered as one, and the reply cut in equal shares."""
        if type(options := self.options) is GenerateOptions:
            return (self.model, options.count, options.seed is None) if piece is None else None
        if type(piece) is np.ndarray:
            return (self, piece.shape, piece.dtype) if piece.size <= LIGHT_CELLS else id(piece)
        return (self, len(piece)) if piece else None


def question_of(operation: Operation, given: Mapping[str, Any]) -> Question:
    """The question. Callers repeat theirs, so a short one is checked only once."""
    try:
        text = orjson.dumps(given)  # as a key it tells 1 from true, which Python takes for equal
    except TypeError:
        return Question(operation, given)
    faithful = len(text) <= _LONGEST_KEPT and text.find(b"null") < 0  # NaN is written as null
    return _asked_before(operation, text) if faithful else Question(operation, given)


@lru_cache(maxsize=256)
def _asked_before(operation: Operation, text: bytes) -> Question:
    return Question(operation, orjson.loads(text))
