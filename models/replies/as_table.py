"""Results as a table with a line for each row: CSV, Arrow IPC or Parquet. pyarrow loads on first use."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.targets import class_shares, predicted_columns
from ..engine import Result

if TYPE_CHECKING:
    import pyarrow as pa

_HELD_BYTES = 2**28  # of waiting tables in memory; a longer output waits in a temporary file

# A spreadsheet runs a cell that starts like this, unless the whole cell is a number. Some trim spaces first,
# and East Asian ones take the full-width signs too.
_FORMULA = r"(?s)^([\t\r]|[\s\p{Z}]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])."
_NUMBER = r"^ *[+\-]\p{Sc}?[\d.,][\d.,\p{Zs}]*([eE][+\-]?\d+)? ?[%\p{Sc}]? *$"


def write_csv(results: Iterable[Result]) -> Iterator[bytes]:
    import pyarrow as pa
    from pyarrow import csv

    for index, result in enumerate(results):
        table = result_table(result, spelled=True)
        names = _defused(pa.array(table.column_names)).to_pylist() if index == 0 else table.column_names
        sink = io.BytesIO()
        table = pa.table([_defused(column) for column in table.columns], names=names)
        csv.write_csv(table, sink, csv.WriteOptions(include_header=index == 0))
        yield sink.getvalue()


def write_arrow(results: Iterable[Result]) -> Iterator[bytes]:
    import pyarrow as pa

    return write_tables(map(result_table, results), pa.ipc.new_stream)


def write_parquet(results: Iterable[Result]) -> Iterator[bytes]:
    from pyarrow import parquet

    return write_tables(map(result_table, results), parquet.ParquetWriter)


def write_tables(tables: Iterable["pa.Table"], open_writer: Callable[..., Any]) -> Iterator[bytes]:
    """Consecutive tables as one typed file."""
    sink, writer = io.BytesIO(), None
    for table in _typed_alike(tables):
        if writer is None:
            writer = open_writer(sink, table.schema)
        else:
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
        writer.write_table(table)
    assert writer is not None
    writer.close()
    yield sink.getvalue()


def _typed_alike(tables: Iterable["pa.Table"]) -> Iterator["pa.Table"]:
    """The last row may be the one that makes a column fractions or text, so every table waits for it."""
    import pyarrow as pa

    from ...api.frames import write_stream

    tables = iter(tables)
    first, second = next(tables), next(tables, None)
    if second is None:
        yield first
        return
    kinds: list[set[pa.DataType]] = [set() for _ in first.columns]
    with SpooledTemporaryFile(_HELD_BYTES) as waiting:
        sizes = []
        for table in chain([first, second], tables):
            for seen, cells in zip(kinds, table.columns, strict=True):
                seen |= {cells.type} if cells.null_count < len(cells) else set()
            sizes.append(waiting.write(write_stream(table)))
        schema = pa.schema(zip(first.column_names, map(_common_type, kinds), strict=True))
        waiting.seek(0)
        for size in sizes:
            yield pa.ipc.open_stream(waiting.read(size)).read_all().cast(schema, safe=False)


def _common_type(kinds: set["pa.DataType"]) -> "pa.DataType":
    import pyarrow as pa

    if len(kinds) == 1:
        return next(iter(kinds))
    return pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()


def result_table(result: Result, spelled: bool = False) -> "pa.Table":
    """Kept columns, then the fields. With `spelled`, every cell is a scalar as the training file wrote it."""
    import pyarrow as pa

    schema = result.manifest.data_schema
    columns: dict[str, Any] = {}

    def add(name: str, column: Any, owner: str) -> None:
        while name in columns:
            name = f"{owner}_{name}"
        columns[name] = column

    for name, cells in result.rows.kept.items():
        add(name, _kept_column(cells, spelled), "kept")
    if result.rows.form == "lines" and "outputs" in result.fields:
        return _lines(result, columns)
    for field, values in result.fields.items():
        if field in ("outputs", "predictions"):
            table = field_table(result, field, spelled)
            for name, column in zip(table.column_names, table.columns, strict=True):
                add(name, column, field)
        elif field == "probabilities":
            for target, shares in class_shares(result.manifest.targets, values).items():
                for name, column in zip(target.class_names, np.ascontiguousarray(shares.T), strict=True):
                    add(f"{field}_{target.column}_{name}", column, "reply")
        elif values.ndim == 1:
            add(field, values, "reply")
        elif (by_name := field == "column_errors" and schema.kind != "image") or spelled:
            parts = schema.names if by_name and schema.kind != "image" else range(values.shape[1])
            for part, column in zip(parts, np.ascontiguousarray(values.T), strict=True):
                add(f"{field}_{part}", column, "reply")
        else:
            add(field, pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]), "reply")
    return pa.table(columns)


def field_table(result: Result, name: str, spelled: bool = False) -> "pa.Table":
    """`outputs` or `predictions`, under the user's own column names."""
    import pyarrow as pa

    manifest, values = result.manifest, result.fields[name]
    if name == "predictions":
        return pa.table(predicted_columns(manifest.targets, values))
    if result.rows.form == "lines":
        kept = {name: _kept_column(cells, spelled) for name, cells in result.rows.kept.items()}
        return _lines(replace(result, fields={name: values}), kept)
    return manifest.data_schema.to_arrow(values, result.rows.unknown, spelled=spelled)


def _lines(result: Result, kept: dict[str, "pa.Array"]) -> "pa.Table":
    """Ratings that came as lines go back as lines: one for each user and item, with any other fields."""
    from ..schema.rating_lines import to_lines

    schema, fields = result.manifest.data_schema, dict(result.fields)
    assert schema.kind == "ratings"
    return to_lines(schema, kept, {schema.rating: fields.pop("outputs"), **fields})


def _kept_column(cells: list[Any], spelled: bool) -> "pa.Array":
    """Cells of one scalar type keep it. A mixture becomes text, and with `spelled`, so do bytes."""
    import pyarrow as pa

    if spelled and any(isinstance(cell, bytes) for cell in cells):
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if (len(kinds) == 1 and not kinds & {list, dict}) or kinds == {int, float}:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _defused(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula, behind the apostrophe that keeps it text."""
    import pyarrow as pa

    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    from pyarrow import compute

    kernels: Any = compute  # its functions are made at import, out of a type checker's sight
    starts = kernels.match_substring_regex(column, _FORMULA)
    if not kernels.any(starts).as_py():
        return column
    runs = kernels.and_not(starts, kernels.match_substring_regex(column, _NUMBER))
    return kernels.if_else(runs, kernels.utf8_replace_slice(column, 0, 0, "'"), column)
