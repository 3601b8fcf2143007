"""Opening a table in any format as a stream of blocks, and finding a model's columns in it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from ....api.errors import InvalidInput, InvalidOption, quoted, suggest
from ....api.flattening import Flattener, ModelFlattener, TrainingFlattener
from ....api.frames import flatten_table, frame_to_arrow, python_to_arrow
from ....api.inputs import is_frame
from ....api.names import column_key
from ...files.arrays import StoredArray, find_arrays, slices_of
from ...files.columnar import record_batches
from ...files.limits import BLOCK_CELLS
from ...files.source import Source
from ...files.text import open_text
from ...schema import Schema, TableSchema
from ...schema.rows import missing_column_error
from ..options import ReadOptions
from .blocks import Block, TableStream, distinct_names
from .delimited import read_delimited
from .json_lines import is_json, read_json


def open_table(
    data: Any, options: ReadOptions, schema: Schema | None = None, keep: Sequence[str] = ()
) -> TableStream:
    """Open a `Source`, an array or a frame as a stream of blocks, none of them empty.

    A table model's `schema` helps to tell the sheet, the header and the lines that are not data. Of the
    values inside objects, only those that it takes or that are named in `keep` become columns.
    """
    columns = schema.columns if schema and schema.kind == "table" else []
    flattener = _choose_flattener(options, schema, keep, lambda note: stream.notes.messages.append(note))
    if isinstance(data, Source):
        unit = "Line" if data.format in ("text", "workbook") else "Row"
        stream = TableStream(data.name, options, columns, data, unit)
        stream.header_digests = schema.header_digests if schema and schema.kind == "table" else []
        blocks = _read_file(data, stream, expected_names(schema), flattener)
    elif isinstance(data, np.ndarray):
        blocks = _read_array(data, stream := TableStream("the array", options, columns))
    elif is_frame(data):
        stream = TableStream("the table", options, columns)
        blocks = _flattened(_number_rows([frame_to_arrow(data)]), flattener)
    else:
        raise InvalidInput(
            f"A {type(data).__name__} cannot be read as data; give a path, an array or a frame."
        )
    stream.blocks, stream.reopen = _non_empty(blocks, stream.name), partial(open_table, data, options, schema)
    return stream


def _choose_flattener(
    options: ReadOptions, schema: Schema | None, keep: Sequence[str], note: Callable[[str], None]
) -> Flattener:
    named = [*options.label, *options.ignore, *options.kind]
    if schema and schema.kind == "table":
        return ModelFlattener([*schema.names, *schema.labels, *named, *keep])
    return TrainingFlattener(named, note)


def expected_names(schema: Schema | None) -> list[str]:
    """The columns that a table for this model has. There are none for images, or with no model."""
    if schema and schema.kind == "ratings":
        return [schema.user, schema.item, schema.rating]
    return schema.names if schema and schema.kind == "table" else []


def _flattened(blocks: Iterable[Block], flattener: Flattener) -> Iterator[Block]:
    return (Block(flatten_table(block.table, flattener), block.lines) for block in blocks)


def _non_empty(blocks: Iterator[Block], name: str) -> Iterator[Block]:
    empty = True
    for block in blocks:
        if block.table.num_rows:
            empty = False
            yield block
    if empty:
        raise InvalidInput(f"There are no rows of data in {name}; give at least one below the header.")


def _read_file(
    source: Source, stream: TableStream, expected: list[str], flattener: Flattener
) -> Iterator[Block]:
    match source.format:
        case "text":
            with open_text(source, stream.options.encoding, stream.notes.messages) as text:
                start = text.read(1 << 16)
                text.seek(0)
                if stream.header is None and is_json(start):
                    yield from read_json(source, text, stream, expected, flattener)
                else:
                    yield from read_delimited(source, text, stream)
        case "workbook":
            from .workbook import read_workbook  # which loads fastexcel

            is_ratings = bool(expected) or stream.options.rating_columns is not None
            yield read_workbook(source, stream, is_ratings=is_ratings and not stream.model_columns)
        case "parquet" | "arrow":
            batches = record_batches(source, BLOCK_CELLS, partial(setattr, stream, "expected_cells"))
            tables = (pa.Table.from_batches([batch]) for batch in batches)
            yield from _flattened(_number_rows(tables), flattener)
        case "npy" | "npz":
            yield from _read_array(find_arrays(source)[0], stream)
        case "folder":
            raise InvalidInput(
                f"The model takes a table, not images or several files as in {source.name}; give one table."
            )
        case _:
            raise InvalidInput(f"The model takes a table, not images as in {source.name}; give a table.")


def _read_array(array: np.ndarray | StoredArray, stream: TableStream) -> Iterator[Block]:
    fields = array.dtype.names
    if len(array.shape) != (1 if fields else 2) or array.dtype.kind == "c":
        raise InvalidInput(
            f"The data in {stream.name} has shape {array.shape} and type {array.dtype}; "
            "give real numbers as (rows, columns), or images as (rows, height, width[, channels])."
        )
    stream.check_width(width := len(fields) if fields else array.shape[1])
    stream.named, stream.expected_cells = bool(fields), prod(array.shape)
    names, rows = list(fields or [""] * width), max(BLOCK_CELLS // max(width, 1), 500)
    if isinstance(array, StoredArray) and array.dtype.kind not in "biuf":  # A cell may be of any length.
        rows = min(rows, array.slice_rows)

    def to_table(part: np.ndarray) -> pa.Table:
        dtype = np.float32 if part.dtype == np.float16 else part.dtype.newbyteorder("=")
        part = part.astype(dtype, copy=False)
        columns = [part[name] for name in fields] if fields else part.T
        return pa.table(list(map(python_to_arrow, columns)), names=names)

    return _number_rows(map(to_table, slices_of(array, rows) if width else ()))


def _number_rows(tables: Iterable[pa.Table]) -> Iterator[Block]:
    """The blocks of a format that has rows but no lines."""
    start = 0
    for table in tables:
        named = table.rename_columns(distinct_names(table.schema.names))
        yield Block(named, np.arange(start, start + table.num_rows))
        start += table.num_rows


def match_names(stream: TableStream, given: Sequence[str], schema: TableSchema) -> list[str]:
    """`given`, with the model's columns under the model's names, whatever their case and word breaks."""
    if not stream.named:
        if len(given) == schema.width:
            return schema.names
        if not set(schema.names) <= set(given):
            raise InvalidInput(
                f"There are {len(given)} unnamed columns in {stream.name} but the model takes "
                f"{schema.width}; add a header, or give only the model's columns in its order."
            )
    names, present, wanted = list(given), set(given), set(schema.names)
    spare: dict[str, list[int]] = {}
    for at, name in enumerate(given):
        if name not in wanted:
            spare.setdefault(column_key(name), []).append(at)
    for name in schema.names:
        if name not in present:
            alike = spare.pop(column_key(name), [])
            if len(alike) != 1:
                raise missing_column_error(f"The header of {stream.name}", name, given, schema.names)
            names[alike[0]] = name
    return names


def check_names(given: Collection[str], asked: Iterable[str]) -> None:
    """Refuse an option that names a column which the table lacks."""
    for name in asked:
        if name not in given:
            raise InvalidOption(f"The data has no column {quoted(name)}; {suggest(name, given)}")
