"""Writes results as one typed table: Arrow IPC or Parquet. pyarrow loads on first use."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

from ..result import Result
from .columns import arrow_table, column_groups
from .spool import Spool

if TYPE_CHECKING:
    import pyarrow as pa

Container = Literal["stream", "file", "parquet"]

# A Parquet row group costs each column a header and an entry in the footer, which stays in memory to the end.
_ROW_GROUP_CELLS = 500_000
_ROW_GROUP_BYTES = 2**26  # Long kept text ends a group sooner.


def write_arrow(container: Container, results: Iterable[Result]) -> Iterator[bytes]:
    """Write an Arrow IPC stream, an Arrow IPC file (Feather) or a Parquet file."""
    import pyarrow as pa

    first = next(results := iter(results))
    tables = (arrow_table(column_groups(result)) for result in chain([first], results))
    schema = first.manifest.data_schema
    # Only a caller's own cells can change a column's type: kept ones, and those that are handed back.
    handed_back = "outputs" in first.fields and schema.kind == "table" and schema.kinds != {"number"}
    handed_back |= bool((given := first.rows.given) and given.cells and given.origin == "arrow")
    if first.rows.kept or handed_back:
        tables = _unify_types(tables)
    if container == "parquet":
        yield from _write_uniform(_row_groups(tables, _ROW_GROUP_CELLS // schema.width), _open_parquet)
    else:
        yield from _write_uniform(tables, pa.ipc.new_stream if container == "stream" else pa.ipc.new_file)


def _open_parquet(sink: Any, schema: "pa.Schema") -> Any:
    from pyarrow import parquet, types

    # Trying a dictionary on numbers that never repeat is most of the time, and makes the file larger.
    texts: Any = [column.name for column in schema if types.is_string(column.type)]
    return parquet.ParquetWriter(sink, schema, use_dictionary=texts, write_batch_size=1 << 14)


def _row_groups(tables: Iterable["pa.Table"], min_rows: int) -> Iterator["pa.Table"]:
    """Join tables until they have `min_rows` rows or `_ROW_GROUP_BYTES` bytes. The last may have less."""
    import pyarrow as pa

    run, rows, size = [], 0, 0
    for table in tables:
        run.append(table)
        rows += len(table)
        if rows >= min_rows or (size := size + table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(run)
            run, rows, size = [], 0, 0
    if run:
        yield pa.concat_tables(run)


def write_tables(tables: Iterable["pa.Table"], open_writer: Callable[..., Any]) -> Iterator[bytes]:
    """Write consecutive tables as one file, with a common type for each column."""
    return _write_uniform(_unify_types(tables), open_writer)


def _write_uniform(tables: Iterable["pa.Table"], open_writer: Callable[..., Any]) -> Iterator[bytes]:
    sink, writer = io.BytesIO(), None
    for table in tables:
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


def _unify_types(tables: Iterable["pa.Table"]) -> Iterator["pa.Table"]:
    """Cast the tables to one schema. The last row may widen a column's type, so all are spooled first."""
    import pyarrow as pa

    from ...api.frames import write_stream

    tables = iter(tables)
    first, second = next(tables), next(tables, None)
    if second is None:
        yield first
        return
    dtypes: list[set[pa.DataType]] = [set() for _ in first.columns]
    with Spool() as spool:
        for table in chain([first, second], tables):
            for seen, cells in zip(dtypes, table.columns, strict=True):
                if cells.null_count < len(cells):
                    seen.add(cells.type)
            spool.add(write_stream(table))
        for seen, dtype in zip(dtypes, first.schema.types, strict=True):
            if not seen and dtype != pa.null():  # it has only nulls, and is typed as in a shorter reply
                seen.add(dtype)
        schema = pa.schema(zip(first.column_names, map(_common_type, dtypes), strict=True))
        for stream in spool:
            table = pa.ipc.open_stream(stream).read_all()
            yield table if table.schema == schema else table.cast(schema, safe=False)


def _common_type(dtypes: set["pa.DataType"]) -> "pa.DataType":
    import pyarrow as pa

    if len(dtypes) == 1:
        return next(iter(dtypes))
    if all(map(pa.types.is_temporal, dtypes)) and len({dtype.id for dtype in dtypes}) == 1:
        return min(dtypes, key=lambda dtype: dtype.unit != "ns")
    return pa.float64() if dtypes == {pa.int64(), pa.float64()} else pa.string()
