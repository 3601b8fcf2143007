"""A whole table as a data set: under a schema inferred from it, or under a model's.

Two tables beside each other on one sheet, whose rows have nothing to do with one another.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, InvalidInput, InvalidOption, quoted, suggest
from ...schema import Column, LeftOut, TableSchema
from ...schema.arrow_arrays import is_text, pc
from ...schema.column import UNKNOWN, Misfit
from ...schema.dates import DAY
from ...schema.from_arrow import read_array
from ..dataset import Dataset
from ..options import ReadOptions
from .blocks import TableStream, positional_name
from .collect import gather, release_memory
from .infer_column import (
    MAX_VALUES,
    as_category,
    bound,
    infer_column,
    is_named_as_id,
    near_duplicates,
    new_values,
    reason_to_leave_out,
)
from .locale_formats import FileStyle
from .opening import match_names

_PART_CELLS, _LARGE_CELLS = 2**22, 2**25


def load_table(stream: TableStream, options: ReadOptions, schema: TableSchema | None, grow: bool) -> Dataset:
    cells, lines = gather(stream)
    if schema:
        cells = dict(zip(match_names(stream, list(cells), schema), cells.values(), strict=True))
    check_names(cells, options.label if schema else [*options.label, *options.ignore, *options.kind])
    if not schema and stream.unit == "Line":
        refuse_side_by_side(cells, options, stream.name)
    label_names = list(dict.fromkeys(options.label or (schema.labels if schema else [])))
    wanted = (
        {*schema.names, *label_names} if schema else set(cells).difference(options.ignore) | {*label_names}
    )

    names = list(cells)
    style = FileStyle(stream, options)
    style.survey(
        {name: cells[name] for name in names if name in wanted}, lambda row: stream.place(int(lines[row]))
    )
    del cells  # From here each column's text is freed as soon as it is encoded.
    labels = {name: read_label(name, style) for name in label_names if name in names}
    if schema:
        encoded, left_out = [_read_trained(column, style, grow) for column in schema.columns], schema.left_out
    else:
        encoded, left_out = _infer_all([name for name in names if name not in labels], style, stream)

    columns = [column for column, _ in encoded]
    notes = stream.notes.take() + [note for pair in encoded for note in _notes_on(*pair)]
    fitted = TableSchema(columns=columns, labels=list(labels), left_out=left_out)
    by_column = [values for _, values in encoded]
    del encoded
    values = _stack(by_column)
    fitted.check(values, place=style.place)
    if options.ignore and not schema and (blank := np.isnan(values).all(axis=1)).any():
        # Lines that only ignored columns fill, as below the end of the shorter of two tables.
        values, labels = values[~blank], {name: cells[~blank] for name, cells in labels.items()}
    if not schema:
        _refuse_constant(fitted, values, stream.name)
    return Dataset(fitted, values, labels, notes)


def check_names(given: Iterable[str], asked: Iterable[str]) -> None:
    for name in asked:
        if name not in given:
            raise InvalidOption(f"The data has no column {quoted(name)}; {suggest(name, given)}")


def _infer_all(
    names: list[str], style: FileStyle, stream: TableStream
) -> tuple[list[tuple[Column, np.ndarray]], list[LeftOut]]:
    encoded, left_out = [], []
    unnamed = set(map(positional_name, range(len(names) + len(style.options.label))))
    rows = max((len(survey.cells) for survey in style.surveys.values()), default=0)
    for index, name in enumerate(names):
        result = _infer_one(name, style, stream)
        release_memory(index, rows)
        if not isinstance(result, str):
            encoded.append(result)
        elif result != "empty" or name not in unnamed or not stream.named:
            left_out.append(LeftOut(name=name, reason=result))
    if not encoded:
        reasons = (
            "; ".join(f"{column.name} is {column.reason}" for column in left_out[:5]) or "all are labels"
        )
        raise InvalidInput(
            f"No column of {stream.name} can be learned from ({reasons}); "
            "add measurements or categories, or keep a column with --kind."
        )
    return encoded, left_out


def _infer_one(name: str, style: FileStyle, stream: TableStream) -> tuple[Column, np.ndarray] | str:
    """The column with its values, or the reason to leave it out."""
    if name in style.options.ignore:
        return "ignored as asked"
    survey = style.surveys[name]
    if pa.types.is_nested(survey.cells.type):
        return "made of lists or objects"
    asked = style.options.kind.get(name)
    column, values = infer_column(name, style, asked)
    survey.release()
    if np.isnan(values).all():
        return "empty"
    # Callers send an array's rows at their full width, so its numbers all stay.
    if not asked and (stream.named or stream.separator or column.kind == "category"):
        if reason := reason_to_leave_out(column, values):
            return reason
        if column.kind == "integer" and is_named_as_id(name):
            column, values = as_category(column, values)
    column, values = bound(column, values)
    return summarised(column, values), values


def _read_trained(column: Column, style: FileStyle, grow: bool) -> tuple[Column, np.ndarray]:
    survey = style.surveys[column.name]
    spelled = style.adapt(style.with_gaps(column), survey, trained=True)
    try:
        values = read_array(spelled, survey.cells)
        if grow and column.kind == "category" and (unknown := values == UNKNOWN).any():
            grown = {"values": [*column.values, *new_values(spelled, survey.cells.filter(unknown))]}
            column, values = (
                column.model_copy(update=grown),
                read_array(spelled.model_copy(update=grown), survey.cells),
            )
    except Misfit as misfit:
        raise misfit.at(style.place(misfit.index)) from None
    survey.release()
    return column.model_copy(update={"missing": float(np.isnan(values).mean()), "gaps": spelled.gaps}), values


def read_label(name: str, style: FileStyle) -> np.ndarray:
    """A label's own values: numbers where they are numbers, and otherwise objects."""
    asked = style.options.kind.get(name)
    try:
        column, values = infer_column(name, style, asked)
    except InvalidInput:
        if asked:
            raise
        column, values = infer_column(name, style, "category")
    if column.kind == "number":
        return values
    if column.kind == "integer" or (column.kind == "boolean" and column.values == [0, 1]):
        return values.astype(np.int64) if np.isfinite(values).all() else values
    return np.array(column.to_cells(values.tolist()), object)


def summarised(column: Column, values: np.ndarray) -> Column:
    finite = np.isfinite(values)
    given = values if finite.all() else values[finite]
    if not len(given):
        typical = 0.0
    elif column.values:
        typical = float(np.bincount(given.astype(np.int16)[given >= 0]).argmax())
    elif column.kind == "datetime":
        step = DAY if np.ptp(given) > DAY else 3600
        typical = float(given.mean() // step * step)
    else:
        typical = float(f"{given.mean():.3g}")
        typical = float(round(typical)) if column.kind == "integer" else typical
    return column.model_copy(update={"missing": float(np.isnan(values).mean()), "typical": typical})


def _notes_on(column: Column, values: np.ndarray) -> list[str]:
    if column.kind != "category":
        return []
    notes = [note] if (note := near_duplicates(column)) else []
    if unknown := int((values == UNKNOWN).sum()):
        which = (
            f"its {MAX_VALUES} commonest values" if len(column.values) >= MAX_VALUES else "the model's values"
        )
        notes.append(
            f"Column {quoted(column.name)} has {unknown:,} cells outside {which}; they count as unknown."
        )
    return notes


def _stack(columns: list[np.ndarray]) -> np.ndarray:
    """(rows, columns). A large table is freed as it is copied, which empties `columns`."""
    pa.default_memory_pool().release_unused()
    rows, width = len(columns[0]), len(columns)
    parts: list[list[np.ndarray] | np.ndarray] = [columns]
    if rows * width > _LARGE_CELLS:  # Only a whole array can be freed, so the rows are regrouped first.
        step = _PART_CELLS // width + 1
        parts = [np.empty((width, min(step, rows - start))) for start in range(0, rows, step)]
        while columns:
            cells = columns.pop()
            for at in range(len(parts)):
                parts[at][len(columns)] = cells[at * step : (at + 1) * step]
            del cells
            release_memory(len(columns), rows)
    values, done = np.empty((rows, width)), 0
    while parts:
        part = parts.pop(0)
        for start in range(0, len(part[0]), 8192):  # In bands, so that the scattered writes stay in cache.
            band = [cells[start : start + 8192] for cells in part]
            np.stack(band, axis=1, out=values[done : (done := done + len(band[0]))])
    return values


def _refuse_constant(schema: TableSchema, values: np.ndarray, name: str) -> None:
    if not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        others = "".join(f", and {column.name} is {column.reason}" for column in schema.left_out[:3])
        raise InvalidInput(
            f"There is nothing to learn from {name}: every column is constant{others}; give rows that differ."
        )


def refuse_side_by_side(cells: Mapping[str, pa.Array], options: ReadOptions, name: str) -> None:
    """An empty, unnamed column is only a margin, unless the columns on one side end well before the others.

    Ignoring a side, or giving the kind of a column on the shorter one, settles it.
    """
    margins = {
        column
        for at, column in enumerate(cells)
        if column == positional_name(at) and not _filled(cells[column]).any()
    }
    if not margins:
        return
    sides = [
        kept
        for is_margin, side in groupby(cells, margins.__contains__)
        if not is_margin and len(kept := [column for column in side if column not in options.ignore]) > 1
    ]
    lengths = [max(len(np.trim_zeros(_filled(cells[column]), "b")) for column in side) for side in sides]
    for side, length in zip(sides, lengths, strict=True):
        if 0 < length < min(max(lengths) - 1, 0.95 * max(lengths)) and not options.kind.keys() & side:
            raise AmbiguousFile(
                f"There seem to be two tables side by side in {name}, as the columns {quoted(side[0])} to "
                f"{quoted(side[-1])} end after {length} of {max(lengths)} rows; pass --ignore for each "
                "column of the one to leave out, or --kind for one of these if it is all one table."
            )


def _filled(cells: pa.Array) -> np.ndarray:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if is_text(kind) and isinstance(cells, pa.DictionaryArray):
        filled = pc.not_equal(cells.dictionary, "").take(cells.indices).fill_null(False)
    else:
        filled = pc.not_equal(cells, "").fill_null(False) if is_text(kind) else cells.is_valid()
    return filled.to_numpy(zero_copy_only=False)
