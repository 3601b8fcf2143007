"""Reading JSON Lines or a JSON document as blocks. A key that a row lacks is a missing value."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from math import ceil
from operator import is_not
from typing import Any, TextIO

import numpy as np
import orjson
import pyarrow as pa

from ....api.errors import InvalidInput, quoted
from ....api.flattening import Flattener
from ....api.frames import python_to_arrow, text_array
from ...files.json_documents import JsonDocument
from ...files.json_scanner import LENIENT, PIECE_CHARS, Position, parse_error, seek_to, too_long_error
from ...files.limits import BLOCK_CELLS, has_too_many_values
from ...files.source import Source
from ...files.text import bounded_lines
from .blocks import Block, TableStream, distinct_names
from .line_types import COMMENT_MARKS

_BLOCK_CHARS = 1 << 23
_BLOCK_CONTAINERS = 500_000
_MIN_BLOCK_ROWS = 100  # Each column of each block costs a few Arrow calls.
_NESTED_BLOCK_ROWS = 10_000  # In training, a block's width is not known until it is flattened.
_NESTED = {list, dict}
_ParsedRows = tuple[list[Any], Sequence[int], str]
"""Parsed rows, the line or index of each, and the text that they came from."""


def is_json(start: str) -> bool:
    """Whether text that starts like this is JSON. A CSV header may start with a bracket too."""
    lines = (line.strip() for line in start.splitlines())
    first = "".join(next((line for line in lines if line and not line.startswith(COMMENT_MARKS)), "").split())
    if first in ("{", "[", "{}") or first.startswith(('{"', "[{", "[[", '["', "[]")):
        return True
    with suppress(ValueError):
        return isinstance(orjson.loads(first), list)
    return False


def read_json(
    source: Source, text: TextIO, stream: TableStream, expected: Sequence[str], flattener: Flattener
) -> Iterator[Block]:
    """Yield blocks that are bounded in cells, in text and in nested values, however the rows are laid out.

    The `expected` columns tell which part of a document holds the rows.
    """
    keys: dict[Any, None] = {}
    rows, lines, chars, containers = [], [], 0, 0
    for parsed, numbers, piece in _read_pieces(source, text, stream, expected):
        if not {dict}.issuperset(map(type, parsed)):
            parsed = _as_objects(parsed, numbers, len(keys), stream)
        stream.check_width(max(map(len, parsed), default=0))
        if not set(chain.from_iterable(parsed)) <= keys.keys():  # A later block has every earlier column.
            keys.update(dict.fromkeys(chain.from_iterable(parsed)))
            stream.check_width(len(keys))
        rows += parsed
        lines += numbers
        opened = piece.count("[") + piece.count("{")
        chars, containers = chars + len(piece), containers + opened
        max_rows = max(ceil(BLOCK_CELLS / 4 / max(len(keys), len(expected), 1)), _MIN_BLOCK_ROWS)
        if opened != len(parsed) and not stream.model_columns:
            max_rows = min(max_rows, _NESTED_BLOCK_ROWS)
        is_heavy = chars > _BLOCK_CHARS or containers > _BLOCK_CONTAINERS
        while len(rows) >= (1 if is_heavy else max_rows):
            yield _to_block(rows[:max_rows], lines[:max_rows], keys, stream, flattener)
            del rows[:max_rows], lines[:max_rows]
            chars = containers = 0
    if rows and keys:
        yield _to_block(rows, lines, keys, stream, flattener)


def _as_objects(rows: list[Any], lines: Sequence[int], width: int, stream: TableStream) -> list[dict]:
    """Key the rows that are arrays by position. `width` is that of the earlier rows, or 0."""
    objects = []
    for line, row in zip(lines, rows, strict=True):
        if isinstance(row, list):
            if width and len(row) != width:
                raise InvalidInput(f"{stream.place(line)} has {len(row)} cells, not {width}; even them out.")
            row, stream.named = dict(enumerate(row)), False
        if not isinstance(row, dict):
            raise InvalidInput(f"{stream.place(line)} is {quoted(row)}; make each row a JSON object.")
        objects.append(row)
        width = width or len(row)
    return objects


def _to_block(
    rows: list[dict], lines: list[int], keys: dict[Any, None], stream: TableStream, flattener: Flattener
) -> Block:
    if not keys:
        raise InvalidInput(f"The first {len(rows):,} rows of {stream.name} have no cells; remove them.")
    empty = rows.count({})
    stream.count_lines(len(rows) - empty, empty=empty, others=0)
    names = distinct_names([key if isinstance(key, str) else "" for key in keys])
    columns = {name: list(map(dict.get, rows, repeat(key))) for name, key in zip(names, keys, strict=True)}
    columns = flattener.flatten(columns) if stream.named else columns
    try:
        arrays = [_to_arrow(cells, stream.categories_of(name)) for name, cells in columns.items()]
        return Block(pa.table(arrays, names=list(columns)), np.array(lines), list(columns.values()))
    except RecursionError:
        raise InvalidInput(f"A cell of {stream.name} is nested too deeply; flatten it.") from None


def _to_arrow(cells: list[Any], categories: Sequence[object]) -> pa.Array:
    """Convert a column. A nested cell becomes a placeholder, or Arrow would give each row all rows' keys."""
    if type(next(filter(partial(is_not, None), cells), None)) not in _NESTED:
        return python_to_arrow(cells)  # which makes text of a mixture
    if not categories and set(map(type, cells)) <= {*_NESTED, type(None)}:
        return pa.array([None if cell is None else ["..."] for cell in cells], pa.list_(pa.string()))
    return text_array(cells)


def _read_pieces(
    source: Source, text: TextIO, stream: TableStream, expected: Sequence[str]
) -> Iterator[_ParsedRows]:
    """Parse the text a piece at a time. Its first value shows whether it is one document or JSON Lines."""
    lines, start = bounded_lines(source, text), Position()
    while line := text.readline(PIECE_CHARS):  # A document may be all on one line.
        if (bare := line.strip()) and not bare.startswith(COMMENT_MARKS):
            break
        line += "" if line.endswith("\n") else next(lines, "")
        _parse_lines(line, start.line, stream)  # which counts it and sets it aside
        start = Position(start.offset + len(line), start.line + 1)
    options, notes = stream.options, stream.notes.messages
    if pieces := JsonDocument(
        source, text, start, notes, expected, options.sheet, options.header_line
    ).read():
        stream.unit, count = "Row", 0
        for rows, piece in pieces:
            yield rows, range(count, count := count + len(rows)), piece
        return
    seek_to(text, start)
    number = start.line
    while part := text.read(PIECE_CHARS) + next(lines, ""):
        yield _parse_lines(part, number, stream)
        number += part.count("\n")


def _parse_lines(text: str, first: int, stream: TableStream) -> _ParsedRows:
    """Parse whole lines of JSON Lines, from the line `first` on."""
    lines = text.removesuffix("\n").split("\n")
    if has_too_many_values(lines[-1]):  # The others are short.
        raise too_long_error(stream.place(first + len(lines) - 1))
    with suppress(ValueError):
        return list(map(orjson.loads, lines)), range(first, first + len(lines)), text
    rows, numbers, comments = [], [], 0
    for number, bare in enumerate(map(str.strip, lines), first):
        if bare.startswith(COMMENT_MARKS):
            stream.notes.set_aside(number, [bare])
            comments += 1
        elif bare:
            rows.append(_parse(bare.removesuffix(","), number, stream))
            numbers.append(number)
    stream.count_lines(0, empty=len(lines) - len(rows) - comments, others=comments)
    return rows, numbers, text


def _parse(text: str, line: int, stream: TableStream) -> Any:
    with suppress(ValueError):
        return orjson.loads(text)
    try:
        return LENIENT.decode(text)
    except (ValueError, RecursionError) as error:
        raise parse_error(error, line, stream.name) from None
