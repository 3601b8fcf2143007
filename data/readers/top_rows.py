"""Reading only the rows of a file that score highest, whole, in memory that does not grow with the file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.answers import MAX_WARNINGS
from ...api.kept_columns import ALL_COLUMNS, kept_names
from ..files.limits import BLOCK_CELLS, OutOfMemoryGuard
from ..files.source import Source, data_name, resolve_path
from ..schema import Rows, Schema, TableSchema
from .file import read_chunks
from .options import ReadOptions

if TYPE_CHECKING:
    from .tables.blocks import Block

Scorer = Callable[[np.ndarray], np.ndarray]
"""Takes encoded rows, `(rows, width)`, to their scores."""


def read_top_rows(
    source: Any, schema: Schema, options: ReadOptions, count: int, score: Scorer, keep: Sequence[str] = ()
) -> tuple[Rows, np.ndarray]:
    """The `count` rows with the highest scores, highest first, and those scores. Ties stay in order.

    Their `kept` columns start with each row's place: its `line`, its `row` from 0, its `file` or its user.
    A table's go on with all of the file's columns, and others' with those in `keep`.
    """
    data = resolve_path(source)
    if schema.kind == "table":
        with OutOfMemoryGuard(data_name(data)):
            return _top_of_table(data, schema, options, count, score, keep)
    are_files = isinstance(data, Source) and data.format in ("folder", "image")
    keep = list(dict.fromkeys(["file", *keep])) if are_files else keep
    return _top_of_chunks(read_chunks(data, schema, options, keep=keep), count, score)


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]


def _top_of_chunks(chunks: Iterable[Rows], count: int, score: Scorer) -> tuple[Rows, np.ndarray]:
    top, scores, start = None, np.empty(0, np.float32), 0
    for chunk in chunks:
        if chunk.form not in ("files", "lines"):
            chunk.kept = _with_place("row", range(start, start + len(chunk.values)), chunk.kept)
        start += len(chunk.values)
        scores = np.concatenate([scores, score(chunk.values)])
        if top:
            kept = {name: cells + chunk.kept[name] for name, cells in top.kept.items()}
            warnings = (top.warnings + chunk.warnings)[:MAX_WARNINGS]
            chunk = Rows(np.concatenate([top.values, chunk.values]), top.form, warnings, kept=kept)
        best = _highest(scores, count)
        kept = {name: [cells[row] for row in best.tolist()] for name, cells in chunk.kept.items()}
        top, scores = replace(chunk, values=chunk.values[best], kept=kept), scores[best]
    assert top is not None  # an empty file is refused
    return top, scores


def _top_of_table(
    data: Any, schema: TableSchema, options: ReadOptions, count: int, score: Scorer, keep: Sequence[str]
) -> tuple[Rows, np.ndarray]:
    """The best rows so far are held as the file's own cells, and encoded again at the end."""
    from ..schema.from_arrow import find_columns
    from .tables.encode import encode_block, match_blocks
    from .tables.locale_formats import FileLocale
    from .tables.opening import open_table

    stream, step = open_table(data, options, schema, keep), max(BLOCK_CELLS // schema.input_width, 1)
    top, scores, warnings, own_names, columns = None, np.empty(0, np.float32), [], {}, schema.columns
    for block, names, columns in match_blocks(stream, schema, FileLocale(stream)):
        find_columns(
            block.table.column_names, schema.names, kept_names(keep, ())
        )  # which refuses a wrong `keep`
        own_names |= dict(zip(block.table.column_names, names, strict=True))
        for part in (block.slice(start, step) for start in range(0, len(block.lines), step)):
            rows = encode_block(stream, schema.holding_none, part, columns)
            warnings = (warnings + rows.warnings)[:MAX_WARNINGS]
            best = _highest(found := score(rows.values), count)
            top = _join_blocks(top, part.take(best)) if top else part.take(best)
            best = _highest(scores := np.concatenate([scores, found[best]]), count)
            top, scores = top.take(best), scores[best]
    assert top is not None  # an empty file is refused

    rows = encode_block(stream, schema, top, columns, [ALL_COLUMNS])
    whole = {own_names[name]: cells for name, cells in rows.kept.items()}
    rows.kept = _with_place(stream.unit.lower(), top.lines.tolist(), whole)
    rows.warnings = stream.notes.take() + warnings
    return rows, scores


def _with_place(name: str, places: Iterable[int], columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """`columns` after one of `places`. The file's own columns keep their names."""
    while name in columns:
        name = f"reply_{name}"
    return {name: list(places), **columns}


def _join_blocks(first: "Block", second: "Block") -> "Block":
    """One block's rows and then the other's. In JSON, either may have keys that the other lacks."""
    from ...api.frames import concat_tables
    from .tables.blocks import Block

    blocks = (first, second)
    names = list(dict.fromkeys(name for block in blocks for name in block.table.column_names))
    table = concat_tables([block.with_columns(names).table.select(names) for block in blocks])
    parsed: dict[str, list[Any]] = {name: [] for name in names if first.parsed}
    for block in blocks:
        own = dict(zip(block.table.column_names, block.parsed, strict=False))
        for name, cells in parsed.items():
            cells += own.get(name) or [None] * len(block.lines)
    return Block(table, np.concatenate([first.lines, second.lines]), list(parsed.values()))
