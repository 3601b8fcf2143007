"""Results as one typed table: Arrow IPC or Parquet. pyarrow loads on first use."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..result import Result
from .columns import arrow_table, result_parts
from .waiting import Waiting

if TYPE_CHECKING:
    import pyarrow as pa

# Each row group costs every column a header and a place in the footer, which stays in memory to the end.
_ROW_GROUP_CELLS = 500_000
_ROW_GROUP_BYTES = 2**26  # Long kept text ends a group sooner.


def write_arrow(results: Iterable[Result]) -> Iterator[bytes]:
    import pyarrow as pa

    return _write_results(results, pa.ipc.new_stream)


def write_arrow_file(results: Iterable[Result]) -> Iterator[bytes]:
    import pyarrow as pa

    return _write_results(results, pa.ipc.new_file)


def write_parquet(results: Iterable[Result]) -> Iterator[bytes]:
    import pyarrow as pa
    from pyarrow import parquet

    def open_writer(sink: Any, schema: pa.Schema) -> Any:
        # Trying a dictionary on numbers that never repeat is most of the time, and makes the file larger.
        texts: Any = [column.name for column in schema if pa.types.is_string(column.type)]
        return parquet.ParquetWriter(sink, schema, use_dictionary=texts, write_batch_size=1 << 14)

    return _write_results(results, open_writer, _ROW_GROUP_CELLS)


def _write_results(
    results: Iterable[Result], open_writer: Callable[..., Any], least_cells: int = 0
) -> Iterator[bytes]:
    first = next(results := iter(results))
    tables = (arrow_table(result_parts(result)) for result in chain([first], results))
    schema = first.manifest.data_schema
    # Only a caller's own cells can change a column's type: kept ones, and those that are handed back.
    handed_back = "outputs" in first.fields and schema.kind == "table" and schema.kinds != {"number"}
    alike = _typed_alike(tables) if first.rows.kept or handed_back else tables
    yield from _write_alike(_gathered(alike, least_cells // schema.width), open_writer)


def _gathered(tables: Iterable["pa.Table"], least_rows: int) -> Iterator["pa.Table"]:
    """The same rows in tables of at least `least_rows`, but for the last and any that is long in bytes."""
    import pyarrow as pa

    run, rows, size = [], 0, 0
    for table in tables:
        run.append(table)
        rows += len(table)
        if rows >= least_rows or (size := size + table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
            yield pa.concat_tables(run) if len(run) > 1 else table
            run, rows, size = [], 0, 0
    if run:
        yield pa.concat_tables(run)


def write_tables(tables: Iterable["pa.Table"], open_writer: Callable[..., Any]) -> Iterator[bytes]:
    """Consecutive tables as one typed file."""
    return _write_alike(_typed_alike(tables), open_writer)


def _write_alike(tables: Iterable["pa.Table"], open_writer: Callable[..., Any]) -> Iterator[bytes]:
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
    with Waiting() as waiting:
        for table in chain([first, second], tables):
            for seen, cells in zip(kinds, table.columns, strict=True):
                seen |= {cells.type} if cells.null_count < len(cells) else set()
            waiting.add(write_stream(table))
        schema = pa.schema(zip(first.column_names, map(_common_type, kinds), strict=True))
        for stream in waiting:
            table = pa.ipc.open_stream(stream).read_all()
            yield table if table.schema == schema else table.cast(schema, safe=False)


def _common_type(kinds: set["pa.DataType"]) -> "pa.DataType":
    import pyarrow as pa

    if len(kinds) == 1:
        return next(iter(kinds))
    return pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()
