"""Lays a result out as named columns, for CSV, Arrow and Parquet. pyarrow loads on first use."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

import numpy as np

from ...api.answers import changed_names
from ...api.targets import class_probabilities, predicted_columns
from ..result import Result
from ..schema import TableSchema
from ..schema.given import GivenCells
from .explanations import confidence_columns, reason_columns

if TYPE_CHECKING:
    import pyarrow as pa


class ColumnGroup(NamedTuple):
    """Adjacent columns of a reply. Numbers stay one matrix, so that CSV can write them without Arrow."""

    names: Sequence[str]
    cells: "np.ndarray | list[Any]"
    """(rows, names) numbers or Python strings, or an Arrow array for each name."""
    are_numbers: Sequence[bool] = ()
    """Whether each column holds numbers, though perhaps as text. Empty where only their types tell."""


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


def free_name(name: str, prefix: str, taken: Container[str]) -> str:
    """`name`, with `prefix` before it as often as it takes to be none of those `taken`."""
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def arrow_table(groups: Sequence[ColumnGroup]) -> "pa.Table":
    """The groups side by side, as one table."""
    import pyarrow as pa

    from ...api.frames import matrix_columns

    columns = []
    for _, cells, _ in groups:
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
    return manifest.data_schema.to_arrow(values, result.rows.given, formatted=formatted)


def _prefixed_groups(result: Result, formatted: bool) -> Iterator[tuple[str, ColumnGroup]]:
    """Each group of columns, with the prefix that its names get if they are taken."""
    schema = result.manifest.data_schema
    if result.rows.form == "lines" and "outputs" in result.fields:
        yield "reply", _table_group(_long_ratings(result, formatted))
        return
    for name, cells in result.rows.kept.items():
        yield "kept", ColumnGroup([name], [_kept_column(cells, formatted)])
    for field, values in result.table_fields.items():
        if field == "outputs" and formatted and schema.kind == "image":
            yield field, ColumnGroup([f"pixel_{at}" for at in range(schema.width)], values)
        elif field == "outputs" and schema.kind == "table":
            yield field, _output_group(schema, values, result.rows.given, formatted)
        elif field == "changed" and schema.kind == "table":
            cells = _changed_texts(schema, values) if formatted else [_changed_lists(schema, values)]
            yield "reply", ColumnGroup([field], cells)
        elif field == "reasons":
            yield "reply", ColumnGroup(*reason_columns(result))
        elif field == "confidence":
            yield "reply", ColumnGroup(*confidence_columns(result, formatted))
        elif field in ("outputs", "predictions"):
            yield field, _table_group(field_table(result, field, formatted))
        elif field == "probabilities":
            for target, probabilities in class_probabilities(result.manifest.targets, values).items():
                names = [f"{field}_{target.column}_{name}" for name in target.class_names]
                yield "reply", ColumnGroup(names, probabilities)
        elif values.ndim == 1:
            yield "reply", ColumnGroup([field], values[:, None])
        elif field == "column_errors" and schema.kind != "image":
            yield "reply", ColumnGroup([f"{field}_{name}" for name in schema.names], values)
        elif formatted and values.dtype == object:
            names = [f"{field}_{at}" for at in range(values.shape[1])]
            yield "reply", ColumnGroup(names, [_kept_column(cells, formatted) for cells in values.T.tolist()])
        elif formatted:
            flat = values.reshape(len(values), -1)
            yield "reply", ColumnGroup([f"{field}_{at}" for at in range(flat.shape[1])], flat)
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
    return ColumnGroup(schema.names, table.columns, [column.is_numeric for column in schema.columns])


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


def _kept_column(cells: list[Any], formatted: bool) -> "pa.Array":
    """Cells of one scalar type keep it. A mixture becomes text, and with `formatted`, so do bytes."""
    import pyarrow as pa

    from ...api.frames import text_array

    if formatted and any(isinstance(cell, bytes) for cell in cells):
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if (len(kinds) == 1 and not kinds & {list, dict, UUID}) or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    return text_array(cells)
