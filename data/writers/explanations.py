"""Decodes the fields `reasons` and `confidence`: as an entry for each row, or as flat columns."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..result import MAX_REASONS, NONE, Result
from ..schema import Column, TableSchema
from ..schema.column import CHOICE_KINDS
from ..schema.exact_cells import exact_cells
from ..schema.given import GivenCells, GivenColumn
from ..schema.to_python import decode_cells, is_text_in_json

if TYPE_CHECKING:
    import pyarrow as pa

_Decoder = Callable[[Column, np.ndarray, GivenColumn | None], list[Any]]
_REASON_KEYS = ("column", "value", "expected", "rule")


class EncodedCells(NamedTuple):
    """Some rows of a reply's column, which hold `values` of the model's `column`."""

    column: Column
    rows: np.ndarray
    values: np.ndarray


def _json_cells(column: Column, values: np.ndarray, given: GivenColumn | None) -> list[Any]:
    """Cells in the JSON type of their column, whatever they were sent as. Words and dates are as given."""
    cells = decode_cells(column, values)
    if given is None:
        return cells
    exact, sent = exact_cells(column, values, given), given.cells_at(np.arange(len(values)))
    if is_text_in_json(column):
        exact |= {row: cell for row, cell in enumerate(sent) if isinstance(cell, str) and cell}
    return [exact.get(row, cell) for row, cell in enumerate(cells)]


def reason_entries(result: Result, decode: _Decoder = _json_cells) -> list[list[dict[str, Any]]]:
    """Each row's reasons. `expected` is in the format of the cells that were given."""
    reasons, given, rules = result.fields["reasons"], result.rows.given, result.manifest.rules
    entries = np.full(reasons.shape, None)
    for at in np.unique(reasons["column"][reasons["column"] != NONE]).tolist():
        rows, places = np.nonzero(reasons["column"] == at)
        own, column, held = reasons[rows, places], _column_at(result, at), given and given.column(at)
        values = decode(column, own["value"].copy(), held.take(rows) if held else None)
        expected = decode(column, own["expected"].copy(), None)
        is_missing = np.isnan(own["value"]).tolist()
        entries[rows, places] = [
            {
                "column": column.name,
                "value": None if missing else value,
                "expected": fill,
                "rule": None if rule == NONE else rules[rule].text,
            }
            for value, missing, fill, rule in zip(
                values, is_missing, expected, own["rule"].tolist(), strict=True
            )
        ]
    return [list(filter(None, row)) for row in entries.tolist()]


def reason_columns(result: Result) -> tuple[list[str], list["pa.Array"]]:
    """The names and cells of `reason_1_column` to `reason_3_rule`. They mix kinds, so all are text."""
    import pyarrow as pa

    from ..schema.to_arrow import decode_formatted

    rows = reason_entries(result, lambda *own: decode_formatted(*own).cast(pa.string()).to_pylist())
    columns = {
        f"reason_{place + 1}_{key}": [row[place][key] if place < len(row) else None for row in rows]
        for place in range(MAX_REASONS)
        for key in _REASON_KEYS
    }
    return list(columns), [pa.array(cells, pa.string()) for cells in columns.values()]


def encoded_reasons(result: Result) -> Iterator[list[EncodedCells]]:
    """For each of `reason_columns`, the values behind its text."""
    for reasons in result.fields["reasons"].T:
        positions = np.unique(reasons["column"][reasons["column"] != NONE]).tolist()
        named = [(_model_column(result, at), np.flatnonzero(reasons["column"] == at)) for at in positions]
        for key in _REASON_KEYS:
            own = named if key in ("value", "expected") else []
            yield [EncodedCells(column, rows, reasons[key][rows]) for column, rows in own]


def encoded_confidence(result: Result) -> Iterator[list[EncodedCells]]:
    """For each of `confidence_columns`, the values behind the ends of its intervals."""
    for at, intervals in enumerate(result.fields["confidence"].transpose(1, 2, 0)):
        column, rows = _model_column(result, at), np.flatnonzero(~np.isnan(intervals[0]))
        if column.kind in CHOICE_KINDS:
            yield []
        else:
            yield from ([EncodedCells(column, rows, ends[rows])] for ends in intervals)


def confidence_entries(result: Result) -> list[dict[str, Any]]:
    """For each row's changed cells, by name: a probability, `[low, high]`, or None for a new blank."""
    changed, confidence = result.fields["changed"], result.fields["confidence"]
    entries: list[dict[str, Any]] = [{} for _ in range(len(changed))]
    for at in np.flatnonzero(changed.any(axis=0)).tolist():
        column, rows = _column_at(result, at), np.flatnonzero(changed[:, at])
        lows, highs = np.ascontiguousarray(confidence[rows, at].T)
        if column.kind in CHOICE_KINDS:
            cells = lows.tolist()
        else:
            cells = map(list, zip(decode_cells(column, lows), decode_cells(column, highs), strict=True))
        for row, cell, is_blank in zip(rows.tolist(), cells, np.isnan(lows).tolist(), strict=True):
            entries[row][column.name] = None if is_blank else cell
    return entries


def confidence_columns(result: Result, formatted: bool) -> tuple[list[str], list[Any], list[bool]]:
    """The names and cells of `confidence_NAME`, or its `_low` and `_high`, and whether each is a number."""
    schema = result.manifest.data_schema
    assert schema.kind == "table"
    names, cells, are_numbers = zip(*_confidence_columns(schema, result, formatted), strict=True)
    return list(names), list(cells), list(are_numbers)


def _confidence_columns(
    schema: TableSchema, result: Result, formatted: bool
) -> Iterator[tuple[str, Any, bool]]:
    import pyarrow as pa

    confidence, given = result.fields["confidence"], result.rows.given
    formats = GivenCells(given.origin, {}, given.formats) if given else None
    is_choice = [column.kind in CHOICE_KINDS for column in schema.columns]
    lows, highs = (
        schema.to_arrow(np.where(is_choice, np.nan, ends), formats, formatted=formatted).columns
        for ends in confidence.transpose(2, 0, 1)
    )
    for at, column in enumerate(schema.columns):
        if is_choice[at]:
            yield f"confidence_{column.name}", pa.array(confidence[:, at, 0], from_pandas=True), True
        else:
            yield f"confidence_{column.name}_low", lows[at], column.is_numeric
            yield f"confidence_{column.name}_high", highs[at], column.is_numeric


def _model_column(result: Result, at: int) -> Column:
    """The column at this position. An item's ratings are numbers."""
    schema = result.manifest.data_schema
    assert schema.kind != "image"
    return Column(name=schema.items[at], kind="number") if schema.kind == "ratings" else schema.columns[at]


def _column_at(result: Result, at: int) -> Column:
    """The column at this position, in the format of the given cells."""
    column, given = _model_column(result, at), result.rows.given
    return given.formats.get(at, column) if given else column


EXPLANATIONS: dict[str, Callable[[Result], list[Any]]] = {
    "reasons": reason_entries,
    "confidence": confidence_entries,
}
"""The fields whose entries are lists or objects in every format but a table, and what makes those."""
