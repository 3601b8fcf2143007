"""Lays a result out as named columns, for CSV, Arrow and Parquet. pyarrow loads on first use."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

import numpy as np

from ...api.answers import changed_names, free_name
from ...api.kept_columns import in_place, own_names
from ...api.serialisation import dumps
from ...api.targets import class_probabilities, predicted_columns
from ..result import Result
from ..schema import Column, TableSchema
from ..schema.column import CHOICE_KINDS
from ..schema.exact_cells import EXACT_INTEGERS
from ..schema.given import GivenCells, with_nulls_for_blanks
from ..schema.rows import kept_list
from .explanations import (
    EncodedCells,
    confidence_columns,
    encoded_confidence,
    encoded_reasons,
    reason_columns,
)

if TYPE_CHECKING:
    import pyarrow as pa


_EXACT = 1e-6  # seconds: a resolution that rounds no date of the caller's


class ColumnGroup(NamedTuple):
    """Adjacent columns of a reply. Numbers stay one matrix, so that CSV can write them without Arrow."""

    names: Sequence[str]
    cells: "np.ndarray | list[Any]"
    """(rows, names) numbers or Python strings, or an Arrow array for each name."""
    are_numbers: Sequence[bool] = ()
    """Whether each column holds numbers, though perhaps as text. Empty where only their types tell."""
    encoded: Sequence[tuple[Column, np.ndarray] | None] = ()
    """For each column of a table model, itself and its (rows,) values. Empty where none is one."""
    quoted: Iterable[list[EncodedCells]] | None = None
    """For each column of explanations, the values that it quotes. They are found only if iterated over."""
    are_shares: bool = False
    """Whether its numbers are from 0 to 1."""


def column_groups(result: Result, formatted: bool = False) -> list[ColumnGroup]:
    """The kept columns, then the fields. With `formatted`, cells are scalars in the training file's format.

    A name that is already taken gets a prefix, as in `outputs_id`.
    """
    groups, taken = [], set()
    for prefix, group in _prefixed_groups(result, formatted):
        distinct = []
        for name in group.names:
            distinct.append(free_name(name, prefix, taken) if name in taken else name)
            taken.add(distinct[-1])
        groups.append(group._replace(names=distinct))
    return groups


def arrow_table(groups: Sequence[ColumnGroup]) -> "pa.Table":
    """The groups side by side, as one table."""
    import pyarrow as pa

    from ...api.frames import matrix_columns

    columns = []
    for _, cells, *_ in groups:
        if not isinstance(cells, np.ndarray):
            columns += cells
        elif cells.dtype == object:
            columns += [pa.array(texts, pa.string()) for texts in cells.T]
        else:
            columns += matrix_columns(cells, nan_as_null=True)
    return pa.table(columns, names=[name for group in groups for name in group.names])


def field_table(result: Result, name: str, formatted: bool = False) -> "pa.Table":
    """`outputs` or `predictions`, under the user's own column names."""
    import pyarrow as pa

    manifest, values = result.manifest, result.fields[name]
    if name == "predictions":
        return pa.table(predicted_columns(manifest.targets, values))
    if result.rows.form == "lines":
        return _long_ratings(replace(result, fields={name: values}), formatted)
    if result.is_in_place:
        return arrow_table([_whole_group(result, formatted)])
    return manifest.data_schema.to_arrow(values, result.rows.given, formatted=formatted)


def _prefixed_groups(result: Result, formatted: bool) -> Iterator[tuple[str, ColumnGroup]]:
    """Each group of columns, with the prefix that its names get if they are taken."""
    schema = result.manifest.data_schema
    if result.rows.form == "lines" and "outputs" in result.fields:
        yield "reply", _table_group(_long_ratings(result, formatted))
        return
    if result.rows.is_whole:
        yield "kept", _whole_group(result, formatted)
    elif kept := result.rows.kept:
        yield "kept", ColumnGroup(list(kept), [_kept_column(cells, formatted) for cells in kept.values()])
    for field, values in result.table_fields.items():
        if field == "outputs" and result.is_in_place:
            continue
        if field == "outputs" and formatted and schema.kind == "image":
            yield field, ColumnGroup([f"pixel_{at}" for at in range(schema.width)], values)
        elif field == "outputs" and schema.kind == "table":
            yield field, _output_group(schema, values, result.rows.given, formatted)
        elif field == "changed" and schema.kind == "table":
            cells = _changed_texts(schema, values) if formatted else [_changed_lists(schema, values)]
            yield "reply", ColumnGroup([field], cells)
        elif field == "reasons":
            yield "reply", ColumnGroup(*reason_columns(result), quoted=encoded_reasons(result))
        elif field == "confidence":
            columns = confidence_columns(result, formatted)
            yield "reply", ColumnGroup(*columns, quoted=encoded_confidence(result))
        elif field in ("outputs", "predictions"):
            yield field, _table_group(field_table(result, field, formatted))
        elif field == "probabilities":
            for target, probabilities in class_probabilities(result.manifest.targets, values).items():
                names = [f"{field}_{target.column}_{name}" for name in target.class_names]
                yield "reply", ColumnGroup(names, probabilities, are_shares=True)
        elif values.ndim == 1:
            yield "reply", ColumnGroup([field], values[:, None])
        elif field == "column_errors" and schema.kind != "image":
            yield "reply", ColumnGroup([f"{field}_{name}" for name in schema.names], values)
        elif formatted and values.dtype == object:
            names = [f"{field}_{at}" for at in range(values.shape[1])]
            yield "reply", ColumnGroup(names, [_kept_column(cells, formatted) for cells in values.T.tolist()])
        elif formatted:
            flat = values.reshape(len(values), -1)
            names = [f"{field}_{at}" for at in range(flat.shape[1])]
            yield "reply", ColumnGroup(names, flat, are_shares=field == "memberships")
        else:
            import pyarrow as pa

            cells = _kept_column(values.ravel().tolist(), False) if values.dtype == object else values.ravel()
            lists = pa.FixedSizeListArray.from_arrays(cells, values[0].size)
            yield "reply", ColumnGroup([field], [lists])


def has_own_lines(given: GivenCells | None) -> bool:
    """Whether `outputs` came as lines of CSV, which the writer of CSV hands back in place of their values."""
    return given is not None and given.origin == "text" and given.lines is not None


def _output_group(
    schema: TableSchema, values: np.ndarray, given: GivenCells | None, formatted: bool
) -> ColumnGroup:
    if (schema.has_bare_numbers and not (given and given.cells)) or (formatted and has_own_lines(given)):
        return ColumnGroup(schema.names, values)
    table = schema.to_arrow(values, given, formatted=formatted)
    encoded = list(zip(schema.columns, values.T, strict=True))
    return ColumnGroup(schema.names, table.columns, [own.is_numeric for own in schema.columns], encoded)


def _whole_group(result: Result, formatted: bool) -> ColumnGroup:
    """All of the input's columns, with any `outputs` that are in place.

    Unless `formatted`, a model's numbers and dates get their types, if they came from a file that has none.
    """
    from ..schema.to_arrow import decode_typed

    schema, rows = result.manifest.data_schema, result.rows
    assert schema.kind == "table"
    spellings = own_names(rows.kept, schema.names)
    values = result.fields["outputs"] if result.is_in_place else rows.values
    encoded = {
        spellings.get(column.name, column.name): (column, values[:, at])
        for at, column in enumerate(schema.columns)
    }
    columns = {name: _kept_column(cells, formatted) for name, cells in rows.kept.items()}
    if result.is_in_place:
        outputs = schema.to_arrow(values, rows.given, formatted=formatted)
        columns = in_place(columns, dict(zip(schema.names, outputs.columns, strict=True)))
    elif rows.is_untyped and not formatted:
        for name, (column, cells) in encoded.items():
            if column.kind not in CHOICE_KINDS and not (np.abs(cells) >= EXACT_INTEGERS).any():
                columns[name] = decode_typed(column.model_copy(update={"resolution": _EXACT}), cells, None)
    found = [encoded.get(name) for name in columns]
    are_numbers = [bool(each and each[0].is_numeric) for each in found]
    return ColumnGroup(list(columns), list(columns.values()), are_numbers, found)


def _changed_texts(schema: TableSchema, changed: np.ndarray) -> np.ndarray:
    """(rows, 1): each row's changed columns with semicolons between them, or None."""
    texts, rows = np.empty((len(changed), 1), object), np.flatnonzero(changed.any(axis=1))
    texts[rows, 0] = list(map(";".join, changed_names(schema.names, changed[rows])))
    return texts


def _changed_lists(schema: TableSchema, changed: np.ndarray) -> "pa.Array":
    import pyarrow as pa

    cells = np.flatnonzero(changed)
    starts = np.searchsorted(cells, np.arange(0, changed.size + 1, schema.width)).astype(np.int32)
    names = [schema.names[at] for at in (cells % schema.width).tolist()]
    return pa.ListArray.from_arrays(starts, pa.array(names, pa.string()))


def _table_group(table: "pa.Table") -> ColumnGroup:
    return ColumnGroup(table.schema.names, table.columns)


def _long_ratings(result: Result, formatted: bool) -> "pa.Table":
    """Ratings that came as lines go back as lines: one for each user and item, with any other fields."""
    from ..schema.rating_triples import to_long_table

    schema, fields = result.manifest.data_schema, dict(result.fields)
    assert schema.kind == "ratings"
    kept = {name: _kept_column(cells, formatted) for name, cells in result.rows.kept.items()}
    return to_long_table(schema.item, schema.items, kept, {schema.rating: fields.pop("outputs"), **fields})


def _kept_column(cells: Any, formatted: bool) -> "pa.Array":
    """Cells of one scalar type keep it. A mixture becomes text, and with `formatted`, so do bytes."""
    import pyarrow as pa

    from ...api.frames import text_array

    if type(cells) is not list:
        if cells.type == pa.string():  # A blank is written with no quotes.
            return with_nulls_for_blanks(cells) if formatted else cells
        if not formatted or pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells
    cells = kept_list(cells)
    if any(isinstance(cell, list | dict) for cell in cells):
        cells = [dumps(cell).decode() if isinstance(cell, list | dict) else cell for cell in cells]
    if formatted and any(isinstance(cell, bytes) for cell in cells):
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    as_text = UUID in kinds or (formatted and timedelta in kinds)  # Arrow would write a count of microseconds
    if (len(kinds) == 1 and not as_text) or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    return text_array(cells)
