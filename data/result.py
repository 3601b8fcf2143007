"""The result of an operation on some rows, before a writer puts it in a reply's format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..api.targets import Target
from .schema import Rows, Schema

Fields = dict[str, np.ndarray]
"""A graph's inputs or outputs by name, each with the rows on its first axis."""

MAX_REASONS = 3
NONE = -1
REASON = np.dtype([("column", "i4"), ("value", "f8"), ("expected", "f8"), ("rule", "i4"), ("outlier", "?")])
"""One reason for a score: the positions of its column and rule, or `NONE`, and two encoded cells.

An `outlier` fits the row's other cells, and is named only for being far from its column's typical value.
"""


class RuleInfo(Protocol):
    """What a writer needs to know of a rule."""

    @property
    def text(self) -> str: ...


class ModelInfo(Protocol):
    """What a writer needs to know of the model that answered. A version's manifest is one."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def data_schema(self) -> Schema: ...
    @property
    def targets(self) -> tuple[Target, ...]: ...
    @property
    def rules(self) -> Sequence[RuleInfo]: ...


@dataclass(slots=True)
class Result:
    """An operation's answer. `fields` have one entry a row, and `outputs` is still encoded.

    `rows` holds what the reply repeats from the request: its form, warnings, kept columns, and the
    given cells to hand back. The field `changed` is (rows, width) booleans, and `reasons` is
    (rows, MAX_REASONS) of `REASON`. `confidence` is (rows, width, 2): an interval's ends, or a probability
    twice, and NaN for a cell that has neither.
    """

    manifest: ModelInfo
    fields: Fields
    rows: Rows
    only_missing: bool = False
    """Whether it answers `denoise` with that option, whose table has exactly the form that was given."""
    is_in_place: bool = False
    """Whether a table's `outputs` take the place of their own columns among the kept ones."""
    keeps_all: bool = False
    """Whether `keep` has `*`, so that the caller does not know the kept columns beforehand."""

    @property
    def table_fields(self) -> Fields:
        """The fields that go in a format that is one table, such as CSV."""
        if not self.only_missing:
            return self.fields
        return {name: values for name, values in self.fields.items() if name != "changed"}

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))


def concat_fields(parts: Sequence[Fields]) -> Fields:
    """Concatenate the fields of consecutive chunks."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
