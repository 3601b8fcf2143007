"""`Reply`, what a Python call returns, and its fields as one data frame."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from .answers import Answer, free_name, prefix_clashing_names
from .inputs import is_frame
from .kept_columns import columns_of_rows


class Reply(dict[str, Any]):
    """A reply's fields, by key or as attributes, with `model`, `version` and `warnings`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"This reply has no {name!r}; it has {', '.join(self)}.") from None


class RowsReply(Reply):
    """An operation's reply, whose kept columns and fields have an entry for each row."""

    @classmethod
    def of(
        cls, answer: Answer, kept: dict[str, Any], fields: dict[str, Any], frame: Any, *, is_in_place: bool
    ) -> "RowsReply":
        """`frame` is the caller's, if any. With `is_in_place`, `outputs` have the kept columns too."""
        about = {"model": answer.model, "version": answer.version, "warnings": answer.warnings}
        reply = cls(about | prefix_clashing_names(fields, kept) | fields)
        vars(reply).update(_kept={} if is_in_place else kept, _fields=list(fields), _frame=frame)
        return reply

    def to_frame(self) -> Any:
        """The kept columns and then the fields, as one frame: of the inputs' kind, or else of pandas."""
        from .frames import frame_of_columns

        columns, fields = dict(self._kept), {name: self[name] for name in self._fields}
        if (
            len({len(cells) for cells in (*columns.values(), *fields.values()) if type(cells) is not dict})
            > 1
        ):
            columns, fields = {}, {"outputs": fields["outputs"]}  # ratings, with a line for each item
        for field, values in fields.items():
            prefix = field if field in ("outputs", "predictions") else "reply"
            for name, cells in _columns_of(field, values).items():
                columns[free_name(name, prefix, columns)] = cells
        return frame_of_columns(
            import_module("pandas").DataFrame() if self._frame is None else self._frame, columns
        )


def _columns_of(field: str, values: Any) -> Mapping[str, Any]:
    from .frames import frame_columns

    if isinstance(values, dict):  # a frame for each label
        frames = ((label, frame_columns(frame)) for label, frame in values.items())
        return {f"{field}_{label}_{name}": cells for label, own in frames for name, cells in own.items()}
    if is_frame(values):
        prefix = "column_errors_" if field == "column_errors" else ""
        return {prefix + name: cells for name, cells in frame_columns(values).items()}
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return {f"{field}_{at}": cells for at, cells in enumerate(values.reshape(len(values), -1).T)}
    if field in ("outputs", "predictions") and isinstance(values[0], dict):
        return columns_of_rows(list(values))
    return {field: values}
