"""A result as named columns for CSV, Arrow and Parquet. pyarrow loads on first use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

import numpy as np

from ...api.targets import class_probabilities, predicted_columns
from ..result import Result

if TYPE_CHECKING:
    import pyarrow as pa


class Part(NamedTuple):
    """Columns that stand side by side."""

    names: Sequence[str]
    cells: "np.ndarray | list[Any]"
    """(rows, names) numbers, or an Arrow array for each name."""


def result_parts(result: Result, spelled: bool = False) -> list[Part]:
    """Kept columns, then the fields. With `spelled`, every cell is a scalar as the training file wrote it.

    A name that is taken gets its owner's in front, as in `outputs_id`.
    """
    parts, taken = [], set()
    for owner, (names, cells) in _owned_parts(result, spelled):
        distinct = []
        for name in names:
            while name in taken:
                name = f"{owner}_{name}"
            taken.add(name)
            distinct.append(name)
        parts.append(Part(distinct, cells))
    return parts


def arrow_table(parts: Sequence[Part]) -> "pa.Table":
    import pyarrow as pa

    from ...api.frames import matrix_columns

    columns = (matrix_columns(cells) if isinstance(cells, np.ndarray) else cells for _, cells in parts)
    names = [name for part in parts for name in part.names]
    return pa.table([cells for some in columns for cells in some], names=names)


def field_table(result: Result, name: str, spelled: bool = False) -> "pa.Table":
    """`outputs` or `predictions`, under the user's own column names."""
    import pyarrow as pa

    manifest, values = result.manifest, result.fields[name]
    if name == "predictions":
        return pa.table(predicted_columns(manifest.targets, values))
    if result.rows.form == "lines":
        return _lines(replace(result, fields={name: values}), spelled)
    return manifest.data_schema.to_arrow(values, result.rows.unknown, spelled=spelled)


def _owned_parts(result: Result, spelled: bool) -> Iterator[tuple[str, Part]]:
    schema = result.manifest.data_schema
    if result.rows.form == "lines" and "outputs" in result.fields:
        yield "reply", _table_part(_lines(result, spelled))
        return
    for name, cells in result.rows.kept.items():
        yield "kept", Part([name], [_kept_column(cells, spelled)])
    for field, values in result.fields.items():
        if field == "outputs" and spelled and schema.kind == "image":
            yield field, Part([f"pixel_{at}" for at in range(schema.width)], values)
        elif field == "outputs" and schema.kind == "table" and schema.has_bare_numbers:
            yield field, Part(schema.names, values)
        elif field in ("outputs", "predictions"):
            yield field, _table_part(field_table(result, field, spelled))
        elif field == "probabilities":
            for target, shares in class_probabilities(result.manifest.targets, values).items():
                yield (
                    "reply",
                    Part([f"{field}_{target.column}_{name}" for name in target.class_names], shares),
                )
        elif values.ndim == 1:
            yield "reply", Part([field], values[:, None])
        elif field == "column_errors" and schema.kind != "image":
            yield "reply", Part([f"{field}_{name}" for name in schema.names], values)
        elif spelled:
            yield "reply", Part([f"{field}_{at}" for at in range(values.shape[1])], values)
        else:
            import pyarrow as pa

            yield "reply", Part([field], [pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])])


def _table_part(table: "pa.Table") -> Part:
    return Part(table.schema.names, table.columns)


def _lines(result: Result, spelled: bool) -> "pa.Table":
    """Ratings that came as lines go back as lines: one for each user and item, with any other fields."""
    from ..schema.rating_triples import to_long_table

    schema, fields = result.manifest.data_schema, dict(result.fields)
    assert schema.kind == "ratings"
    kept = {name: _kept_column(cells, spelled) for name, cells in result.rows.kept.items()}
    return to_long_table(schema.item, schema.items, kept, {schema.rating: fields.pop("outputs"), **fields})


def _kept_column(cells: list[Any], spelled: bool) -> "pa.Array":
    """Cells of one scalar type keep it. A mixture becomes text, and with `spelled`, so do bytes."""
    import pyarrow as pa

    if spelled and any(isinstance(cell, bytes) for cell in cells):
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if (len(kinds) == 1 and not kinds & {list, dict, UUID}) or kinds == {int, float}:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
