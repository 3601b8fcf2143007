"""Reads the rows that go into an index, with their ids."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...api.errors import BadRequest, InvalidInput, quoted
from ...data.files.image_folders import read_image_paths
from ...data.files.limits import BLOCK_CELLS
from ...data.files.source import Source, data_name, resolve_path
from ...data.readers.file import read_chunks
from ...data.readers.options import ReadOptions
from ...data.readers.ratings import read_ratings
from ...data.readers.tables.opening import open_table
from ...data.schema import RatingsSchema, Rows, Schema
from ...data.schema.arrow_arrays import pc
from ...data.schema.literals import category_text, int_if_whole
from ...data.schema.rating_triples import RatingTriples

_FILE = "file"  # the column that comes with image files


class NoIdColumn(InvalidInput):
    """The data lacks the column of the ids."""


class Chunk(NamedTuple):
    """Consecutive rows of a file."""

    rows: Rows
    ratings: tuple[RatingTriples, slice] | None = None  # these users', with the items that the model lacks


class RowReader:
    """Reads a path, an array, a frame or a list of rows a chunk at a time, and collects their ids."""

    def __init__(
        self, data: Any, schema: Schema, options: ReadOptions, id: str | None, *, may_name: bool = True
    ) -> None:
        """With no `id`, and if it `may_name` rows by itself, files go by their names, and users by theirs."""
        self._data, self._schema, self._options = resolve_path(data), schema, options
        self._triples = None
        if schema.kind == "ratings" and not isinstance(data, list | tuple | np.ndarray):
            self._triples = read_ratings(open_table(self._data, options, schema), schema)
        self.id = id or (self._own_id() if may_name else None)
        """The column of the ids, or None if the rows are numbered."""
        self.warnings: list[str] = []
        self._cells: list[Any] = []
        self._count = 0

    def chunks(self, keep: Sequence[str] = ()) -> Iterator[Chunk]:
        """Read the rows. Their `kept` has the columns that `keep` names."""
        self._cells, self._count, self.warnings = [], 0, []
        try:
            for chunk in self._read(list(dict.fromkeys([*keep, *filter(None, [self.id])]))):
                self._cells += chunk.rows.kept[self.id] if self.id else ()
                self._count += len(chunk.rows.values)
                self.warnings += chunk.rows.warnings
                yield chunk
        except BadRequest as error:  # the readers know the column only as one to keep
            if not self.id or not (" to keep;" in str(error) and quoted(self.id) in str(error)):
                raise
            raise NoIdColumn(
                f"The index takes its ids from {quoted(self.id)}, which {data_name(self._data)} lacks; add "
                "that column, or name another with --id."
            ) from None

    def ids(self) -> pa.Array:
        """The ids of the rows that were read, or their numbers."""
        return _as_ids(self._cells) if self.id else pa.array(np.arange(self._count))

    def distinct_ids(self) -> pa.Array:
        """`ids`, or `InvalidInput` if one is blank or repeated."""
        ids, where = self.ids(), f"{data_name(self._data)} (counting from 0)"
        if not self.id:
            return ids
        if ids.type != pa.int64() and (row := pc.index(pc.utf8_trim_whitespace(ids), "").as_py()) >= 0:
            raise InvalidInput(
                f"Row {row} of {where} has no id in {quoted(self.id)}; give every row one, or take the ids "
                "from another column."
            )
        first_rows = pc.index_in(ids, ids).to_numpy()
        if len(repeats := np.flatnonzero(first_rows != np.arange(len(ids)))):
            row, more = int(repeats[0]), f", and {len(repeats) - 1:,} more repeat" if len(repeats) > 1 else ""
            raise InvalidInput(
                f"Rows {first_rows[row]} and {row} of {where} have the same id, {quoted(ids[row].as_py())}, "
                f"in {quoted(self.id)}{more}; give each row its own, or take the ids from another column."
            )
        return ids

    def check_ids(self) -> None:
        """Read all the rows, only to refuse a blank or a repeated id."""
        deque(self.chunks(), maxlen=0)
        self.distinct_ids()

    @property
    def has_file_names(self) -> bool:
        """Whether the rows are image files."""
        return isinstance(self._data, Source) and self._data.format in ("folder", "image")

    def _own_id(self) -> str | None:
        if self._triples:
            return self._triples.roles.get("user")
        return _FILE if self.has_file_names else None

    def _read(self, keep: list[str]) -> Iterator[Chunk]:
        schema = self._schema
        if self._triples and isinstance(schema, RatingsSchema):
            step = max(BLOCK_CELLS // schema.width, 1)
            for users in (slice(start, start + step) for start in range(0, len(self._triples), step)):
                yield Chunk(schema.encode_triples(self._triples, keep, users), (self._triples, users))
        elif isinstance(self._data, list | tuple):
            yield Chunk(schema.encode(read_image_paths(self._data), keep=keep))
        else:
            yield from map(Chunk, read_chunks(self._data, schema, self._options, keep=keep))


def _as_ids(cells: list[Any]) -> pa.Array:
    """Whole numbers as int64, and any other ids as text. A missing one is the empty text."""
    types = set(map(type, cells))
    if float in types:  # as a workbook has its whole numbers
        cells = [
            cell if type(cell) is not float else int_if_whole(cell) if cell == cell else None
            for cell in cells
        ]
        types = set(map(type, cells))
    if types == {int} and min(cells) >= -(2**63) and max(cells) < 2**63:
        return pa.array(cells, pa.int64())
    return pa.array([cell if type(cell) is str else category_text(cell) for cell in cells], pa.large_string())
