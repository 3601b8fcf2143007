"""The option `given` of `generate`: reads its cells as one row, and refuses those that no row can hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..api.errors import InvalidInput, quoted, suggest
from ..api.names import normalise_text
from ..api.operations import TextCells
from ..data.schema import Column
from ..data.schema.column import CHOICE_KINDS, UNKNOWN, CellError
from ..data.schema.given import GivenCells, Origin
from .manifest import Manifest
from .reasons import Graphs

_PLACE = "In 'given'"
_MAX_LENGTH = 100  # of a cell's text, which every new row repeats


@dataclass
class GivenRow:
    """The cells that every new row is to hold."""

    manifest: Manifest
    values: np.ndarray  # (1, width), encoded, with NaN for a cell to draw
    cells: dict[int, Any]  # as they were given, by the position of their column
    names: set[str]  # of those columns
    origin: Origin

    @classmethod
    def read(cls, manifest: Manifest, given: Mapping[str, Any]) -> Self:
        """Encode the cells as those of any request are."""
        schema, is_text = manifest.data_schema, isinstance(given, TextCells)
        assert schema.kind == "table"
        positions = {name: at for at, name in enumerate(schema.names) if name not in schema.withheld}
        values, cells = np.full((1, schema.width), np.nan), {}
        for name, cell in given.items():
            if (at := positions.get(normalise_text(name))) is None:
                raise _column_error(manifest, normalise_text(name))
            values[0, at] = _read_cell(schema.columns[at], cell)
            cells[at] = cell.strip() if is_text else cell
        schema.check(values, place=lambda _: _PLACE)
        values = schema.with_ngrams(values, (([cells.get(at)], ...) for at in schema.text_at))
        return cls(manifest, values, cells, {schema.names[at] for at in cells}, "text" if is_text else "json")

    def check_rules(self, graphs: Graphs, drawn: np.ndarray) -> list[str]:
        """Refuse cells that break a rule among themselves, and return any warning.

        A few `drawn` rows show what several rules forbid together, as a total of less than its given part is.
        """
        rules = self.manifest.rules
        # To any other rule, a cell that is yet to be drawn would look like a blank.
        is_covered = np.array([self.names.issuperset(rule.columns) for rule in rules], bool)
        broken, in_drawn = graphs.broken_rules(self.values)[0] & is_covered, graphs.broken_rules(drawn)
        if not (broken.any() or in_drawn.any(axis=1).all()):
            return []
        text = quoted(rules[(broken if broken.any() else in_drawn.sum(axis=0)).argmax()].text, 200)
        if broken.any() or len(self.cells) > 1:
            raise InvalidInput(f"The cells in 'given' break the rule {text}; change or drop one.")
        return [
            f"The model knows too few rows with the cell in 'given', so the new ones break the rule {text}."
        ]

    def repeated(self, count: int) -> GivenCells:
        """The cells in each of `count` new rows, for the reply to hand back."""
        cells = {at: [cell] * count for at, cell in self.cells.items()}
        return GivenCells(self.origin, cells, untouched=np.repeat(~np.isnan(self.values), count, axis=0))


def _read_cell(column: Column, cell: Any) -> float:
    subject = f"{_PLACE}, column {quoted(column.name)}"
    if (
        isinstance(cell, str)
        and len(cell) > _MAX_LENGTH
        and column.kind != "text"
        and cell not in column.values
    ):
        raise InvalidInput(f"{subject} has over {_MAX_LENGTH} characters, and is none of its categories.")
    try:
        value = column.read(cell)
    except CellError as error:
        raise InvalidInput(f"{_PLACE}, {error.problem}.") from None
    if np.isnan(value):
        raise InvalidInput(
            f"{subject} has a missing value; give it a value, or leave it out to have it drawn."
        )
    if value == UNKNOWN and column.kind in CHOICE_KINDS:
        hint = suggest(str(cell), filter(None, map(str, column.values)))
        raise InvalidInput(f"{subject}: the model knows no category {quoted(cell)}; {hint}")
    return value


def _column_error(manifest: Manifest, name: str) -> InvalidInput:
    schema = manifest.data_schema
    assert schema.kind == "table"
    subject, left_out = (
        f"{_PLACE}, column {quoted(name)}",
        {each.name: each.reason for each in schema.left_out},
    )
    if name in schema.withheld:
        return InvalidInput(
            f"{subject} is withheld ({schema.withheld[name]}); no new row has it, so drop it."
        )
    if manifest.condition and name == manifest.condition.column:
        return InvalidInput(f"{subject} is the model's condition; give its class as 'condition'.")
    if name in schema.labels:
        return InvalidInput(
            f"{subject} is a label, which is drawn after the other cells; train without --label for it."
        )
    if name in left_out:
        return InvalidInput(f"{subject} was left out of the model ({left_out[name]}); drop it.")
    known = (each for each in schema.names if each not in schema.withheld)
    return InvalidInput(f"{_PLACE}, the model has no column {quoted(name)}; {suggest(name, known)}")
