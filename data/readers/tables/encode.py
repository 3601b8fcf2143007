"""Encoding a stream of blocks for a model, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...schema import Column, Rows, TableSchema
from ...schema.arrow_arrays import is_text, plain_array
from ...schema.from_arrow import encode_table
from .blocks import Block, TableStream
from .locale_formats import FileLocale, depends_on_locale
from .opening import match_names


def encode_blocks(
    stream: TableStream, schema: TableSchema, keep: Sequence[str], rows: int, settled: Sequence[Column] = ()
) -> Iterator[Rows]:
    """Yield chunks of at most `rows` rows. `settled` are the columns whose format is known already."""
    chunk, stream.notes_empty_rows = None, True
    for block, given, columns in match_blocks(stream, schema, FileLocale(stream), settled):
        own_names = dict(zip(block.table.column_names, given, strict=True))
        for start in range(0, len(block.lines), rows):
            if chunk:  # One chunk is held back, so that the last can carry notes on the lines after it.
                yield chunk
            chunk = encode_block(stream, schema, block.slice(start, rows), columns, keep)
            chunk.warnings += stream.notes.take()
            if chunk.is_whole and stream.named:
                chunk.kept = {own_names[name]: cells for name, cells in chunk.kept.items()}
    if chunk:
        chunk.warnings += stream.notes.take()
        yield chunk


def encode_block(
    stream: TableStream,
    schema: TableSchema,
    block: Block,
    columns: Sequence[Column],
    keep: Sequence[str] = (),
) -> Rows:
    """Encode a block from `match_blocks`, with the `columns` that came with it."""
    place, origin = stream.place_of(block.lines), "text" if stream.unit == "Line" else "arrow"
    rows = encode_table(schema, block.table, keep, place, columns, block.parsed, origin)
    rows.form = "objects" if stream.named else "arrays"
    rows.lines = block.lines if stream.unit == "Line" else None
    return rows


def match_blocks(
    stream: TableStream, schema: TableSchema, locale: FileLocale, settled: Sequence[Column] = ()
) -> Iterator[tuple[Block, list[str], list[Column]]]:
    """Yield each block under the model's names, its own names, and the model's columns in its formats.

    The first block that depends on a column's format settles it. Rows have gone out by then, so a later
    block that disagrees is an error.
    """
    known = {column.name: column for column in settled}
    columns = [locale.with_missing_tokens(known.get(column.name, column)) for column in schema.columns]
    for block in stream.blocks:
        given = block.table.schema.names
        table = block.table.rename_columns(match_names(stream, given, schema))
        typed = zip(table.schema.names, table.schema.types, strict=True)
        unsettled = {name for name, dtype in typed if is_text(dtype)}.difference(locale.samples, known)
        cells = {
            column.name: plain_array(table[column.name])
            for column in columns
            if column.name in unsettled and depends_on_locale(column, table[column.name])
        }
        locale.sample(cells, stream.place_of(block.lines), kinds_known=True)
        adapted = locale.adapt_trained(column for column in columns if column.name in cells)
        columns = [adapted.get(column.name, column) for column in columns]
        yield replace(block, table=table), given, columns
