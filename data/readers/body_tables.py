"""The general reader for a table in a request body, of any format, within the request's budget."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, TooLarge
from ...api.kept_columns import ALL_COLUMNS, kept_names
from ...api.layout import ARROW
from ..files.arrays import find_arrays
from ..files.arrow_sizes import declared_sizes, expanded_size
from ..files.columnar import ARROW_ERRORS, ParquetReader, open_arrow
from ..files.limits import BLOCK_CELLS
from ..files.source import Source
from ..schema import RatingsSchema, Rows, Schema, TableSchema
from ..schema.arrow_arrays import NUMERIC_TYPE_IDS, is_text
from ..schema.column_set import MAX_UNKNOWN_WARNINGS
from ..schema.given import join_given
from ..schema.rating_triples import RatingTriples
from ..schema.rows import align_kept, kept_list, place_by_row
from .body_options import NO_OPTIONS, BodyOptions
from .body_source import charge_array
from .body_workbook import read_workbook_in_child
from .budget import OBJECT_BYTES, RequestBudget
from .ratings import read_ratings
from .tables.blocks import Block, TableStream, distinct_names
from .tables.encode import encode_blocks
from .tables.locale_formats import depends_on_locale
from .tables.opening import open_table

_UNMEASURED_BYTES = 2**23
_MIN_CHUNK_ROWS = 1000  # Each column of each chunk costs a few Arrow calls.
_RATING_BYTES = 80  # what sorting a line of ratings takes
_FIXED_WIDTH = NUMERIC_TYPE_IDS | {pa.float16().id, pa.bool_().id, pa.date32().id, pa.timestamp("s").id}
_FIXED_WIDTH_OR_TEXT = _FIXED_WIDTH | {pa.string().id, pa.large_string().id}


def read_table_body(
    source: Source,
    media: str,
    schema: Schema,
    options: BodyOptions,
    keep: Sequence[str],
    budget: RequestBudget,
    max_pixels: int | None,
) -> Rows:
    """Parse and encode a table that was sent with the media type `media`."""
    is_columnar = source.format in ("arrow", "parquet")
    if schema.kind == "image":
        if not is_columnar:
            raise InvalidInput(
                f"The model takes images, but {source.name} is a table; send image files or an array."
            )
        table = read_columnar(source, budget, keep=keep)
        budget.check_table(table.num_rows, table.num_rows * schema.input_width)
        return budget.echo(schema.encode(table, keep=keep, max_pixels=max_pixels))
    if source.format in ("npy", "npz"):
        charge_array(find_arrays(source)[0], budget, limits_rows=schema.kind == "table")
    if not is_columnar:
        return _read_stream(source, schema, options, keep, budget)

    # An Arrow stream may be one chunk of many, which must not each be read in a style of their own.
    is_chunk = source.format == "arrow" and media == ARROW and options is NO_OPTIONS
    if schema.kind == "ratings":
        # The limit on rows is for users, and not for their lines.
        table = read_columnar(source, replace(budget, max_rows=None))
        if is_chunk:
            budget.hold(_RATING_BYTES * table.num_rows)
            return _encode_ratings(schema.read_table(table, place_by_row(0)), schema, keep, budget)
    else:
        table = read_columnar(source, budget, schema.names, keep)
        budget.check_table(table.num_rows, table.num_rows * schema.input_width)
        if is_chunk or (options is NO_OPTIONS and _is_unambiguous(table, schema)):
            return _encode_typed(table, schema, keep, budget)
    return _read_stream(_without_dictionaries(table), schema, options, keep, budget)


def _is_unambiguous(table: pa.Table, schema: TableSchema) -> bool:
    """Whether the reader of files, which is slower, would have no name to match and no format to infer."""
    names, types = table.schema.names, table.schema.types
    if not set(names).issuperset(schema.names) or distinct_names(names) != names:
        return False
    columns = {column.name: column for column in schema.columns}
    for at, (name, dtype) in enumerate(zip(names, types, strict=True)):
        if dtype.num_fields:
            return False
        if name in columns and dtype.id not in _FIXED_WIDTH:
            cells = table.column(at)
            if pa.types.is_dictionary(dtype):
                cells = pa.chunked_array([chunk.dictionary for chunk in cells.chunks], dtype.value_type)
            if not is_text(cells.type) or depends_on_locale(columns[name], cells):
                return False
    return table.num_rows > 0


def _without_dictionaries(table: pa.Table) -> pa.Table:
    """Text is read as dictionaries so that it can be measured, but its number formats need it plain."""
    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and is_text(field.type.value_type):
            table = table.set_column(at, field.name, table.column(at).cast(field.type.value_type))
    return table


def _read_stream(
    data: Source | pa.Table,
    schema: TableSchema | RatingsSchema,
    options: BodyOptions,
    keep: Sequence[str],
    budget: RequestBudget,
) -> Rows:
    """Read a table as `file.read_chunks` does."""
    with open_within_budget(data, options, schema, budget, keep=keep) as stream:
        stream.name = options.name  # of a table that is already in memory, too
        if schema.kind == "ratings":
            return _encode_ratings(read_ratings(stream, schema), schema, keep, budget)
        rows = join_chunks(encode_blocks(stream, schema, keep, chunk_rows(schema)), budget)
    if options.lines:
        rows.keep_lines(schema.names)
    return rows


def _encode_typed(table: pa.Table, schema: TableSchema, keep: Sequence[str], budget: RequestBudget) -> Rows:
    if table.num_rows * schema.input_width <= BLOCK_CELLS or not schema.has_choices:
        return budget.echo(schema.encode(table, keep=keep))
    step = chunk_rows(schema)  # In chunks, since warning of unknown categories makes objects of them.
    starts = range(0, table.num_rows, step)
    chunks = (schema.encode(table.slice(at, step), keep=keep, first_row=at) for at in starts)
    return join_chunks(chunks, budget)


@contextmanager
def open_within_budget(
    data: Source | pa.Table,
    options: BodyOptions,
    schema: Schema,
    budget: RequestBudget,
    names: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Iterator[TableStream]:
    """Open a table as a stream that stops when it has too many rows or cells.

    Any of `names` that a block lacks is added to it as a column of missing values, and counts too.
    `keep` may name values inside objects.
    """
    stream = open_table(data, options, schema, [*names, *keep])
    if isinstance(data, Source) and data.format == "workbook":
        stream.blocks = read_workbook_in_child(data, stream, schema, budget)
    blocks = (block.with_columns(names) for block in stream.blocks) if names else stream.blocks
    stream.blocks = _within_budget(blocks, budget, schema.kind == "ratings")
    try:
        yield stream
    finally:
        stream.blocks = ()  # Unfinished, they refer back to the stream, and that cycle would keep the body.


def _within_budget(blocks: Iterable[Block], budget: RequestBudget, is_ratings: bool) -> Iterator[Block]:
    rows = cells = 0
    for block in blocks:
        table = block.table
        rows, cells = rows + table.num_rows, cells + table.num_rows * table.num_columns
        budget.check_table(0 if is_ratings else rows, cells)
        if is_ratings:  # The row limit is on users, and every line stays in memory until they are known.
            budget.count_arrays(table.num_columns)
            budget.unpack(table.nbytes)
            budget.hold(_RATING_BYTES * table.num_rows)
        else:
            budget.hold(0)  # which stops a request that has ended
        yield block


def chunk_rows(schema: TableSchema) -> int:
    """How many rows of a body are encoded at a time."""
    return max(BLOCK_CELLS // schema.input_width, _MIN_CHUNK_ROWS)


def join_chunks(chunks: Iterable[Rows], budget: RequestBudget) -> Rows:
    """Concatenate encoded chunks, and charge the cells that each has to echo to `budget`."""
    align_kept(parts := list(map(budget.echo, chunks)))
    warnings = islice(chain.from_iterable(part.warnings for part in parts), 2 * MAX_UNKNOWN_WARNINGS)
    lines = [part.lines for part in parts if part.lines is not None]
    return replace(
        parts[0],
        lines=np.concatenate(lines) if lines else None,
        values=np.concatenate([part.values for part in parts]),
        warnings=list(warnings),
        unknown=[cells for part in parts for cells in part.unknown],
        given=join_given([(part.given, len(part.values)) for part in parts]),
        kept={name: _join_kept([part.kept[name] for part in parts]) for name in parts[0].kept},
    )


def _join_kept(parts: list[Any]) -> Any:
    dtypes = {getattr(part, "type", list) for part in parts}
    if len(dtypes) == 1 and list not in dtypes:
        return pa.concat_arrays(parts)
    return list(chain.from_iterable(map(kept_list, parts)))


def _encode_ratings(
    triples: RatingTriples, schema: RatingsSchema, keep: Sequence[str], budget: RequestBudget
) -> Rows:
    """One short line makes a row with a cell for every item, so the users are counted first."""
    if len(triples) * schema.width > (max_cells := budget.max_cells):
        raise TooLarge(
            f"The body holds {len(triples):,} users, and with {schema.width:,} items the limit of "
            f"{max_cells:,} cells is {max_cells // schema.width:,} users; send fewer at a time."
        )
    return budget.echo(schema.encode_triples(triples, keep))


def read_columnar(
    source: Source, budget: RequestBudget, inputs: Sequence[str] = (), keep: Sequence[str] = ()
) -> pa.Table:
    """Read an Arrow or Parquet body, checking its declared size before anything is decompressed.

    If it has every column of `inputs` and `keep`, the others are left out.
    """
    with source.translate_errors(*ARROW_ERRORS):
        read = _read_parquet if source.format == "parquet" else _read_arrow
        table = read(source, budget, [*inputs, *keep] if inputs and ALL_COLUMNS not in keep else [])
        # Plain text is at most the body's size in each column, and measuring takes longer than reading it.
        is_short = (budget.unpacked + source.size) * table.num_columns <= _UNMEASURED_BYTES
        unmeasured = _FIXED_WIDTH_OR_TEXT if is_short else _FIXED_WIDTH
        if measured := [at for at, dtype in enumerate(table.schema.types) if dtype.id not in unmeasured]:
            size = sum(expanded_size(table.column(at)) for at in measured)
            budget.unpack(max(size - budget.unpacked - source.size, 0))
        if keep := kept_names(keep, table.column_names):
            kept = (table.column(at) for at, name in enumerate(table.column_names) if name in keep)
            budget.check_echo(sum(expanded_size(cells, OBJECT_BYTES) for cells in kept))
        table.validate(full=True)  # Offsets that point outside their buffer would otherwise be followed.
    return table


def _read_parquet(source: Source, budget: RequestBudget, wanted: list[str]) -> pa.Table:
    parquet = ParquetReader(source, pa.BufferReader(source.read_bytes()))
    names = _columns_to_read(parquet.schema.names, wanted)
    chunks = [chunk for _, _, chunk in parquet.chunks(names)]
    budget.check_table(parquet.metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    counted = sum(chunk.total_uncompressed_size for chunk in chunks)
    budget.count_arrays(len(chunks))
    budget.unpack(counted)
    batches, rows, size = [], 0, 0
    for batch in parquet.batches(budget.max_cells, names, dictionaries=True):
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        budget.check_table(rows, rows * batch.num_columns)
        if size > counted:  # Encoded values are smaller than Arrow's.
            budget.unpack(size - counted)
            counted = size
        batches.append(batch)
    return pa.Table.from_batches(batches) if batches else parquet.schema.empty_table()


def _read_arrow(source: Source, budget: RequestBudget, wanted: list[str]) -> pa.Table:
    file, rows, cells = pa.BufferReader(source.read_bytes()), 0, 0
    for batch in declared_sizes(file):
        rows, cells = rows + batch.rows, cells + batch.cells
        budget.check_table(rows, cells)
        budget.count_arrays(max(batch.arrays, 1))
        budget.unpack(batch.unpacked)
    schema, batches = open_arrow(file)
    table = pa.Table.from_batches(batches, schema)
    return table.select(names) if (names := _columns_to_read(schema.names, wanted)) else table


def _columns_to_read(names: list[str], wanted: list[str]) -> list[str] | None:
    """Those of `names` that are `wanted`, if each is there once and there are others. None stands for all."""
    if names == wanted:
        return None
    asked = set(wanted)
    found = [name for name in names if name in asked]
    return found if 0 < len(found) == len(set(found)) == len(asked) < len(names) else None
