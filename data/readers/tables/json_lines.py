"""Parsing JSON Lines, or one JSON array of rows. A key that a row lacks is a missing value."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from math import ceil
from operator import is_not
from typing import Any, TextIO

import numpy as np
import orjson
import pyarrow as pa

from ....api.errors import InvalidInput, TooLarge, UnreadableFile, quoted
from ....api.frames import python_to_arrow, text_array
from ...files.limits import BLOCK_CELLS, MAX_LINE_CHARS
from ...files.source import Source
from ...files.text import bounded_lines
from ..json_body import MAX_ROW_VALUES, has_too_many_values
from .blocks import Block, TableStream, distinct_names
from .header import COMMENT_MARKS

_PIECE_CHARS = 1 << 17
_BLOCK_CHARS = 1 << 23
_BLOCK_CONTAINERS = 500_000
_MIN_BLOCK_ROWS = 100  # Each column of each block costs a few Arrow calls.
_NESTED = {list, dict}
_SPACE = re.compile(r"[ \t\n]*")
# Slower than orjson, but it takes the NaN that Python writes, and says where a value ends.
_LENIENT = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))
_ParsedRows = tuple[list[Any], Sequence[int], str]
"""Parsed rows, the line or index of each, and the text that they came from."""


def is_json(start: str) -> bool:
    """Whether text that starts like this is JSON. A CSV header may start with a bracket too."""
    lines = (line.strip() for line in start.splitlines())
    first = "".join(next((line for line in lines if line and not line.startswith(COMMENT_MARKS)), "").split())
    if first in ("{", "[") or first.startswith(('{"', "[{", "[[", '["', "[]")):
        return True
    with suppress(ValueError):
        return isinstance(orjson.loads(first), list)
    return False


def read_json(source: Source, text: TextIO, stream: TableStream) -> Iterator[Block]:
    """Yield blocks that are bounded in cells, in text and in nested values, however the rows are laid out."""
    keys: dict[Any, None] = {}
    rows, lines, chars, containers = [], [], 0, 0
    max_rows = BLOCK_CELLS // 4
    for parsed, numbers, piece in _read_pieces(source, text, stream):
        for line, row in zip(numbers, parsed, strict=True):
            if isinstance(row, list):
                if rows and len(row) != len(rows[0]):
                    raise InvalidInput(
                        f"{stream.place(line)} has {len(row)} cells, not {len(rows[0])}; even them out."
                    )
                row, stream.named = dict(enumerate(row)), False
            if not isinstance(row, dict):
                raise InvalidInput(f"{stream.place(line)} is {quoted(row)}; make each row a JSON object.")
            rows.append(row)
            lines.append(line)
            if not row.keys() <= keys.keys():  # A later block has every column of the earlier ones.
                stream.check_width(len(row))
                keys.update(dict.fromkeys(row))
                stream.check_width(len(keys))
                max_rows = max(ceil(BLOCK_CELLS / 4 / len(keys)), _MIN_BLOCK_ROWS)
            if len(rows) >= max_rows:
                yield _to_block(rows, lines, keys, stream)
                rows, lines, chars, containers = [], [], 0, 0
        chars += len(piece)
        containers += piece.count("[") + piece.count("{")
        if rows and (chars > _BLOCK_CHARS or containers > _BLOCK_CONTAINERS):
            yield _to_block(rows, lines, keys, stream)
            rows, lines, chars, containers = [], [], 0, 0
    if rows and keys:
        yield _to_block(rows, lines, keys, stream)


def _to_block(rows: list[dict], lines: list[int], keys: dict[Any, None], stream: TableStream) -> Block:
    if not keys:
        raise InvalidInput(f"The first {len(rows):,} rows of {stream.name} have no cells; remove them.")
    empty = rows.count({})
    stream.count_lines(len(rows) - empty, empty=empty, others=0)
    columns = [list(map(dict.get, rows, repeat(key))) for key in keys]
    names = distinct_names([key if isinstance(key, str) else "" for key in keys])
    try:
        arrays = list(map(_to_arrow, columns, map(stream.categories_of, names)))
        return Block(pa.table(arrays, names=names), np.array(lines), columns)
    except RecursionError:
        raise InvalidInput(f"A cell of {stream.name} is nested too deeply; flatten it.") from None


def _to_arrow(cells: list[Any], categories: Sequence[object]) -> pa.Array:
    """Convert a column. A nested cell becomes a placeholder, or Arrow would give each row all rows' keys."""
    if type(next(filter(partial(is_not, None), cells), None)) not in _NESTED:
        return python_to_arrow(cells)  # which makes text of a mixture
    if not categories and set(map(type, cells)) <= {*_NESTED, type(None)}:
        return pa.array([None if cell is None else ["..."] for cell in cells], pa.list_(pa.string()))
    return text_array(cells)


def _read_pieces(source: Source, text: TextIO, stream: TableStream) -> Iterator[_ParsedRows]:
    """Parse the text a piece at a time. Its start shows whether it is one array or JSON Lines."""
    lines, number = bounded_lines(source, text), 1
    while start := text.readline(_PIECE_CHARS):  # An array may be all on one line.
        bare = start.strip()
        if bare == "[" or "".join(bare[:20].split()).startswith(("[{", "[[", "[]")):
            yield from _read_array(bare[1:] + start[len(start.rstrip()) :], text, number, stream)
            return
        if bare == "{":
            raise UnreadableFile(f"{stream.place(number)} opens one JSON object; give an array of rows.")
        line = start if start.endswith("\n") else start + next(lines, "")
        rows, numbers, piece = _parse_lines(line, number, stream)
        number += 1
        if rows:
            yield rows, numbers, piece
            break
    while part := text.read(_PIECE_CHARS) + next(lines, ""):
        yield _parse_lines(part, number, stream)
        number += part.count("\n")


def _parse_lines(text: str, first: int, stream: TableStream) -> _ParsedRows:
    """Parse whole lines of JSON Lines, from the line `first` on."""
    lines = text.removesuffix("\n").split("\n")
    if has_too_many_values(lines[-1]):  # The others are short.
        raise _too_long_error(stream.place(first + len(lines) - 1))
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


def _read_array(start: str, text: TextIO, line: int, stream: TableStream) -> Iterator[_ParsedRows]:
    """Parse an array whose text, after its opening bracket, is `start` and then the rest of `text`."""
    buffer, count, has_more, stream.unit = start, 0, True, "Row"
    while has_more:
        # Reading in proportion to the buffer bounds how often one long row is parsed in vain.
        has_more = bool(more := text.read(max(_PIECE_CHARS, len(buffer) // 2)))
        buffer += more
        if len(buffer) > MAX_LINE_CHARS or has_too_many_values(buffer):
            _refuse_if_invalid(buffer[:_PIECE_CHARS], line, stream)
            raise _too_long_error(f"Row {count} of {stream.name}")
        if not has_more:  # A dummy first row makes a trailing comma a syntax error.
            rows = _parse(f"[0,{buffer}", line, stream)[1:] if count else _parse(f"[{buffer}", line, stream)
            end = len(buffer)
        else:
            rows, end = _parse_complete_rows(buffer)
        yield rows, range(count, count + len(rows)), buffer[:end]
        buffer, line, count = buffer[end:], line + buffer.count("\n", 0, end), count + len(rows)


def _parse_complete_rows(text: str) -> tuple[list[Any], int]:
    """The rows that `text` starts with and that a comma follows, and where the last of those commas ends."""
    # Guess at the last boundary between two rows. If the text before it parses, the guess was right.
    if cut := text.rfind("]," if text.lstrip().startswith("[") else "},") + 1:
        with suppress(ValueError):
            return orjson.loads(f"[{text[:cut]}]"), cut + 1

    def skip_space(at: int) -> int:
        return found.end() if (found := _SPACE.match(text, at)) else at

    rows, end = [], 0
    with suppress(ValueError, RecursionError):
        while True:
            row, after = _LENIENT.raw_decode(text, skip_space(end))
            if not text.startswith(",", after := skip_space(after)):
                break
            rows.append(row)
            end = after + 1
    return rows, end


def _refuse_if_invalid(start: str, line: int, stream: TableStream) -> None:
    """Raise the syntax error, if that and not its length is why no row could be parsed from `start`."""
    try:
        _LENIENT.decode(f"[{start}")
    except (ValueError, RecursionError) as error:
        cut_short = getattr(error, "pos", 0) > len(start) - 10 or "Unterminated string" in str(error)
        if not cut_short:
            raise _syntax_error(error, line, stream) from None


def _parse(text: str, line: int, stream: TableStream) -> Any:
    with suppress(ValueError):
        return orjson.loads(text)
    try:
        return _LENIENT.decode(text)
    except (ValueError, RecursionError) as error:
        raise _syntax_error(error, line, stream) from None


def _syntax_error(error: Exception, line: int, stream: TableStream) -> UnreadableFile:
    place = f"Line {line + getattr(error, 'lineno', 1) - 1} of {stream.name}"
    return UnreadableFile(f"{place} is not valid JSON ({getattr(error, 'msg', 'too deep')}); fix it.")


def _too_long_error(place: str) -> TooLarge:
    return TooLarge(
        f"{place} has over {MAX_ROW_VALUES:,} values or {MAX_LINE_CHARS:,} characters; "
        "give an array of short rows, or put each row on a line of its own."
    )
