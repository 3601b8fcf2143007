"""A table in any format and any spelling, a chunk at a time, as a model takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...schema import Column, Rows, TableSchema
from ...schema.arrow_arrays import is_text, plain_array
from ...schema.from_arrow import encode_table
from ...schema.rows import Place
from ..options import ReadOptions
from .blocks import Block, TableStream
from .locale_formats import FileStyle, spelling_matters
from .opening import match_names


def table_chunks(
    stream: TableStream,
    schema: TableSchema,
    options: ReadOptions,
    keep: Sequence[str],
    rows: int,
    settled: Sequence[Column] = (),
) -> Iterator[Rows]:
    """`settled` are those of the columns whose spelling in this file is known already."""
    chunk, stream.is_answered = None, True
    for block, _, columns in spelled_blocks(stream, schema, FileStyle(stream, options), settled):
        for start in range(0, len(block.lines), rows):
            if chunk:  # One chunk is held back, so that the last can carry notes on the lines after it.
                yield chunk
            part = block.slice(start, rows)
            chunk = encode_table(schema, part.table, keep, _place(stream, part), columns, part.parsed)
            chunk.form = "objects" if stream.named else "arrays"
            chunk.warnings += stream.notes.take()
    if chunk:
        chunk.warnings += stream.notes.take()
        yield chunk


def _place(stream: TableStream, block: Block) -> Place:
    return lambda index: stream.place(int(block.lines[index]))


def spelled_blocks(
    stream: TableStream, schema: TableSchema, style: FileStyle, settled: Sequence[Column] = ()
) -> Iterator[tuple[Block, list[str], list[Column]]]:
    """Each block under the model's names, with the names that it had and the columns as the file spells them.

    The first block that depends on a column's spelling settles it. Rows have gone out by then, so a later
    block that disagrees is an error and not a change of mind.
    """
    known = {column.name: column for column in settled}
    columns = [style.with_gaps(known.get(column.name, column)) for column in schema.columns]
    for whole in stream.blocks:
        given = whole.table.schema.names
        block = replace(whole, table=whole.table.rename_columns(match_names(stream, given, schema)))
        typed = zip(block.table.schema.names, block.table.schema.types, strict=True)
        unsettled = {name for name, kind in typed if is_text(kind)}.difference(style.surveys, known)
        cells = {
            c.name: plain_array(block.table[c.name])
            for c in columns
            if c.name in unsettled and spelling_matters(c, block.table[c.name])
        }
        style.survey(cells, _place(stream, block), kinds_known=True)
        columns = [
            style.adapt(c, style.surveys[c.name], trained=True) if c.name in cells else c for c in columns
        ]
        yield block, given, columns
