"""Arrow and Parquet request bodies, read within a request's budget."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from ...files.arrow_sizes import declared_sizes, spelled_size
from ...files.columnar import ARROW_ERRORS, open_arrow
from ...files.source import Source
from .bounded import LINE_BYTES, Budget

_SHORT_BYTES = 2**23
_OBJECT_BYTES = 48  # what Python takes for a cell, apart from its text
# Arrow numbers its types, and looking a number up is quicker than asking `pyarrow.types`.
_NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64)]
_PRIMITIVE = {
    pa.type_for_alias(name).id for name in (*_NUMBERS, "int8", "uint8", "bool", "date32", "timestamp[s]")
}
_PRIMITIVE_OR_TEXT = {*_PRIMITIVE, pa.string().id, pa.large_string().id}


def read_binary_table(
    source: Source,
    budget: Budget,
    inputs: Sequence[str] = (),
    keep: Sequence[str] = (),
    *,
    lines: bool = False,
) -> pa.Table:
    """An Arrow or Parquet body, whose declared size is checked before anything is decompressed.

    If it has every column of `inputs` and `keep`, the others are left out. With `lines`, as in a table of
    ratings, its rows are not the request's.
    """

    def wanted(names: list[str]) -> list[str] | None:
        if len(names) <= len(inputs):
            return None
        asked = {*inputs, *keep}
        found = [name for name in names if name in asked]
        return found if inputs and len(found) == len(set(found)) == len(asked) < len(names) else None

    def check(rows: int, cells: int) -> None:
        budget.check_table(0 if lines else rows, cells)

    with source.blamed(*ARROW_ERRORS):
        read = _read_parquet if source.format == "parquet" else _read_arrow
        table = read(source, budget, wanted, check)
        # Plain text is at most the body's size in each column, and measuring takes longer than reading it.
        is_short = (budget.unpacked + source.size) * table.num_columns <= _SHORT_BYTES
        plain = _PRIMITIVE_OR_TEXT if is_short else _PRIMITIVE
        if varying := [at for at, kind in enumerate(table.schema.types) if kind.id not in plain]:
            spelled = sum(spelled_size(table.column(at)) for at in varying)
            budget.unpack(max(spelled - budget.unpacked - source.size, 0))
        if lines:
            budget.hold(LINE_BYTES * table.num_rows)
        if keep and not lines:
            kept = (table.column(at) for at, name in enumerate(table.column_names) if name in keep)
            budget.check_echo(sum(spelled_size(cells, _OBJECT_BYTES) for cells in kept))
        table.validate(full=True)  # Offsets that point outside their buffer would otherwise be followed.
    return table


_Wanted = Callable[[list[str]], list[str] | None]


def _read_parquet(
    source: Source, budget: Budget, wanted: _Wanted, check: Callable[[int, int], None]
) -> pa.Table:
    from ...files.parquet import ParquetReader

    parquet = ParquetReader(source, pa.BufferReader(source.read_bytes()))
    names = wanted(parquet.schema.names)
    chunks = [chunk for _, _, chunk in parquet.chunks(names)]
    check(parquet.metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    counted = sum(chunk.total_uncompressed_size for chunk in chunks)
    budget.count_arrays(len(chunks))
    budget.unpack(counted)
    batches, rows, size = [], 0, 0
    for batch in parquet.batches(budget.max_cells, names, dictionaries=True):
        check(rows := rows + len(batch), rows * batch.num_columns)
        size += batch.get_total_buffer_size()
        if size > counted:  # Encoded values are smaller than Arrow's.
            budget.unpack(size - counted)
            counted = size
        batches.append(batch)
    return pa.Table.from_batches(batches) if batches else parquet.schema.empty_table()


def _read_arrow(
    source: Source, budget: Budget, wanted: _Wanted, check: Callable[[int, int], None]
) -> pa.Table:
    file, rows, cells = pa.BufferReader(source.read_bytes()), 0, 0
    for batch in declared_sizes(file):
        check(rows := rows + batch.rows, cells := cells + batch.cells)
        budget.count_arrays(max(batch.arrays, 1))
        budget.unpack(batch.unpacked)
    schema, batches = open_arrow(file)
    table = pa.Table.from_batches(batches, schema)
    return table.select(names) if (names := wanted(schema.names)) else table
