"""JSON Lines, or one JSON array of rows. A key that a row lacks is a gap."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import orjson
import pyarrow as pa

from ....api.errors import InvalidInput, UnreadableFile, quoted
from ....api.frames import python_to_arrow
from ..limits import BLOCK_CELLS
from .blocks import Block, TableStream, distinct_names
from .lines import COMMENT_MARKS


def is_json(start: str) -> bool:
    """Whether text that starts like this is JSON. A CSV header may start with a bracket too."""
    lines = (line.strip() for line in start.splitlines())
    first = "".join(next((line for line in lines if line and not line.startswith(COMMENT_MARKS)), "").split())
    return first in ("{", "[") or first.startswith(('{"', "[{", "[[", '["', "[]")) or _is_array(first)


def _is_array(line: str) -> bool:
    try:
        return isinstance(orjson.loads(line), list)
    except ValueError:
        return False


def read_json(text: TextIO, stream: TableStream) -> Iterator[Block]:
    keys: dict[Any, None] = {}
    rows, lines = [], []
    for line, row in _rows(text, stream):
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
            keys.update(dict.fromkeys(row))
            stream.check_width(len(keys))
        if len(rows) * len(keys) >= BLOCK_CELLS // 4:
            yield _block(rows, lines, keys)
            rows, lines = [], []
    if rows:
        yield _block(rows, lines, keys)


def _block(rows: list[dict[Any, Any]], lines: list[int], keys: dict[Any, None]) -> Block:
    columns = [[row.get(key) for row in rows] for key in keys]
    names = distinct_names([key if isinstance(key, str) else "" for key in keys])
    return Block(pa.table(list(map(python_to_arrow, columns)), names=names), np.array(lines), columns)


def _rows(text: TextIO, stream: TableStream) -> Iterator[tuple[int, Any]]:
    first = True
    for number, line in enumerate(text, 1):
        bare = line.strip()
        if bare.startswith(COMMENT_MARKS):
            stream.notes.set_aside(number, [bare])
        elif first and (bare in ("[", "{") or "".join(bare[:20].split()).startswith(("[{", "[[", "[]"))):
            document = _parse(line + text.read(), number, stream)
            if not isinstance(document, list):
                raise UnreadableFile(f"{stream.place(number)} opens one JSON object; give an array of rows.")
            stream.unit = "Row"
            yield from enumerate(document)
        elif bare:
            first = False
            yield number, _parse(bare.removesuffix(","), number, stream)


def _parse(text: str, line: int, stream: TableStream) -> Any:
    try:
        return orjson.loads(text)
    except ValueError:
        pass
    try:
        # Slower, but it takes the NaN that Python writes for a gap.
        return json.loads(text, parse_constant=lambda word: None if word == "NaN" else float(word))
    except (ValueError, RecursionError) as error:
        place = stream.place(line + getattr(error, "lineno", 1) - 1)
        raise UnreadableFile(
            f"{place} is not valid JSON ({getattr(error, 'msg', 'too deep')}); fix it."
        ) from None
